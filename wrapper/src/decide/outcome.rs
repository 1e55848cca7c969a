//! What is decided for a rank: its settings, or that the job must not start.

use crate::node::cache;
use crate::output;
use qpguard_host::helper::LOST;
use qpguard_host::identity::Identity;
use qpguard_host::notes::Notes;
use qpguard_host::sys::stderr;
use qpguard_planner::env::{Env, Variable};
use qpguard_planner::launcher::Launch;
use qpguard_planner::psm_library::Library;
use qpguard_planner::settings::{JobSettings, NodeSettings};
use qpguard_planner::text;
use qpguard_records::usage::Usage;

#[derive(Default)]
pub struct Decision {
    pub job_wide: JobSettings,
    pub node_local: NodeSettings,
    /// The hardware contexts that the job takes on this node, if it surely takes any.
    pub contexts: Option<(Library, Usage)>,
    /// What this rank should say.
    pub notices: Vec<String>,
    /// A whole message, if this rank is the one to say that the job cannot start here.
    pub failure: Option<String>,
    /// Whether the ranks met too soon, and the shim is to try again when MPI starts.
    pub meets_again: bool,
}

impl Decision {
    /// The first message stays.
    pub fn fail(&mut self, message: Option<String>) {
        if self.failure.is_none() {
            self.failure = message;
        }
    }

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
    /// The other ranks may have changed their settings, and this one cannot learn how.
    #[error("qpguard: {LOST}: {}\n", text::printable(.0))]
    Lost(String),
}

impl Stop {
    pub fn strict(notices: &[String]) -> Self {
        let reason = format!("--strict stops this job: {}", notices.join("; "));
        Self::Strict {
            message: output::warning_line(&reason),
        }
    }

    /// The first rank on each node to get here prints it, since the launcher may kill the others
    /// before they do.
    pub fn report(&self, launch: Option<&Launch>, env: &Env) {
        let message = self.to_string();
        if launch.is_some_and(|launch| launch.placement.local_ranks != Some(1))
            && let Some(folder) = cache::folder()
        {
            let notes = Notes {
                folder,
                job: &Identity::of(env).job,
            };
            if !notes.is_first(&format!("stop-{:x}", text::fingerprint(message.as_bytes()))) {
                return;
            }
        }
        stderr::write(&message);
    }
}
