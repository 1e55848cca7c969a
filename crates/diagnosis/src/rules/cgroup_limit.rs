//! The rdma cgroup refused. It counts every verbs object, and says EAGAIN.

use crate::cause::{Cause, Confidence};
use crate::evidence::Evidence;
use crate::failure::{Attempt, Failure};
use crate::finding::Finding;
use qpguard_host::cgroup::{RdmaLimit, RdmaResource};
use qpguard_planner::text::count;

pub fn find(failure: &Failure, evidence: &Evidence) -> Option<Finding> {
    if !evidence.is_live {
        return Some(Finding::possible(Cause::CgroupLimit));
    }
    let (resource, noun) = match failure.attempt {
        Attempt::OpenDevice => (RdmaResource::Handles, "open devices"),
        _ => (
            RdmaResource::Objects,
            "verbs objects (QPs, CQs, memory regions and the like)",
        ),
    };
    let limits = evidence
        .cgroup
        .iter()
        .filter(|limit| limit.is_on(&failure.adapter, resource));
    let fullest = limits.min_by_key(|limit| room(limit))?;

    let confidence = if room(fullest) == 0 {
        Confidence::Certain
    } else {
        Confidence::Likely
    };
    let headline = format!("has reached its rdma cgroup's limit on {}", failure.adapter);
    let mut finding = Finding::new(Cause::CgroupLimit, confidence, headline);
    let used = fullest.current.map_or("an unknown number".into(), count);
    finding.add("in use", format!("{used} of {} {noun}", count(fullest.max)));
    finding.fix = format!(
        "ask an administrator to raise {} in {}",
        resource.key(),
        fullest.file
    );
    Some(finding)
}

fn room(limit: &RdmaLimit) -> u64 {
    limit.max.saturating_sub(limit.current.unwrap_or(0))
}
