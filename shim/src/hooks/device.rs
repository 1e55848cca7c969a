//! An open device, as the safe parts of the shim may use it.

use qpguard_node::ledger::Kind;
use qpguard_node::verbs::{self as abi, Context};
use std::marker::PhantomData;
use std::ptr::NonNull;

/// The program keeps a device open only while its verb runs. So this value borrows the hook's argument that it was
/// made from, and cannot be kept any longer.
#[derive(Clone, Copy)]
pub struct Device<'hook>(NonNull<Context>, PhantomData<&'hook ()>);

impl<'hook> Device<'hook> {
    /// # Safety
    /// `context` must be null, or an `ibv_context` that stays open while the argument is borrowed.
    pub(super) unsafe fn new<T>(context: &'hook *mut T) -> Option<Self> {
        Some(Self(NonNull::new(context.cast())?, PhantomData))
    }

    /// # Safety
    /// `object` must be null, or a live PD, CQ, SRQ, MR or QP whose device stays open while the argument is borrowed.
    pub(super) unsafe fn of<T>(object: &'hook *mut T) -> Option<Self> {
        let object = NonNull::new(*object)?;
        // SAFETY: each of those objects starts with a pointer to its context, which never changes.
        let context = unsafe { object.cast::<*mut Context>().read() };
        Some(Self(NonNull::new(context)?, PhantomData))
    }

    pub fn id(self) -> usize {
        self.0.as_ptr() as usize
    }

    fn device(self) -> Option<&'hook abi::Device> {
        // SAFETY: the context is open, and so keeps its device alive. Nothing writes to a device's name.
        unsafe { Context::device(self.0.as_ptr()).as_ref() }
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
        !["rxe", "siw", "qib", "hfi1", "efa"]
            .iter()
            .any(|provider| name.starts_with(provider))
    }

    /// udev may have renamed it, so any Mellanox adapter counts unless it has the name of an older kind.
    pub fn is_mlx5(self, vendor: u32) -> bool {
        let is_older = |device: &abi::Device| {
            device.name.starts_with(b"mlx4") || device.name.starts_with(b"mthca")
        };
        abi::MELLANOX.contains(&vendor) && !self.device().is_some_and(is_older)
    }

    pub fn has_unread_event(self) -> bool {
        // SAFETY: the context is open, and `poll` gets one valid entry.
        unsafe {
            let mut events = libc::pollfd {
                fd: Context::async_fd(self.0.as_ptr()),
                events: libc::POLLIN,
                revents: 0,
            };
            libc::poll(&mut events, 1, 0) != 0
        }
    }

    pub fn kind(self, qp_type: u32) -> Kind {
        match qp_type {
            abi::QPT_RC => Kind::Rc,
            abi::QPT_UD => Kind::Ud,
            abi::QPT_XRC_SEND | abi::QPT_XRC_RECV => Kind::Xrc,
            abi::QPT_DRIVER
                if self
                    .device()
                    .is_some_and(|device| device.name.starts_with(b"mlx5")) =>
            {
                Kind::Dc
            }
            _ => Kind::Other,
        }
    }
}
