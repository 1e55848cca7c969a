//! The leading fields of the libibverbs structures that we read. A test checks each public field
//! and constant against the real headers.

use qpguard_planner::driver::Driver;
use qpguard_planner::text;
use std::ffi::{CStr, c_int, c_void};

pub const LIBRARY: &CStr = c"libibverbs.so.1";
/// The version of its public functions that every program since 2007 uses.
pub const PUBLIC_VERSION: Option<&CStr> = Some(c"IBVERBS_1.1");

/// Where `poll_cq` is among a context's operations.
pub const POLL_CQ_INDEX: usize = 11;
/// An extended context lies at the end of a `verbs_context`, this many words after its
/// `create_qp_ex`. The word just before it holds the size of the whole.
pub const CREATE_QP_EX_WORDS_BEFORE: usize = 7;

#[repr(C)]
pub struct Device {
    _ops: [usize; 2],
    _types: [c_int; 2],
    pub name: [u8; 64],
}

/// Other threads change a context, so it is never borrowed: each function below reads one field
/// through a pointer.
#[repr(C)]
pub struct Context {
    pub device: *const Device,
    pub ops: [usize; 32],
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
        // SAFETY: the context is open, and the index lies within its operations.
        unsafe { (&raw mut (*context).ops).cast::<usize>().add(POLL_CQ_INDEX) }
    }

    /// None unless the context is an extended one that is large enough to have the slot.
    ///
    /// # Safety
    /// `context` must be open.
    pub unsafe fn create_qp_ex_slot(context: *mut Self) -> Option<*mut usize> {
        const IS_EXTENDED: usize = usize::MAX;
        let least_size = size_of::<Self>() + CREATE_QP_EX_WORDS_BEFORE * size_of::<usize>();
        let words = context.cast::<usize>();
        // SAFETY: the context is open, and a word before it is read only once it says that it has
        // one.
        unsafe {
            if (*context).abi_compat != IS_EXTENDED || *words.sub(1) < least_size {
                return None;
            }
            Some(words.sub(CREATE_QP_EX_WORDS_BEFORE))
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
        match self.event_type {
            EVENT_QP_FATAL..=EVENT_PATH_MIG_ERR | EVENT_QP_LAST_WQE_REACHED => Some(self.element),
            _ => None,
        }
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

/// `mlx5dv_devx_umem_in`.
#[repr(C)]
pub struct DevxUmemIn {
    _addr: *mut c_void,
    pub size: usize,
}

/// Memory registered with this flag is paged in as needed, and not pinned.
pub const ACCESS_ON_DEMAND: u32 = 1 << 6;
pub const EVENT_QP_FATAL: u32 = 1;
pub const EVENT_PATH_MIG_ERR: u32 = 7;
pub const EVENT_QP_LAST_WQE_REACHED: u32 = 16;
// The bits in the mask of a modify or a query.
pub const QP_STATE: c_int = 1;
pub const QP_TIMEOUT: c_int = 1 << 9;
pub const QP_RETRY_CNT: c_int = 1 << 10;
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
    pub vendor_part_id: u32,
    _revision: u32,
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
    _partition_keys: u16,
    _ack_delay: u8,
    pub phys_port_cnt: u8,
}

impl DeviceAttr {
    pub fn driver(&self) -> Option<Driver> {
        Driver::of_part(self.vendor_id, Some(self.vendor_part_id))
    }
}

/// `ibv_port_attr`, with room for all that any release writes.
#[repr(C)]
#[derive(Default)]
pub struct PortAttr {
    pub state: u32,
    _limits_and_addresses: [u32; 10],
    pub active_speed: u8,
    _rest: [u32; 8],
}

pub const PORT_ACTIVE: u32 = 4;
/// The bit of `active_speed` for NDR, which also stands for anything faster.
pub const SPEED_NDR: u8 = 128;

impl Device {
    pub fn name(&self) -> String {
        let name = self
            .name
            .split(|byte| *byte == 0)
            .next()
            .unwrap_or_default();
        text::printable(&String::from_utf8_lossy(name))
    }
}
