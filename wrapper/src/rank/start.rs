//! One start of a program or of its MPI, as we find it: who called us, and what the environment
//! holds.

use super::outer::Outer;
use crate::config::layer::Layer;
use crate::config::options::Mode;
use crate::detect::{self, Subject};
use crate::forward;
use clap::ValueEnum;
use qpguard_host::helper::Moment;
use qpguard_host::preloads;
use qpguard_host::{launch, process, variables};
use qpguard_planner::env::Env;
use qpguard_planner::launcher::Launch;
use qpguard_planner::text;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, PartialEq)]
pub enum Caller {
    Wrapper,
    /// The wrapper with `--dry-run`.
    DryRun,
    /// `qpguard exports`. The variables go to a task that may hand them on to other nodes.
    Exports {
        is_in_batch_job: bool,
    },
    /// A scheduler's hook, whose variables may travel likewise.
    Hook,
    /// The shim, through its helper.
    Shim(Moment),
}

impl Caller {
    /// Whether the user put this qpguard on a command line.
    fn is_by_hand(self) -> bool {
        matches!(self, Self::Wrapper | Self::DryRun)
    }
}

/// A job's QPGUARD_MODE. It may hold back whatever the user did not put in by hand.
pub enum JobsMode {
    Unset,
    Known(Mode),
    Unknown(String),
}

impl JobsMode {
    fn read(env: &Env) -> Self {
        let Some(typed) = env.get(variables::MODE) else {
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

/// A program that is running.
pub struct Running {
    pub executable: Option<PathBuf>,
    pub libraries: Vec<PathBuf>,
}

pub struct Start {
    pub caller: Caller,
    /// Without what an outer qpguard set.
    pub env: Env,
    pub launch: Option<Launch>,
    pub outer: Outer,
    /// The options that were typed for this very rank, on this wrapper or an outer one.
    pub typed: Layer,
    /// Those, over the inherited ones.
    pub options: Layer,
    pub jobs_mode: JobsMode,
    /// The value of LD_PRELOAD.
    pub preloads: OsString,
    pub command: Vec<OsString>,
    /// The name or path by which the program is found.
    pub program: Option<OsString>,
    /// Set for the shim.
    pub running: Option<Running>,
}

impl Start {
    pub fn read(caller: Caller, typed: &Layer, command: &[OsString]) -> Self {
        let mut env = variables::current();
        let mut launch = launch::read(&env);
        let is_rank = match caller {
            Caller::Wrapper | Caller::DryRun => !command
                .first()
                .is_some_and(|name| forward::is_launcher(name)),
            Caller::Exports { .. } | Caller::Hook => !launch.as_ref().is_some_and(may_be_daemons),
            Caller::Shim(_) => true,
        };
        if !is_rank {
            launch = None;
        }
        let mut outer = Outer::take(&mut env, launch.as_ref());
        if caller == Caller::Shim(Moment::Psm) {
            // This decides only the contexts, so what a hook had to say of the rest still holds.
            outer.messages.clear();
        }
        let mut preloads = preloads::VARIABLE;
        if caller == Caller::Hook {
            preloads = variables::PRELOADS;
        }
        let outers: Vec<OsString> = outer.details.options.iter().map(OsString::from).collect();
        let typed = lay_over(typed, &outers);
        Self {
            caller,
            options: lay_over(&typed, &outer.inherited_options),
            typed,
            jobs_mode: if caller.is_by_hand() {
                JobsMode::Unset
            } else {
                JobsMode::read(&env)
            },
            preloads: std::env::var_os(preloads).unwrap_or_default(),
            command: command.to_vec(),
            program: command
                .first()
                .map(|name| locate(name, launch.as_ref(), &env)),
            running: None,
            env,
            launch,
            outer,
        }
    }

    /// That of the rank whose shim has started us.
    pub fn of_running(moment: Moment, pid: u32, libraries: Vec<PathBuf>) -> Self {
        let running = Running {
            executable: std::fs::read_link(format!("/proc/{pid}/exe")).ok(),
            libraries,
        };
        Self {
            running: Some(running),
            ..Self::read(
                Caller::Shim(moment),
                &Layer::default(),
                &process::command_line(pid),
            )
        }
    }

    pub fn subject(&self) -> Subject<'_> {
        match (&self.running, &self.program) {
            (Some(running), _) => Subject::Running {
                executable: running.executable.as_deref(),
                libraries: &running.libraries,
            },
            (None, Some(name)) => Subject::Named(name),
            (None, None) => Subject::Nothing,
        }
    }

    /// The same for ranks that run one program with the same arguments, however each found it.
    pub fn command_fingerprint(&self) -> u64 {
        let mut words: Vec<&OsStr> = self.command.iter().map(AsRef::as_ref).collect();
        if let Some(first) = words.first_mut() {
            *first = Path::new(*first).file_name().unwrap_or_default();
        }
        text::fingerprint(words.join("\0".as_ref()).as_encoded_bytes())
    }

    pub fn wraps_a_wrapper(&self) -> bool {
        let is_qpguard = self
            .program
            .as_ref()
            .is_some_and(|name| Path::new(name).ends_with("qpguard"));
        is_qpguard && self.caller == Caller::Wrapper
    }

    pub fn wraps_a_launcher(&self) -> bool {
        let is_launcher = self.program.as_deref().is_some_and(forward::is_launcher);
        is_launcher && self.caller.is_by_hand()
    }

    /// Whether this may be a batch script, or the daemons of its mpirun.
    pub fn is_above_the_ranks(&self) -> bool {
        match self.caller {
            Caller::Hook => true,
            Caller::Exports { is_in_batch_job } => is_in_batch_job && self.launch.is_none(),
            _ => false,
        }
    }

    /// Whether we are the one process that prints what concerns the whole job.
    pub fn reports_for_job(&self) -> bool {
        let is_first = self
            .launch
            .as_ref()
            .is_none_or(|launch| launch.placement.is_first_in_job());
        is_first && !self.outer.details.has_reported && !self.is_above_the_ranks()
    }

    /// Likewise for this node.
    pub fn reports_for_node(&self) -> bool {
        let placement = self
            .launch
            .as_ref()
            .map_or_default(|launch| launch.placement);
        let number = placement.local_rank.or(placement.rank.map(u64::from));
        number.unwrap_or(0) == 0 && !self.outer.details.has_reported
    }
}

fn lay_over(stronger: &Layer, weaker: &[OsString]) -> Layer {
    stronger.over(weaker).unwrap_or_else(|error| {
        log::debug!("an outer wrapper's options are left out: {error}");
        stronger.clone()
    })
}

/// A step of one task on each node may be mpirun's daemons. If it is not, the shim will see that.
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
