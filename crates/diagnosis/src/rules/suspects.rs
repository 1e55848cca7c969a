//! What each way of failing can mean, before any look at the node.

use crate::cause::Cause::{self, *};
use crate::cause::Confidence::{self, *};
use crate::failure::{Attempt, Depth, Failure, FirmwareError};
use qpguard_planner::driver::Driver;

/// A cause, and how far the failure alone speaks for it.
pub type Suspect = (Cause, Confidence);

/// The usual ones first. Empty for a failure that no limit can explain.
pub fn of(failure: &Failure) -> Vec<Suspect> {
    let attempt = failure.attempt;
    if let Some(status) = failure.firmware_status() {
        return by_firmware(attempt, status);
    }
    let own_limit = own_limit(attempt);
    let is_from_firmware = failure.depth == Depth::Firmware;
    let causes = match failure.errno {
        Some(errno) if attempt == Attempt::Mapping && errno != libc::ENOMEM => Vec::new(),
        Some(libc::EMFILE | libc::ENFILE) => return vec![(OpenFiles, Certain)],
        // Before Linux 5.18 this is all that DEVX tells of "limits exceeded".
        Some(libc::ENOMEM) if is_from_firmware => {
            return vec![(own_limit, Likely), (NodeMemory, Possible)];
        }
        Some(libc::ENOMEM) if attempt == Attempt::Uar => {
            return vec![(Uar, Likely), (MapCount, Possible)];
        }
        Some(libc::ENOMEM) => without_memory(attempt),
        Some(libc::ENOSPC) => return vec![(own_limit, Likely)],
        // The kernel asks for another try, and UCX makes it.
        Some(libc::EAGAIN) if attempt == Attempt::OnDemandMemory => Vec::new(),
        Some(libc::EAGAIN) => vec![own_limit, CgroupLimit],
        Some(libc::EINVAL) => with_invalid_argument(attempt, is_from_firmware),
        // A memlock limit of 0.
        Some(libc::EPERM) if failure.requested_bytes().is_some() => vec![Memlock],
        // libmlx5 says so of a page that the open was to have got.
        Some(libc::EOPNOTSUPP) if attempt == Attempt::Uar => vec![Uar],
        Some(libc::EREMOTEIO) if own_limit != Unknown => vec![own_limit, BadAttribute],
        Some(_) => Vec::new(),
        None => without_errno(attempt),
    };
    causes.into_iter().map(|cause| (cause, Possible)).collect()
}

/// Whether a live failure is worth a look at the node. Libraries probe with EINVAL, and only mlx5 says
/// that of a shortage.
pub fn may_be_shortage(failure: &Failure) -> bool {
    let is_mlx5 = failure.device.and_then(|device| device.driver()) == Some(Driver::Mlx5);
    if failure.errno == Some(libc::EINVAL) && !is_mlx5 {
        return false;
    }
    of(failure).iter().any(|(cause, _)| *cause != BadAttribute)
}

/// The adapter's own limit on what was asked for.
pub fn own_limit(attempt: Attempt) -> Cause {
    match attempt {
        Attempt::Qp(_) | Attempt::Endpoint => QpLimit,
        Attempt::Cq { .. } | Attempt::Srq(_) => QueueLimit,
        Attempt::Memory { .. } | Attempt::OnDemandMemory | Attempt::MemoryKey => MrLimit,
        Attempt::OpenDevice | Attempt::Uar => Uar,
        Attempt::Mapping | Attempt::Other => Unknown,
    }
}

fn by_firmware(attempt: Attempt, status: u8) -> Vec<Suspect> {
    let is_qp = matches!(attempt, Attempt::Qp(_));
    let is_queue = is_qp || own_limit(attempt) == QueueLimit;
    match status {
        FirmwareError::LIMIT_EXCEEDED => vec![(own_limit(attempt), Certain)],
        FirmwareError::NO_RESOURCES => vec![(own_limit(attempt), Likely)],
        FirmwareError::BAD_RESOURCE if is_qp => vec![(QpLimit, Likely)],
        FirmwareError::BAD_PARAMETER if is_queue => vec![(BadAttribute, Likely)],
        _ => Vec::new(),
    }
}

fn without_memory(attempt: Attempt) -> Vec<Cause> {
    match attempt {
        Attempt::Qp(_) => vec![QpLimit, Memlock, Uar, MapCount, NodeMemory],
        Attempt::Endpoint => vec![Memlock, QpLimit, PsmContexts, NodeMemory],
        Attempt::Cq { .. } | Attempt::Srq(_) => vec![Memlock, QueueLimit, MapCount, NodeMemory],
        Attempt::Memory { .. } => vec![Memlock, MrLimit, Mtt, NodeMemory, MapCount],
        Attempt::OnDemandMemory | Attempt::MemoryKey => vec![MrLimit, NodeMemory],
        Attempt::OpenDevice | Attempt::Uar => vec![Uar, Memlock, MapCount, NodeMemory],
        Attempt::Mapping => vec![MapCount, NodeMemory],
        Attempt::Other => vec![Memlock, MapCount, NodeMemory],
    }
}

/// mlx5 turns the firmware's "bad resource" into EINVAL. It also makes a CQ fail so in an open that
/// got no doorbell page.
fn with_invalid_argument(attempt: Attempt, is_from_firmware: bool) -> Vec<Cause> {
    match attempt {
        Attempt::Qp(_) if is_from_firmware => vec![QpLimit, BadAttribute],
        Attempt::Qp(_) => vec![BadAttribute, QpLimit],
        Attempt::Cq { .. } if !is_from_firmware => vec![BadAttribute, Uar],
        Attempt::Cq { .. } | Attempt::Srq(_) => vec![BadAttribute],
        _ => Vec::new(),
    }
}

fn without_errno(attempt: Attempt) -> Vec<Cause> {
    match attempt {
        Attempt::Qp(_) => vec![QpLimit, Memlock, Uar, BadAttribute, CgroupLimit],
        Attempt::Cq { .. } => vec![Memlock, QueueLimit, Uar, BadAttribute],
        Attempt::Srq(_) => vec![Memlock, QueueLimit, BadAttribute],
        Attempt::OpenDevice => vec![Uar, Memlock, OpenFiles],
        Attempt::Endpoint | Attempt::Mapping | Attempt::Other => Vec::new(),
        _ => without_memory(attempt),
    }
}
