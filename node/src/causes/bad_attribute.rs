//! The program asked for more than the adapter can do. The error never names the field.

use super::{Cause, Confidence, Finding};
use crate::evidence::{Evidence, Failure, Request};
use crate::text::count;

/// Such as `max_send_wr is 70,000, and max_qp_wr is 32,768`.
pub fn excess(failure: &Failure) -> Option<String> {
    let device = failure.device?;
    let fields = match failure.request {
        Request::Qp(Some(cap)) => vec![
            (
                "max_send_wr",
                cap.max_send_wr,
                "max_qp_wr",
                device.max_qp_wr,
            ),
            (
                "max_recv_wr",
                cap.max_recv_wr,
                "max_qp_wr",
                device.max_qp_wr,
            ),
            ("max_send_sge", cap.max_send_sge, "max_sge", device.max_sge),
            ("max_recv_sge", cap.max_recv_sge, "max_sge", device.max_sge),
        ],
        Request::Cq {
            entries: Some(entries),
        } => vec![("cqe", entries, "max_cqe", device.max_cqe)],
        Request::Srq(Some((requests, entries))) => vec![
            ("max_wr", requests, "max_srq_wr", device.max_srq_wr),
            ("max_sge", entries, "max_srq_sge", device.max_srq_sge),
        ],
        _ => Vec::new(),
    };
    let (field, asked, limit, most) = fields
        .into_iter()
        .find(|(_, asked, _, most)| *most > 0 && i64::from(*asked) > i64::from(*most))?;
    Some(format!(
        "{field} is {}, and the adapter's {limit} is {}",
        count(asked.into()),
        count(most as u64)
    ))
}

pub fn find(failure: &Failure, _: &Evidence) -> Option<Finding> {
    // Some providers say ENOMEM for a queue that is too long.
    let (confidence, asked) = match (excess(failure), failure.request) {
        (Some(excess), _) if matches!(failure.errno, libc::EINVAL | libc::ENOMEM) => {
            (Confidence::Certain, excess)
        }
        (None, Request::Qp(Some(cap)))
            if failure.errno == libc::EINVAL && cap.max_inline_data > 0 =>
        {
            (
                Confidence::Likely,
                format!(
                    "max_inline_data is {}; no other size is above the adapter's limits, and it reports none for this",
                    count(cap.max_inline_data.into())
                ),
            )
        }
        _ => return None,
    };
    Some(Finding::new(
        Cause::BadAttribute,
        confidence,
        format!("was asked for more than {} can do", failure.adapter),
        vec![("asked", asked)],
    ))
}
