//! The shim's diagnoses, made before anything has failed. Pure.

use crate::snapshot::{AdapterState, Snapshot};
use qpguard_node::causes::qp_limit::hoarder;
use qpguard_node::causes::{Cause, rlimits};
use qpguard_node::limits::{Limits, Origin, Rlimit};
use qpguard_node::text::{bytes, count};

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Health {
    Fine,
    Warning,
    Fault,
}

pub struct Check {
    pub id: &'static str,
    pub health: Health,
    pub finding: String,
    pub fix: String,
}

impl Check {
    fn of(cause: Cause, health: Health, finding: String) -> Self {
        Self {
            id: cause.id(),
            health,
            finding,
            fix: cause.fix().into(),
        }
    }

    fn fixed_by(self, fix: impl Into<String>) -> Self {
        Self {
            fix: fix.into(),
            ..self
        }
    }
}

fn grade(is_fault: bool, is_warning: bool) -> Health {
    if is_fault {
        Health::Fault
    } else {
        [Health::Fine, Health::Warning][usize::from(is_warning)]
    }
}

/// A busy node is not a broken one, so fullness is never a fault: a health check would drain the node for it.
fn fullness(used: u64, of: u64) -> Health {
    grade(false, used.saturating_mul(10) >= of.saturating_mul(9))
}

pub fn adapters(node: &Snapshot) -> Vec<Check> {
    if node.adapters.is_empty() {
        return vec![Check {
            id: "adapter",
            health: Health::Warning,
            finding: "there is no RDMA adapter".into(),
            fix: "run this on a compute node, or load its driver".into(),
        }];
    }
    let up: Vec<_> = node
        .adapters
        .iter()
        .filter(|adapter| adapter.active_ports > 0)
        .collect();
    let names = |adapters: Vec<&AdapterState>| {
        adapters
            .iter()
            .map(|adapter| adapter.name.as_str())
            .collect::<Vec<_>>()
            .join(", ")
    };
    let mut checks = vec![match up.is_empty() {
        true => Check::of(
            Cause::LinkDown,
            Health::Fault,
            format!(
                "no port is active on {}",
                names(node.adapters.iter().collect())
            ),
        ),
        false => Check::of(
            Cause::LinkDown,
            Health::Fine,
            format!("a port is active on {}", names(up.clone())),
        ),
    }];
    for AdapterState {
        name,
        qps,
        max_qp,
        contexts,
        ..
    } in up
    {
        checks.push(match (*qps, *max_qp) {
            (_, None) => Check::of(
                Cause::QpLimit,
                Health::Warning,
                format!("{name} does not answer a query"),
            )
            .fixed_by("check that `ibv_devinfo -v` works here"),
            (None, Some(most)) => Check::of(
                Cause::QpLimit,
                Health::Fine,
                format!("{name} has {} queue pairs", count(most)),
            ),
            (Some(used), Some(most)) => Check::of(
                Cause::QpLimit,
                fullness(used, most),
                format!(
                    "{} of {} queue pairs are in use on {name}",
                    count(used),
                    count(most)
                ),
            )
            .fixed_by(
                hoarder(node.jobs(), name, used)
                    .unwrap_or("`qpguard status` shows who holds them".into()),
            ),
        });
        if let Some((free, unit)) = contexts.as_ref().and_then(|unit| Some((unit.free?, unit))) {
            checks.push(Check::of(
                Cause::PsmContexts,
                grade(false, free == 0),
                format!("{free} of {} contexts are free on {name}", unit.total),
            ));
        }
    }
    checks.extend(node.cgroup.iter().map(|limit| {
        let used = limit.current.unwrap_or(0);
        Check::of(
            Cause::CgroupLimit,
            fullness(used, limit.max),
            format!(
                "{} of {} {} on {}, in {}",
                count(used),
                count(limit.max),
                limit.resource.key(),
                limit.adapter,
                limit.file
            ),
        )
    }));
    checks
}

/// `whose` completes "locked memory is ...".
pub fn memlock(limit: Rlimit, origin: Origin, whose: &str, total_memory: Option<u64>) -> Check {
    /// An MPI library registers more than this as it starts.
    const TOO_LITTLE: u64 = 64 << 20;
    let show = |limit: Option<u64>| limit.map_or("unlimited".into(), bytes);
    let hard = if limit.soft == limit.hard {
        String::new()
    } else {
        format!(" (hard limit: {})", show(limit.hard))
    };
    let health = grade(
        limit.hard.is_some_and(|hard| hard <= TOO_LITTLE),
        limit
            .soft
            .is_some_and(|soft| soft < total_memory.unwrap_or(u64::MAX) / 2),
    );
    Check::of(
        Cause::Memlock,
        health,
        format!("locked memory is {}{hard} {whose}", show(limit.soft)),
    )
    .fixed_by(rlimits::MEMLOCK.fix(limit, origin))
}

pub fn process(limits: &Limits) -> Vec<Check> {
    const USUAL_FILES: u64 = 1024;
    const USUAL_MAPS: u64 = 65_530;
    const LITTLE_MEMORY: u64 = 256 << 20;
    let locked = match limits.may_lock_any {
        true => Check::of(
            Cause::Memlock,
            Health::Fine,
            "CAP_IPC_LOCK lifts the limit on locked memory here; a user's job may differ".into(),
        ),
        false => memlock(limits.memlock, limits.origin, "here", limits.total_memory),
    };
    let files = limits.open_files.soft.map(|most| {
        Check::of(
            Cause::OpenFiles,
            grade(false, most < USUAL_FILES),
            format!("a process may open {} files", count(most)),
        )
        .fixed_by(rlimits::OPEN_FILES.fix(limits.open_files, limits.origin))
    });
    let maps = limits.maps.map(|maps| {
        Check::of(
            Cause::MapCount,
            grade(false, maps.of < USUAL_MAPS),
            format!("a process may have {} mappings", count(maps.of)),
        )
    });
    let memory = limits.free_memory.map(|free| {
        Check::of(
            Cause::NodeMemory,
            grade(false, free < LITTLE_MEMORY),
            format!("{} of memory is free", bytes(free)),
        )
    });
    let mtt = limits
        .mtt_bytes
        .zip(limits.total_memory)
        .map(|(covered, memory)| {
            Check::of(
                Cause::Mtt,
                grade(false, covered < memory),
                format!(
                    "mlx4 can register {} of the node's {}",
                    bytes(covered),
                    bytes(memory)
                ),
            )
        });
    [Some(locked), files, maps, memory, mtt]
        .into_iter()
        .flatten()
        .collect()
}
