//! The leading fields of the libibverbs structures that we read. A test checks them against the real headers.

use crate::symbol::{self, LIBIBVERBS, Symbol};
use std::ffi::{c_int, c_void};

#[repr(C)]
pub struct Device {
    _ops: [usize; 2],
    _types: [c_int; 2],
    pub name: [u8; 64],
}

/// Other threads change a context, so it is never borrowed: each function below reads one field through a pointer.
#[repr(C)]
pub struct Context {
    pub device: *const Device,
    operations: [usize; 32],
    _command_fd: c_int,
    pub async_fd: c_int,
    _vectors: c_int,
    _mutex: libc::pthread_mutex_t,
    pub abi_compat: usize,
}

impl Context {
    /// # Safety
    /// `context` must be open.
    pub unsafe fn device(context: *const Self) -> *const Device {
        // SAFETY: the field is set at the open, and never again.
        unsafe { (*context).device }
    }

    /// # Safety
    /// `context` must be open.
    pub unsafe fn async_fd(context: *const Self) -> c_int {
        // SAFETY: the field is set at the open, and never again.
        unsafe { (*context).async_fd }
    }

    /// # Safety
    /// `context` must be open.
    pub unsafe fn poll_cq_slot(context: *mut Self) -> *mut usize {
        // SAFETY: as the caller promises.
        unsafe { (&raw mut (*context).operations).cast::<usize>().add(11) }
    }

    /// An extended context lies at the end of a `verbs_context`, which holds its own size just before it.
    ///
    /// # Safety
    /// `context` must be open.
    pub unsafe fn create_qp_ex_slot(context: *mut Self) -> Option<*mut usize> {
        const WORDS_BEFORE: usize = 7;
        let words = context.cast::<usize>();
        // SAFETY: the context is open, and the words before it are read only if the library says they exist.
        unsafe {
            ((*context).abi_compat == usize::MAX
                && *words.sub(1) >= size_of::<Self>() + WORDS_BEFORE * size_of::<usize>())
            .then(|| words.sub(WORDS_BEFORE))
        }
    }
}

/// The whole of `ibv_qp_attr`, since the library may read all of it.
#[repr(C, align(8))]
#[derive(Default)]
pub struct QpAttr {
    pub qp_state: u32,
    _path: [u32; 31],
    _timers: [u8; 2],
    pub timeout: u8,
    pub retry_cnt: u8,
    _rest: [u32; 3],
}

#[repr(C)]
pub struct AsyncEvent {
    pub element: usize,
    pub event_type: u32,
}

impl AsyncEvent {
    /// The QP that the event is about, if it is about one.
    pub fn qp(&self) -> Option<usize> {
        const QP_FATAL: u32 = 1;
        const PATH_MIG_ERR: u32 = 7;
        const QP_LAST_WQE_REACHED: u32 = 16;
        matches!(
            self.event_type,
            QP_FATAL..=PATH_MIG_ERR | QP_LAST_WQE_REACHED
        )
        .then_some(self.element)
    }
}

#[repr(C)]
pub struct Pd {
    pub context: *mut Context,
}

