//! One start of a program, as we find it: who called us, and what the environment holds.

use super::outer::Outer;
use crate::config::layer::Layer;
use crate::config::options::Mode;
use crate::detect;
use crate::preload::list;
use clap::ValueEnum;
use qpguard_host::variables;
use qpguard_planner::env::Env;
use qpguard_planner::launcher::{self, Launch};
use std::ffi::{OsStr, OsString};
use std::path::Path;

pub const JOBS_MODE: &str = "QPGUARD_MODE";

#[derive(Clone, Copy, PartialEq)]
pub enum Caller {
    Wrapper,
    /// The wrapper with `--dry-run`.
    DryRun,
    /// The wrapper, put in by a site's hook.
    ForkAgent,
    /// `qpguard exports`. The variables go to a task that may hand them on to other nodes.
    Exports {
        is_in_batch_job: bool,
    },
}

impl Caller {
    pub fn is_wrapper(self) -> bool {
        !matches!(self, Self::Exports { .. })
    }
}

/// A job's QPGUARD_MODE. It may hold the site's hooks back.
pub enum JobsMode {
    Unset,
    Known(Mode),
    Unknown(String),
}

impl JobsMode {
    fn read(env: &Env) -> Self {
        let Some(typed) = env.get(JOBS_MODE) else {
            return Self::Unset;
        };
        match Mode::from_str(typed.trim().trim_matches(['"', '\'']), true) {
            Ok(mode) => Self::Known(mode),
            Err(_) => Self::Unknown(typed.to_owned()),
        }
    }

    /// The furthest that qpguard may go.
    pub fn at_most(&self) -> Mode {
        match self {
            Self::Unset => Mode::Act,
            Self::Known(mode) => *mode,
            // Whoever sets it means to hold qpguard back, and under `off` no shim could tell them
            // of the slip.
            Self::Unknown(_) => Mode::Observe,
        }
    }
}

pub struct Start {
    pub caller: Caller,
    /// Without what an outer wrapper set.
    pub env: Env,
    pub launch: Option<Launch>,
    pub outer: Outer,
    /// Ours over those of an outer wrapper.
    pub options: Layer,
    pub jobs_mode: JobsMode,
    /// The value of LD_PRELOAD.
    pub preloads: OsString,
    /// The name or path by which the program is found.
    pub program: Option<OsString>,
}

impl Start {
    pub fn read(caller: Caller, typed: &Layer, command: &[OsString]) -> Self {
        let mut env = variables::current();
        let mut launch = launcher::detect(&env).and_then(|launcher| launcher.read(&env));
        if !caller.is_wrapper() && launch.as_ref().is_some_and(may_be_daemons) {
            launch = None;
        }
        let outer = Outer::take(&mut env, launch.as_ref());
        let options = typed.over(&outer.mark.options()).unwrap_or_else(|error| {
            log::debug!("the outer wrapper's options are left out: {error}");
            typed.clone()
        });
        let jobs_mode = match caller {
            Caller::Wrapper | Caller::DryRun => JobsMode::Unset,
            Caller::ForkAgent | Caller::Exports { .. } => JobsMode::read(&env),
        };
        let program = command
            .first()
            .map(|name| locate(name, launch.as_ref(), &env));
        let preloads = std::env::var_os(list::VARIABLE).unwrap_or_default();
        Self {
            caller,
            env,
            launch,
            outer,
            options,
            jobs_mode,
            preloads,
            program,
        }
    }

    pub fn wraps_a_wrapper(&self) -> bool {
        let is_qpguard = self
            .program
            .as_ref()
            .is_some_and(|name| Path::new(name).ends_with("qpguard"));
        is_qpguard && matches!(self.caller, Caller::Wrapper | Caller::ForkAgent)
    }

    /// Whether this is a batch script, or the daemons of its mpirun.
    pub fn is_above_the_ranks(&self) -> bool {
        self.launch.is_none()
            && self.caller
                == Caller::Exports {
                    is_in_batch_job: true,
                }
    }

    /// Whether we are the one process that prints what concerns the whole job.
    pub fn reports_for_job(&self) -> bool {
        let is_first = self
            .launch
            .as_ref()
            .is_none_or(|launch| launch.placement.is_first_in_job());
        is_first && !self.outer.mark.has_planned && !self.is_above_the_ranks()
    }

    /// Likewise for this node.
    pub fn reports_for_node(&self) -> bool {
        let placement = self
            .launch
            .as_ref()
            .map(|launch| launch.placement)
            .unwrap_or_default();
        let number = placement.local_rank.or(placement.rank.map(u64::from));
        number.unwrap_or(0) == 0 && !self.outer.mark.has_planned
    }
}

/// A step of one task on each node may be mpirun's daemons, and a job of that shape needs nothing.
fn may_be_daemons(launch: &Launch) -> bool {
    launch.launcher.starts_daemons && launch.job.layout.surely_on_a_node(launch.job.ranks) == 1
}

/// Some launchers also find a program in the current folder, so it must still start once we are put
/// in.
fn locate(name: &OsStr, launch: Option<&Launch>, env: &Env) -> OsString {
    let is_searched = launch.is_some_and(|launch| launch.launcher.searches_current_folder);
    if !is_searched || name.as_encoded_bytes().contains(&b'/') {
        return name.to_owned();
    }
    let here = Path::new(".").join(name).into_os_string();
    if detect::find_executable(&here, env).is_some() && detect::find_executable(name, env).is_none()
    {
        return here;
    }
    name.to_owned()
}
