//! Checks of the node's adapters and rdma cgroups. Pure.

use super::check::{Check, Health};
use super::doorbells;
use crate::node::snapshot::{AdapterState, Snapshot};
use qpguard_diagnosis::cause::Cause;
use qpguard_host::cgroup::RdmaLimit;
use qpguard_planner::text::count;

/// The id of the check that finds no adapter at all.
pub const NO_ADAPTER: &str = "adapter";

pub fn checks(node: &Snapshot, cores: Option<u64>) -> Vec<Check> {
    if node.adapters.is_empty() {
        let check = Check::new(NO_ADAPTER, Health::Warning, "there is no RDMA adapter");
        return vec![check.fixed_by("run this on a compute node, or load its driver")];
    }
    let (up, down): (Vec<_>, Vec<_>) = node
        .adapters
        .iter()
        .partition(|adapter| adapter.active_ports > 0);
    let mut checks = vec![links(&up, &down)];
    for adapter in up {
        checks.push(queue_pairs(adapter, node));
        checks.extend(doorbells::check(adapter, cores));
        checks.extend(contexts(adapter));
    }
    checks.extend(node.cgroup.iter().map(cgroup));
    checks
}

fn links(up: &[&AdapterState], down: &[&AdapterState]) -> Check {
    if up.is_empty() {
        return Check::of(
            Cause::LinkDown,
            Health::Fault,
            format!("no port is active on {}", names(down)),
        );
    }
    Check::of(
        Cause::LinkDown,
        Health::Fine,
        format!("a port is active on {}", names(up)),
    )
}

fn names(adapters: &[&AdapterState]) -> String {
    let names: Vec<&str> = adapters
        .iter()
        .map(|adapter| adapter.name.as_str())
        .collect();
    names.join(", ")
}

fn queue_pairs(adapter: &AdapterState, node: &Snapshot) -> Check {
    let name = &adapter.name;
    let Some(most) = adapter.max_qp else {
        return Check::of(
            Cause::QpLimit,
            Health::Warning,
            format!("{name} does not answer a query"),
        )
        .fixed_by("check that `ibv_devinfo -v` works here");
    };
    let Some(used) = adapter.qps else {
        return Check::of(
            Cause::QpLimit,
            Health::Fine,
            format!("{name} has {} queue pairs", count(most)),
        );
    };
    let finding = format!(
        "{} of {} queue pairs are in use on {name}",
        count(used),
        count(most)
    );
    let fix = node
        .top_consumer(name, used)
        .unwrap_or("`qpguard status` shows who holds them".into());
    Check::of(Cause::QpLimit, fullness(used, most), finding).fixed_by(fix)
}

fn contexts(adapter: &AdapterState) -> Option<Check> {
    let unit = adapter.contexts.as_ref()?;
    let free = unit.free?;
    let finding = format!(
        "{free} of {} contexts are free on {}",
        unit.total, adapter.name
    );
    Some(Check::of(
        Cause::PsmContexts,
        Health::warning_if(free == 0),
        finding,
    ))
}

fn cgroup(limit: &RdmaLimit) -> Check {
    let used = limit.current.unwrap_or(0);
    let finding = format!(
        "{} of {} {} on {}, in {}",
        count(used),
        count(limit.max),
        limit.resource.key(),
        limit.adapter,
        limit.file
    );
    Check::of(Cause::CgroupLimit, fullness(used, limit.max), finding)
}

/// A busy node is not a broken one, so fullness is never a fault: a health check would drain the
/// node for it.
fn fullness(used: u64, most: u64) -> Health {
    Health::warning_if(used.saturating_mul(10) >= most.saturating_mul(9))
}
