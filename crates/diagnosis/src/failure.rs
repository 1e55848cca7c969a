//! A call that failed, as the shim saw it or as a log tells of it.

use qpguard_host::sys;
use qpguard_host::verbs::abi::{DeviceAttr, QpCap, SrqInitAttr};

/// What the program asked for. Sizes are unknown on some paths, and in a log.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Attempt {
    Qp(Option<QpCap>),
    Cq {
        entries: Option<u32>,
    },
    Srq(Option<SrqSize>),
    Memory {
        bytes: u64,
    },
    /// A registration that pins nothing.
    OnDemandMemory,
    /// The adapter's own record of a registration.
    MemoryKey,
    OpenDevice,
    /// A doorbell page.
    Uar,
    /// libfabric's, which has QPs, CQs and buffers.
    Endpoint,
    /// An area of the process's own memory, which only a log tells of.
    Mapping,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SrqSize {
    pub max_wr: u32,
    pub max_sge: u32,
}

impl SrqSize {
    pub fn of(attributes: &SrqInitAttr) -> Self {
        Self {
            max_wr: attributes.max_wr,
            max_sge: attributes.max_sge,
        }
    }
}

/// How far a call got before it was refused.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Depth {
    Unknown,
    /// The provider gave up before its command to the kernel.
    Provider,
    Kernel,
    /// It was a command to mlx5's firmware, as all of DEVX's are. Such a one pins and maps nothing.
    Firmware,
}

/// Why mlx5's firmware refused a command.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FirmwareError {
    pub status: u8,
    pub syndrome: u32,
}

impl FirmwareError {
    pub const BAD_PARAMETER: u8 = 0x03;
    pub const BAD_RESOURCE: u8 = 0x05;
    pub const LIMIT_EXCEEDED: u8 = 0x08;
    pub const NO_RESOURCES: u8 = 0x0f;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub verb: &'static str,
    /// None if a log does not give it.
    pub errno: Option<i32>,
    pub attempt: Attempt,
    pub depth: Depth,
    pub firmware: Option<FirmwareError>,
    /// Whether it asked for a kind of QP that an adapter may lack, which a library finds out by
    /// trying.
    pub may_be_probe: bool,
    pub adapter: String,
    pub device: Option<DeviceAttr>,
}

impl Failure {
    /// One of which nothing more is known.
    pub fn new(attempt: Attempt, errno: Option<i32>) -> Self {
        Self {
            verb: "",
            errno,
            attempt,
            depth: Depth::Unknown,
            firmware: None,
            may_be_probe: false,
            adapter: String::new(),
            device: None,
        }
    }

    /// `rank 7, ibv_create_qp: Cannot allocate memory`.
    pub fn circumstance(&self, rank: Option<u32>) -> String {
        let who = match rank {
            Some(rank) => format!("rank {rank}"),
            None => format!("pid {}", std::process::id()),
        };
        let error = self.errno.map_or_default(sys::error_text);
        format!("{who}, {}: {error}", self.verb)
    }

    /// Whether the error can only mean that something ran out. Libraries probe with the others.
    pub fn is_surely_exhaustion(&self) -> bool {
        if let Some(status) = self.firmware_status() {
            return matches!(
                status,
                FirmwareError::LIMIT_EXCEEDED | FirmwareError::NO_RESOURCES
            );
        }
        matches!(
            self.errno,
            Some(libc::ENOMEM | libc::EAGAIN | libc::ENOSPC | libc::EMFILE | libc::ENFILE)
        )
    }

    pub(crate) fn firmware_status(&self) -> Option<u8> {
        Some(self.firmware?.status)
    }

    /// None unless the program was registering memory.
    pub(crate) fn requested_bytes(&self) -> Option<u64> {
        match self.attempt {
            Attempt::Memory { bytes } => Some(bytes),
            _ => None,
        }
    }
}
