//! From evidence to a named cause. Everything here is pure.

pub mod bad_attribute;
mod catalog;
mod cgroup_limit;
pub mod contexts;
mod memory;
pub mod qp_limit;
pub mod rlimits;

pub use catalog::Cause;

use crate::evidence::{Evidence, Failure};
use crate::{sys, text};

/// Best first.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Confidence {
    Certain,
    Likely,
    Possible,
}

impl Confidence {
    pub fn name(self) -> &'static str {
        match self {
            Self::Certain => "certain",
            Self::Likely => "likely",
            Self::Possible => "possible",
        }
    }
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
const RULES: [Rule; 9] = [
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

/// The causes that the evidence supports, best first. Never empty.
pub fn causes(failure: &Failure, evidence: &Evidence) -> Vec<Finding> {
    let by_confidence = [
        Confidence::Certain,
        Confidence::Likely,
        Confidence::Possible,
    ];
    let all: Vec<_> = RULES
        .iter()
        .filter_map(|rule| rule(failure, evidence))
        .collect();
    let mut found: Vec<_> = by_confidence
        .iter()
        .flat_map(|level| all.iter().filter(|finding| finding.confidence == *level))
        .cloned()
        .collect();
    if found.is_empty() {
        let in_use = qp_limit::Use::of(failure, evidence)
            .map(|qps| ("in use", format!("queue pairs: {}", qps.describe())));
        let headline = format!(
            "had a failure on {} that no limit explains",
            failure.adapter
        );
        found.push(Finding::new(
            Cause::Unknown,
            Confidence::Possible,
            headline,
            in_use.into_iter().collect(),
        ));
    }
    let firmware = failure.firmware.map(|firmware| {
        (
            "firmware",
            format!(
                "status {:#x}, syndrome {:#x}",
                firmware.status, firmware.syndrome
            ),
        )
    });
    let ruled_out = Some(ruled_out(evidence, &all).join("; "))
        .filter(|text| !text.is_empty())
        .map(|text| ("not it", text));
    for finding in &mut found {
        let rivals: Vec<_> = all
            .iter()
            .map(|other| other.cause)
            .filter(|cause| *cause != finding.cause)
            .map(Cause::id)
            .collect();
        let rivals = (finding.confidence != Confidence::Certain && !rivals.is_empty())
            .then(|| ("or else", rivals.join(", ")));
        finding.evidence.extend(
            [firmware.clone(), rivals, ruled_out.clone()]
                .into_iter()
                .flatten(),
        );
    }
    found
}

/// The libraries blame memory, locked or free, for nearly everything, so say when it is innocent.
fn ruled_out(evidence: &Evidence, found: &[Finding]) -> Vec<String> {
    let limits = &evidence.limits;
    let memlock = match (limits.lockable(), limits.pinned) {
        (Some(limit), Some(pinned)) => Some(format!(
            "{} of locked memory is left",
            text::bytes(limit.saturating_sub(pinned))
        )),
        (Some(_), None) => None,
        (None, _) if limits.memlock.soft.is_some() => {
            Some("CAP_IPC_LOCK lifts the limit on locked memory".into())
        }
        (None, _) => Some("locked memory is unlimited".into()),
    };
    let memory = limits
        .free_memory
        .map(|free| format!("{} of memory is free", text::bytes(free)));
    let is_innocent = |cause| found.iter().all(|finding| finding.cause != cause);
    [
        memlock.filter(|_| is_innocent(Cause::Memlock)),
        memory.filter(|_| is_innocent(Cause::NodeMemory)),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn wrap_the_job(evidence: &Evidence) -> String {
    match evidence.wrapped {
        true => "use fewer ranks on each node".into(),
        false => format!(
            "run the job as `mpirun qpguard {}`, which picks settings that fit",
            evidence.program
        ),
    }
}

impl Finding {
    /// With the cause's usual fix.
    pub fn new(
        cause: Cause,
        confidence: Confidence,
        headline: String,
        evidence: Vec<(&'static str, String)>,
    ) -> Self {
        Self {
            cause,
            confidence,
            headline,
            evidence,
            fix: cause.fix().into(),
        }
    }

    /// The design's message. `circumstance` goes in brackets after the headline.
    pub fn message(&self, host: &str, circumstance: &str) -> String {
        let doubt = if self.confidence == Confidence::Certain || self.cause == Cause::Unknown {
            ""
        } else {
            "probably "
        };
        let mut message = format!(
            "qpguard: [{}] node {host} {doubt}{} ({circumstance})\n",
            self.cause.id(),
            self.headline
        );
        for (label, line) in self
            .evidence
            .iter()
            .map(|(label, line)| (*label, line))
            .chain([("fix", &self.fix)])
        {
            message += &format!("  {label:<9} {line}\n");
        }
        message
    }
}

impl Failure {
    /// `rank 7, ibv_create_qp: Cannot allocate memory`.
    pub fn circumstance(&self, rank: Option<u32>) -> String {
        let who = rank.map_or_else(
            || format!("pid {}", std::process::id()),
            |rank| format!("rank {rank}"),
        );
        format!("{who}, {}: {}", self.verb, sys::error_text(self.errno))
    }

    /// Libraries probe by failing, with EINVAL and the like. These errors mean that something ran out.
    pub fn is_exhaustion(&self) -> bool {
        const BAD_RESOURCE_LIMIT_OR_NONE_LEFT: [u8; 3] = [0x05, 0x08, 0x0f];
        let is_for_memory = matches!(self.request, crate::evidence::Request::Memory { .. });
        matches!(
            self.errno,
            libc::ENOMEM | libc::EAGAIN | libc::ENOSPC | libc::EMFILE | libc::ENFILE
        ) || (self.errno == libc::EPERM && is_for_memory)
            || self
                .firmware
                .is_some_and(|firmware| BAD_RESOURCE_LIMIT_OR_NONE_LEFT.contains(&firmware.status))
    }
}

#[cfg(test)]
mod tests;
