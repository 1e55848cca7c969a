//! The planner's input.

use crate::amounts::Amounts;
use crate::env::Env;
use crate::fabric::Fabric;
use crate::job::{Job, Unreached};
use crate::launcher::Launcher;
use crate::layout::{Layout, Shape};
use crate::policy::Policy;
use crate::program::{Mpi, Program};
use crate::route;
use crate::stack::{self, Family, JobFacts, NamedStack, Stack};
use crate::user_settings::UserSettings;

/// Job-wide facts only: a rank's `Placement` has no place here.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub job: &'a Job,
    /// None for a job that is planned before it is submitted.
    pub launcher: Option<&'static Launcher>,
    pub program: &'a Program,
    pub env: &'a Env,
    pub fabric: &'a Fabric,
    pub policy: &'a Policy,
}

impl<'a> Request<'a> {
    pub fn settings(self) -> UserSettings<'a> {
        UserSettings::new(self.env, &self.program.file_settings)
    }

    pub fn facts(self) -> JobFacts<'a> {
        JobFacts {
            ranks: self.job.ranks,
            peers: self.policy.peers,
            launcher: self.launcher,
            program: self.program,
            stated: self.policy.stack.map(NamedStack::stated),
            settings: self.settings(),
            fabric: self.fabric,
            needs_alternatives: true,
        }
    }

    /// Whether neither the program nor `--stack` shows the stack.
    pub fn is_guess(self) -> bool {
        self.program.mpi == Mpi::Unknown && self.policy.stack.is_none() && !self.has_only_nccl()
    }

    fn has_only_nccl(self) -> bool {
        let program = self.program;
        program.nccl().is_some() && program.mpi == Mpi::Unknown && !program.may_hide_mpi
    }

    /// The stacks with QPs that the job may use.
    pub fn stacks(self) -> Vec<&'static Stack> {
        if self.launcher.is_some_and(|launcher| !launcher.starts_mpi()) {
            return Vec::new();
        }
        match self.policy.stack.map(|named| named.family) {
            Some(Family::Verbs(stack)) => vec![stack],
            Some(Family::Contexts(_) | Family::Nccl(_)) => Vec::new(),
            _ if self.program.links_psm() || self.has_only_nccl() => Vec::new(),
            _ => stack::in_use(&self.facts()),
        }
    }

    /// Those of the fullest node.
    pub fn limits(self) -> Amounts {
        let shapes = self.layout().shapes(self.job.ranks);
        let most_local = shapes.iter().map(|shape| shape.local).max();
        self.fabric.limits_for(most_local.unwrap_or(1))
    }

    /// `--ranks-per-node` outranks the launcher.
    pub fn layout(self) -> Layout {
        match self.policy.ranks_per_node {
            Some(local) => Layout::RanksPerNode(local),
            None => self.job.layout.clone(),
        }
    }

    /// Over how many adapters the plan counts on a node's ranks being spread.
    pub fn spread(self) -> u64 {
        if self.fabric.spread > 1 && route::users_choice(&self.stacks(), self.settings()).is_none()
        {
            return self.fabric.spread;
        }
        1
    }

    /// Every kind of node that the job may have.
    pub fn shapes(self) -> Vec<Shape> {
        let adapters = self.spread();
        let shapes = self.layout().shapes(self.job.ranks);
        shapes
            .into_iter()
            .map(|shape| shape.spread_over(adapters))
            .collect()
    }

    pub(super) fn unreached(self) -> Option<Unreached> {
        if self.job.unreached.is_none() && (self.program.spawns || self.policy.spawns) {
            return Some(Unreached::CanSpawn);
        }
        self.job.unreached
    }
}
