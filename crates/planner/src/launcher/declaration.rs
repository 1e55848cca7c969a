//! What a launcher must declare, and the helpers for reading its variables.
//!
//! The variables of two launchers are never mixed, and a value that is nonsense counts as absent.

use crate::env::Env;
use crate::job::{Job, MOST_RANKS, Placement};
use crate::layout::Layout;
use crate::program::Mpi;

/// The MPI jobs that a launcher can start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Starts {
    AnyMpi,
    /// Those of the libraries that it belongs to.
    Only(&'static [Mpi]),
    NoMpi,
}

#[derive(Debug)]
pub struct Launcher {
    /// A word for the names of a job's files.
    pub name: &'static str,
    /// How its command line begins, up to the number of ranks.
    pub command: &'static str,
    /// Its option for the ranks on each node, with `#` for their number.
    pub per_node_option: Option<&'static str>,
    pub starts: Starts,
    /// How the names of the processes that start a node's ranks begin.
    pub daemons: &'static [&'static str],
    /// The variables that together tell one launch from the user's others.
    pub id_variables: &'static [&'static str],
    /// The variables that may hold the rank. The first that is set counts.
    pub rank_variables: &'static [&'static str],
    pub local_rank_variable: Option<&'static str>,
    /// Whether it looks for a program in the current folder, after the PATH.
    pub searches_current_folder: bool,
    /// Whether an mpirun may use it to start its own daemons.
    pub starts_daemons: bool,
    pub has_set_its_variables: fn(&Env) -> bool,
    pub read_job: fn(&Env) -> Option<Job>,
    /// The number of ranks on this node.
    pub read_local_ranks: fn(&Env) -> Option<u64>,
}

/// All that a launcher tells one rank.
#[derive(Clone, Debug)]
pub struct Launch {
    pub launcher: &'static Launcher,
    pub job: Job,
    pub placement: Placement,
}

impl Launch {
    /// The worst layout that the launcher's variables allow, on nodes of `cpus`.
    pub fn worst_layout(&self, cpus: u64) -> Layout {
        /// Small machines are often given more ranks than CPUs.
        const FEWEST_CPUS: u64 = 16;
        let job = &self.job;
        if self.is_on_one_node() {
            return Layout::RanksPerNode(job.ranks);
        }
        let own = self.placement.local_ranks.unwrap_or(1);
        let local = cpus
            .max(FEWEST_CPUS)
            .max(own)
            .max(job.layout.surely_on_a_node(job.ranks));
        match job.layout {
            Layout::Nodes(nodes) => Layout::AtMost {
                local,
                nodes: Some(nodes),
            },
            Layout::Unknown => Layout::AtMost { local, nodes: None },
            _ => job.layout.clone(),
        }
    }

    /// The layout if the other nodes are like this one.
    pub fn likely_layout(&self) -> Layout {
        let job = &self.job;
        match (&job.layout, self.placement.local_ranks) {
            (Layout::Exact(_), _) | (_, None) => job.layout.clone(),
            (_, Some(own)) => Layout::RanksPerNode(own.max(job.layout.surely_on_a_node(job.ranks))),
        }
    }

    /// Those on this node, as far as the launcher tells.
    pub fn local_ranks(&self) -> u64 {
        let at_least = || self.job.layout.surely_on_a_node(self.job.ranks);
        self.placement.local_ranks.unwrap_or_else(at_least)
    }

    pub fn is_on_one_node(&self) -> bool {
        self.placement.local_ranks == Some(self.job.ranks)
    }
}

impl Launcher {
    /// None if the job's size is missing or is nonsense.
    pub fn read(&'static self, env: &Env) -> Option<Launch> {
        let job = (self.read_job)(env)?;
        let placement = Placement {
            rank: self.rank(env),
            local_rank: self.local_rank(env),
            local_ranks: (self.read_local_ranks)(env).filter(|local| *local <= job.ranks),
        };
        Some(Launch {
            launcher: self,
            job,
            placement,
        })
    }

    /// Such as `mpirun -n 64 -ppn 8`.
    pub fn command(&self, ranks: u64, ranks_per_node: Option<u64>) -> String {
        let mut line = format!("{} {ranks}", self.command);
        if let (Some(option), Some(number)) = (self.per_node_option, ranks_per_node) {
            line += &format!(" {}", option.replace('#', &number.to_string()));
        }
        line
    }

    pub fn starts_mpi(&self) -> bool {
        self.starts != Starts::NoMpi
    }

    pub fn rank(&self, env: &Env) -> Option<u32> {
        self.rank_variables.iter().find_map(|name| env.parse(name))
    }

    pub fn local_rank(&self, env: &Env) -> Option<u64> {
        env.parse(self.local_rank_variable?)
    }

    /// None if the launcher has set none of its `id_variables`.
    pub fn id(&self, env: &Env) -> Option<String> {
        let parts: Vec<&str> = self
            .id_variables
            .iter()
            .filter_map(|name| env.get(name))
            .collect();
        if parts.is_empty() {
            return None;
        }
        Some(parts.join("/"))
    }

    pub fn has_daemon(&self, process_name: &str) -> bool {
        self.daemons
            .iter()
            .any(|start| process_name.starts_with(start))
    }
}

/// A number of ranks or nodes.
pub fn count(env: &Env, name: &str) -> Option<u64> {
    env.parse(name)
        .filter(|count| (1..=MOST_RANKS).contains(count))
}

/// The layout, where the variable `name` holds the number of nodes.
pub fn by_node_count(env: &Env, name: &str, ranks: u64) -> Layout {
    match count(env, name) {
        Some(nodes) if nodes <= ranks => Layout::Nodes(nodes),
        _ => Layout::Unknown,
    }
}
