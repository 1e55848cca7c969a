//! libibverbs' private commands, which every provider calls. Each returns 0 or an errno.
//!
//! Their signatures change between releases. So each hook passes on sixteen machine words unread,
//! where today's longest takes ten, and trusts only the arguments that have never moved. The
//! pattern in each function's signature names those. Commands may run under a provider's lock:
//! never sleep or destroy here.

use crate::device::OpenDevice;
use crate::real::lookup::real_functions;
use crate::rings;
use crate::router::call::{Call, VerbError};
use crate::router::nesting::{self, Nested};
use crate::router::{counting, create, pooling};
use crate::state::holdings::Held;
use qpguard_diagnosis::failure::{Attempt, SrqSize};
use qpguard_host::verbs::abi::{LIBRARY, Qp, QpInitAttr, SrqInitAttr};
use std::ffi::{c_int, c_void};

/// A pointer or an integer.
type Word = *mut c_void;
type Words = [Word; 16];

/// Exports each `$name`, which hands its arguments and the real command to `$hook`.
macro_rules! commands {
    ($($name:ident => $hook:ident,)+) => {
        $(commands!($name, $hook, a b c d e f g h i j k l m n o p);)+
    };
    ($name:ident, $hook:ident, $($word:ident)+) => {
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($word: Word),+) -> c_int {
            real_functions! { LIBRARY, None; fn $name($($word: Word),+) -> c_int; }
            nesting::enter_command();
            // SAFETY: the provider's arguments go on unchanged. Words past its last are never used.
            unsafe { $hook(&[$($word),+], || $name($($word),+)) }
        }
    };
}

commands! {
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

/// Before rdma-core 30, an extended command's third argument was a size, and not its attributes.
///
/// # Safety
/// `word` must be a size, or point to a `T`.
unsafe fn attributes_at<T>(word: Word) -> Option<T> {
    const LOWEST_ADDRESS: u32 = 4096;
    // A size is an int, so the word's upper half means nothing.
    if (word.addr() as u32) < LOWEST_ADDRESS {
        return None;
    }
    // SAFETY: no size is this large, so the word points to a T.
    Some(unsafe { word.cast::<T>().read() })
}

/// `qp_type` is asked only once the QP exists.
fn create_and_count(
    call: Call,
    real: impl FnOnce() -> c_int,
    qp_type: impl FnOnce() -> u32,
) -> c_int {
    create::through_command(call, || {
        let status = real();
        if status != 0 {
            return Err(VerbError::new(status));
        }
        counting::count_qp(call.device, qp_type());
        Ok(())
    })
}

unsafe fn create_qp([pd, qp, attributes, ..]: &Words, real: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the PD is live and the attributes are valid while the command runs.
    let (device, attributes) =
        unsafe { (OpenDevice::of(pd), attributes.cast::<QpInitAttr>().read()) };
    let call = Call::for_qp("ibv_create_qp", Some(&attributes), device);
    let status = create_and_count(call, real, || attributes.qp_type);
    if status == 0 {
        counting::count_ring(device, qp.addr(), || rings::of_qp(&attributes));
    }
    status
}

unsafe fn create_extended_qp(
    [context, qp, attributes, ..]: &Words,
    real: impl FnOnce() -> c_int,
) -> c_int {
    // SAFETY: the context is open, and extended attributes start as plain ones do.
    let (device, attributes) = unsafe {
        (
            OpenDevice::new(context),
            attributes_at::<QpInitAttr>(*attributes),
        )
    };
    // SAFETY: the second argument starts with the QP, which a successful command has filled in.
    let qp_type = || unsafe { (*qp.cast::<Qp>()).qp_type };
    let status = create_and_count(
        Call::for_qp("ibv_create_qp_ex", attributes.as_ref(), device),
        real,
        qp_type,
    );
    if status == 0
        && let Some(attributes) = attributes
    {
        counting::count_ring(device, qp.addr(), || rings::of_qp(&attributes));
    }
    status
}

/// Another handle on an XRC target that exists already: neither it nor its destroy counts.
unsafe fn open_qp([_context, qp, ..]: &Words, real: impl FnOnce() -> c_int) -> c_int {
    let status = real();
    if status == 0 {
        counting::remember(qp.addr(), Held::OpenedQp);
    }
    status
}

unsafe fn destroy_qp([qp, ..]: &Words, real: impl FnOnce() -> c_int) -> c_int {
    // A caller that goes by dlvsym skips our public hook, and the QP's address will be used again.
    pooling::never_park(qp.addr());
    let destroy = || Nested {
        result: real(),
        is_counted: false,
    };
    // SAFETY: the QP is live until the command has run.
    unsafe { counting::destroy_qp(qp.cast(), destroy) }
}

/// Takes note of how the create of a CQ or an SRQ ended, and returns its status.
fn finish_queue(call: Call, status: c_int, queue: Word, ring_bytes: impl FnOnce() -> u64) -> c_int {
    call.ended_with(status);
    if status == 0 {
        counting::count_ring(call.device, queue.addr(), ring_bytes);
    }
    status
}

unsafe fn create_cq(
    [context, entries, _, _, cq, ..]: &Words,
    real: impl FnOnce() -> c_int,
) -> c_int {
    let entries = entries.addr() as u32;
    // SAFETY: the context is open while the command runs.
    let device = unsafe { OpenDevice::new(context) };
    let call = Call::new(
        "ibv_create_cq",
        Attempt::Cq {
            entries: Some(entries),
        },
        device,
    );
    finish_queue(call, real(), *cq, || rings::of_cq(entries, false))
}

unsafe fn create_extended_cq(words: &Words, real: impl FnOnce() -> c_int) -> c_int {
    let [context, attributes, third, fourth, fifth, sixth, ..] = words;
    // SAFETY: the context is open, and the attributes start with the number of entries.
    let (device, entries) = unsafe { (OpenDevice::new(context), attributes.cast::<u32>().read()) };
    let call = Call::new(
        "ibv_create_cq_ex",
        Attempt::Cq {
            entries: Some(entries),
        },
        device,
    );
    let status = real();
    // SAFETY: the third argument is the CQ, which now starts with its context. From rdma-core 59 it
    // is null or points to a structure that starts with a length, and the CQ is the fourth.
    let is_cq_third = !third.is_null() && unsafe { third.cast::<Word>().read() } == *context;
    let (cq, command, command_size) = if is_cq_third {
        (third, fourth, fifth)
    } else {
        (fourth, fifth, sixth)
    };
    finish_queue(call, status, *cq, || {
        // SAFETY: in every release, the kernel's command and its size follow the CQ.
        let is_wide = unsafe { has_wide_completions(*command, command_size.addr()) };
        rings::of_cq(entries, is_wide)
    })
}

/// Whether a command to create an mlx5 CQ asks for entries of 128 bytes, as UCX's do. The layout is
/// the kernel's ABI.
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
    // SAFETY: the PD is live and the attributes are valid while the command runs.
    let (device, wanted) = unsafe { (OpenDevice::of(pd), attributes.cast::<SrqInitAttr>().read()) };
    let call = Call::new(
        "ibv_create_srq",
        Attempt::Srq(Some(SrqSize::of(&wanted))),
        device,
    );
    finish_queue(call, real(), *srq, || {
        rings::of_srq(wanted.max_wr, wanted.max_sge)
    })
}

