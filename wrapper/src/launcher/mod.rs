//! Reads the job from the launcher's variables. Families are never mixed, and nonsense counts as absent.

mod flux;
pub mod hydra;
mod mvapich;
mod open_mpi;
pub mod srun;

use crate::layout::Layout;
use crate::options::MOST_RANKS;
use qpguard_node::env::Env;
pub use qpguard_node::identity::Launcher;

#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub launcher: Launcher,
    pub ranks: u64,
    pub layout: Layout,
    /// Why some of the job's ranks may run without the wrapper.
    pub partial: Option<&'static str>,
    pub rank: Option<u32>,
    /// These two differ between nodes, so they must never choose a job-wide setting.
    pub local_ranks: Option<u64>,
    pub local_rank: Option<u64>,
}

pub const SPAWNED: &str = "this job was spawned by another";

impl Job {
    pub fn of(env: &Env) -> Option<Self> {
        let launcher = Launcher::of(env)?;
        let job = match launcher {
            Launcher::OpenMpi => open_mpi::read(env),
            Launcher::Hydra => hydra::read(env),
            Launcher::Srun => srun::read(env),
            Launcher::Mvapich1 => mvapich::read_1(env),
            Launcher::Mvapich2 => mvapich::read_2(env),
            Launcher::Flux => flux::read(env),
        }?;
        let local_ranks = job.local_ranks.filter(|local| *local <= job.ranks);
        Some(Self {
            rank: launcher.rank(env),
            local_rank: launcher.local_rank(env),
            local_ranks,
            ..job
        })
    }

    /// The rank that speaks for the whole job.
    pub fn is_first_rank(&self) -> bool {
        self.rank.is_none_or(|rank| rank == 0)
    }

    fn new(launcher: Launcher, ranks: u64) -> Self {
        Self {
            launcher,
            ranks,
            layout: Layout::Unknown,
            partial: None,
            rank: None,
            local_ranks: None,
            local_rank: None,
        }
    }
}

fn count(env: &Env, name: &str) -> Option<u64> {
    env.number(name)
        .filter(|count| (1..=MOST_RANKS).contains(count))
}

fn by_node_count(env: &Env, name: &str, ranks: u64) -> Layout {
    count(env, name)
        .filter(|nodes| *nodes <= ranks)
        .map_or(Layout::Unknown, Layout::Nodes)
}
