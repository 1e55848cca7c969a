//! Holds each suspect of a failure against the evidence, and ranks those that are left.

use super::{
    adapter_tables, bad_attribute, cgroup_limit, memory, qp_limit, rlimits, suspects, uar,
};
use crate::cause::{Cause, Confidence};
use crate::evidence::Evidence;
use crate::failure::{Depth, Failure};
use crate::finding::{Finding, RULED_OUT};
use qpguard_host::limits::Limits;
use qpguard_planner::driver::Driver;
use qpguard_planner::text;

/// None if the evidence rules the cause out. A finding that is only possible lacks evidence either
/// way.
fn examine(cause: Cause, failure: &Failure, evidence: &Evidence) -> Option<Finding> {
    match cause {
        Cause::QpLimit => qp_limit::find(failure, evidence),
        Cause::QueueLimit => Some(adapter_tables::queues(failure)),
        Cause::MrLimit => adapter_tables::memory_keys(failure, evidence),
        Cause::Mtt => adapter_tables::mtt(failure, evidence),
        Cause::Uar => uar::find(failure, evidence),
        Cause::CgroupLimit => cgroup_limit::find(failure, evidence),
        Cause::Memlock => rlimits::memlock(failure, evidence),
        Cause::OpenFiles => Some(rlimits::open_files(failure, evidence)),
        Cause::MapCount => memory::map_count(evidence),
        Cause::NodeMemory => memory::node_memory(failure, evidence),
        Cause::BadAttribute => bad_attribute::find(failure, evidence),
        // No verb fails for these, so only a log can suggest them.
        _ if evidence.is_live => None,
        _ => Some(Finding::possible(cause)),
    }
}

/// The causes that the evidence allows, best first.
pub fn rank(failure: &Failure, evidence: &Evidence) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (cause, by_failure_alone) in suspects::of(failure) {
        if let Some(mut finding) = examine(cause, failure, evidence) {
            finding.confidence = finding.confidence.min(by_failure_alone);
            findings.push(finding);
        }
    }
    findings.sort_by_key(|finding| finding.confidence);
    findings
}

/// For a live failure: the cause that the evidence supports best, with its rivals and with what is
/// ruled out.
pub fn diagnose(failure: &Failure, evidence: &Evidence) -> Finding {
    let findings = rank(failure, evidence);
    let suspects: Vec<Cause> = findings.iter().map(|finding| finding.cause).collect();
    let mut best =
        best_of(findings, failure, evidence).unwrap_or_else(|| unexplained(failure, evidence));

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

/// Nothing tells how full most of an adapter's tables are. Where firmware keeps them, one of those
/// is to blame once every limit of the host has been ruled out.
fn best_of(findings: Vec<Finding>, failure: &Failure, evidence: &Evidence) -> Option<Finding> {
    let has_firmware = matches!(
        evidence.driver_of(failure),
        Some(Driver::Mlx5 | Driver::Efa)
    );
    let was_refused = matches!(failure.depth, Depth::Kernel | Depth::Firmware);
    for mut finding in findings {
        if finding.confidence != Confidence::Possible {
            return Some(finding);
        }
        if has_firmware && was_refused && finding.cause == suspects::own_limit(failure.attempt) {
            finding.confidence = Confidence::Likely;
            return Some(finding);
        }
    }
    None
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
