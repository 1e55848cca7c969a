//! The adapter has no queue pair left.

use super::{Cause, Confidence, Finding, wrap_the_job};
use crate::evidence::{Evidence, Failure, Request};
use crate::ledger::Report;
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
        let kernel = evidence.usage_of(&failure.adapter).map(|usage| usage.qps);
        let job = evidence
            .job
            .as_ref()
            .map(|job| job.qps_on(&failure.adapter));
        // The kernel does not count QPs made through DEVX, so the ledgers may show more than it knows of.
        let neighbours = evidence.neighbours.iter().fold(0, |sum: u64, other| {
            sum.saturating_add(other.qps_on(&failure.adapter))
        });
        let all = kernel.max(job.map(|job| job.saturating_add(neighbours)))?;
        Some(Self {
            all,
            job,
            max: failure
                .device?
                .max_qp
                .try_into()
                .ok()
                .filter(|max| *max > 0)?,
            adapter_wide: kernel.is_some() || neighbours > 0,
        })
    }

    /// Whether others hold more than the few that the kernel keeps for itself.
    pub fn has_neighbours(&self) -> bool {
        self.all.saturating_sub(self.job.unwrap_or(0)) > self.max / 1000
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

/// A process that holds most of an adapter's QPs may be leaking them.
pub fn hoarder<'a>(
    jobs: impl Iterator<Item = &'a Report> + Clone,
    adapter: &str,
    all: u64,
) -> Option<String> {
    let processes = || {
        jobs.clone()
            .flat_map(|job| job.processes.iter().map(move |process| (job, process)))
    };
    let (job, process) = processes().max_by_key(|(_, process)| process.qps_on(adapter))?;
    // Of two ranks, one may fairly hold a little over half.
    let held = Some(process.qps_on(adapter))
        .filter(|held| *held > all - all / 4 || (*held > all / 2 && processes().count() != 2))?;
    let batch_job = job
        .batch_job
        .map(|number| format!(" of job {number}"))
        .unwrap_or_default();
    Some(format!(
        "{}{batch_job} alone holds {}; if that keeps growing, it is a leak",
        process.label(),
        count(held)
    ))
}

pub fn find(failure: &Failure, evidence: &Evidence) -> Option<Finding> {
    const LIMIT_EXCEEDED: u8 = 0x08;
    let is_out_of_room =
        failure.is_exhaustion() && !matches!(failure.errno, libc::EMFILE | libc::ENFILE);
    let qps = Use::of(failure, evidence)
        .filter(|_| matches!(failure.request, Request::Qp(_)) && is_out_of_room)?;
    // Drivers reserve some QPs, and other ranks free a few between the failure and our count.
    let confidence = match qps.max.saturating_sub(qps.all) {
        left if left <= qps.max / 100 => Confidence::Certain,
        left if left <= (qps.max / 10).max(4).min(qps.max / 2)
            || qps.all >= SMALLEST_REAL_LIMIT =>
        {
            Confidence::Likely
        }
        _ if failure
            .firmware
            .is_some_and(|firmware| firmware.status == LIMIT_EXCEEDED) =>
        {
            Confidence::Likely
        }
        _ => return None,
    };
    let fix = match qps.job {
        Some(job) if job < qps.all / 2 => {
            "others hold most of them: wait for them with --wait SECONDS, or run on a node of your own".into()
        }
        _ => wrap_the_job(evidence),
    };
    let hoarder = hoarder(
        evidence.job.iter().chain(&evidence.neighbours),
        &failure.adapter,
        qps.all,
    );
    let lines = [("in use", qps.describe())]
        .into_iter()
        .chain(hoarder.map(|line| ("held by", line)))
        .collect();
    Some(Finding {
        cause: Cause::QpLimit,
        confidence,
        headline: format!("is out of queue pairs on {}", failure.adapter),
        evidence: lines,
        fix,
    })
}

pub fn over_quota(quota: u32) -> Finding {
    let lines = vec![
        (
            "in use",
            format!(
                "all {} that --quota or QPGUARD_QUOTA allows this job on a node",
                count(quota.into())
            ),
        ),
        ("not it", "the adapter was not asked".into()),
    ];
    Finding::new(
        Cause::Quota,
        Confidence::Certain,
        "has reached this job's quota of queue pairs".into(),
        lines,
    )
}
