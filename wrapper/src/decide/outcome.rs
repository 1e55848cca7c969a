//! What is decided for a rank: its settings, or that the job must not start.

use crate::output;
use qpguard_host::pmi;
use qpguard_planner::env::Variable;
use qpguard_planner::settings::{JobSettings, NodeSettings};

#[derive(Default)]
pub struct Decision {
    pub job_wide: JobSettings,
    pub node_local: NodeSettings,
    /// What this rank should say.
    pub notices: Vec<String>,
    /// A whole message, if this rank is the one to say that the job cannot start here.
    pub failure: Option<String>,
    /// Present if we have spoken to Hydra, and so owe it a `finalize`.
    pub hydra: Option<pmi::Proxy>,
}

impl Decision {
    pub fn variables(&self) -> Vec<Variable> {
        [self.job_wide.variables(), self.node_local.variables()].concat()
    }
}

/// Why the job must not start. It prints as whole lines.
#[derive(Debug, thiserror::Error)]
pub enum Stop {
    /// A fault on the command line, or in a file that it names.
    #[error("{}", output::warning_line(.0))]
    Usage(String),
    /// The job may not fit, and `--strict` is on.
    #[error("{message}")]
    Strict { message: String },
}
