//! From evidence to a named cause. Everything here is pure.

mod cgroup_limit;
pub mod contexts;
mod qp_limit;

use crate::evidence::{Evidence, Failure};
use crate::{sys, text};

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Cause {
    QpLimit,
    CgroupLimit,
    PsmContexts,
    LinkDown,
    Unknown,
}

impl Cause {
    pub fn id(self) -> &'static str {
        match self {
            Self::QpLimit => "qp-limit",
            Self::CgroupLimit => "cgroup-limit",
            Self::PsmContexts => "psm-contexts",
            Self::LinkDown => "link-down",
            Self::Unknown => "unknown",
        }
    }

    pub fn fix(self) -> &'static str {
        match self {
            Self::PsmContexts => {
                "run every job on the node under qpguard, so that they share; --wait SECONDS waits for contexts"
            }
            Self::LinkDown => {
                "have the cable, the switch port and the subnet manager checked (`ibstat`), and use another node"
            }
            _ => "",
        }
    }
}

/// Best first.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Confidence {
    Certain,
    Likely,
    Possible,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub cause: Cause,
    pub confidence: Confidence,
    /// Completes "node r3735 ...".
    pub headline: String,
    /// A label and its text, for each line between the headline and the fix.
    pub evidence: Vec<(&'static str, String)>,
    pub fix: String,
}

type Rule = fn(&Failure, &Evidence) -> Option<Finding>;
/// Among equally confident findings, the earlier rule wins.
const RULES: [Rule; 2] = [cgroup_limit::find, qp_limit::find];

/// The causes that the evidence supports, best first. Never empty.
pub fn causes(failure: &Failure, evidence: &Evidence) -> Vec<Finding> {
    let mut found: Vec<_> = RULES.iter().filter_map(|rule| rule(failure, evidence)).collect();
    found.sort_by_key(|finding| finding.confidence);
    if found.is_empty() {
        found.push(unknown(failure, evidence));
    }
    let ruled_out = ruled_out(evidence);
    for finding in found.iter_mut().filter(|_| !ruled_out.is_empty()) {
        finding.evidence.push(("not it", ruled_out.join("; ")));
    }
    found
}

/// The libraries blame locked memory for nearly everything, so say when it is innocent.
fn ruled_out(evidence: &Evidence) -> Vec<String> {
    let memlock = evidence.memlock_unlimited.then(|| "locked memory is unlimited".to_owned());
    let memory = evidence.free_memory.map(|free| format!("{} of memory is free", text::bytes(free)));
    memlock.into_iter().chain(memory).collect()
}

fn unknown(failure: &Failure, evidence: &Evidence) -> Finding {
    Finding {
        cause: Cause::Unknown,
        confidence: Confidence::Possible,
        headline: format!("had a failure on {} that no limit explains", failure.adapter),
        evidence: qp_limit::Use::of(failure, evidence).map(|qps| ("in use", qps.describe())).into_iter().collect(),
        fix: "collect `dmesg | tail`, `ibv_devinfo -v` and `rdma resource` from this node, for its administrator"
            .into(),
    }
}

fn wrap_the_job(evidence: &Evidence) -> String {
    match evidence.wrapped {
        true => "use fewer ranks on each node".into(),
        false => format!("run the job as `mpirun qpguard {}`, which picks settings that fit", evidence.program),
    }
}

impl Finding {
    /// The design's message. `circumstance` goes in brackets after the headline.
    pub fn message(&self, host: &str, circumstance: &str) -> String {
        let doubt =
            if self.confidence == Confidence::Certain || self.cause == Cause::Unknown { "" } else { "probably " };
        let mut message =
            format!("qpguard: [{}] node {host} {doubt}{} ({circumstance})\n", self.cause.id(), self.headline);
        for (label, line) in self.evidence.iter().map(|(label, line)| (*label, line)).chain([("fix", &self.fix)]) {
            message += &format!("  {label:<9} {line}\n");
        }
        message
    }
}

impl Failure {
    /// `rank 7, ibv_create_qp: Cannot allocate memory`.
    pub fn circumstance(&self, rank: Option<u32>) -> String {
        let who = rank.map_or_else(|| format!("pid {}", std::process::id()), |rank| format!("rank {rank}"));
        format!("{who}, {}: {}", self.verb, sys::error_text(self.errno))
    }

    /// Libraries probe by failing, with EINVAL and the like. These errors mean that something ran out.
    pub fn is_exhaustion(&self) -> bool {
        matches!(self.errno, libc::ENOMEM | libc::EAGAIN | libc::ENOSPC)
    }
}

#[cfg(test)]
mod tests;
