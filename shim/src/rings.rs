//! The memory that an mlx5 queue takes for its ring, the buffer that holds its entries.
//!
//! libmlx5 allocates a ring and the kernel pins it, but no verb tells its size. These are libmlx5's
//! rules for it.

use qpguard_host::verbs::abi::{QPT_DRIVER, QPT_UD, QpInitAttr};

/// On a machine with larger pages, each ring pins up to one of them more than we count.
const PAGE: u64 = 4096;
/// A work request is made of segments. One of this size points at a buffer.
const SEGMENT: u64 = 16;
const SEND_BLOCK: u64 = 64;

/// A size that overflows counts as 0 here and below. No adapter would have granted it.
fn power_of_two(least: u64) -> u64 {
    least.checked_next_power_of_two().unwrap_or(0)
}

fn whole_pages(bytes: u64) -> u64 {
    bytes.checked_next_multiple_of(PAGE).unwrap_or(0)
}

pub fn of_qp(attributes: &QpInitAttr) -> u64 {
    whole_pages(send_ring(attributes).saturating_add(receive_ring(attributes)))
}

fn send_ring(attributes: &QpInitAttr) -> u64 {
    let cap = attributes.cap;
    if cap.max_send_wr == 0 {
        return 0;
    }
    // Room for the headers of the longest kind of request that the type allows: a control segment
    // and an address for UD, and a memory window's binding for RC. DC, which is mlx5's only
    // QPT_DRIVER, has that and an address.
    let headers = match attributes.qp_type {
        QPT_UD => 64,
        QPT_DRIVER => 240,
        _ => 192,
    };
    let by_pointer = SEGMENT * u64::from(cap.max_send_sge);
    // Inline data follows its length, which takes 4 bytes.
    let inline = if cap.max_inline_data == 0 {
        0
    } else {
        4 + u64::from(cap.max_inline_data)
    };
    let request = (headers + by_pointer.max(inline)).next_multiple_of(SEND_BLOCK);
    power_of_two(request.saturating_mul(cap.max_send_wr.into()))
}

fn receive_ring(attributes: &QpInitAttr) -> u64 {
    let cap = attributes.cap;
    if cap.max_recv_wr == 0 || !attributes.srq.is_null() {
        return 0;
    }
    let request = power_of_two(SEGMENT * u64::from(cap.max_recv_sge.max(1)));
    power_of_two(cap.max_recv_wr.into()).saturating_mul(request)
}

pub fn of_cq(entries: u32, has_wide_completions: bool) -> u64 {
    let completion = if has_wide_completions { 128 } else { 64 };
    // One entry is always kept free.
    whole_pages(power_of_two(u64::from(entries) + 1) * completion)
}

pub fn of_srq(requests: u32, segments: u32) -> u64 {
    // Each request starts with a segment that links it to the next free one.
    let request = power_of_two(SEGMENT * (1 + u64::from(segments.max(1))));
    whole_pages(power_of_two(u64::from(requests) + 1).saturating_mul(request))
}

#[cfg(test)]
mod tests {
    use super::*;
    use qpguard_host::verbs::abi::{QPT_RC, QpCap};
    use std::ptr::null_mut;

    #[test]
    fn absurd_sizes_do_not_overflow() {
        let most = u32::MAX;
        let cap = QpCap {
            max_send_wr: most,
            max_recv_wr: most,
            max_send_sge: most,
            max_recv_sge: most,
            max_inline_data: most,
        };
        let (qp_context, send_cq, recv_cq, srq) = (null_mut(), null_mut(), null_mut(), null_mut());
        assert_eq!(
            of_qp(&QpInitAttr {
                qp_context,
                send_cq,
                recv_cq,
                srq,
                cap,
                qp_type: QPT_RC,
                sq_sig_all: 0
            }),
            0
        );
        assert_eq!((of_cq(most, false), of_srq(most, most)), (1 << 38, 0));
    }
}
