//! The adapter has no queue pair left, or the job's quota has none.

use crate::cause::{Cause, Confidence};
use crate::evidence::Evidence;
use crate::failure::{Attempt, Failure, FirmwareError};
use crate::finding::{Finding, RULED_OUT};
use qpguard_host::ledger::JobReport;
use qpguard_planner::text::count;

/// Some firmware stops near this many, whatever it reports.
const SMALLEST_REAL_LIMIT: u64 = 130_000;

/// The QPs on the adapter that refused.
pub struct QpUsage {
    all: u64,
    this_job: Option<u64>,
    max: u64,
    /// Whether `all` includes other jobs.
    is_adapter_wide: bool,
}

impl QpUsage {
    pub fn of(failure: &Failure, evidence: &Evidence) -> Option<Self> {
        let adapter = &failure.adapter;
        let max = u64::try_from(failure.device?.max_qp)
            .ok()
            .filter(|max| *max > 0)?;
        let by_kernel = evidence.usage_of(adapter).map(|usage| usage.qps);
        let this_job = evidence.job.as_ref().map(|job| job.qps_on(adapter));
        let neighbours = held_by(&evidence.neighbours, adapter);
        // The kernel does not count QPs made through DEVX, so the ledgers may show more.
        let by_ledgers = this_job.map(|own| own.saturating_add(neighbours));
        Some(Self {
            all: by_kernel.max(by_ledgers)?,
            this_job,
            max,
            is_adapter_wide: by_kernel.is_some() || neighbours > 0,
        })
    }

    fn held_by_others(&self) -> u64 {
        self.all.saturating_sub(self.this_job.unwrap_or(0))
    }

    /// Whether others hold more than the few that the kernel keeps for itself.
    pub fn has_neighbours(&self) -> bool {
        self.held_by_others() > self.max / 1000
    }

    pub fn describe(&self) -> String {
        let total = format!("{} of {}", count(self.all), count(self.max));
        let Some(this_job) = self.this_job else {
            return total;
        };
        if !self.is_adapter_wide {
            return format!("{total} by this job; the kernel does not tell what others hold");
        }
        let (this_job, others) = (count(this_job), count(self.held_by_others()));
        format!("{total}: this job {this_job}, other jobs and the kernel {others}")
    }

    /// Drivers reserve some QPs, and other ranks free a few between the failure and our count.
    fn confidence_that_it_is_full(&self, failure: &Failure) -> Option<Confidence> {
        let left = self.max.saturating_sub(self.all);
        if left <= self.max / 100 {
            return Some(Confidence::Certain);
        }
        let few = (self.max / 10).max(4).min(self.max / 2);
        let firmware_says_so = failure.firmware_status() == Some(FirmwareError::LIMIT_EXCEEDED);
        if left <= few || self.all >= SMALLEST_REAL_LIMIT || firmware_says_so {
            return Some(Confidence::Likely);
        }
        None
    }
}

/// The QPs that these jobs have on one adapter.
pub fn held_by<'a>(jobs: impl IntoIterator<Item = &'a JobReport>, adapter: &str) -> u64 {
    jobs.into_iter()
        .map(|job| job.qps_on(adapter))
        .fold(0, u64::saturating_add)
}

pub fn find(failure: &Failure, evidence: &Evidence) -> Option<Finding> {
    let is_about_descriptors = matches!(failure.errno, libc::EMFILE | libc::ENFILE);
    if !matches!(failure.attempt, Attempt::Qp(_))
        || !failure.is_exhaustion()
        || is_about_descriptors
    {
        return None;
    }
    let qps = QpUsage::of(failure, evidence)?;
    let headline = format!("is out of queue pairs on {}", failure.adapter);
    let mut finding = Finding::new(
        Cause::QpLimit,
        qps.confidence_that_it_is_full(failure)?,
        headline,
    );
    finding.add("in use", qps.describe());
    if let Some(consumer) = top_consumer(&evidence.all_jobs(), &failure.adapter, qps.all) {
        finding.add("held by", consumer);
    }
    finding.fix = if qps.this_job.is_some_and(|own| own < qps.all / 2) {
        "others hold most of them: wait for them with --wait SECONDS, \
         or run on a node of your own"
            .into()
    } else {
        evidence.how_to_take_less()
    };
    Some(finding)
}

/// Names a process that holds most of `all` the QPs on an adapter, since it may be leaking them.
pub fn top_consumer(jobs: &[&JobReport], adapter: &str, all: u64) -> Option<String> {
    let mut processes = Vec::new();
    for job in jobs {
        processes.extend(job.processes.iter().map(|process| (job.batch_job, process)));
    }
    let (batch_job, top) = processes
        .iter()
        .max_by_key(|(_, process)| process.qps_on(adapter))?;
    let held = top.qps_on(adapter);
    // Of two ranks, one may fairly hold a little over half.
    let fair_most = if processes.len() == 2 {
        all - all / 4
    } else {
        all / 2
    };
    if held <= fair_most {
        return None;
    }
    let mut who = top.label();
    if let Some(number) = batch_job {
        who += &format!(" of job {number}");
    }
    Some(format!(
        "{who} alone holds {}; if that keeps growing, it is a leak",
        count(held)
    ))
}

pub fn over_quota(quota: u32) -> Finding {
    let mut finding = Finding::new(
        Cause::Quota,
        Confidence::Certain,
        "has reached this job's quota of queue pairs",
    );
    let quota = count(quota.into());
    finding.add(
        "in use",
        format!("all {quota} that --quota or QPGUARD_QUOTA allows this job on a node"),
    );
    finding.add(RULED_OUT, "the adapter was not asked");
    finding
}
