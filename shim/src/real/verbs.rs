//! libibverbs' public functions.

use super::lookup::real_functions;
use crate::ffi::Handle;
use qpguard_host::verbs::abi::{
    AsyncEvent, Context, Device, LIBRARY, PUBLIC_VERSION, Pd, Qp, QpAttr, QpInitAttr, SrqInitAttr,
};
use std::ffi::{c_int, c_uint};

real_functions! { LIBRARY, PUBLIC_VERSION;
    pub fn ibv_fork_init() -> c_int;
    pub fn ibv_get_device_list(count: *mut c_int) -> *mut *const Device;
    pub fn ibv_free_device_list(list: *mut *const Device) -> ();
    pub fn ibv_open_device(device: *const Device) -> *mut Context;
    pub fn ibv_close_device(context: *mut Context) -> c_int;
    pub fn ibv_dealloc_pd(pd: Handle) -> c_int;

    pub fn ibv_create_qp(pd: *mut Pd, attributes: *mut QpInitAttr) -> *mut Qp;
    pub fn ibv_modify_qp(qp: *mut Qp, attributes: *const QpAttr, mask: c_int) -> c_int;
    pub fn ibv_query_qp(
        qp: *mut Qp, found: *mut QpAttr, mask: c_int, created_with: *mut QpInitAttr,
    ) -> c_int;
    pub fn ibv_destroy_qp(qp: *mut Qp) -> c_int;

    pub fn ibv_create_cq(
        context: *mut Context, entries: c_int, cq_context: Handle, channel: Handle, vector: c_int,
    ) -> Handle;
    pub fn ibv_destroy_cq(cq: Handle) -> c_int;
    pub fn ibv_create_srq(pd: *mut Pd, attributes: *mut SrqInitAttr) -> Handle;
    pub fn ibv_destroy_srq(srq: Handle) -> c_int;

    pub fn ibv_reg_mr(pd: *mut Pd, address: Handle, length: usize, access: c_uint) -> Handle;
    pub fn ibv_dereg_mr(region: Handle) -> c_int;

    pub fn ibv_get_async_event(context: *mut Context, event: *mut AsyncEvent) -> c_int;
    pub fn ibv_ack_async_event(event: *mut AsyncEvent) -> ();
}

// Each of these has only one version.
real_functions! { LIBRARY, None;
    pub fn verbs_open_device(device: *const Device, private: Handle) -> *mut Context;
    pub fn ibv_create_comp_channel(context: *mut Context) -> Handle;
    pub fn ibv_reg_mr_iova2(
        pd: *mut Pd, address: Handle, length: usize, iova: u64, access: c_uint,
    ) -> Handle;
    pub fn ibv_set_ece(qp: *mut Qp, options: Handle) -> c_int;
}
