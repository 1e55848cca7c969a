//! What can be read on the node at the moment a verb fails.

use crate::failure::Failure;
use qpguard_host::cgroup::{self, RdmaLimit};
use qpguard_host::ledger::{self, Account, JobReport};
use qpguard_host::limits::Limits;
use qpguard_host::mark::{self, Stage};
use qpguard_host::netlink::{self, AdapterUsage};
use qpguard_host::sys::file;
use qpguard_host::sysfs::Sysfs;
use qpguard_host::{launch, user_folders};
use qpguard_planner::driver::Driver;
use qpguard_planner::env::Env;
use qpguard_planner::text;
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evidence {
    pub program: String,
    /// By a launcher of MPI jobs.
    pub is_launched: bool,
    /// By one such as torchrun.
    pub is_launched_without_mpi: bool,
    /// How far qpguard got with this rank.
    pub stage: Option<Stage>,
    pub usage: Vec<AdapterUsage>,
    /// By the adapter's name.
    pub drivers: BTreeMap<String, Driver>,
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
        for adapter in sysfs.adapters().unwrap_or_default() {
            drivers.extend(adapter.driver().map(|driver| (adapter.name, driver)));
        }
        let launch = launch::read(env);
        let starts_mpi = launch.as_ref().map(|launch| launch.launcher.starts_mpi());
        Self {
            program: program_name(),
            is_launched: starts_mpi == Some(true),
            is_launched_without_mpi: starts_mpi == Some(false),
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

    pub(crate) fn driver_of(&self, failure: &Failure) -> Option<Driver> {
        let by_sysfs = self.drivers.get(&failure.adapter).copied();
        by_sysfs.or_else(|| failure.device?.driver())
    }

    /// This job and its neighbours.
    pub(crate) fn all_jobs(&self) -> Vec<&JobReport> {
        self.job.iter().chain(&self.neighbours).collect()
    }

    /// The fix for a job that takes more than a node allows.
    pub(crate) fn how_to_take_less(&self) -> String {
        let program = &self.program;
        if self.is_launched_without_mpi {
            return "`qpguard plan --stack nccl` lists the settings with which NCCL takes fewer"
                .into();
        }
        match self.stage {
            Some(Stage::Decided) => "use fewer ranks on each node".into(),
            None | Some(Stage::Deferred) if self.is_launched => format!(
                "qpguard did not see MPI start, and so made no decision for this rank: \
                 run the job as `mpirun qpguard --stack NAME {program}`"
            ),
            _ => {
                format!("run the job as `mpirun qpguard {program}`, which picks settings that fit")
            }
        }
    }
}

fn program_name() -> String {
    let command_line = file::read("/proc/self/cmdline").unwrap_or_default();
    match command_line.split('\0').next() {
        None | Some("") => "./app".into(),
        Some(name) => text::printable(name),
    }
}
