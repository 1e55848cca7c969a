//! Our copies of the verbs structures and constants agree with the installed headers.
//!
//! Each of our figures becomes a `_Static_assert`, and the C compiler judges it.

use qpguard_host::verbs::abi::{self, *};
use std::io::Write;
use std::mem::offset_of;
use std::process::{Command, Output, Stdio};

const WORD: usize = size_of::<usize>();

/// C expressions, each with the value that we take it to have.
#[derive(Default)]
struct Claims(String);

impl Claims {
    fn add(&mut self, expression: &str, ours: usize) {
        self.0 += &format!("_Static_assert(({expression}) == {ours}, \"{expression}\");\n");
    }

    fn compile(&self) -> Output {
        let mut compiler = Command::new("cc")
            .args(["-fsyntax-only", "-x", "c", "-"])
            .stdin(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .expect("cc runs");
        let headers = "#include <infiniband/verbs.h>\n#include <infiniband/mlx5dv.h>\n";
        write!(compiler.stdin.take().unwrap(), "{headers}{}", self.0).unwrap();
        compiler.wait_with_output().unwrap()
    }
}

macro_rules! fields {
    ($claims:ident, $ours:ty, $theirs:literal: $($field:ident)+) => {$(
        let expression = format!("offsetof(struct {}, {})", $theirs, stringify!($field));
        $claims.add(&expression, offset_of!($ours, $field));
    )+};
}

macro_rules! constants {
    ($claims:ident: $($name:ident)+) => {$(
        $claims.add(concat!("IBV_", stringify!($name)), abi::$name as usize);
    )+};
}

#[test]
fn every_field_and_constant_is_where_the_headers_put_it() {
    let mut claims = Claims::default();
    fields!(claims, Device, "ibv_device": name);
    fields!(claims, Context, "ibv_context": device ops async_fd abi_compat);
    fields!(claims, QpAttr, "ibv_qp_attr": qp_state timeout retry_cnt);
    fields!(claims, AsyncEvent, "ibv_async_event": element event_type);
    fields!(claims, Pd, "ibv_pd": context);
    fields!(claims, Qp, "ibv_qp": context qp_context pd send_cq recv_cq srq);
    fields!(claims, Qp, "ibv_qp": handle qp_num state qp_type);
    fields!(claims, QpCap, "ibv_qp_cap": max_send_wr max_recv_wr max_send_sge max_recv_sge);
    fields!(claims, QpCap, "ibv_qp_cap": max_inline_data);
    fields!(claims, QpInitAttr, "ibv_qp_init_attr": qp_context send_cq recv_cq srq cap);
    fields!(claims, QpInitAttr, "ibv_qp_init_attr": qp_type sq_sig_all);
    fields!(claims, QpInitAttr, "ibv_qp_init_attr_ex": qp_context send_cq recv_cq srq cap);
    fields!(claims, QpInitAttr, "ibv_qp_init_attr_ex": qp_type sq_sig_all);
    fields!(claims, DeviceAttr, "ibv_device_attr": vendor_id max_qp max_qp_wr device_cap_flags);
    fields!(claims, DeviceAttr, "ibv_device_attr": max_sge max_cq max_cqe max_mr);
    fields!(claims, DeviceAttr, "ibv_device_attr": vendor_part_id phys_port_cnt);
    fields!(claims, PortAttr, "ibv_port_attr": state active_speed);
    fields!(claims, DeviceAttr, "ibv_device_attr": max_srq max_srq_wr max_srq_sge);
    fields!(claims, DevxUmemIn, "mlx5dv_devx_umem_in": size);
    for theirs in ["ibv_srq_init_attr", "ibv_srq_init_attr_ex"] {
        claims.add(
            &format!("offsetof(struct {theirs}, attr.max_wr)"),
            offset_of!(SrqInitAttr, max_wr),
        );
        claims.add(
            &format!("offsetof(struct {theirs}, attr.max_sge)"),
            offset_of!(SrqInitAttr, max_sge),
        );
    }

    claims.add("sizeof(struct ibv_context)", size_of::<Context>());
    claims.add("sizeof(struct ibv_qp_attr)", size_of::<QpAttr>());
    claims.add("sizeof(struct ibv_device_attr)", size_of::<DeviceAttr>());
    claims.add(
        "offsetof(struct ibv_context_ops, poll_cq)",
        POLL_CQ_INDEX * WORD,
    );
    let before_context = |field| {
        format!("offsetof(struct verbs_context, context) - offsetof(struct verbs_context, {field})")
    };
    claims.add(
        &before_context("create_qp_ex"),
        CREATE_QP_EX_WORDS_BEFORE * WORD,
    );
    claims.add(&before_context("sz"), WORD);

    constants!(claims: ACCESS_ON_DEMAND DEVICE_XRC QP_STATE QP_TIMEOUT QP_RETRY_CNT);
    constants!(claims: EVENT_QP_FATAL EVENT_PATH_MIG_ERR EVENT_QP_LAST_WQE_REACHED);
    constants!(claims: PORT_ACTIVE QPS_RESET QPS_INIT QPS_RTR);
    constants!(claims: QPT_RC QPT_UD QPT_XRC_SEND QPT_XRC_RECV QPT_DRIVER);

    let compiled = claims.compile();
    assert!(
        compiled.status.success(),
        "{}",
        String::from_utf8_lossy(&compiled.stderr)
    );
}

#[test]
fn a_wrong_figure_is_refused() {
    let mut claims = Claims::default();
    claims.add("offsetof(struct ibv_qp, qp_num)", offset_of!(Qp, state));
    assert!(String::from_utf8_lossy(&claims.compile().stderr).contains("assertion failed"));
}
