//! libibverbs' private commands, which every provider calls.
//!
//! Their signatures change between releases, so each hook passes on sixteen machine words unread, where today's
//! longest takes ten, and trusts only the arguments that have never moved. They may run under a provider's lock:
//! never sleep or destroy here.

use super::router::Refusal;
use super::{
    Call, Device, count_memory, count_qp, count_ring, enter_command, release, through_public,
};
use crate::lifecycle::with_rank;
use crate::rank::Held;
use crate::rings;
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
    ibv_cmd_dereg_mr => unpin,
    ibv_cmd_destroy_cq => unpin,
    ibv_cmd_destroy_srq => unpin,
}

/// # Safety
/// `context` must be a running command's open context.
unsafe fn on_context<'hook>(
    verb: &'static str,
    request: Request,
    context: &'hook Word,
) -> Call<'hook> {
    // SAFETY: the context stays open while its command runs.
    Call {
        verb,
        request,
        device: unsafe { Device::new(context) },
    }
}

/// # Safety
/// `pd` must be a running command's live PD.
unsafe fn on_pd<'hook>(verb: &'static str, request: Request, pd: &'hook Word) -> Call<'hook> {
    // SAFETY: the PD keeps its context open while the command runs.
    Call {
        verb,
        request,
        device: unsafe { Device::of(pd) },
    }
}

/// Before rdma-core 30, the third argument of an extended command was a structure's size, and not its attributes.
///
/// # Safety
/// `word` must be a size, or point to a `T`.
unsafe fn attributes_at<T>(word: Word) -> Option<T> {
    const LOWEST_ADDRESS: u32 = 4096;
    // SAFETY: no size is as large as an address. A size is an int, so the word's upper half means nothing.
    (word.addr() as u32 >= LOWEST_ADDRESS).then(|| unsafe { word.cast::<T>().read() })
}

unsafe fn create_qp([pd, qp, attributes, ..]: &Words, real: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the first argument is the PD and the third the attributes, in every release.
    let (attributes, call) = unsafe {
        let attributes = attributes.cast::<QpInitAttr>().read();
        (
            attributes,
            on_pd("ibv_create_qp", Request::Qp(Some(attributes.cap)), pd),
        )
    };
    let status = create_and_count(call, real, || attributes.qp_type);
    count_ring(status, call.device, qp.addr(), || rings::of_qp(&attributes))
}

fn create_and_count(
    call: Call,
    real: impl FnOnce() -> c_int,
    qp_type: impl FnOnce() -> u32,
) -> c_int {
    let attempt = || match real() {
        0 => {
            count_qp(call.device, qp_type());
            Ok(())
        }
        errno => Err(Refusal {
            errno,
            firmware: None,
        }),
    };
    match call.within_quota(attempt) {
        Some(Ok(())) => 0,
        Some(Err(refusal)) => call.watch_command(refusal.errno),
        None => call.over_quota(),
    }
}

