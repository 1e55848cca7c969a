//! The node as it is now, for `status` and `doctor`.

use super::adapters;
use qpguard_diagnosis::cause::Cause;
use qpguard_diagnosis::rules::qp_limit;
use qpguard_host::cgroup::{self, RdmaLimit};
use qpguard_host::counters::Counter;
use qpguard_host::ledger::{self, JobReport};
use qpguard_host::sysfs::Sysfs;
use qpguard_host::{identity, netlink, psm, user_folders};
use qpguard_planner::adapter::{Adapter, Doorbells};
use qpguard_planner::env::Env;
use qpguard_planner::psm::supply::Unit;
use qpguard_records::record::Outcome;
use qpguard_records::usage::Limit;

pub struct AdapterState {
    pub name: String,
    pub active_ports: u64,
    /// In use, by anyone.
    pub qps: Option<u64>,
    pub max_qp: Option<u64>,
    pub doorbells: Doorbells,
    pub contexts: Option<Unit>,
}

pub struct RunningJob {
    pub uid: u32,
    pub report: JobReport,
}

pub struct FailureCount {
    pub cause: Cause,
    /// The messages printed for it since the node booted.
    pub times: u64,
}

pub struct Snapshot {
    pub host: String,
    pub adapters: Vec<AdapterState>,
    pub cgroup: Vec<RdmaLimit>,
    /// Those of all users whose ledgers we may read.
    pub jobs: Vec<RunningJob>,
    /// One for each cause.
    pub failures: Vec<FailureCount>,
    /// These two count the recorded jobs that have ended since the node booted.
    pub ended_jobs: [(Outcome, u64); 4],
    pub jobs_near_limit: [(Limit, u64); 4],
}

impl Snapshot {
    pub fn take(env: &Env) -> Self {
        let sysfs = Sysfs::of(env);
        let no_failures = Cause::ALL
            .iter()
            .map(|&cause| FailureCount { cause, times: 0 });
        let mut snapshot = Self {
            host: identity::host_name(),
            adapters: Vec::new(),
            cgroup: cgroup::rdma_limits(&sysfs),
            jobs: Vec::new(),
            failures: no_failures.collect(),
            ended_jobs: Outcome::ALL.map(|outcome| (outcome, 0)),
            jobs_near_limit: Limit::ALL.map(|limit| (limit, 0)),
        };
        snapshot.add_users();
        snapshot.add_adapters(&sysfs);
        snapshot
    }

    /// A sentence on the job that holds most of the `all` QPs in use on an adapter, if one does.
    pub fn top_consumer(&self, adapter: &str, all: u64) -> Option<String> {
        let reports: Vec<&JobReport> = self.jobs.iter().map(|job| &job.report).collect();
        qp_limit::top_consumer(&reports, adapter, all)
    }

    fn add_users(&mut self) {
        for folder in user_folders::all() {
            for report in ledger::live_jobs(&folder) {
                self.jobs.push(RunningJob {
                    uid: folder.uid,
                    report,
                });
            }
            for count in &mut self.failures {
                count.times = count
                    .times
                    .saturating_add(Counter::Failures(count.cause.id()).read(&folder));
            }
            for (outcome, jobs) in &mut self.ended_jobs {
                *jobs = jobs.saturating_add(Counter::Jobs(outcome.name()).read(&folder));
            }
            for (limit, jobs) in &mut self.jobs_near_limit {
                *jobs = jobs.saturating_add(Counter::JobsNear(limit.name()).read(&folder));
            }
        }
    }

    fn add_adapters(&mut self, sysfs: &Sysfs) {
        let listed = sysfs.adapters().unwrap_or_default();
        let usage = netlink::usage();
        for (adapter, described) in listed.iter().zip(adapters::describe(&listed, sysfs)) {
            let by_kernel = usage.iter().find(|usage| usage.adapter == adapter.name);
            self.adapters.push(AdapterState {
                qps: self.qps_in_use(&described, by_kernel.map(|usage| usage.qps)),
                max_qp: described.max_qp(),
                active_ports: described.active_ports,
                doorbells: described.doorbells,
                contexts: psm::unit(adapter),
                name: described.name,
            });
        }
    }

    /// None if the kernel does not tell, and no job that we see holds any.
    fn qps_in_use(&self, adapter: &Adapter, by_kernel: Option<u64>) -> Option<u64> {
        let reports: Vec<&JobReport> = self.jobs.iter().map(|job| &job.report).collect();
        let all = qp_limit::in_use(by_kernel, &reports, &adapter.name)?;
        if by_kernel.is_none() && all == 0 {
            return None;
        }
        Some(all.min(adapter.max_qp().unwrap_or(u64::MAX)))
    }
}
