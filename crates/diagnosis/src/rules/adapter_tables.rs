//! The adapter's tables of completion queues, of memory keys and of registered pages.

use crate::cause::{Cause, Confidence};
use crate::evidence::Evidence;
use crate::failure::{Attempt, Failure};
use crate::finding::Finding;
use qpguard_planner::driver::Driver;
use qpguard_planner::text::bytes;

pub fn queues(failure: &Failure) -> Finding {
    let kind = match failure.attempt {
        Attempt::Srq(_) => "shared receive queues",
        _ => "completion queues",
    };
    let headline = format!("is out of {kind} on {}", failure.adapter);
    Finding::new(Cause::QueueLimit, Confidence::Possible, headline)
}

pub fn memory_keys(failure: &Failure, evidence: &Evidence) -> Option<Finding> {
    // Its table is full long before its keys run out.
    if evidence.driver_of(failure) == Some(Driver::Mlx4) {
        return None;
    }
    let headline = format!(
        "is out of memory keys or registered pages on {}",
        failure.adapter
    );
    let mut finding = Finding::new(Cause::MrLimit, Confidence::Possible, headline);
    if let Some(job) = &evidence.job {
        let registered = bytes(job.registered.current);
        finding.add("in use", format!("this job has registered {registered}"));
    }
    Some(finding)
}

pub fn mtt(failure: &Failure, evidence: &Evidence) -> Option<Finding> {
    match evidence.driver_of(failure) {
        Some(Driver::Mlx4) => {}
        None if !evidence.is_live => {}
        _ => return None,
    }
    let Some(covered) = evidence.limits.mtt_bytes else {
        return Some(Finding::possible(Cause::Mtt));
    };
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
