//! Holds three QPs, made through the `ibverbs` crate, while it runs a command.
#![forbid(unsafe_code)]

fn main() -> std::io::Result<()> {
    let devices = ibverbs::devices()?;
    let context = devices.get(0).expect("there is an adapter").open()?;
    let (cq, pd) = (context.create_cq(16, 0)?, context.alloc_pd()?);
    let create = |_| {
        pd.create_qp(&cq, &cq, ibverbs::ibv_qp_type::IBV_QPT_RC)
            .set_gid_index(1)
            .build()
    };
    let _held = (0..3).map(create).collect::<Result<Vec<_>, _>>()?;
    let status = std::process::Command::new("bash")
        .arg("-c")
        .args(std::env::args().nth(1))
        .status()?;
    std::process::exit(status.code().unwrap_or(1))
}

#[cfg(test)]
mod tests {
    use ibverbs_sys as real;
    use qpguard_node::verbs as ours;
    use std::mem::offset_of;

    macro_rules! same_offsets {
        ($ours:ty, $real:ty: $($field:ident),+) => {
            $(assert_eq!(offset_of!($ours, $field), offset_of!($real, $field), stringify!($ours.$field));)+
        };
    }

    #[test]
    fn our_prefixes_match_the_generated_bindings() {
        same_offsets!(ours::Device, real::ibv_device: name);
        same_offsets!(ours::Context, real::ibv_context: device, async_fd, abi_compat);
        same_offsets!(ours::QpAttr, real::ibv_qp_attr: qp_state, timeout, retry_cnt);
        same_offsets!(ours::AsyncEvent, real::ibv_async_event: element, event_type);
        assert_eq!(
            [size_of::<ours::QpAttr>(), size_of::<ours::Context>()],
            [
                size_of::<real::ibv_qp_attr>(),
                size_of::<real::ibv_context>()
            ]
        );
        assert_eq!(
            offset_of!(real::ibv_context_ops, poll_cq),
            11 * size_of::<usize>()
        );
        same_offsets!(ours::Pd, real::ibv_pd: context);
        same_offsets!(ours::Qp, real::ibv_qp: context, qp_context, pd, send_cq, recv_cq, srq, qp_num, state, qp_type);
        same_offsets!(ours::QpCap, real::ibv_qp_cap: max_send_wr, max_recv_wr, max_send_sge, max_recv_sge, max_inline_data);
        same_offsets!(ours::QpInitAttr, real::ibv_qp_init_attr: qp_context, send_cq, recv_cq, srq, cap, qp_type, sq_sig_all);
        same_offsets!(ours::DeviceAttr, real::ibv_device_attr: vendor_id, max_qp, max_qp_wr, device_cap_flags, max_sge, max_cqe, max_srq_wr, max_srq_sge);
        assert_eq!(
            size_of::<ours::DeviceAttr>(),
            size_of::<real::ibv_device_attr>()
        );
        assert_eq!(
            offset_of!(ours::SrqInitAttr, max_wr),
            offset_of!(real::ibv_srq_init_attr, attr)
        );
        use real::ibv_qp_type::*;
        let types = [
            IBV_QPT_RC,
            IBV_QPT_UD,
            IBV_QPT_XRC_SEND,
            IBV_QPT_XRC_RECV,
            IBV_QPT_DRIVER,
        ];
        assert_eq!(
            [
                ours::QPT_RC,
                ours::QPT_UD,
                ours::QPT_XRC_SEND,
                ours::QPT_XRC_RECV,
                ours::QPT_DRIVER
            ],
            types
        );
    }
}
