//! A job as its launcher describes it: what every rank sees alike, and what is one rank's own.

use crate::layout::Layout;
use serde::{Deserialize, Serialize};
use std::fmt;

pub const MOST_RANKS: u64 = 100_000_000;

/// The same in every rank.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub ranks: u64,
    pub layout: Layout,
    pub unreached: Option<Unreached>,
}

impl Job {
    pub fn new(ranks: u64, layout: Layout) -> Self {
        Self {
            ranks,
            layout,
            unreached: None,
        }
    }
}

/// Why some of the ranks that a job talks to may run without qpguard.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum Unreached {
    Spawned,
    CanSpawn,
    Heterogeneous,
}

impl fmt::Display for Unreached {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Spawned => "this job was spawned by another",
            Self::CanSpawn => "this program can spawn or join other jobs",
            Self::Heterogeneous => "this is a heterogeneous job",
        })
    }
}

/// Where one rank stands. This differs between nodes, so it must never choose a job-wide setting.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Placement {
    pub rank: Option<u32>,
    /// Its number among the ranks of its node.
    pub local_rank: Option<u64>,
    /// How many ranks its node has.
    pub local_ranks: Option<u64>,
}

impl Placement {
    /// Whether this is the rank that prints what concerns the whole job.
    pub fn is_first_in_job(self) -> bool {
        self.rank.is_none_or(|rank| rank == 0)
    }
}
