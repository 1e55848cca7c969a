//! An open device, as the safe parts of the shim may use it.

use qpguard_host::verbs::abi::{self, Context};
use qpguard_host::verbs::query;
use qpguard_planner::driver::Driver;
use std::marker::PhantomData;
use std::ptr::NonNull;

/// The program keeps a device open only while its verb runs. So this value borrows the hook's
/// argument that it was made from, and cannot be kept any longer.
#[derive(Clone, Copy)]
pub struct OpenDevice<'hook> {
    context: NonNull<Context>,
    argument: PhantomData<&'hook ()>,
}

impl<'hook> OpenDevice<'hook> {
    /// # Safety
    /// `context` must be null, or an `ibv_context` that stays open while it is borrowed.
    pub unsafe fn new<T>(context: &'hook *mut T) -> Option<Self> {
        Some(Self {
            context: NonNull::new(context.cast())?,
            argument: PhantomData,
        })
    }

    /// # Safety
    /// `object` must be null, or a live PD, CQ, SRQ, MR or QP whose device stays open while it is
    /// borrowed.
    pub unsafe fn of<T>(object: &'hook *mut T) -> Option<Self> {
        let object = NonNull::new(*object)?;
        // SAFETY: each of those objects starts with a pointer to its context, which never changes.
        let context = unsafe { object.cast::<*mut Context>().read() };
        Some(Self {
            context: NonNull::new(context)?,
            argument: PhantomData,
        })
    }

    /// The context's address.
    pub fn id(self) -> usize {
        self.context.as_ptr().addr()
    }

    fn device(self) -> Option<&'hook abi::Device> {
        // SAFETY: the context is open, and so keeps its device alive. Nothing writes to its name.
        unsafe { Context::device(self.context.as_ptr()).as_ref() }
    }

    /// Unlike `name`, this allocates nothing.
    fn raw_name(self) -> &'hook [u8] {
        self.device().map_or(&[], |device| &device.name)
    }

    pub fn name(self) -> String {
        self.device().map_or_default(abi::Device::name)
    }

    pub fn attributes(self) -> Option<abi::DeviceAttr> {
        // SAFETY: the context is open.
        unsafe { query::open_device(self.context.as_ptr()) }
    }

    /// Some providers map their rings from the device, and a ring that is left mapped keeps
    /// everything alive until exit.
    pub fn frees_all_at_close(self, driver: Option<Driver>) -> bool {
        let is_named = |provider: &&str| self.raw_name().starts_with(provider.as_bytes());
        driver != Some(Driver::Efa) && !["rxe", "siw", "qib", "hfi1"].iter().any(is_named)
    }

    pub fn has_unread_event(self) -> bool {
        // SAFETY: the context is open, and `poll` gets one valid entry.
        unsafe {
            let fd = Context::async_fd(self.context.as_ptr());
            let mut events = libc::pollfd {
                fd,
                events: libc::POLLIN,
                revents: 0,
            };
            libc::poll(&mut events, 1, 0) != 0
        }
    }
}
