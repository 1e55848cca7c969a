//! The node's cores, and the job's part of them.

use crate::launcher::{Job, srun};
use qpguard_node::env::Env;
use qpguard_node::sysfs::{Sysfs, cpu_list};
use qpguard_node::{cgroup, identity, text};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cores {
    pub all: u64,
    /// How many of the scheduler's CPUs make one core.
    pub threads_each: u64,
}

impl Cores {
    /// `stated` is the number of CPUs that the scheduler hands out, which then count as cores.
    pub fn read(sysfs: &Sysfs, stated: Option<u64>) -> Option<Self> {
        if let Some(all) = stated {
            return Some(Self {
                all,
                threads_each: 1,
            });
        }
        let count = |file: &str| {
            Some(cpu_list(&text::read(sysfs.path("devices/system/cpu").join(file))?)?.len() as u64)
        };
        let threads_each = count("cpu0/topology/thread_siblings_list").unwrap_or(1);
        Some(Self {
            all: count("online")?.div_ceil(threads_each),
            threads_each,
        })
    }

    /// Under SMT a scheduler's CPU may be a thread or a core. Taking it for a thread never starves a neighbour.
    pub fn own(self, job: &Job, local_ranks: u64, env: &Env, sysfs: &Sysfs) -> u64 {
        let confined = || confined_threads(sysfs).filter(|_| self.threads_each > 1);
        let by_slurm = slurm_cpus(env).map(|cpus| confined().unwrap_or(cpus));
        let threads_a_rank = env
            .get("OMP_NUM_THREADS")
            .and_then(|list| list.split(',').next()?.trim().parse::<u16>().ok());
        let own = match by_slurm.or_else(|| grid_engine_slots(job, local_ranks, env)) {
            Some(cpus) => cpus.div_ceil(self.threads_each),
            None => local_ranks * u64::from(threads_a_rank.unwrap_or(1).max(1)),
        };
        own.clamp(1, self.all)
    }

    /// The fewest cores that the job has on any node, from Slurm's list, which all ranks see alike.
    pub fn fewest_owned(self, env: &Env) -> Option<u64> {
        Some(fewest_job_cpus(env)? / self.threads_each)
    }
}

fn fewest_job_cpus(env: &Env) -> Option<u64> {
    srun::parse_list(env.get("SLURM_JOB_CPUS_PER_NODE")?)?
        .iter()
        .map(|(cpus, _)| *cpus)
        .min()
}

/// The step's CPUs, since a job's steps may run side by side. A lone `srun --exclusive` is the exception: its
/// step has a CPU for each task, while its job has the node.
fn slurm_cpus(env: &Env) -> Option<u64> {
    let is_lone_srun =
        env.get("SLURM_STEP_ID") == Some("0") && env.get("ENVIRONMENT") != Some("BATCH");
    let of_step = u64::from(env.number::<u32>("SLURM_CPUS_ON_NODE")?);
    Some(
        fewest_job_cpus(env)
            .filter(|_| is_lone_srun)
            .map_or(of_step, |of_job| of_job.max(of_step)),
    )
}

/// The hardware threads of Slurm's cpuset for this job, where it confines jobs.
fn confined_threads(sysfs: &Sysfs) -> Option<u64> {
    let is_job = |level: &std::path::PathBuf| {
        level
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"job_"))
    };
    let level = cgroup::levels(sysfs, "cpuset").into_iter().find(is_job)?;
    Some(cpu_list(&text::read(level.join("cpuset.cpus"))?)?.len() as u64)
}

/// Only the master node has the host file; elsewhere the slots are taken to be spread like the ranks.
fn grid_engine_slots(job: &Job, local_ranks: u64, env: &Env) -> Option<u64> {
    let slots = u64::from(env.number::<u32>("NSLOTS")?);
    let host = identity::host_name();
    let on_this_host = |line: &str| {
        let mut fields = line.split_whitespace();
        (fields.next()?.split('.').next() == host.split('.').next())
            .then(|| fields.next()?.parse::<u32>().ok())?
    };
    let file = env
        .get("PE_HOSTFILE")
        .and_then(text::read)
        .unwrap_or_default();
    let listed: u64 = file.lines().filter_map(on_this_host).map(u64::from).sum();
    Some(if listed > 0 {
        listed
    } else {
        slots * local_ranks / job.ranks
    })
}