unsafe fn create_extended_srq(
    [context, srq, attributes, ..]: &Words,
    real: impl FnOnce() -> c_int,
) -> c_int {
    // SAFETY: the context is open, and extended attributes start as plain ones do.
    let (device, wanted) = unsafe {
        (
            OpenDevice::new(context),
            attributes_at::<SrqInitAttr>(*attributes),
        )
    };
    let call = Call::new("ibv_create_srq_ex", Attempt::Srq(None), device);
    let ring_bytes = || wanted.map_or(0, |wanted| rings::of_srq(wanted.max_wr, wanted.max_sge));
    finish_queue(call, real(), *srq, ring_bytes)
}

unsafe fn alloc_pd([context, ..]: &Words, real: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the context is open while the command runs.
    let device = unsafe { OpenDevice::new(context) };
    let status = real();
    Call::new("ibv_alloc_pd", Attempt::Other, device).ended_with(status);
    status
}

unsafe fn create_ah([pd, ..]: &Words, real: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the PD is live while the command runs.
    let device = unsafe { OpenDevice::of(pd) };
    let status = real();
    Call::new("ibv_create_ah", Attempt::Other, device).ended_with(status);
    status
}

unsafe fn register(
    [pd, _, length, _, access, region, ..]: &Words,
    real: impl FnOnce() -> c_int,
) -> c_int {
    // SAFETY: the PD is live while the command runs.
    let device = unsafe { OpenDevice::of(pd) };
    register_and_count(device, *region, length.addr(), access.addr() as u32, real)
}

unsafe fn register_extended(
    [pd, region, attributes, ..]: &Words,
    real: impl FnOnce() -> c_int,
) -> c_int {
    /// The start of `ibv_mr_init_attr`.
    #[repr(C)]
    struct MrInitAttr {
        length: usize,
        access: u32,
    }
    // SAFETY: the PD is live and the attributes are valid while the command runs.
    let (device, wanted) = unsafe { (OpenDevice::of(pd), attributes.cast::<MrInitAttr>().read()) };
    register_and_count(device, *region, wanted.length, wanted.access, real)
}

fn register_and_count(
    device: Option<OpenDevice>,
    region: Word,
    length: usize,
    access: u32,
    real: impl FnOnce() -> c_int,
) -> c_int {
    // On an older kernel the extended command falls back to the plain one, which then counts.
    let Nested {
        result: status,
        is_counted,
    } = nesting::call_nested(real);
    if status == 0 && !is_counted {
        counting::count_memory(device, region.addr(), length, access);
    }
    Call::for_memory(length, access, device).ended_with(status);
    status
}

/// The memory is a device's, so no limit of the host's explains a failure.
unsafe fn register_dmabuf(
    [pd, _, length, _, _, _, region, ..]: &Words,
    real: impl FnOnce() -> c_int,
) -> c_int {
    // SAFETY: the PD is live while the command runs.
    let device = unsafe { OpenDevice::of(pd) };
    let status = real();
    if status == 0 {
        counting::count_memory(device, region.addr(), length.addr(), 0);
    }
    status
}

/// Frees a region, a CQ or an SRQ.
unsafe fn unpin([object, ..]: &Words, real: impl FnOnce() -> c_int) -> c_int {
    counting::release(object.addr(), real)
}
