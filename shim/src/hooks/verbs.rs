//! The public verbs. Each takes what its manual page says, and returns what the real one did.

use super::{Device, count_qp, describe_qp, report, through_public, uncount_qp};
use crate::lifecycle::with_rank;
use crate::real::errno;
use qpguard_node::evidence::Request;
use qpguard_node::verbs::{Context, Pd, Qp, QpInitAttr};
use std::ffi::c_int;

mod real {
    use super::*;
    crate::real::real! { qpguard_node::symbol::LIBIBVERBS, Some(c"IBVERBS_1.1");
        pub fn ibv_create_qp(pd: *mut Pd, attributes: *mut QpInitAttr) -> *mut Qp;
        pub fn ibv_destroy_qp(qp: *mut Qp) -> c_int;
        pub fn ibv_close_device(context: *mut Context) -> c_int;
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ibv_create_qp(pd: *mut Pd, attributes: *mut QpInitAttr) -> *mut Qp {
    // SAFETY: the program passes a live PD and attributes, and a QP that the real verb returns is live.
    unsafe {
        let (device, wanted) = (Device::of(pd), attributes.as_ref().map(|attributes| attributes.cap));
        let (qp, counted) = through_public(|| real::ibv_create_qp(pd, attributes));
        match qp.as_ref() {
            None => report("ibv_create_qp", errno(), Request::Qp(wanted), device),
            Some(qp) if !counted => count_qp(device, qp.qp_type),
            Some(_) => {}
        }
        qp
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ibv_destroy_qp(qp: *mut Qp) -> c_int {
    // SAFETY: the program passes a live QP, which is not read after the real verb.
    let (described, (status, counted)) = unsafe { (describe_qp(qp), through_public(|| real::ibv_destroy_qp(qp))) };
    if status == 0 && !counted {
        uncount_qp(described);
    }
    status
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ibv_close_device(context: *mut Context) -> c_int {
    // Before the real verb: afterwards another thread may open a device at the same address.
    with_rank(|rank| rank.device_closed(context as usize));
    // SAFETY: the argument is the program's own.
    unsafe { real::ibv_close_device(context) }
}
