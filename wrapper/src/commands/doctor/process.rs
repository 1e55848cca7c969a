//! Checks of the limits that a process has here. Pure.

use super::check::{Check, Health};
use qpguard_diagnosis::cause::Cause;
use qpguard_diagnosis::rules::rlimits;
use qpguard_host::limits::{DaemonLimit, Limits, Origin, Rlimit};
use qpguard_planner::text::{bytes, count};

const USUAL_FILES: u64 = 1024;
const USUAL_MAPPINGS: u64 = 65_530;
const LITTLE_MEMORY: u64 = 256 << 20;
/// An MPI library registers more than this as it starts.
const TOO_LITTLE_TO_LOCK: u64 = 64 << 20;

pub fn checks(limits: &Limits) -> Vec<Check> {
    let mut checks = vec![own_memlock(limits)];
    if let Some(most) = limits.open_files.soft {
        let finding = format!("a process may open {} files", count(most));
        let check = Check::of(
            Cause::OpenFiles,
            Health::warning_if(most < USUAL_FILES),
            finding,
        );
        checks.push(check.fixed_by(rlimits::OPEN_FILES.fix(limits.open_files, limits.origin)));
    }
    if let Some(mappings) = limits.mappings {
        let finding = format!("a process may have {} mappings", count(mappings.most));
        checks.push(Check::of(
            Cause::MapCount,
            Health::warning_if(mappings.most < USUAL_MAPPINGS),
            finding,
        ));
    }
    if let Some(free) = limits.free_memory {
        let finding = format!("{} of memory is free", bytes(free));
        checks.push(Check::of(
            Cause::NodeMemory,
            Health::warning_if(free < LITTLE_MEMORY),
            finding,
        ));
    }
    if let (Some(covered), Some(memory)) = (limits.mtt_bytes, limits.total_memory) {
        let finding = format!(
            "mlx4 can register {} of the node's {}",
            bytes(covered),
            bytes(memory)
        );
        checks.push(Check::of(
            Cause::Mtt,
            Health::warning_if(covered < memory),
            finding,
        ));
    }
    checks
}

fn own_memlock(limits: &Limits) -> Check {
    if limits.may_lock_any {
        let finding = "CAP_IPC_LOCK lifts the limit on locked memory here; a user's job may differ";
        return Check::of(Cause::Memlock, Health::Fine, finding);
    }
    memlock(limits.memlock, limits.origin, "here", limits)
}

pub fn daemons_memlock(found: &DaemonLimit, limits: &Limits) -> Check {
    memlock(
        found.memlock,
        found.origin,
        &format!("for {}", found.daemon),
        limits,
    )
}

/// `whose` completes "locked memory is ...".
fn memlock(limit: Rlimit, origin: Origin, whose: &str, limits: &Limits) -> Check {
    let show = |limit: Option<u64>| limit.map_or("unlimited".into(), bytes);
    let mut finding = format!("locked memory is {}", show(limit.soft));
    if limit.soft != limit.hard {
        finding += &format!(" (hard limit: {})", show(limit.hard));
    }
    let half_the_memory = limits.total_memory.unwrap_or(u64::MAX) / 2;
    let health = if limit.hard.is_some_and(|hard| hard <= TOO_LITTLE_TO_LOCK) {
        Health::Fault
    } else {
        Health::warning_if(limit.soft.is_some_and(|soft| soft < half_the_memory))
    };
    Check::of(Cause::Memlock, health, format!("{finding} {whose}"))
        .fixed_by(rlimits::MEMLOCK.fix(limit, origin))
}
