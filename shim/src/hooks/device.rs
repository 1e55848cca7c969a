//! An open device, as the safe parts of the shim may use it.

use qpguard_node::ledger::Kind;
use qpguard_node::verbs::{self as abi, Context};
use std::ptr::NonNull;

/// A device that stays open for the length of the hook that made this value.
#[derive(Clone, Copy)]
pub struct Device(NonNull<Context>);

impl Device {
    /// # Safety
    /// `context` must be null or open.
    pub(super) unsafe fn new(context: *mut Context) -> Option<Self> {
        NonNull::new(context).map(Self)
    }

    /// # Safety
    /// `object` must be null, or a live PD, CQ, SRQ, MR or QP: each starts with its context.
    pub(super) unsafe fn of<T>(object: *mut T) -> Option<Self> {
        // SAFETY: as the caller promises.
        unsafe { Self::new(*object.cast::<*mut Context>().as_ref()?) }
    }

    pub fn id(self) -> usize {
        self.0.as_ptr() as usize
    }

    fn device(&self) -> Option<&abi::Device> {
        // SAFETY: the context is open, and so keeps its device alive.
        unsafe { self.0.as_ref().device.as_ref() }
    }

    pub fn name(self) -> String {
        self.device().map(abi::Device::name).unwrap_or_default()
    }

    pub fn attributes(self) -> Option<abi::DeviceAttr> {
        // SAFETY: the context is open.
        unsafe { abi::query_device(self.0.as_ptr()) }
    }

    /// Some providers map their rings from the device, and a ring left mapped keeps everything alive until exit.
    pub fn frees_all_at_close(self) -> bool {
        let name = self.name();
        !["rxe", "siw", "qib", "hfi1", "efa"].iter().any(|provider| name.starts_with(provider))
    }

    pub fn has_unread_event(self) -> bool {
        // SAFETY: the context is open, and `poll` gets one valid entry.
        unsafe {
            libc::poll(&mut libc::pollfd { fd: self.0.as_ref().async_fd, events: libc::POLLIN, revents: 0 }, 1, 0) != 0
        }
    }

    pub fn kind(self, qp_type: u32) -> Kind {
        match qp_type {
            abi::QPT_RC => Kind::Rc,
            abi::QPT_UD => Kind::Ud,
            abi::QPT_XRC_SEND | abi::QPT_XRC_RECV => Kind::Xrc,
            abi::QPT_DRIVER if self.device().is_some_and(|device| device.name.starts_with(b"mlx5")) => Kind::Dc,
            _ => Kind::Other,
        }
    }
}
