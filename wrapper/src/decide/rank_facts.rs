//! All that a decision is made from.

use crate::config::setup::Setup;
use crate::node::{adapters, cache};
use qpguard_host::identity::Identity;
use qpguard_host::notes::{Author, Notes};
use qpguard_host::sysfs::{Sysfs, SysfsAdapter};
use qpguard_planner::env::Env;
use qpguard_planner::fabric::{Adapter, Fabric};
use qpguard_planner::launcher::Launch;
use qpguard_planner::plan::Request;
use qpguard_planner::program::Program;

/// One rank, as its launcher and its user describe it.
#[derive(Clone, Copy)]
pub struct RankFacts<'a> {
    pub launch: &'a Launch,
    pub program: &'a Program,
    pub env: &'a Env,
    pub setup: &'a Setup,
}

impl<'a> RankFacts<'a> {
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
            sysfs,
            listed,
            surely_has_no_adapter,
        }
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
