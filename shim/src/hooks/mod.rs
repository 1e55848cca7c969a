//! The functions that we export, in two layers.
//!
//! The public verbs see a whole call, and may retry it. Beneath them are the commands that every provider sends
//! to the kernel through libibverbs; those see the paths that skip the public symbols, but run under the
//! provider's locks. Whichever layer is innermost counts, and whichever is outermost reports a failure.

mod commands;
mod device;
mod discovery;
mod pooling;
mod providers;
mod router;
mod verbs;

pub use device::Device;

use crate::lifecycle::with_rank;
use crate::rank::Held;
use crate::real::errno;
use qpguard_node::evidence::{Failure, Firmware, Request};
use qpguard_node::verbs::{self as abi, Qp};
use std::cell::Cell;
use std::ffi::c_int;

#[derive(Clone, Copy, PartialEq)]
enum Layer {
    None,
    /// A public hook is running on this thread.
    Public,
    /// And the command beneath it has done the counting.
    Counted,
}

thread_local!(static LAYER: Cell<Layer> = const { Cell::new(Layer::None) });

/// Makes the real call of a public hook, or of a command that can fall back to another. Also returns whether a hook
/// beneath it did the counting.
fn through_public<T>(call: impl FnOnce() -> T) -> (T, bool) {
    let outer = LAYER.replace(Layer::Public);
    let result = call();
    let counted = LAYER.replace(if outer == Layer::None {
        outer
    } else {
        Layer::Counted
    }) == Layer::Counted;
    (result, counted)
}

/// Tells the public hook above, if there is one, that this command does the counting.
fn enter_command() {
    if LAYER.get() == Layer::Public {
        LAYER.set(Layer::Counted);
    }
}

/// One call, as a diagnosis needs it.
#[derive(Clone, Copy)]
struct Call<'hook> {
    verb: &'static str,
    request: Request,
    device: Option<Device<'hook>>,
}

impl Call<'_> {
    fn failure(self, device: Device, errno: c_int, firmware: Option<Firmware>) -> Failure {
        Failure {
            verb: self.verb,
            errno,
            request: self.request,
            firmware,
            adapter: device.name(),
            device: device.attributes(),
        }
    }

    fn failed(self, errno: c_int, firmware: Option<Firmware>) {
        if let Some(device) = self.device {
            report(|| self.failure(device, errno, firmware));
        }
    }

    /// For a command that creates something which we do not count.
    fn watch_command(self, status: c_int) -> c_int {
        match (status, self.request) {
            (0, Request::Cq { .. } | Request::Srq(_)) => {
                _ = with_rank(|rank| rank.reporter.created(false))
            }
            (0, _) => {}
            (errno, _) => self.failed(errno, None),
        }
        status
    }

    /// For a public function that creates something which we do not count.
    fn watch<T>(self, call: impl Fn() -> *mut T) -> *mut T {
        let (created, _) = with_room(call);
        self.watch_command(if created.is_null() { errno() } else { 0 });
        created
    }
}

/// `through_public`, once more if parked QPs may have been in the way: a cgroup counts them with everything else.
fn with_room<T>(call: impl Fn() -> *mut T) -> (*mut T, bool) {
    let first = through_public(&call);
    let is_out_of_room = first.0.is_null()
        && matches!(errno(), libc::ENOMEM | libc::EAGAIN)
        && LAYER.get() == Layer::None;
    if is_out_of_room && pooling::give_back(|_| true) {
        through_public(call)
    } else {
        first
    }
}

/// Diagnoses a failure, unless a public hook above us will.
fn report(failure: impl FnOnce() -> Failure) {
    if LAYER.get() == Layer::None {
        with_rank(|rank| crate::diagnose::failed(rank, &failure()));
    }
}

fn count_qp(device: Option<Device>, qp_type: u32) {
    if let Some(device) = device {
        with_rank(|rank| router::count(rank, device, device.kind(qp_type)));
    }
}

/// Wraps the call that destroys a QP, which returns its status and whether a hook beneath it did the counting.
///
/// # Safety
/// `qp` must be null or live.
unsafe fn destroy_qp(qp: *mut Qp, call: impl FnOnce() -> (c_int, bool)) -> c_int {
    // SAFETY: as the caller promises.
    let described = unsafe { Device::of(&qp).map(|device| (device, (*qp).qp_type)) };
    let (status, counted) = call();
    if let Some((device, qp_type)) = described.filter(|_| status == 0 && !counted) {
        with_rank(|rank| {
            match rank.handles.remove(qp.addr()) {
                Some(Held::OpenedQp) if qp_type == abi::QPT_XRC_RECV => return,
                Some(Held::Memory { context, bytes }) => rank.memory_released(context, bytes),
                _ => {}
            }
            rank.qp_destroyed(device.id(), device.kind(qp_type));
        });
    }
    status
}

/// Wraps the call that frees a remembered handle. The entry goes first, since the address may be reused at once.
fn release(handle: usize, call: impl FnOnce() -> c_int) -> c_int {
    let held = with_rank(|rank| rank.handles.remove(handle)).flatten();
    let status = call();
    with_rank(|rank| match held {
        Some(held) if status != 0 => _ = rank.handles.insert(handle, held),
        Some(Held::Memory { context, bytes }) => rank.memory_released(context, bytes),
        Some(Held::DevxQp { context, kind }) => rank.qp_destroyed(context, kind),
        Some(Held::OpenedQp) | None => {}
    });
    status
}

fn count_memory(device: Option<Device>, region: usize, bytes: usize, access: u32) {
    if access & abi::ACCESS_ON_DEMAND == 0 {
        with_rank(|rank| device.map(|device| rank.memory_registered(device, region, bytes as u64)));
    }
}

/// Counts the ring of a queue as registered memory, if `status` says that it was created. Returns `status`.
fn count_ring(
    status: c_int,
    device: Option<Device>,
    queue: usize,
    bytes_on_mlx5: impl FnOnce() -> u64,
) -> c_int {
    if let (0, Some(device)) = (status, device) {
        with_rank(|rank| {
            if rank
                .open_device(device)
                .is_some_and(|open| device.is_mlx5(open.vendor()))
            {
                rank.memory_registered(device, queue, bytes_on_mlx5());
            }
        });
    }
    status
}
