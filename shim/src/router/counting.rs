//! Keeps the process's holdings in step with what real calls create and destroy.

use super::nesting::Nested;
use super::quota;
use crate::current::with_rank_briefly;
use crate::device::OpenDevice;
use crate::state::holdings::Held;
use crate::state::rank::Rank;
use qpguard_host::ledger::QpKind;
use qpguard_host::verbs::abi::{self, Qp};
use qpguard_planner::driver::Driver;
use std::ffi::c_int;

pub fn count_qp(device: Option<OpenDevice>, qp_type: u32) {
    if let Some(device) = device {
        with_rank_briefly(|rank| count(rank, device, rank.holdings.kind_of(device, qp_type)));
    }
}

pub fn count_devx_qp(device: OpenDevice, object: usize, kind: QpKind) {
    let context = device.id();
    remember(object, Held::DevxQp { context, kind });
    with_rank_briefly(|rank| {
        rank.holdings.devx_qp_created(device);
        count(rank, device, kind);
    });
}

fn count(rank: &'static Rank, device: OpenDevice, kind: QpKind) {
    if rank.qp_created(device, kind) {
        quota::assign_claim(rank);
    }
}

pub fn remember(handle: usize, held: Held) {
    with_rank_briefly(|rank| rank.holdings.handles.insert(handle, held));
}

pub fn count_memory(device: Option<OpenDevice>, handle: usize, bytes: usize, access: u32) {
    let is_pinned = access & abi::ACCESS_ON_DEMAND == 0;
    if is_pinned && let Some(device) = device {
        with_rank_briefly(|rank| {
            rank.holdings
                .memory_registered(device, handle, bytes as u64)
        });
    }
}

/// Counts the ring of a new queue as registered memory. We know its size only on mlx5.
pub fn count_ring(device: Option<OpenDevice>, queue: usize, bytes_on_mlx5: impl FnOnce() -> u64) {
    let Some(device) = device else { return };
    with_rank_briefly(|rank| {
        if rank.holdings.driver_of(device) == Some(Driver::Mlx5) {
            rank.holdings
                .memory_registered(device, queue, bytes_on_mlx5());
        }
    });
}

/// Wraps the call that destroys a QP, and returns its status.
///
/// # Safety
/// `qp` must be null or live.
pub unsafe fn destroy_qp(qp: *mut Qp, destroy: impl FnOnce() -> Nested<c_int>) -> c_int {
    // SAFETY: the QP is null or live.
    let Some(device) = (unsafe { OpenDevice::of(&qp) }) else {
        return destroy().result;
    };
    // SAFETY: the QP is live until the call below.
    let qp_type = unsafe { (*qp).qp_type };
    let Nested {
        result: status,
        is_counted,
    } = destroy();
    if status != 0 || is_counted {
        return status;
    }
    with_rank_briefly(|rank| {
        match rank.holdings.handles.remove(qp.addr()) {
            Some(Held::OpenedQp) if qp_type == abi::QPT_XRC_RECV => return,
            Some(Held::Memory { context, bytes }) => rank.holdings.memory_released(context, bytes),
            _ => {}
        }
        rank.holdings
            .qp_destroyed(device.id(), rank.holdings.kind_of(device, qp_type));
    });
    status
}

/// Wraps the call that frees a remembered handle, and returns its status.
pub fn release(handle: usize, free: impl FnOnce() -> c_int) -> c_int {
    // The entry goes first, since another thread may get the same address at once.
    let Some(held) = with_rank_briefly(|rank| rank.holdings.handles.remove(handle)).flatten()
    else {
        return free();
    };
    let status = free();
    if status != 0 {
        remember(handle, held);
        return status;
    }
    with_rank_briefly(|rank| match held {
        Held::Memory { context, bytes } => rank.holdings.memory_released(context, bytes),
        Held::DevxQp { context, kind } => rank.holdings.devx_qp_destroyed(context, kind),
        Held::OpenedQp => {}
    });
    status
}
