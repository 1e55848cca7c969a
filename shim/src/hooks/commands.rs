//! libibverbs' private commands, which every provider calls.
//!
//! Their signatures change between releases, so each hook passes on ten machine words unread, and trusts only
//! the arguments that have never moved. They may run under a provider's lock: never sleep or destroy here.

use super::{Device, count_qp, describe_qp, enter_command, report, uncount_qp};
use qpguard_node::evidence::Request;
use qpguard_node::verbs::{Qp, QpInitAttr};
use std::ffi::c_int;

type Words = [usize; 10];

/// Exports `$name`, which hands its arguments and the real command to `$hook`.
macro_rules! command {
    ($($name:ident => $hook:ident,)+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name(
            a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize, h: usize, i: usize, j: usize,
        ) -> c_int {
            crate::real::real! { qpguard_node::symbol::LIBIBVERBS, None;
                fn $name(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize, h: usize, i: usize, j: usize) -> c_int;
            }
            enter_command();
            // SAFETY: the provider's arguments go on unchanged. Words past the last real one are never used.
            unsafe { $hook([a, b, c, d, e, f, g, h, i, j], || $name(a, b, c, d, e, f, g, h, i, j)) }
        }
    )+};
}

command! {
    ibv_cmd_create_qp => create_qp,
    ibv_cmd_create_qp_ex => create_extended_qp,
    ibv_cmd_create_qp_ex2 => create_extended_qp,
    ibv_cmd_destroy_qp => destroy_qp,
}

unsafe fn create_qp([pd, _, attributes, ..]: Words, real: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the first argument is the PD and the third the attributes, in every release.
    let (device, attributes) = unsafe { (Device::of(pd as *mut ()), *(attributes as *const QpInitAttr)) };
    let status = real();
    match status {
        0 => count_qp(device, attributes.qp_type),
        errno => report("ibv_create_qp", errno, Request::Qp(Some(attributes.cap)), device),
    }
    status
}

unsafe fn create_extended_qp([context, qp, ..]: Words, real: impl FnOnce() -> c_int) -> c_int {
    let status = real();
    // SAFETY: the first argument is the context, and the second starts with the QP, filled in on success.
    unsafe {
        let device = Device::new(context as _);
        match status {
            0 => count_qp(device, (*(qp as *const Qp)).qp_type),
            errno => report("ibv_create_qp_ex", errno, Request::Qp(None), device),
        }
    }
    status
}

unsafe fn destroy_qp([qp, ..]: Words, real: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the only argument is the QP.
    let described = unsafe { describe_qp(qp as _) };
    let status = real();
    if status == 0 {
        uncount_qp(described);
    }
    status
}
