//! The hooks that keep a parked QP from being noticed. Without `--pool`, each only passes its call
//! on.

use crate::ffi::Handle;
use crate::real::{providers, verbs as real};
use crate::router::pooling;
use qpguard_host::verbs::abi::{AsyncEvent, Context, Qp, QpAttr};
use std::ffi::c_int;

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ibv_modify_qp(
    qp: *mut Qp,
    attributes: *const QpAttr,
    mask: c_int,
) -> c_int {
    // SAFETY: the program passes a live QP and valid attributes, as the real verb needs.
    unsafe {
        if let Some(wanted) = attributes.as_ref() {
            pooling::before_modify(qp.addr(), wanted, mask);
        }
        real::ibv_modify_qp(qp, attributes, mask)
    }
}

/// Nobody promises that a reset undoes these options.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ibv_set_ece(qp: *mut Qp, options: Handle) -> c_int {
    pooling::never_park(qp.addr());
    // SAFETY: the real verb gets the program's arguments unchanged.
    unsafe { real::ibv_set_ece(qp, options) }
}

/// This goes straight to the firmware, so nobody knows what a reset must undo.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn mlx5dv_devx_qp_modify(
    qp: *mut Qp,
    input: Handle,
    input_size: usize,
    output: Handle,
    output_size: usize,
) -> c_int {
    pooling::never_park(qp.addr());
    // SAFETY: the real function gets the program's arguments unchanged.
    unsafe { providers::mlx5dv_devx_qp_modify(qp, input, input_size, output, output_size) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ibv_get_async_event(
    context: *mut Context,
    event: *mut AsyncEvent,
) -> c_int {
    loop {
        // SAFETY: the real verb gets the program's arguments, and fills the event in if it
        // succeeds.
        unsafe {
            let status = real::ibv_get_async_event(context, event);
            if status != 0 || !pooling::swallow_event(event) {
                return status;
            }
        }
    }
}

/// Exports verbs that free something which a parked QP may use.
macro_rules! teardown {
    ($($name:ident),+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name(object: Handle) -> c_int {
            pooling::before_teardown(object.addr());
            // SAFETY: the real verb gets the program's argument unchanged.
            unsafe { real::$name(object) }
        }
    )+};
}

teardown!(ibv_destroy_cq, ibv_destroy_srq, ibv_dealloc_pd);
