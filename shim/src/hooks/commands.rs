//! libibverbs' private commands, which every provider calls.
//!
//! Their signatures change between releases, so each hook passes on sixteen machine words unread, where today's
//! longest takes ten, and trusts only the arguments that have never moved. They may run under a provider's lock:
//! never sleep or destroy here.

use super::router::Refusal;
use super::{Call, Device, count_memory, count_qp, enter_command, release};
use crate::lifecycle::with_rank;
use crate::rank::Held;
use qpguard_node::evidence::Request;
use qpguard_node::verbs::{Qp, QpInitAttr, SrqInitAttr};
use std::ffi::{c_int, c_void};

/// A pointer or an integer.
type Word = *mut c_void;
type Words = [Word; 16];

/// Exports `$name`, which hands its arguments and the real command to `$hook`.
macro_rules! command {
    ($($name:ident => $hook:ident,)+) => {
        $(command!($name, $hook, a b c d e f g h i j k l m n o p);)+
    };
    ($name:ident, $hook:ident, $($word:ident)+) => {
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($word: Word),+) -> c_int {
            crate::real::real! { qpguard_node::symbol::LIBIBVERBS, None;
                fn $name($($word: Word),+) -> c_int;
            }
            enter_command();
            // SAFETY: the provider's arguments go on unchanged. Words past the last real one are never used.
            unsafe { $hook(&[$($word),+], || $name($($word),+)) }
        }
    };
}

command! {
    ibv_cmd_create_qp => create_qp,
    ibv_cmd_create_qp_ex => create_extended_qp,
    ibv_cmd_create_qp_ex2 => create_extended_qp,
    ibv_cmd_open_qp => open_qp,
    ibv_cmd_destroy_qp => destroy_qp,
    ibv_cmd_create_cq => create_cq,
    ibv_cmd_create_cq_ex => create_extended_cq,
    ibv_cmd_create_cq_ex2 => create_extended_cq,
    ibv_cmd_create_srq => create_srq,
    ibv_cmd_create_srq_ex => create_extended_srq,
    ibv_cmd_alloc_pd => alloc_pd,
    ibv_cmd_create_ah => create_ah,
    ibv_cmd_reg_mr => register,
    ibv_cmd_reg_mr_ex => register_extended,
    ibv_cmd_reg_dmabuf_mr => register_dmabuf,
    ibv_cmd_dereg_mr => deregister,
}

/// # Safety
/// `context` must be a running command's open context.
unsafe fn on_context<'hook>(verb: &'static str, request: Request, context: &'hook Word) -> Call<'hook> {
    // SAFETY: the context stays open while its command runs.
    Call { verb, request, device: unsafe { Device::new(context) } }
}

/// # Safety
/// `pd` must be a running command's live PD.
unsafe fn on_pd<'hook>(verb: &'static str, request: Request, pd: &'hook Word) -> Call<'hook> {
    // SAFETY: the PD keeps its context open while the command runs.
    Call { verb, request, device: unsafe { Device::of(pd) } }
}

unsafe fn create_qp([pd, _, attributes, ..]: &Words, real: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the first argument is the PD and the third the attributes, in every release.
    let (attributes, call) = unsafe {
        let attributes = attributes.cast::<QpInitAttr>().read();
        (attributes, on_pd("ibv_create_qp", Request::Qp(Some(attributes.cap)), pd))
    };
    create_and_count(call, real, || attributes.qp_type)
}

fn create_and_count(call: Call, real: impl FnOnce() -> c_int, qp_type: impl FnOnce() -> u32) -> c_int {
    let attempt = || match real() {
        0 => {
            count_qp(call.device, qp_type());
            Ok(())
        }
        errno => Err(Refusal { errno, firmware: None }),
    };
    match call.within_quota(attempt) {
        Some(Ok(())) => 0,
        Some(Err(refusal)) => call.watch_command(refusal.errno),
        None => call.over_quota(),
    }
}

