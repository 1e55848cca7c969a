//! Where and for whom a job runs, which selects the site file's overrides.

use qpguard_planner::env::Env;

/// The tables that hold overrides, such as `[partition.old]`. Each outranks those before it.
pub const SCOPES: [&str; 4] = ["partition", "queue", "account", "user"];

#[derive(Clone, Copy, Debug, Default)]
pub struct Place<'a> {
    pub partition: Option<&'a str>,
    pub queue: Option<&'a str>,
    pub account: Option<&'a str>,
    pub user: Option<&'a str>,
}

impl<'a> Place<'a> {
    /// The user's name comes from variables too. They hold in a container that runs the job as root,
    /// and cost no query of the site's directory service.
    pub fn of(env: &'a Env) -> Self {
        let first_of = |names: &[&str]| names.iter().find_map(|name| env.get(name));
        Self {
            partition: env.get("SLURM_JOB_PARTITION"),
            queue: first_of(&["QUEUE", "PBS_QUEUE", "LSB_QUEUE"]),
            account: first_of(&[
                "SLURM_JOB_ACCOUNT",
                "SGE_ACCOUNT",
                "PBS_ACCOUNT",
                "LSB_PROJECT_NAME",
            ]),
            user: first_of(&["SLURM_JOB_USER", "USER", "LOGNAME"]),
        }
    }

    /// The name that applies within one of the `SCOPES`.
    pub fn name_in(self, scope: &str) -> Option<&'a str> {
        match scope {
            "partition" => self.partition,
            "queue" => self.queue,
            "account" => self.account,
            _ => self.user,
        }
    }
}
