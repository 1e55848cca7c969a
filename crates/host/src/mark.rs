//! The mark that qpguard leaves in a rank's environment, which says how far it has got.
//!
//! Everything that the rank starts inherits the mark, a nested launch too. So it names its rank.

use crate::process;
use crate::variables::WRAPPED;
use qpguard_planner::env::{Env, Variable};
use qpguard_planner::launcher::Launch;
use qpguard_planner::text;

const UNKNOWN: &str = "?";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// The decision is yet to be made, by an inner wrapper or when MPI starts.
    Deferred,
    /// There is nothing more to decide, and nothing was changed on purpose.
    Observed,
    Decided,
}

impl Stage {
    fn name(self) -> &'static str {
        match self {
            Self::Deferred => "deferred",
            Self::Observed => "observed",
            Self::Decided => "decided",
        }
    }
}

/// Written as its fields, with a space after each.
pub struct Mark<'a> {
    pub stage: Stage,
    rank: &'a str,
    launch: &'a str,
    /// What only the executable reads.
    pub details: &'a str,
}

impl<'a> Mark<'a> {
    pub fn write(stage: Stage, launch: &Launch, env: &Env, details: &str) -> Variable {
        let (rank, launch) = (name_rank(launch), name_launch(launch, env));
        Variable::new(
            WRAPPED,
            format!("{} {rank} {launch} {details}", stage.name()),
        )
    }

    pub fn read(env: &'a Env) -> Option<Self> {
        let mut fields = env.get(WRAPPED)?.splitn(4, ' ');
        let stage = fields.next()?;
        let stages = [Stage::Deferred, Stage::Observed, Stage::Decided];
        Some(Self {
            stage: stages.into_iter().find(|known| known.name() == stage)?,
            rank: fields.next()?,
            launch: fields.next()?,
            details: fields.next()?,
        })
    }

    pub fn is_for(&self, launch: &Launch, env: &Env) -> bool {
        if self.rank != name_rank(launch) {
            return false;
        }
        // A container may hide the daemon from one of us, and it is still the same rank.
        let ours = name_launch(launch, env);
        self.launch == ours || self.launch == UNKNOWN || ours == UNKNOWN
    }
}

/// How far qpguard has got with this very rank. None if it has not seen it.
pub fn stage_of(launch: &Launch, env: &Env) -> Option<Stage> {
    let mark = Mark::read(env)?;
    if mark.is_for(launch, env) {
        Some(mark.stage)
    } else {
        None
    }
}

fn name_rank(launch: &Launch) -> String {
    let rank = launch.placement.rank.unwrap_or(0);
    format!("{}:{rank}/{}", launch.launcher.name, launch.job.ranks)
}

fn name_launch(launch: &Launch, env: &Env) -> String {
    if let Some(id) = launch.launcher.id(env) {
        return format!("{:x}", text::fingerprint(id.as_bytes()));
    }
    match process::known_daemon() {
        Some(daemon) => daemon.id(),
        None => UNKNOWN.into(),
    }
}
