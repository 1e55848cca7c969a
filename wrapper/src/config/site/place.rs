//! Where a job runs, which selects the site file's overrides.

use qpguard_planner::env::Env;

/// The tables that hold overrides, such as `[partition.old]`.
pub const SCOPES: [&str; 2] = ["partition", "queue"];

#[derive(Clone, Copy, Debug, Default)]
pub struct Place<'a> {
    pub partition: Option<&'a str>,
    pub queue: Option<&'a str>,
}

impl<'a> Place<'a> {
    pub fn of(env: &'a Env) -> Self {
        Self {
            partition: env.get("SLURM_JOB_PARTITION"),
            queue: env.get("QUEUE").or(env.get("PBS_QUEUE")),
        }
    }

    /// The name that applies within one of the `SCOPES`.
    pub fn name_in(self, scope: &str) -> Option<&'a str> {
        if scope == "queue" {
            self.queue
        } else {
            self.partition
        }
    }
}
