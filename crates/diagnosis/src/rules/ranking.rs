//! Runs every rule, and picks the best finding.

use super::{bad_attribute, cgroup_limit, memory, qp_limit, rlimits};
use crate::cause::{Cause, Confidence};
use crate::evidence::Evidence;
use crate::failure::Failure;
use crate::finding::{Finding, RULED_OUT};
use qpguard_host::limits::Limits;
use qpguard_planner::text;

type Rule = fn(&Failure, &Evidence) -> Option<Finding>;

/// Among equally confident findings, the earlier rule wins.
const RULES: &[Rule] = &[
    bad_attribute::find,
    rlimits::open_files,
    cgroup_limit::find,
    memory::map_count,
    qp_limit::find,
    rlimits::memlock,
    memory::mtt,
    memory::node_memory,
    memory::uar,
];

/// The cause that the evidence supports best, with its rivals and with what is ruled out.
pub fn diagnose(failure: &Failure, evidence: &Evidence) -> Finding {
    let findings: Vec<Finding> = RULES
        .iter()
        .filter_map(|rule| rule(failure, evidence))
        .collect();
    let suspects: Vec<Cause> = findings.iter().map(|finding| finding.cause).collect();
    let most_confident = findings
        .into_iter()
        .min_by_key(|finding| finding.confidence);
    let mut best = most_confident.unwrap_or_else(|| unexplained(failure, evidence));

    if let Some(firmware) = failure.firmware {
        best.add(
            "firmware",
            format!(
                "status {:#x}, syndrome {:#x}",
                firmware.status, firmware.syndrome
            ),
        );
    }
    let rivals: Vec<&str> = suspects
        .iter()
        .filter(|cause| **cause != best.cause)
        .map(|cause| cause.id())
        .collect();
    if best.confidence != Confidence::Certain && !rivals.is_empty() {
        best.add("or else", rivals.join(", "));
    }
    let innocents = ruled_out(&evidence.limits, &suspects);
    if !innocents.is_empty() {
        best.add(RULED_OUT, innocents.join("; "));
    }
    best
}

fn unexplained(failure: &Failure, evidence: &Evidence) -> Finding {
    let headline = format!(
        "had a failure on {} that no limit explains",
        failure.adapter
    );
    let mut finding = Finding::new(Cause::Unknown, Confidence::Possible, headline);
    if let Some(qps) = qp_limit::QpUsage::of(failure, evidence) {
        finding.add("in use", format!("queue pairs: {}", qps.describe()));
    }
    finding
}

/// The libraries blame memory, locked or free, for nearly everything, so say when it is innocent.
fn ruled_out(limits: &Limits, suspects: &[Cause]) -> Vec<String> {
    let mut innocents = Vec::new();
    if !suspects.contains(&Cause::Memlock) {
        innocents.extend(room_under_memlock(limits));
    }
    if let Some(free) = limits.free_memory
        && !suspects.contains(&Cause::NodeMemory)
    {
        innocents.push(format!("{} of memory is free", text::bytes(free)));
    }
    innocents
}

fn room_under_memlock(limits: &Limits) -> Option<String> {
    let Some(limit) = limits.memlock.soft else {
        return Some("locked memory is unlimited".into());
    };
    if limits.may_lock_any {
        return Some("CAP_IPC_LOCK lifts the limit on locked memory".into());
    }
    let left = limit.saturating_sub(limits.pinned?);
    Some(format!("{} of locked memory is left", text::bytes(left)))
}
