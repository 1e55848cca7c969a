//! The rdma cgroup refused. It counts every verbs object, and says EAGAIN.

use super::{Cause, Confidence, Finding, wrap_the_job};
use crate::cgroup::{Limit, Resource};
use crate::evidence::{Evidence, Failure, Request};
use crate::text::count;

pub fn find(failure: &Failure, evidence: &Evidence) -> Option<Finding> {
    let (resource, noun) = match failure.request {
        Request::Device => (Resource::Handles, "open devices"),
        _ => (
            Resource::Objects,
            "verbs objects (QPs, CQs, memory regions and the like)",
        ),
    };
    let room = |limit: &&Limit| limit.max.saturating_sub(limit.current.unwrap_or(0));
    let applies = |limit: &&Limit| limit.adapter == failure.adapter && limit.resource == resource;
    let limit = evidence
        .cgroup
        .iter()
        .filter(applies)
        .min_by_key(room)
        .filter(|_| failure.errno == libc::EAGAIN && failure.firmware.is_none())?;
    let used = limit.current.map_or("an unknown number".into(), count);
    Some(Finding {
        cause: Cause::CgroupLimit,
        confidence: if room(&limit) == 0 {
            Confidence::Certain
        } else {
            Confidence::Likely
        },
        headline: format!("has reached its rdma cgroup's limit on {}", failure.adapter),
        evidence: vec![("in use", format!("{used} of {} {noun}", count(limit.max)))],
        fix: format!(
            "{}; or have {} raised in {}",
            wrap_the_job(evidence),
            limit.resource.key(),
            limit.file
        ),
    })
}
