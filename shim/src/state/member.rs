//! This process as a member of its job.

use qpguard_host::folder::Folder;
use qpguard_host::identity::Identity;
use qpguard_host::notes::Notes;
use qpguard_planner::env::Env;

pub struct Member {
    /// As it was at the first verb.
    pub env: Env,
    pub identity: Identity,
    pub folder: Option<Folder>,
}

impl Member {
    pub fn new(env: Env) -> Self {
        Self {
            identity: Identity::of(&env),
            folder: Folder::open(),
            env,
        }
    }

    pub fn notes(&self) -> Option<Notes<'_>> {
        Some(Notes {
            folder: self.folder.as_ref()?,
            job: &self.identity.job,
        })
    }

    /// Whether we are the job's first process on this node to get to a topic. With no launcher, or
    /// nowhere to note it, we are.
    pub fn is_first(&self, topic: &str) -> bool {
        !self.identity.is_launched || self.notes().is_none_or(|notes| notes.is_first(topic))
    }
}
