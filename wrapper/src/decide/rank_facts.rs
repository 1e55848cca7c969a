//! All that a decision is made from.

use super::commitment::Commitment;
use crate::config::setup::{Setup, Typed};
use crate::node::{adapters, cache};
use qpguard_host::identity::Identity;
use qpguard_host::memory::{self, NodeMemory};
use qpguard_host::notes::{Author, Notes};
use qpguard_host::process;
use qpguard_host::sysfs::{Sysfs, SysfsAdapter};
use qpguard_planner::adapter::Adapter;
use qpguard_planner::cpu::Cpu;
use qpguard_planner::env::Env;
use qpguard_planner::fabric::{Fabric, Stated};
use qpguard_planner::launcher::Launch;
use qpguard_planner::memory_budget::MemoryBudget;
use qpguard_planner::plan::Request;
use qpguard_planner::program::Program;
use qpguard_planner::settings::JobSettings;
use qpguard_planner::{job_wide, launcher};

/// One rank, as its launcher and its user describe it.
#[derive(Clone, Copy)]
pub struct RankFacts<'a> {
    pub launch: &'a Launch,
    pub program: &'a Program,
    pub env: &'a Env,
    pub setup: &'a Setup,
    pub typed: &'a Typed,
    /// The job-wide settings that an outer qpguard gave this rank, and so gave all.
    pub agreed_before: &'a JobSettings,
    pub occasion: Occasion<'a>,
}

/// How much is to be decided now.
#[derive(Clone, Copy)]
pub enum Occasion<'a> {
    /// The shim will ask again when MPI starts.
    TooEarly,
    /// PSM is starting, and MPI has not.
    ContextsOnly,
    // These two only estimate, and never wait for another rank.
    DryRun,
    Observing,
    Final(Presence, &'a Commitment),
}

/// How this process stands for its rank.
#[derive(Clone, Copy)]
pub struct Presence {
    /// A fingerprint of the program and its arguments.
    pub command: u64,
    /// The program may never start MPI, or only a serial solver's stub of it.
    pub may_end_without_mpi: bool,
    /// It has started only MPI's tools interface.
    pub is_tool: bool,
    /// Whether the shim could take it to another rendezvous.
    pub has_second_chance: bool,
}

impl Presence {
    /// Whether it may end without starting MPI, and leave that to another process of its rank. A
    /// child of the launcher's daemon has no successor.
    pub fn is_tentative(self) -> bool {
        let parent = process::ancestors().next();
        let has_script_above = !parent.is_some_and(|parent| launcher::is_daemon(&parent.name));
        self.is_tool || (self.may_end_without_mpi && has_script_above)
    }
}

impl<'a> RankFacts<'a> {
    /// Whether its typed options state all that the job-wide choice depends on.
    pub fn states_all(self) -> bool {
        job_wide::states_all(&self.typed.stated, &self.typed.policy)
    }

    pub fn request(self, fabric: &'a Fabric) -> Request<'a> {
        Request {
            job: &self.launch.job,
            launcher: Some(self.launch.launcher),
            program: self.program,
            env: self.env,
            fabric,
            policy: &self.setup.policy,
        }
    }
}

/// The node that the rank runs on.
pub struct ThisNode {
    pub sysfs: Sysfs,
    pub listed: Vec<SysfsAdapter>,
    pub adapters: Vec<Adapter>,
    pub memory: Option<NodeMemory>,
    pub cpu: Option<Cpu>,
    /// False if sysfs cannot be read, as in some containers.
    pub surely_has_no_adapter: bool,
}

impl ThisNode {
    pub fn read(env: &Env) -> Self {
        let sysfs = Sysfs::of(env);
        let listed = sysfs.adapters();
        let surely_has_no_adapter = listed.as_ref().is_some_and(Vec::is_empty);
        let listed = listed.unwrap_or_default();
        Self {
            adapters: adapters::describe(&listed, &sysfs),
            memory: NodeMemory::read(),
            cpu: sysfs.cpu(),
            sysfs,
            listed,
            surely_has_no_adapter,
        }
    }

    /// With this node's own limits, for so many ranks.
    pub fn fabric(&self, stated: &Stated, local_ranks: u64) -> Fabric {
        let mut fabric = Fabric::of(stated, &self.adapters);
        let usable = memory::usable(self.memory, &self.sysfs);
        fabric.default_memory = usable.map(|bytes| MemoryBudget::half_of(bytes, local_ranks));
        fabric.lock_at_most(adapters::memlock_on(&self.adapters));
        fabric.cpu = self.cpu;
        fabric
    }
}

/// The ranks that the job has on this node, as one of them sees the others.
pub struct LocalRanks {
    pub identity: Identity,
    is_first_by_number: bool,
}

impl LocalRanks {
    pub fn of(rank: RankFacts) -> Self {
        Self {
            identity: Identity::of(rank.env),
            is_first_by_number: rank.launch.placement.local_rank == Some(0),
        }
    }

    /// None if the node has no folder for them.
    pub fn notes(&self) -> Option<Notes<'_>> {
        Some(Notes {
            folder: cache::folder()?,
            job: &self.identity.job,
        })
    }

    /// Whether this rank is the one to speak on a topic.
    pub fn is_first_at(&self, topic: &str) -> bool {
        match self.notes().map(|notes| notes.write(topic, "")) {
            Some(Ok(Author::Us)) => true,
            Some(Ok(Author::AnotherRank { .. })) => false,
            Some(Err(_)) | None => self.is_first_by_number,
        }
    }
}
