//! A running job as one node can plan it alone: as if every node had as many ranks. Pure.

use qpguard_planner::env::Env;
use qpguard_planner::fabric::Fabric;
use qpguard_planner::job::Job;
use qpguard_planner::launcher::{Launch, Launcher};
use qpguard_planner::layout::Layout;
use qpguard_planner::plan::Request;
use qpguard_planner::policy::Policy;
use qpguard_planner::program::Program;

pub struct EvenJob {
    job: Job,
    launcher: &'static Launcher,
    program: Program,
    policy: Policy,
}

impl EvenJob {
    pub fn new(launch: &Launch, local_ranks: u64, program: &Program, policy: &Policy) -> Self {
        Self {
            job: Job {
                layout: Layout::RanksPerNode(local_ranks),
                ..launch.job.clone()
            },
            launcher: launch.launcher,
            program: policy.applied_to(program.clone()),
            policy: Policy {
                ranks_per_node: Some(local_ranks),
                ..policy.clone()
            },
        }
    }

    pub fn request<'a>(&'a self, env: &'a Env, fabric: &'a Fabric) -> Request<'a> {
        Request {
            job: &self.job,
            launcher: Some(self.launcher),
            program: &self.program,
            env,
            fabric,
            policy: &self.policy,
        }
    }
}