#[repr(C)]
pub struct Qp {
    pub context: *mut Context,
    pub qp_context: *mut c_void,
    pub pd: *mut Pd,
    pub send_cq: *mut c_void,
    pub recv_cq: *mut c_void,
    pub srq: *mut c_void,
    pub handle: u32,
    pub qp_num: u32,
    pub state: u32,
    pub qp_type: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct QpCap {
    pub max_send_wr: u32,
    pub max_recv_wr: u32,
    pub max_send_sge: u32,
    pub max_recv_sge: u32,
    pub max_inline_data: u32,
}

/// `ibv_qp_init_attr`, which is also the start of `ibv_qp_init_attr_ex`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct QpInitAttr {
    pub qp_context: *mut c_void,
    pub send_cq: *mut c_void,
    pub recv_cq: *mut c_void,
    pub srq: *mut c_void,
    pub cap: QpCap,
    pub qp_type: u32,
    pub sq_sig_all: c_int,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct SrqInitAttr {
    _srq_context: *mut c_void,
    pub max_wr: u32,
    pub max_sge: u32,
}

/// Memory registered with this flag is paged in as needed, and not pinned.
pub const ACCESS_ON_DEMAND: u32 = 1 << 6;
pub const MELLANOX: [u32; 2] = [0x02c9, 0x15b3];
pub const QPS_RESET: u32 = 0;
pub const QPS_INIT: u32 = 1;
pub const QPS_RTR: u32 = 2;
pub const QPT_RC: u32 = 2;
pub const QPT_UD: u32 = 4;
pub const QPT_XRC_SEND: u32 = 9;
pub const QPT_XRC_RECV: u32 = 10;
pub const QPT_DRIVER: u32 = 0xff;
pub const DEVICE_XRC: u32 = 1 << 20;

/// The whole of `ibv_device_attr`, since the library fills it in.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DeviceAttr {
    _firmware_and_sizes: [u64; 12],
    pub vendor_id: u32,
    _part_and_revision: [u32; 2],
    pub max_qp: c_int,
    pub max_qp_wr: c_int,
    pub device_cap_flags: u32,
    pub max_sge: c_int,
    _max_sge_rd: c_int,
    pub max_cq: c_int,
    pub max_cqe: c_int,
    pub max_mr: c_int,
    _other_limits: [c_int; 18],
    pub max_srq: c_int,
    pub max_srq_wr: c_int,
    pub max_srq_sge: c_int,
    _ports: u32,
}

impl Device {
    pub fn name(&self) -> String {
        let name = self
            .name
            .split(|byte| *byte == 0)
            .next()
            .unwrap_or_default();
        crate::text::printable(&String::from_utf8_lossy(name))
    }
}

/// Calls a public function of libibverbs, which we must not link. Evaluates to None if it is missing.
macro_rules! call {
    ($name:literal as $signature:ty $(, $argument:expr)*) => {
        Symbol { name: $name, version: Some(c"IBVERBS_1.1"), library: LIBIBVERBS }
            .find()
            .map(|address| std::mem::transmute::<*mut c_void, $signature>(address.as_ptr())($($argument),*))
    };
}

/// # Safety
/// `context` must be an open device.
pub unsafe fn query_device(context: *mut Context) -> Option<DeviceAttr> {
    let mut attributes = DeviceAttr::default();
    // SAFETY: this is the function's signature, and DeviceAttr has the size of what it writes.
    let status = unsafe {
        call!(
            c"ibv_query_device" as unsafe extern "C" fn(*mut Context, *mut DeviceAttr) -> c_int,
            context,
            &mut attributes
        )
    };
    (status? == 0).then_some(attributes)
}

/// Opens and queries these adapters. It frees nothing, so it belongs in a process that then exits.
pub fn query_named(names: &[String]) -> Vec<(String, DeviceAttr)> {
    if !symbol::load(LIBIBVERBS) {
        return Vec::new();
    }
    let mut count: c_int = 0;
    // SAFETY: these are the functions' signatures; the list has `count` valid entries and is never freed.
    unsafe {
        let list = call!(
            c"ibv_get_device_list" as unsafe extern "C" fn(*mut c_int) -> *const *const Device,
            &mut count
        );
        let Some(list) = list.filter(|list| !list.is_null()) else {
            return Vec::new();
        };
        let query = |device: &*const Device| {
            let context = call!(
                c"ibv_open_device" as unsafe extern "C" fn(*const Device) -> *mut Context,
                *device
            )?;
            Some((
                (**device).name(),
                query_device(std::ptr::NonNull::new(context)?.as_ptr())?,
            ))
        };
        let devices = std::slice::from_raw_parts(list, count.max(0) as usize);
        devices
            .iter()
            .filter(|device| names.contains(&(***device).name()))
            .filter_map(query)
            .collect()
    }
}
