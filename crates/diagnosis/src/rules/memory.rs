//! The other things that ENOMEM can mean: mappings, memory itself, and the adapter's own tables.

use crate::cause::{Cause, Confidence};
use crate::evidence::Evidence;
use crate::failure::{Attempt, Failure};
use crate::finding::Finding;
use qpguard_planner::driver::Driver;
use qpguard_planner::text::{bytes, count};

pub fn map_count(failure: &Failure, evidence: &Evidence) -> Option<Finding> {
    /// The failed call has given back the few that it did get.
    const SLACK: u64 = 8;
    let mappings = evidence.limits.mappings?;
    if failure.errno != libc::ENOMEM || mappings.used + SLACK < mappings.most {
        return None;
    }
    let mut finding = Finding::new(
        Cause::MapCount,
        Confidence::Certain,
        "has a process that is out of memory mappings",
    );
    let (used, most) = (
        count(mappings.used.min(mappings.most)),
        count(mappings.most),
    );
    finding.add(
        "in use",
        format!("{used} of the {most} that a process may have"),
    );
    Some(finding)
}

pub fn node_memory(failure: &Failure, evidence: &Evidence) -> Option<Finding> {
    const NEARLY_NONE: u64 = 128 << 20;
    let free = evidence.limits.free_memory?;
    let needed = failure.requested_bytes().unwrap_or(0).max(NEARLY_NONE);
    if failure.errno != libc::ENOMEM || free >= needed {
        return None;
    }
    let mut finding = Finding::new(Cause::NodeMemory, Confidence::Likely, "is out of memory");
    finding.add(
        "free",
        format!("{} on the node or in the job's cgroup", bytes(free)),
    );
    if let Some(job) = &evidence.job
        && let Some(top) = job
            .processes
            .iter()
            .max_by_key(|process| process.registered.current)
    {
        let (all, holder, its) = (
            bytes(job.registered.current),
            top.label(),
            bytes(top.registered.current),
        );
        finding.add(
            "in use",
            format!("this job has registered {all}; {holder} holds most, {its}"),
        );
    }
    Some(finding)
}

pub fn mtt(failure: &Failure, evidence: &Evidence) -> Option<Finding> {
    if failure.errno != libc::ENOMEM || evidence.driver_of(failure) != Some(Driver::Mlx4) {
        return None;
    }
    let covered = evidence.limits.mtt_bytes?;
    let mut needed = failure.requested_bytes()?;
    for job in evidence.all_jobs() {
        needed = needed.saturating_add(job.registered.current);
    }
    // The table is handed out in powers of two, so it can be full at half.
    if needed <= covered / 2 {
        return None;
    }
    let confidence = if needed > covered {
        Confidence::Certain
    } else {
        Confidence::Likely
    };
    let headline = format!("cannot register more memory on {}", failure.adapter);
    let mut finding = Finding::new(Cause::Mtt, confidence, headline);
    let (needed, covered) = (bytes(needed), bytes(covered));
    finding.add(
        "needs",
        format!("{needed} registered; its translation table covers {covered}"),
    );
    Some(finding)
}

pub fn uar(failure: &Failure, evidence: &Evidence) -> Option<Finding> {
    /// No adapter's doorbell pages run out with fewer processes than this.
    const MANY: u64 = 32;
    let opens_mlx5 =
        failure.attempt == Attempt::OpenDevice && evidence.driver_of(failure) == Some(Driver::Mlx5);
    let takes_a_uar = failure.attempt == Attempt::Uar || opens_mlx5;
    let open_contexts = evidence
        .usage_of(&failure.adapter)
        .and_then(|usage| usage.open_contexts);
    if !takes_a_uar
        || failure.errno != libc::ENOMEM
        || open_contexts.is_some_and(|open| open < MANY)
    {
        return None;
    }
    let headline = format!("is out of doorbell pages (UARs) on {}", failure.adapter);
    let mut finding = Finding::new(Cause::Uar, Confidence::Likely, headline);
    if let Some(open) = open_contexts {
        finding.add(
            "in use",
            format!("the adapter is open {} times", count(open)),
        );
    }
    Some(finding)
}