unsafe fn create_extended_qp(
    [context, qp, attributes, ..]: &Words,
    real: impl FnOnce() -> c_int,
) -> c_int {
    // SAFETY: the first argument is the context, and the second starts with the QP, filled in on success.
    unsafe {
        let attributes = attributes_at::<QpInitAttr>(*attributes);
        let call = on_context(
            "ibv_create_qp_ex",
            Request::Qp(attributes.map(|wanted| wanted.cap)),
            context,
        );
        let status = create_and_count(call, real, || (*qp.cast::<Qp>()).qp_type);
        count_ring(status, call.device, qp.addr(), || {
            attributes.as_ref().map_or(0, rings::of_qp)
        })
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

unsafe fn create_cq(
    [context, entries, _, _, cq, ..]: &Words,
    real: impl FnOnce() -> c_int,
) -> c_int {
    let entries = entries.addr() as u32;
    // SAFETY: the first argument is the context.
    let call = unsafe {
        on_context(
            "ibv_create_cq",
            Request::Cq {
                entries: Some(entries),
            },
            context,
        )
    };
    count_ring(call.watch_command(real()), call.device, cq.addr(), || {
        rings::of_cq(entries, false)
    })
}

unsafe fn create_extended_cq(words: &Words, real: impl FnOnce() -> c_int) -> c_int {
    let [context, attributes, third, fourth, fifth, sixth, ..] = words;
    // SAFETY: the first argument is the context, and the second the attributes, which start with the size.
    let (entries, call) = unsafe {
        let entries = attributes.cast::<u32>().read();
        (
            entries,
            on_context(
                "ibv_create_cq_ex",
                Request::Cq {
                    entries: Some(entries),
                },
                context,
            ),
        )
    };
    let status = call.watch_command(real());
    // SAFETY: the third argument is the CQ, which now starts with its context. From rdma-core 59 it is null or
    // points to a structure that starts with a length, and the CQ is the fourth.
    let is_cq_third = !third.is_null() && unsafe { third.cast::<Word>().read() } == *context;
    let (cq, command, command_size) = if is_cq_third {
        (third, fourth, fifth)
    } else {
        (fourth, fifth, sixth)
    };
    // SAFETY: in every release, the kernel's command and its size follow the CQ.
    let ring = || {
        rings::of_cq(entries, unsafe {
            has_wide_completions(*command, command_size.addr())
        })
    };
    count_ring(status, call.device, cq.addr(), ring)
}

/// Whether a command to create an mlx5 CQ asks for entries of 128 bytes, as UCX's do. The layout is the kernel's ABI.
///
/// # Safety
/// `command` must be null, or point to `size` bytes.
unsafe fn has_wide_completions(command: Word, size: usize) -> bool {
    /// Past `ibv_create_cq_ex` and the two addresses with which `mlx5_ib_create_cq` starts.
    const ENTRY_SIZE_AT: usize = 56 + 16;
    if command.is_null() || size < ENTRY_SIZE_AT + size_of::<u32>() {
        return false;
    }
    // SAFETY: the field lies within the command.
    unsafe {
        command
            .byte_add(ENTRY_SIZE_AT)
            .cast::<u32>()
            .read_unaligned()
            == 128
    }
}

unsafe fn create_srq([pd, srq, attributes, ..]: &Words, real: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the first argument is the PD, and the third the attributes.
    let (wanted, call) = unsafe {
        let wanted = attributes.cast::<SrqInitAttr>().read();
        (
            wanted,
            on_pd(
                "ibv_create_srq",
                Request::Srq(Some((wanted.max_wr, wanted.max_sge))),
                pd,
            ),
        )
    };
    count_ring(call.watch_command(real()), call.device, srq.addr(), || {
        rings::of_srq(wanted.max_wr, wanted.max_sge)
    })
}

unsafe fn create_extended_srq(
    [context, srq, attributes, ..]: &Words,
    real: impl FnOnce() -> c_int,
) -> c_int {
    // SAFETY: the first argument is the context, and the attributes start as those of a plain SRQ do.
    let (wanted, call) = unsafe {
        (
            attributes_at::<SrqInitAttr>(*attributes),
            on_context("ibv_create_srq_ex", Request::Srq(None), context),
        )
    };
    let bytes = || wanted.map_or(0, |wanted| rings::of_srq(wanted.max_wr, wanted.max_sge));
    count_ring(call.watch_command(real()), call.device, srq.addr(), bytes)
}

unsafe fn alloc_pd([context, ..]: &Words, real: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the first argument is the context.
    unsafe { on_context("ibv_alloc_pd", Request::Other, context) }.watch_command(real())
}

unsafe fn create_ah([pd, ..]: &Words, real: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the first argument is the PD.
    unsafe { on_pd("ibv_create_ah", Request::Other, pd) }.watch_command(real())
}

unsafe fn register(
    [pd, _, length, _, access, region, ..]: &Words,
    real: impl FnOnce() -> c_int,
) -> c_int {
    // SAFETY: the first argument is the PD.
    unsafe { register_and_count(pd, region.addr(), length.addr(), access.addr() as u32, real) }
}

unsafe fn register_extended(
    [pd, region, attributes, ..]: &Words,
    real: impl FnOnce() -> c_int,
) -> c_int {
    // SAFETY: the first argument is the PD, and the third the attributes, which start with the length and the access.
    unsafe {
        let attributes = attributes.cast::<usize>();
        register_and_count(
            pd,
            region.addr(),
            attributes.read(),
            attributes.add(1).cast::<u32>().read(),
            real,
        )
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
    let call = unsafe {
        on_pd(
            "ibv_reg_mr",
            Request::Memory {
                bytes: length as u64,
            },
            pd,
        )
    };
    // On an older kernel the extended command falls back to the plain one, which then does the counting.
    let (status, is_counted) = through_public(real);
    if status == 0 && !is_counted {
        count_memory(call.device, region, length, access);
    }
    call.watch_command(status)
}

unsafe fn register_dmabuf(
    [pd, _, length, _, _, _, region, ..]: &Words,
    real: impl FnOnce() -> c_int,
) -> c_int {
    // SAFETY: the first argument is the PD. The memory is a device's, so no limit of the host's explains a failure.
    let device = unsafe { Device::of(pd) };
    let status = real();
    if status == 0 {
        count_memory(device, region.addr(), length.addr(), 0);
    }
    status
}

/// Frees a region, a CQ or an SRQ.
unsafe fn unpin([object, ..]: &Words, real: impl FnOnce() -> c_int) -> c_int {
    release(object.addr(), real)
}
