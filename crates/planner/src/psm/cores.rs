//! A node's cores, and the job's part of them, which decides its share of the contexts.

use crate::env::Env;
use crate::launcher::srun;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cores {
    pub all: u64,
    /// How many of the scheduler's CPUs make one core.
    pub threads_each: u64,
}

/// What a scheduler keeps in files about the job's part of this node.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allocation {
    /// The hardware threads in Slurm's cpuset for the job, where it confines jobs.
    pub cpuset_threads: Option<u64>,
    /// The slots in Grid Engine's host file, which only the master node has.
    pub listed_slots: Option<u64>,
}

impl Cores {
    /// Where the user says how many CPUs the scheduler hands out, those count as cores.
    pub fn stated(all: u64) -> Self {
        Self {
            all,
            threads_each: 1,
        }
    }

    pub fn cpus(self) -> u64 {
        self.all * self.threads_each
    }

    /// The most ranks to expect on such a node. Hardly any job fills the threads of a large one.
    pub fn most_ranks(self) -> u64 {
        const MOST_ON_THREADS: u64 = 192;
        self.all.max(self.cpus().min(MOST_ON_THREADS))
    }

    /// The cores of a job that has `local_ranks` of its `ranks` here. Under SMT a scheduler's CPU
    /// may be a thread or a core. Taking it for a thread never starves a neighbour.
    pub fn owned(self, ranks: u64, local_ranks: u64, env: &Env, allocation: Allocation) -> u64 {
        let owned = if let Some(mut cpus) = slurm_cpus(env) {
            if self.threads_each > 1 {
                cpus = allocation.cpuset_threads.unwrap_or(cpus);
            }
            cpus.div_ceil(self.threads_each)
        } else if let Some(all_slots) = env.parse::<u32>("NSLOTS") {
            let spread_like_the_ranks = u64::from(all_slots) * local_ranks / ranks;
            allocation
                .listed_slots
                .unwrap_or(spread_like_the_ranks)
                .div_ceil(self.threads_each)
        } else {
            local_ranks * openmp_threads(env).unwrap_or(1).max(1)
        };
        owned.clamp(1, self.all)
    }

    /// The fewest cores that the job has on any node, from Slurm's list, which all ranks see alike.
    pub fn fewest_owned(self, env: &Env) -> Option<u64> {
        Some(fewest_job_cpus(env)? / self.threads_each)
    }
}

fn openmp_threads(env: &Env) -> Option<u64> {
    let outermost = env.get("OMP_NUM_THREADS")?.split(',').next()?;
    outermost.trim().parse::<u16>().ok().map(u64::from)
}

fn fewest_job_cpus(env: &Env) -> Option<u64> {
    let groups = srun::parse_list(env.get("SLURM_JOB_CPUS_PER_NODE")?)?;
    groups.iter().map(|group| group.ranks_each).min()
}

/// The step's CPUs, since a job's steps may run side by side. A lone `srun --exclusive` is the
/// exception: its step has a CPU for each task, while its job has the node.
fn slurm_cpus(env: &Env) -> Option<u64> {
    let of_step = u64::from(env.parse::<u32>("SLURM_CPUS_ON_NODE")?);
    let is_lone_srun =
        env.get("SLURM_STEP_ID") == Some("0") && env.get("ENVIRONMENT") != Some("BATCH");
    if is_lone_srun {
        return Some(of_step.max(fewest_job_cpus(env).unwrap_or(0)));
    }
    Some(of_step)
}
