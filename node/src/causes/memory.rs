//! The other things that ENOMEM can mean: mappings, memory itself, and the adapter's own tables.

use super::{Cause, Confidence, Finding};
use crate::evidence::{Evidence, Failure, Request};
use crate::text::{bytes, count};

fn wanted(failure: &Failure) -> Option<u64> {
    match failure.request {
        Request::Memory { bytes } => Some(bytes),
        _ => None,
    }
}

pub fn map_count(failure: &Failure, evidence: &Evidence) -> Option<Finding> {
    /// The failed call has given back the few that it did get.
    const SLACK: u64 = 8;
    let maps = evidence
        .limits
        .maps
        .filter(|maps| failure.errno == libc::ENOMEM && maps.used + SLACK >= maps.of)?;
    let used = format!(
        "{} of the {} that a process may have",
        count(maps.used.min(maps.of)),
        count(maps.of)
    );
    Some(Finding::new(
        Cause::MapCount,
        Confidence::Certain,
        "has a process that is out of memory mappings".into(),
        vec![("in use", used)],
    ))
}

pub fn node_memory(failure: &Failure, evidence: &Evidence) -> Option<Finding> {
    const NEARLY_NONE: u64 = 128 << 20;
    let free = evidence.limits.free_memory.filter(|free| {
        failure.errno == libc::ENOMEM && *free < wanted(failure).unwrap_or(0).max(NEARLY_NONE)
    })?;
    let mut lines = vec![(
        "free",
        format!("{} on the node or in the job's cgroup", bytes(free)),
    )];
    if let Some(job) = &evidence.job
        && let Some(most) = job
            .processes
            .iter()
            .max_by_key(|process| process.registered.current)
    {
        let (all, its) = (
            bytes(job.registered.current),
            bytes(most.registered.current),
        );
        lines.push((
            "in use",
            format!(
                "this job has registered {all}; {} holds most, {its}",
                most.label()
            ),
        ));
    }
    Some(Finding::new(
        Cause::NodeMemory,
        Confidence::Likely,
        "is out of memory".into(),
        lines,
    ))
}

pub fn mtt(failure: &Failure, evidence: &Evidence) -> Option<Finding> {
    let covered = evidence
        .limits
        .mtt_bytes
        .filter(|_| failure.errno == libc::ENOMEM && failure.adapter.starts_with("mlx4"))?;
    let jobs = evidence.job.iter().chain(&evidence.neighbours);
    let needed = jobs.fold(wanted(failure)?, |sum, job| {
        sum.saturating_add(job.registered.current)
    });
    // The table is handed out in powers of two, so it can be full at half.
    let confidence = if needed > covered {
        Some(Confidence::Certain)
    } else {
        (needed > covered / 2).then_some(Confidence::Likely)
    }?;
    let needs = format!(
        "{} registered; its translation table covers {}",
        bytes(needed),
        bytes(covered)
    );
    Some(Finding::new(
        Cause::Mtt,
        confidence,
        format!("cannot register more memory on {}", failure.adapter),
        vec![("needs", needs)],
    ))
}

pub fn uar(failure: &Failure, evidence: &Evidence) -> Option<Finding> {
    /// No adapter's doorbell pages run out with fewer processes than this.
    const MANY: u64 = 32;
    let open = evidence
        .usage_of(&failure.adapter)
        .and_then(|usage| usage.open);
    let takes_one = failure.request == Request::Uar
        || (failure.request == Request::Device && failure.adapter.starts_with("mlx5"));
    (takes_one && failure.errno == libc::ENOMEM && open.is_none_or(|open| open >= MANY)).then(
        || {
            let lines = open
                .map(|open| {
                    (
                        "in use",
                        format!("the adapter is open {} times", count(open)),
                    )
                })
                .into_iter()
                .collect();
            Finding::new(
                Cause::Uar,
                Confidence::Likely,
                format!("is out of doorbell pages (UARs) on {}", failure.adapter),
                lines,
            )
        },
    )
}
