//! The public verbs. Each takes what its manual page says, and returns what the real one did.

use crate::current::with_rank;
use crate::device::OpenDevice;
use crate::ffi::{Handle, errno};
use crate::real::verbs as real;
use crate::router::call::{self, Call};
use crate::router::{counting, create, nesting, pooling};
use crate::startup;
use qpguard_diagnosis::failure::{Attempt, Failure, SrqSize};
use qpguard_host::verbs::abi::{Context, Device, Pd, Qp, QpInitAttr, SrqInitAttr};
use std::ffi::{c_int, c_uint};

/// # Safety
/// `real_open` must return null or an open context.
unsafe fn open(device: Option<&Device>, real_open: impl FnOnce() -> *mut Context) -> *mut Context {
    // The ledger is joined first, while the process still has descriptors and mappings to spare.
    with_rank(|_| startup::deliver_hooks_message());
    let context = nesting::call_nested(real_open).result;
    if context.is_null() {
        report_failed_open(device, errno());
        return context;
    }
    with_rank(|rank| {
        // A caller that went by dlvsym may have closed an earlier device at this address unseen.
        rank.holdings.device_closed(context.addr(), true);
        if rank.options.wait.is_some() || rank.pool.is_some() {
            // SAFETY: the context has just been opened.
            unsafe { create::route_extended_creates(context) };
        }
    });
    context
}

fn report_failed_open(device: Option<&Device>, errno: c_int) {
    call::report(|| {
        Some(Failure {
            verb: "ibv_open_device",
            adapter: device.map_or_default(Device::name),
            ..Failure::new(Attempt::OpenDevice, Some(errno))
        })
    });
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ibv_open_device(device: *const Device) -> *mut Context {
    // SAFETY: the program passes a device from the list, and the real verb opens it or fails.
    unsafe { open(device.as_ref(), || real::ibv_open_device(device)) }
}

/// Private, but unchanged since rdma-core 21, and the way in for `mlx5dv_open_device` and for
/// dlvsym callers.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn verbs_open_device(
    device: *const Device,
    private: Handle,
) -> *mut Context {
    // SAFETY: the caller passes a device from the list, and the real function opens it or fails.
    unsafe { open(device.as_ref(), || real::verbs_open_device(device, private)) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ibv_close_device(context: *mut Context) -> c_int {
    pooling::before_teardown(context.addr());
    // SAFETY: the program passes an open device.
    if let Some(device) = unsafe { OpenDevice::new(&context) } {
        // Before the real verb: afterwards another thread may open a device at the same address.
        with_rank(|rank| {
            let frees_all = device.frees_all_at_close(rank.holdings.known_driver_of(device));
            rank.holdings.device_closed(context.addr(), frees_all);
        });
    }
    // SAFETY: the real verb gets the program's argument unchanged.
    unsafe { real::ibv_close_device(context) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ibv_create_qp(pd: *mut Pd, attributes: *mut QpInitAttr) -> *mut Qp {
    // SAFETY: the program passes a live PD and valid attributes.
    unsafe {
        let real_create = || real::ibv_create_qp(pd, attributes);
        let create = || {
            create::create_qp(
                "ibv_create_qp",
                OpenDevice::of(&pd),
                attributes,
                real_create,
            )
        };
        pooling::take_or(pd, attributes, create)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ibv_destroy_qp(qp: *mut Qp) -> c_int {
    // SAFETY: the program passes a live QP.
    unsafe { pooling::park_or_destroy(qp) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ibv_create_cq(
    context: *mut Context,
    entries: c_int,
    cq_context: Handle,
    channel: Handle,
    vector: c_int,
) -> Handle {
    let attempt = Attempt::Cq {
        entries: entries.try_into().ok(),
    };
    // SAFETY: the program passes an open context, and the real verb gets its arguments unchanged.
    let cq = unsafe {
        let call = Call::new("ibv_create_cq", attempt, OpenDevice::new(&context));
        call.make(|| real::ibv_create_cq(context, entries, cq_context, channel, vector))
            .result
    };
    if !cq.is_null() {
        pooling::allow_cq(cq.addr());
    }
    cq
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ibv_create_srq(pd: *mut Pd, attributes: *mut SrqInitAttr) -> Handle {
    // SAFETY: the program passes a live PD and valid attributes.
    unsafe {
        let attempt = Attempt::Srq(attributes.as_ref().map(SrqSize::of));
        let call = Call::new("ibv_create_srq", attempt, OpenDevice::of(&pd));
        call.make(|| real::ibv_create_srq(pd, attributes)).result
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ibv_create_comp_channel(context: *mut Context) -> Handle {
    // SAFETY: the program passes an open context.
    unsafe {
        let call = Call::new(
            "ibv_create_comp_channel",
            Attempt::Other,
            OpenDevice::new(&context),
        );
        call.make(|| real::ibv_create_comp_channel(context)).result
    }
}

fn register(
    device: Option<OpenDevice>,
    length: usize,
    access: c_uint,
    real_register: impl Fn() -> Handle,
) -> Handle {
    let made = Call::for_memory(length, access, device).make(real_register);
    if !made.result.is_null() && !made.is_counted {
        counting::count_memory(device, made.result.addr(), length, access);
    }
    made.result
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ibv_reg_mr(
    pd: *mut Pd,
    address: Handle,
    length: usize,
    access: c_uint,
) -> Handle {
    // SAFETY: the program passes a live PD, and the real verb gets its arguments unchanged.
    unsafe {
        register(OpenDevice::of(&pd), length, access, || {
            real::ibv_reg_mr(pd, address, length, access)
        })
    }
}

/// What the header turns `ibv_reg_mr` into whenever the access flags are not a constant.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ibv_reg_mr_iova2(
    pd: *mut Pd,
    address: Handle,
    length: usize,
    iova: u64,
    access: c_uint,
) -> Handle {
    // SAFETY: the program passes a live PD, and the real verb gets its arguments unchanged.
    unsafe {
        register(OpenDevice::of(&pd), length, access, || {
            real::ibv_reg_mr_iova2(pd, address, length, iova, access)
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ibv_dereg_mr(region: Handle) -> c_int {
    // SAFETY: the real verb gets the program's argument unchanged.
    counting::release(region.addr(), || unsafe { real::ibv_dereg_mr(region) })
}
