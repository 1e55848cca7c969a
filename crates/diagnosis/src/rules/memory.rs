//! A process has no mapping left, or its node no memory.

use crate::cause::{Cause, Confidence};
use crate::evidence::Evidence;
use crate::failure::Failure;
use crate::finding::Finding;
use qpguard_planner::text::{bytes, count};

pub fn map_count(evidence: &Evidence) -> Option<Finding> {
    /// The failed call has given back the few that it did get.
    const SLACK: u64 = 8;
    let Some(mappings) = evidence.limits.mappings else {
        return Some(Finding::possible(Cause::MapCount));
    };
    if mappings.used + SLACK < mappings.most {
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
    let Some(free) = evidence.limits.free_memory else {
        return Some(Finding::possible(Cause::NodeMemory));
    };
    let needed = failure.requested_bytes().unwrap_or(0).max(NEARLY_NONE);
    if free >= needed {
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
