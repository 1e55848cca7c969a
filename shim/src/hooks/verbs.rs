//! The public verbs. Each takes what its manual page says, and returns what the real one did.

use super::router::{self, create_qp};
use super::{
    Call, Device, count_memory, destroy_qp, pooling, release, report, through_public, with_room,
};
use crate::lifecycle::with_rank;
use crate::real::errno;
use qpguard_node::evidence::{Failure, Request};
use qpguard_node::verbs::{self as abi, Context, Pd, Qp, QpInitAttr, SrqInitAttr};
use std::ffi::{c_int, c_uint, c_void};

type Handle = *mut c_void;

mod real {
    use super::*;
    use crate::real::real;
    use qpguard_node::symbol::LIBIBVERBS;

    real! { LIBIBVERBS, Some(c"IBVERBS_1.1");
        pub fn ibv_open_device(device: *const abi::Device) -> *mut Context;
        pub fn ibv_close_device(context: *mut Context) -> c_int;
        pub fn ibv_create_qp(pd: *mut Pd, attributes: *mut QpInitAttr) -> *mut Qp;
        pub fn ibv_destroy_qp(qp: *mut Qp) -> c_int;
        pub fn ibv_create_cq(context: *mut Context, entries: c_int, cq_context: Handle, channel: Handle, vector: c_int) -> Handle;
        pub fn ibv_create_srq(pd: *mut Pd, attributes: *mut SrqInitAttr) -> Handle;
        pub fn ibv_reg_mr(pd: *mut Pd, address: Handle, length: usize, access: c_uint) -> Handle;
        pub fn ibv_dereg_mr(region: Handle) -> c_int;
    }
    real! { LIBIBVERBS, None;
        pub fn verbs_open_device(device: *const abi::Device, private: Handle) -> *mut Context;
        pub fn ibv_create_comp_channel(context: *mut Context) -> Handle;
        pub fn ibv_reg_mr_iova2(pd: *mut Pd, address: Handle, length: usize, iova: u64, access: c_uint) -> Handle;
    }
}

/// # Safety
/// `device` must be null or valid.
unsafe fn open(device: *const abi::Device, call: impl FnOnce() -> *mut Context) -> *mut Context {
    // The ledger is joined first, while the process still has descriptors and mappings to spare.
    with_rank(|_| ());
    let (context, _) = through_public(call);
    if context.is_null() {
        // SAFETY: as the caller promises.
        let (errno, device) = (errno(), unsafe { device.as_ref() });
        let adapter = || device.map(abi::Device::name).unwrap_or_default();
        report(|| Failure {
            verb: "ibv_open_device",
            errno,
            request: Request::Device,
            firmware: None,
            adapter: adapter(),
            device: None,
        });
    } else {
        with_rank(|rank| {
            // A caller that went by dlvsym may have closed this address's last device without our seeing it.
            rank.device_closed(context as usize, true);
            if rank.options.wait.is_some() || rank.pool.is_some() {
                // SAFETY: the context has just been opened.
                unsafe { router::route_extended_creates(context) };
            }
        });
    }
    context
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ibv_open_device(device: *const abi::Device) -> *mut Context {
    // SAFETY: the argument is the program's own.
    unsafe { open(device, || real::ibv_open_device(device)) }
}

/// Private, but unchanged since rdma-core 21, and the way in for `mlx5dv_open_device` and for dlvsym callers.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn verbs_open_device(
    device: *const abi::Device,
    private: Handle,
) -> *mut Context {
    // SAFETY: the arguments are the caller's own.
    unsafe { open(device, || real::verbs_open_device(device, private)) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ibv_close_device(context: *mut Context) -> c_int {
    pooling::unpin(context as usize);
    // Before the real verb: afterwards another thread may open a device at the same address.
    // SAFETY: the program passes an open device.
    let device = unsafe { Device::new(&context) };
    with_rank(|rank| {
        rank.device_closed(
            context as usize,
            device.is_some_and(Device::frees_all_at_close),
        )
    });
    // SAFETY: the argument is the program's own.
    unsafe { real::ibv_close_device(context) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ibv_create_qp(pd: *mut Pd, attributes: *mut QpInitAttr) -> *mut Qp {
    // SAFETY: the program passes a live PD and attributes.
    unsafe {
        pooling::take_or(pd, attributes, || {
            create_qp("ibv_create_qp", Device::of(&pd), attributes, || {
                real::ibv_create_qp(pd, attributes)
            })
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ibv_destroy_qp(qp: *mut Qp) -> c_int {
    // SAFETY: the program passes a live QP.
    unsafe {
        if pooling::park(qp) {
            0
        } else {
            destroy_for_good(qp)
        }
    }
}

/// # Safety
/// `qp` must be live.
pub unsafe fn destroy_for_good(qp: *mut Qp) -> c_int {
    // SAFETY: as the caller promises.
    unsafe { destroy_qp(qp, || through_public(|| real::ibv_destroy_qp(qp))) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ibv_create_cq(
    context: *mut Context,
    entries: c_int,
    cq_context: Handle,
    channel: Handle,
    vector: c_int,
) -> Handle {
    // SAFETY: the arguments are the program's own.
    let cq = unsafe {
        let call = Call {
            verb: "ibv_create_cq",
            request: Request::Cq {
                entries: entries.try_into().ok(),
            },
            device: Device::new(&context),
        };
        call.watch(|| real::ibv_create_cq(context, entries, cq_context, channel, vector))
    };
    pooling::allow_cq(cq);
    cq
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ibv_create_srq(pd: *mut Pd, attributes: *mut SrqInitAttr) -> Handle {
    // SAFETY: the arguments are the program's own.
    unsafe {
        let request = Request::Srq(
            attributes
                .as_ref()
                .map(|wanted| (wanted.max_wr, wanted.max_sge)),
        );
        Call {
            verb: "ibv_create_srq",
            request,
            device: Device::of(&pd),
        }
        .watch(|| real::ibv_create_srq(pd, attributes))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ibv_create_comp_channel(context: *mut Context) -> Handle {
    // SAFETY: the argument is the program's own.
    unsafe {
        Call {
            verb: "ibv_create_comp_channel",
            request: Request::Other,
            device: Device::new(&context),
        }
        .watch(|| real::ibv_create_comp_channel(context))
    }
}

fn register(
    device: Option<Device>,
    length: usize,
    access: c_uint,
    call: impl Fn() -> Handle,
) -> Handle {
    let (region, counted) = with_room(call);
    if region.is_null() {
        Call {
            verb: "ibv_reg_mr",
            request: Request::Memory {
                bytes: length as u64,
            },
            device,
        }
        .failed(errno(), None);
    } else if !counted {
        count_memory(device, region as usize, length, access);
    }
    region
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ibv_reg_mr(
    pd: *mut Pd,
    address: Handle,
    length: usize,
    access: c_uint,
) -> Handle {
    // SAFETY: the arguments are the program's own.
    unsafe {
        register(Device::of(&pd), length, access, || {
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
    // SAFETY: the arguments are the program's own.
    unsafe {
        register(Device::of(&pd), length, access, || {
            real::ibv_reg_mr_iova2(pd, address, length, iova, access)
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ibv_dereg_mr(region: Handle) -> c_int {
    // SAFETY: the argument is the program's own.
    release(region as usize, || unsafe { real::ibv_dereg_mr(region) })
}
