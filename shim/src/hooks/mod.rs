//! The functions that we export, in two layers.
//!
//! The public verbs see a whole call, and may retry it. Beneath them are the commands that every provider sends
//! to the kernel through libibverbs; those see the paths that skip the public symbols, but run under the
//! provider's locks. Whichever layer is innermost counts, and whichever is outermost reports a failure.

mod commands;
mod verbs;

use crate::lifecycle::with_rank;
use qpguard_node::evidence::{Failure, Request};
use qpguard_node::ledger::Kind;
use qpguard_node::verbs::{self as abi, Context, Qp};
use std::cell::Cell;
use std::ffi::c_int;
use std::ptr::NonNull;

/// A device that stays open for the length of the hook that made this value.
#[derive(Clone, Copy)]
pub struct Device(NonNull<Context>);

impl Device {
    /// # Safety
    /// `context` must be null or open.
    unsafe fn new(context: *mut Context) -> Option<Self> {
        NonNull::new(context).map(Self)
    }

    /// # Safety
    /// `object` must be null, or a live PD, CQ, SRQ, MR or QP: each starts with its context.
    unsafe fn of<T>(object: *mut T) -> Option<Self> {
        // SAFETY: as the caller promises.
        unsafe { Self::new(*object.cast::<*mut Context>().as_ref()?) }
    }

    pub fn id(self) -> usize {
        self.0.as_ptr() as usize
    }

    pub fn name(self) -> String {
        // SAFETY: the context is open, and so keeps its device alive.
        unsafe { self.0.as_ref().device.as_ref() }.map(abi::Device::name).unwrap_or_default()
    }

    pub fn attributes(self) -> Option<abi::DeviceAttr> {
        // SAFETY: the context is open.
        unsafe { abi::query_device(self.0.as_ptr()) }
    }

    fn kind(self, qp_type: u32) -> Kind {
        match qp_type {
            abi::QPT_RC => Kind::Rc,
            abi::QPT_UD => Kind::Ud,
            abi::QPT_XRC_SEND | abi::QPT_XRC_RECV => Kind::Xrc,
            abi::QPT_DRIVER if self.name().starts_with("mlx5") => Kind::Dc,
            _ => Kind::Other,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Layer {
    None,
    /// A public hook is running on this thread.
    Public,
    /// And the command beneath it has done the counting.
    Counted,
}

thread_local!(static LAYER: Cell<Layer> = const { Cell::new(Layer::None) });

/// Makes a public hook's real call. Also returns whether a hook beneath it did the counting.
fn through_public<T>(call: impl FnOnce() -> T) -> (T, bool) {
    let outer = LAYER.replace(Layer::Public);
    let result = call();
    let counted = LAYER.replace(if outer == Layer::None { outer } else { Layer::Counted }) == Layer::Counted;
    (result, counted)
}

/// Tells the public hook above, if there is one, that this command does the counting.
fn enter_command() {
    if LAYER.get() == Layer::Public {
        LAYER.set(Layer::Counted);
    }
}

fn count_qp(device: Option<Device>, qp_type: u32) {
    with_rank(|rank| device.map(|device| rank.qp_created(device, device.kind(qp_type))));
}

/// What `uncount_qp` needs, read while the QP still exists.
///
/// # Safety
/// `qp` must be null or live.
unsafe fn describe_qp(qp: *mut Qp) -> Option<(usize, Kind)> {
    // SAFETY: as the caller promises.
    let (device, qp_type) = unsafe { (Device::of(qp)?, (*qp).qp_type) };
    Some((device.id(), device.kind(qp_type)))
}

fn uncount_qp(described: Option<(usize, Kind)>) {
    with_rank(|rank| described.map(|(context, kind)| rank.qp_destroyed(context, kind)));
}

/// Diagnoses a failure, unless a public hook above us will.
fn report(verb: &'static str, errno: c_int, request: Request, device: Option<Device>) {
    if let Some(device) = device
        && LAYER.get() == Layer::None
    {
        with_rank(|rank| {
            let failure = Failure { verb, errno, request, adapter: device.name(), device: device.attributes() };
            crate::diagnose::failed(rank, &failure);
        });
    }
}
