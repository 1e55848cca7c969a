//! What is known of the node when a verb fails: all that can be read there, or what a log states.

use crate::failure::Failure;
use qpguard_host::cgroup::{self, RdmaLimit};
use qpguard_host::ledger::{self, Account, JobReport};
use qpguard_host::limits::Limits;
use qpguard_host::mark::{self, Stage};
use qpguard_host::netlink::{self, AdapterUsage};
use qpguard_host::sys::file;
use qpguard_host::sysfs::Sysfs;
use qpguard_host::{launch, user_folders, variables};
use qpguard_planner::driver::Driver;
use qpguard_planner::env::Env;
use qpguard_planner::text;
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evidence {
    /// Whether it was read on the node. If not, what it lacks is unknown, and rules nothing out.
    pub is_live: bool,
    pub is_memlock_known: bool,
    pub program: String,
    /// By a launcher of MPI jobs.
    pub is_launched: bool,
    /// Whether the job waits for QPs that others hold.
    pub waits: bool,
    /// How far qpguard got with this rank.
    pub stage: Option<Stage>,
    pub usage: Vec<AdapterUsage>,
    /// By the adapter's name.
    pub drivers: BTreeMap<String, Driver>,
    pub doorbell_pages: BTreeMap<String, u64>,
    pub job: Option<JobReport>,
    /// The other jobs whose ledgers we may read.
    pub neighbours: Vec<JobReport>,
    pub cgroup: Vec<RdmaLimit>,
    pub limits: Limits,
}

impl Evidence {
    /// This is the one place in this crate that reads the node.
    pub fn gather(env: &Env, account: Option<&Account>) -> Self {
        let sysfs = Sysfs::of(env);
        // Counts first: they fall as soon as the job's other ranks start to die.
        let usage = netlink::usage();
        let cgroup = cgroup::rdma_limits(&sysfs);
        let job = account.map(Account::report);

        let mut neighbours = Vec::new();
        for folder in user_folders::all() {
            neighbours.extend(ledger::live_jobs(&folder));
        }
        if let Some(job) = &job {
            neighbours.retain(|other| other.job != job.job);
        }
        let mut drivers = BTreeMap::new();
        let mut doorbell_pages = BTreeMap::new();
        for adapter in sysfs.adapters().unwrap_or_default() {
            doorbell_pages.extend(
                adapter
                    .doorbell_pages()
                    .map(|pages| (adapter.name.clone(), pages)),
            );
            drivers.extend(adapter.driver().map(|driver| (adapter.name, driver)));
        }
        let launch = launch::read(env);
        let starts_mpi = launch.as_ref().map(|launch| launch.launcher.starts_mpi());
        Self {
            is_live: true,
            is_memlock_known: true,
            doorbell_pages,
            waits: env.has(variables::WAIT),
            program: program_name(),
            is_launched: starts_mpi == Some(true),
            stage: launch.and_then(|launch| mark::stage_of(&launch, env)),
            limits: Limits::read(env, &sysfs),
            usage,
            drivers,
            job,
            neighbours,
            cgroup,
        }
    }

    pub fn usage_of(&self, adapter: &str) -> Option<&AdapterUsage> {
        self.usage.iter().find(|usage| usage.adapter == adapter)
    }

    pub fn driver_of(&self, failure: &Failure) -> Option<Driver> {
        let by_sysfs = self.drivers.get(&failure.adapter).copied();
        by_sysfs.or_else(|| failure.device?.driver())
    }

    /// This job and its neighbours.
    pub(crate) fn all_jobs(&self) -> Vec<&JobReport> {
        self.job.iter().chain(&self.neighbours).collect()
    }

    /// The fix for a rank whose MPI started out of the shim's sight. None for any other.
    pub fn undecided(&self) -> Option<String> {
        if !self.is_launched || matches!(self.stage, Some(Stage::Decided | Stage::Observed)) {
            return None;
        }
        Some(format!(
            "qpguard did not see MPI start, and so made no decision for this rank: \
             run the job as `mpirun qpguard --stack NAME {}`",
            self.program
        ))
    }
}

fn program_name() -> String {
    let command_line = file::read("/proc/self/cmdline").unwrap_or_default();
    match command_line.split('\0').next() {
        None | Some("") => "./app".into(),
        Some(name) => text::printable(name),
    }
}
