//! The adapter has no queue pair left, or the job's quota has none.

use crate::cause::{Cause, Confidence};
use crate::evidence::Evidence;
use crate::failure::{Depth, Failure};
use crate::finding::{Finding, RULED_OUT};
use qpguard_host::ledger::{JobReport, QpKind};
use qpguard_planner::driver::Driver;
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
        Some(Self {
            all: in_use(by_kernel, &evidence.all_jobs(), adapter)?.min(max),
            this_job,
            max,
            is_adapter_wide: by_kernel.is_some() || neighbours > 0,
        })
    }

    /// Whether the job has less than half of those in use.
    pub fn is_outnumbered(&self) -> bool {
        self.this_job.is_some_and(|own| own < self.all / 2)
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
    fn confidence_that_it_is_full(&self) -> Confidence {
        let left = self.max.saturating_sub(self.all);
        if left <= self.max / 100 {
            return Confidence::Certain;
        }
        let few = (self.max / 10).max(4).min(self.max / 2);
        if left <= few || self.all >= SMALLEST_REAL_LIMIT {
            return Confidence::Likely;
        }
        Confidence::Possible
    }
}

/// All the QPs on an adapter, from the kernel's count and the ledgers of these jobs. The kernel does
/// not count those made through DEVX. None if neither tells.
pub fn in_use(by_kernel: Option<u64>, jobs: &[&JobReport], adapter: &str) -> Option<u64> {
    let by_ledgers = held_by(jobs.iter().copied(), adapter);
    let Some(by_kernel) = by_kernel else {
        return (!jobs.is_empty()).then_some(by_ledgers);
    };
    let through_devx = jobs.iter().map(|job| job.devx_qps_on(adapter));
    Some(
        through_devx
            .fold(by_kernel, u64::saturating_add)
            .max(by_ledgers),
    )
}

/// The QPs that these jobs have on one adapter.
fn held_by<'a>(jobs: impl IntoIterator<Item = &'a JobReport>, adapter: &str) -> u64 {
    jobs.into_iter()
        .map(|job| job.qps_on(adapter))
        .fold(0, u64::saturating_add)
}

pub fn find(failure: &Failure, evidence: &Evidence) -> Option<Finding> {
    let driver = evidence.driver_of(failure);
    // Only mlx5 says so of a QP that is one too many.
    let is_einval = failure.errno == Some(libc::EINVAL);
    let may_be_mlx5 = driver == Some(Driver::Mlx5) || (driver.is_none() && !evidence.is_live);
    if is_einval && !may_be_mlx5 {
        return None;
    }
    if driver == Some(Driver::Mlx5) && failure.depth == Depth::Provider {
        return None;
    }
    let headline = format!("is out of queue pairs on {}", failure.adapter);
    let mut finding = Finding::new(Cause::QpLimit, Confidence::Possible, headline);
    let qps = QpUsage::of(failure, evidence);
    if let Some(qps) = &qps {
        finding.confidence = qps.confidence_that_it_is_full();
        add_usage(&mut finding, qps, failure, evidence);
    }
    let is_unproven = is_einval && finding.confidence == Confidence::Possible;
    if is_unproven && failure.may_be_probe && !has_made_dc(evidence) {
        return None;
    }
    finding.fix = usual_fix(qps.is_some_and(|qps| qps.is_outnumbered()), evidence);
    Some(finding)
}

fn add_usage(finding: &mut Finding, qps: &QpUsage, failure: &Failure, evidence: &Evidence) {
    finding.add("in use", qps.describe());
    if let Some(consumer) = top_consumer(&evidence.all_jobs(), &failure.adapter, qps.all) {
        finding.add("held by", consumer);
    }
    if finding.confidence == Confidence::Possible {
        finding.add("but", "an adapter can stop short of the limit that it reports, and other users' QPs may be hidden");
    }
}

/// If so, the adapter has DC, and a library has no more need to try it out.
fn has_made_dc(evidence: &Evidence) -> bool {
    let mut holdings = evidence.job.iter().flat_map(|job| &job.holdings);
    holdings.any(|holding| holding.kind == QpKind::Dc)
}

fn usual_fix(is_outnumbered: bool, evidence: &Evidence) -> String {
    match (is_outnumbered, evidence.waits) {
        (true, true) => "others hold most of them, so run on a node of your own".into(),
        (true, false) => {
            "others hold most of them: wait for them with --wait=600, or run on a node of your own"
                .into()
        }
        _ if evidence.is_launched => Cause::QpLimit.fix().into(),
        _ => "have the program make fewer queue pairs, or run fewer of its processes on this node"
            .into(),
    }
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
    finding.fix = format!("raise the quota, as with --quota={}", 2 * u64::from(quota));
    let quota = count(quota.into());
    finding.add(
        "in use",
        format!("all {quota} that --quota or QPGUARD_QUOTA allows this job on a node"),
    );
    finding.add(RULED_OUT, "the adapter was not asked");
    finding
}
