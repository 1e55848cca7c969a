//! A verb that failed, as the shim saw it.

use qpguard_host::sys;
use qpguard_host::verbs::abi::{DeviceAttr, QpCap, SrqInitAttr};

/// What the program asked for. Sizes are unknown on some paths.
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
    OpenDevice,
    /// A doorbell page.
    Uar,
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

/// Why mlx5's firmware refused a DEVX command.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FirmwareError {
    pub status: u8,
    pub syndrome: u32,
}

impl FirmwareError {
    pub const BAD_RESOURCE: u8 = 0x05;
    pub const LIMIT_EXCEEDED: u8 = 0x08;
    pub const NO_RESOURCES: u8 = 0x0f;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub verb: &'static str,
    pub errno: i32,
    pub attempt: Attempt,
    pub firmware: Option<FirmwareError>,
    pub adapter: String,
    pub device: Option<DeviceAttr>,
}

impl Failure {
    /// `rank 7, ibv_create_qp: Cannot allocate memory`.
    pub fn circumstance(&self, rank: Option<u32>) -> String {
        let who = match rank {
            Some(rank) => format!("rank {rank}"),
            None => format!("pid {}", std::process::id()),
        };
        format!("{who}, {}: {}", self.verb, sys::error_text(self.errno))
    }

    /// Whether the error means that something ran out. Libraries probe with EINVAL and the like.
    pub fn is_exhaustion(&self) -> bool {
        match self.errno {
            libc::ENOMEM | libc::EAGAIN | libc::ENOSPC | libc::EMFILE | libc::ENFILE => true,
            // A memlock limit of 0.
            libc::EPERM if self.requested_bytes().is_some() => true,
            _ => matches!(
                self.firmware_status(),
                Some(
                    FirmwareError::BAD_RESOURCE
                        | FirmwareError::LIMIT_EXCEEDED
                        | FirmwareError::NO_RESOURCES
                )
            ),
        }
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