unsafe fn create_extended_qp([context, qp, attributes, ..]: &Words, real: impl FnOnce() -> c_int) -> c_int {
    /// Before rdma-core 30 the third argument was a structure's size, which no address is as small as.
    const LOWEST_ADDRESS: u32 = 4096;
    // SAFETY: the first argument is the context, and the second starts with the QP, filled in on success.
    unsafe {
        let wanted = (attributes.addr() as u32 >= LOWEST_ADDRESS).then(|| (*attributes.cast::<QpInitAttr>()).cap);
        let call = on_context("ibv_create_qp_ex", Request::Qp(wanted), context);
        create_and_count(call, real, || (*qp.cast::<Qp>()).qp_type)
    }
}

/// Another handle on an XRC target that exists already: neither it nor its destroy counts.
unsafe fn open_qp([_, qp, ..]: &Words, real: impl FnOnce() -> c_int) -> c_int {
    let status = real();
    if status == 0 {
        with_rank(|rank| rank.handles.insert(qp.addr(), Held::OpenedQp));
    }
    status
}

unsafe fn destroy_qp([qp, ..]: &Words, real: impl FnOnce() -> c_int) -> c_int {
    // A caller that goes by dlvsym destroys a QP without our public hook, and its address will be used again.
    super::pooling::disown(qp.cast());
    // SAFETY: the only argument is the QP.
    unsafe { super::destroy_qp(qp.cast(), || (real(), false)) }
}

unsafe fn create_cq([context, entries, ..]: &Words, real: impl FnOnce() -> c_int) -> c_int {
    let request = Request::Cq { entries: Some(entries.addr() as u32) };
    // SAFETY: the first argument is the context.
    unsafe { on_context("ibv_create_cq", request, context) }.watch_command(real())
}

unsafe fn create_extended_cq([context, attributes, ..]: &Words, real: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the first argument is the context, and the second the attributes, which start with the size.
    unsafe { on_context("ibv_create_cq_ex", Request::Cq { entries: Some(attributes.cast::<u32>().read()) }, context) }
        .watch_command(real())
}

unsafe fn create_srq([pd, _, attributes, ..]: &Words, real: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the first argument is the PD, and the third the attributes.
    let call = unsafe {
        let wanted = attributes.cast::<SrqInitAttr>().read();
        on_pd("ibv_create_srq", Request::Srq(Some((wanted.max_wr, wanted.max_sge))), pd)
    };
    call.watch_command(real())
}

unsafe fn create_extended_srq([context, ..]: &Words, real: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the first argument is the context.
    unsafe { on_context("ibv_create_srq_ex", Request::Srq(None), context) }.watch_command(real())
}

unsafe fn alloc_pd([context, ..]: &Words, real: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the first argument is the context.
    unsafe { on_context("ibv_alloc_pd", Request::Other, context) }.watch_command(real())
}

unsafe fn create_ah([pd, ..]: &Words, real: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the first argument is the PD.
    unsafe { on_pd("ibv_create_ah", Request::Other, pd) }.watch_command(real())
}

unsafe fn register([pd, _, length, _, access, region, ..]: &Words, real: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the first argument is the PD.
    unsafe { register_and_count(pd, region.addr(), length.addr(), access.addr() as u32, real) }
}

unsafe fn register_extended([pd, region, attributes, ..]: &Words, real: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the first argument is the PD, and the third the attributes, which start with the length and the access.
    unsafe {
        let attributes = attributes.cast::<usize>();
        register_and_count(pd, region.addr(), attributes.read(), attributes.add(1).cast::<u32>().read(), real)
    }
}

/// # Safety
/// `pd` must be a running command's live PD.
unsafe fn register_and_count(
    pd: &Word,
    region: usize,
    length: usize,
    access: u32,
    real: impl FnOnce() -> c_int,
) -> c_int {
    // SAFETY: the PD is live.
    let call = unsafe { on_pd("ibv_reg_mr", Request::Memory { bytes: length as u64 }, pd) };
    let status = call.watch_command(real());
    if status == 0 {
        count_memory(call.device, region, length, access);
    }
    status
}

unsafe fn register_dmabuf([pd, _, length, _, _, _, region, ..]: &Words, real: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the first argument is the PD. The memory is a device's, so no limit of the host's explains a failure.
    let device = unsafe { Device::of(pd) };
    let status = real();
    if status == 0 {
        count_memory(device, region.addr(), length.addr(), 0);
    }
    status
}

unsafe fn deregister([region, ..]: &Words, real: impl FnOnce() -> c_int) -> c_int {
    release(region.addr(), real)
}
