//! What the planner would do for the failed job, if it were started in another way.

use crate::config::layer::Layer;
use crate::config::setup::Setup;
use crate::config::site::Place;
use crate::decide::{EvenJob, ThisNode};
use crate::detect;
use crate::rank::start::Start;
use qpguard_planner::env::{Env, Variable};
use qpguard_planner::launcher::Launch;
use qpguard_planner::nccl::{self, NcclPlan};
use qpguard_planner::nccl_library::NcclLibrary;
use qpguard_planner::node_plan::{self, NodePlan};
use qpguard_planner::plan::{self, Estimate, Plan};
use qpguard_planner::program::Program;
use std::ffi::OsString;

/// How a launch would differ from the one that failed.
#[derive(Clone, Default)]
pub struct Trial {
    /// qpguard's, as `--name=value`.
    pub options: Vec<String>,
    /// For the user to set.
    pub variables: Vec<Variable>,
    pub ranks_per_node: Option<u64>,
    /// Whether it saves an amount that the planner cannot hold against the limit.
    pub may_fall_short: bool,
}

impl Trial {
    pub fn with_options<const N: usize>(options: [String; N]) -> Self {
        Self {
            options: options.into(),
            ..Self::default()
        }
    }

    pub fn with_variables(variables: Vec<Variable>) -> Self {
        Self {
            variables,
            ..Self::default()
        }
    }
}

pub struct Outcome {
    pub plan: Plan,
    pub on_node: NodePlan,
    pub nccl: Option<NcclPlan>,
    /// Whether qpguard would set something that the failed job did not have.
    pub sets_more: bool,
}

impl Outcome {
    /// How each stack would run.
    pub fn ways(&self) -> impl Iterator<Item = &Estimate> {
        self.plan.stacks.iter().map(|stack| stack.after())
    }

    pub fn most_qps(&self) -> u64 {
        self.ways().map(|way| way.demand.qps).max().unwrap_or(0)
    }

    pub fn can_start(&self) -> bool {
        self.plan.missing_transport.is_none() && self.on_node.hopeless_stacks() == 0
    }
}

pub struct FailedJob<'a> {
    pub start: &'a Start,
    pub launch: &'a Launch,
    pub program: Program,
    node: ThisNode,
}

impl<'a> FailedJob<'a> {
    pub fn read(start: &'a Start) -> Option<Self> {
        Some(Self {
            launch: start.launch.as_ref()?,
            program: detect::program(start.subject(), &start.env),
            node: ThisNode::read(&start.env),
            start,
        })
    }

    /// The site's options under the user's, and those under the trial's.
    pub fn setup(&self, trial: &Trial) -> Option<Setup> {
        let words: Vec<OsString> = trial.options.iter().map(OsString::from).collect();
        let options = Layer::parse(&words)
            .ok()?
            .over(&self.start.options.words)
            .ok()?;
        let mut setup = Setup::load(&options, Place::of(&self.start.env)).ok()?;
        setup.take_shims_own_options(&self.start.env);
        Some(setup.for_program(&self.program).into_owned())
    }

    /// None if the options cannot be read, as when the site file has a fault.
    pub fn outcome(&self, trial: &Trial) -> Option<Outcome> {
        let mut setup = self.setup(trial)?;
        let local_ranks = trial.ranks_per_node.unwrap_or(self.launch.local_ranks());
        // It may be what misled the plan.
        setup.policy.peers = None;
        let variables = trial.variables.iter().chain(self.start.env.variables());
        let env: Env = variables
            .map(|one| (one.name.clone(), one.value.clone()))
            .collect();
        let job = EvenJob::new(self.launch, local_ranks, &self.program, &setup.policy);
        let fabric = self.node.fabric(&setup.stated, local_ranks);
        let request = job.request(&env, &fabric);

        let shape = *request.shapes().first()?;
        let plan = plan::plan(request);
        let job_wide = plan.settings();
        let on_node = node_plan::plan(request, &job_wide, shape);
        let node_local = on_node.settings();
        let mut planned = job_wide.variables().iter().chain(node_local.variables());
        let mut nccl = self.program.nccl();
        // PyTorch has it linked in.
        if !self.launch.launcher.starts_mpi() {
            nccl = nccl.or(Some(NcclLibrary::Nccl));
        }
        Some(Outcome {
            sets_more: planned.any(|variable| !self.start.outer.variables.contains(variable)),
            nccl: nccl.map(|library| nccl::plan(library, shape, &request.facts())),
            plan,
            on_node,
        })
    }
}
