//! The adapter has no queue pair left.

use super::{Cause, Confidence, Finding, wrap_the_job};
use crate::evidence::{Evidence, Failure, Request};
use crate::text::count;

/// Some firmware stops near this many, whatever it reports.
const SMALLEST_REAL_LIMIT: u64 = 130_000;

pub struct Use {
    all: u64,
    job: Option<u64>,
    max: u64,
    /// Whether `all` is the kernel's count, and not just this job's.
    adapter_wide: bool,
}

impl Use {
    pub fn of(failure: &Failure, evidence: &Evidence) -> Option<Self> {
        let kernel = evidence.usage.iter().find(|usage| usage.adapter == failure.adapter).map(|usage| usage.qps);
        let job = evidence.job.as_ref().map(|job| job.qps_on(&failure.adapter));
        // The kernel does not count QPs made through DEVX, so the job may hold more than it knows of.
        let (all, max) = (kernel.max(job)?, failure.device?.max_qp.try_into().ok()?);
        Some(Self { all, job, max, adapter_wide: kernel.is_some() })
    }

    pub fn describe(&self) -> String {
        let total = format!("{} of {}", count(self.all), count(self.max));
        match self.job {
            Some(job) if self.adapter_wide => {
                format!(
                    "{total}: this job {}, other jobs and the kernel {}",
                    count(job),
                    count(self.all.saturating_sub(job))
                )
            }
            Some(_) => format!("{total} by this job; the kernel does not tell what others hold"),
            None => total,
        }
    }
}

pub fn find(failure: &Failure, evidence: &Evidence) -> Option<Finding> {
    let qps =
        Use::of(failure, evidence).filter(|_| matches!(failure.request, Request::Qp(_)) && failure.is_exhaustion())?;
    // Drivers reserve some QPs, and other ranks free a few between the failure and our count.
    let confidence = match qps.max.saturating_sub(qps.all) {
        left if left <= qps.max / 100 => Confidence::Certain,
        left if left <= (qps.max / 10).max(4).min(qps.max / 2) || qps.all >= SMALLEST_REAL_LIMIT => Confidence::Likely,
        _ => return None,
    };
    let fix = match qps.job {
        Some(job) if job < qps.all / 2 => "others hold most of them: run on a node of your own".into(),
        _ => wrap_the_job(evidence),
    };
    Some(Finding {
        cause: Cause::QpLimit,
        confidence,
        headline: format!("is out of queue pairs on {}", failure.adapter),
        evidence: vec![("in use", qps.describe())],
        fix,
    })
}
