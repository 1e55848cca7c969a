//! Works out all that a rank is given, for the wrapper and for `qpguard exports`.

use crate::cli::Run;
use crate::decision::{Decision, Stop};
use crate::detect::Program;
use crate::exec::Changes;
use crate::launcher::{Job, Launcher};
use crate::options::{Mode, Options};
use crate::rewrap::{self, Outer};
use crate::setup::{self, Setup, SetupError};
use crate::shim_file::{self, Unusable};
use crate::{detect, fork_agent, preload, spoken};
use clap::ValueEnum;
use qpguard_node::env::{Env, RECORD};
use qpguard_node::{identity, pmi, sys};
use std::ffi::{OsStr, OsString};
use std::path::Path;

const JOBS_MODE: &str = "QPGUARD_MODE";

#[derive(Default)]
pub struct Prepared {
    /// What the user would set by hand to the same effect.
    pub variables: Changes,
    /// What only qpguard reads.
    pub bookkeeping: Changes,
    pub mode: Mode,
    /// Whole lines, for stderr.
    pub speech: String,
    /// Whether the program will start with the shim.
    pub has_shim: bool,
    /// Whether Open MPI's own files name a fork agent.
    pub has_own_fork_agent: bool,
    pub hydra: Option<pmi::Proxy>,
    /// The program, where it is not on the PATH.
    pub file: Option<OsString>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Wrapper,
    /// The wrapper, put in by a site's hook.
    ForkAgent,
    /// The variables go to a task that may hand them on to other nodes.
    Export {
        is_in_batch_job: bool,
    },
}

impl Purpose {
    fn execs(self) -> bool {
        matches!(self, Self::Wrapper | Self::ForkAgent)
    }
}

/// Any fault of ours lets the job run, and our children and writes leave it no signal.
pub fn prepare_safely(run: &Run, purpose: Purpose) -> Result<Prepared, Stop> {
    sys::shielded(&[libc::SIGCHLD, libc::SIGPIPE, libc::SIGXFSZ], || {
        std::panic::catch_unwind(|| prepare(run, purpose)).unwrap_or_else(|_| {
            let speech =
                spoken("an internal fault stopped the planning, so this rank runs unchanged");
            Ok(Prepared {
                mode: Mode::Off,
                speech,
                ..Prepared::default()
            })
        })
    })
}

fn prepare(run: &Run, purpose: Purpose) -> Result<Prepared, Stop> {
    let launch = Launch::read(run, purpose);
    let options = Options {
        mode_at_most: launch.jobs_mode.at_most(),
        ..run.options.clone()
    };
    let options = options.or(Options::parse(&launch.outer.typed).unwrap_or_default());

    if options.mode_at_most == Some(Mode::Off) {
        return Ok(launch.switched_off());
    }
    if launch.wraps_a_wrapper() && launch.job.is_some() {
        return Ok(Prepared {
            bookkeeping: launch.mark(),
            ..launch.unchanged()
        });
    }
    if [&options.devinfo, &options.config]
        .iter()
        .any(|file| file.as_deref() == Some(Path::new("-")))
    {
        return Err(Stop::from(
            "standard input is the program's; name a file".to_owned(),
        ));
    }
    match Setup::load(options.clone(), setup::place(&launch.env)) {
        Ok(setup) if setup.options.mode == Some(Mode::Off) => Ok(launch.switched_off()),
        Ok(setup) => launch.planned(&setup),
        Err(SetupError::Users(fault)) => Err(fault.into()),
        Err(SetupError::Sites(_)) if options.mode == Some(Mode::Off) => Ok(launch.switched_off()),
        Err(fault @ SetupError::Sites(_)) => Ok(launch.despite(&fault, &options)),
    }
}

/// A job's QPGUARD_MODE. It may hold the site's hooks back, but not switch on what the site has switched off.
enum JobsMode {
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

    fn at_most(&self) -> Option<Mode> {
        match self {
            Self::Unset => None,
            Self::Known(mode) => Some(*mode),
            // Whoever sets it means to hold qpguard back, and under `off` no shim could tell them of the slip.
            Self::Unknown(_) => Some(Mode::Observe),
        }
    }
}

/// One start of a program, as we find it.
struct Launch<'a> {
    run: &'a Run,
    purpose: Purpose,
    /// Without what an outer wrapper set.
    env: Env,
    job: Option<Job>,
    outer: Outer,
    jobs_mode: JobsMode,
    /// The value of LD_PRELOAD.
    preloads: OsString,
    /// The program, where it is not on the PATH.
    file: Option<OsString>,
}

impl<'a> Launch<'a> {
    fn read(run: &'a Run, purpose: Purpose) -> Self {
        let mut env = Env::current();
        let job = Job::of(&env).filter(|job| purpose.execs() || !may_be_daemons(job));
        let outer = Outer::take(&mut env, job.as_ref());
        let file = run
            .command
            .first()
            .zip(job.as_ref())
            .and_then(|(name, job)| in_current_folder(name, job, &env));
        let jobs_mode = if purpose == Purpose::Wrapper {
            JobsMode::Unset
        } else {
            JobsMode::read(&env)
        };
        let preloads = std::env::var_os(preload::VARIABLE).unwrap_or_default();
        Self {
            run,
            purpose,
            env,
            job,
            outer,
            jobs_mode,
            preloads,
            file,
        }
    }

    fn program(&self) -> Option<&OsStr> {
        self.file
            .as_ref()
            .or(self.run.command.first())
            .map(AsRef::as_ref)
    }

    fn wraps_a_wrapper(&self) -> bool {
        let is_qpguard = self
            .program()
            .is_some_and(|name| Path::new(name).ends_with("qpguard"));
        is_qpguard && self.purpose.execs() && !self.run.dry_run
    }

    /// A batch script, or the daemons of its mpirun.
    fn is_above_the_ranks(&self) -> bool {
        self.job.is_none()
            && self.purpose
                == Purpose::Export {
                    is_in_batch_job: true,
                }
    }

    /// Whether we are the one process that speaks for the job.
    fn speaks_for_job(&self) -> bool {
        !self.outer.planned
            && !self.is_above_the_ranks()
            && self.job.as_ref().is_none_or(Job::is_first_rank)
    }

    /// Likewise for this node.
    fn speaks_for_node(&self) -> bool {
        let local_rank = self
            .job
            .as_ref()
            .and_then(|job| job.local_rank.or(job.rank.map(u64::from)));
        !self.outer.planned && local_rank.unwrap_or(0) == 0
    }

    fn mark(&self) -> Changes {
        let Some(job) = &self.job else {
            return Changes::new();
        };
        let mut typed = [&self.outer.typed[..], &self.run.typed].concat();
        if self.purpose == Purpose::ForkAgent && self.jobs_mode.at_most() == Some(Mode::Observe) {
            typed.push("--mode=observe".into());
        }
        rewrap::mark(job, self.outer.planned || !self.wraps_a_wrapper(), &typed)
    }

    fn unchanged(&self) -> Prepared {
        Prepared {
            mode: Mode::Off,
            file: self.file.clone(),
            ..Prepared::default()
        }
    }

    /// Takes back all that a hook or an outer wrapper put in.
    fn switched_off(&self) -> Prepared {
        let variables = [
            self.outer.undo(),
            self.remove_shim(),
            fork_agent::remove(&self.env),
        ]
        .concat();
        let mut bookkeeping = rewrap::receipts(&[], &self.env);
        if self.env.has(RECORD) {
            bookkeeping.push((RECORD.into(), None));
        }
        Prepared {
            variables,
            bookkeeping,
            ..self.unchanged()
        }
    }

    /// The site file has a fault. Only the user's own opt-out is still carried out.
    fn despite(&self, fault: &SetupError, typed: &Options) -> Prepared {
        let mut prepared = self.unchanged();
        if typed.no_preload == Some(true) {
            prepared.variables = self.remove_shim();
        }
        if self.speaks_for_node() {
            prepared.speech = spoken(&fault.to_string());
        }
        prepared
    }

    fn remove_shim(&self) -> Changes {
        if !preload::has_shim(&self.preloads) {
            return Changes::new();
        }
        vec![(
            preload::VARIABLE.into(),
            preload::without_shim(&self.preloads),
        )]
    }

    fn planned(&self, setup: &Setup) -> Result<Prepared, Stop> {
        let mode = setup.options.mode.unwrap_or_default();
        let program = detect::program(self.program(), &self.env);
        let mut prepared = Prepared {
            mode,
            bookkeeping: self.mark(),
            ..self.unchanged()
        };
        prepared.has_own_fork_agent = program
            .settings
            .iter()
            .any(|setting| setting.name.ends_with("orte_fork_agent"));
        if let JobsMode::Unknown(typed) = &self.jobs_mode
            && self.speaks_for_job()
        {
            prepared.speech += &spoken(&format!(
                "{JOBS_MODE}={typed:.60} is not off, observe or act, so it counts as observe"
            ));
        }
        let preload_change = if setup.options.no_preload == Some(true) || program.refuses_preload {
            self.remove_shim()
        } else {
            self.add_shim(&mut prepared)
        };

        // Should the program not finalize, only the shim can do it for Hydra.
        let may_ask_hydra = prepared.has_shim && self.purpose.execs();
        let decision = self.decide(&program, setup, may_ask_hydra)?;
        prepared.speech += &self.notices(&decision, mode);
        prepared.speech.extend(decision.failure);

        prepared.variables = self.outer.undo();
        prepared.variables.extend(
            decision
                .settings
                .iter()
                .map(|(name, value)| (name.clone(), Some(value.into()))),
        );
        prepared.variables.extend(preload_change);
        prepared
            .bookkeeping
            .extend(rewrap::receipts(&decision.settings, &self.env));
        if decision.hydra.is_some() {
            prepared.bookkeeping.push((
                pmi::ASKED_BY.into(),
                Some(std::process::id().to_string().into()),
            ));
        }
        prepared.hydra = decision.hydra;
        Ok(prepared)
    }

    /// Its settings are all that the rank gets, for its libraries and for the shim.
    fn decide(
        &self,
        program: &Program,
        setup: &Setup,
        may_ask_hydra: bool,
    ) -> Result<Decision, Stop> {
        let mut decision = match &self.job {
            Some(job) => Decision::make(job, program, &self.env, setup, may_ask_hydra)?,
            None => Decision::default(),
        };
        if self.job.is_none() && setup.options.spreads() {
            decision
                .settings
                .push(crate::stack::set(crate::spread::FOR_THE_SHIM, "spread"));
        }
        if setup.options.mode == Some(Mode::Observe) {
            decision.settings.clear();
        }
        decision.settings.extend(setup.options.for_shim());
        Ok(decision)
    }

    /// Empty if an outer wrapper has said the same already.
    fn notices(&self, decision: &Decision, mode: Mode) -> String {
        if self.outer.planned && self.outer.set == decision.settings {
            return String::new();
        }
        let preface = if mode == Mode::Observe {
            "observing only, so nothing is changed: "
        } else {
            ""
        };
        decision
            .notices
            .iter()
            .map(|notice| spoken(&format!("{preface}{notice}")))
            .collect()
    }

    /// Returns the change to LD_PRELOAD, and notes the outcome in `prepared`.
    fn add_shim(&self, prepared: &mut Prepared) -> Changes {
        prepared.has_shim = preload::has_shim(&self.preloads);
        if prepared.has_shim || preload::has_address_sanitizer(&self.preloads) {
            return Changes::new();
        }
        // Hydra copies a batch script's variables to every node, where a copy that we unpacked may not exist.
        let found = if self.is_above_the_ranks() {
            shim_file::installed().map_err(|reason| vec![reason])
        } else {
            shim_file::installed_or_unpacked().map(Some)
        };
        match found {
            Ok(Some(shim)) => {
                prepared.has_shim = true;
                return vec![(
                    preload::VARIABLE.into(),
                    Some(preload::with_shim(&self.preloads, &shim)),
                )];
            }
            Err(reasons) if self.speaks_for_node() => prepared.speech += &no_shim_notice(&reasons),
            Ok(None) | Err(_) => {}
        }
        Changes::new()
    }
}

fn no_shim_notice(reasons: &[Unusable]) -> String {
    let mut reasons: Vec<String> = reasons.iter().map(Unusable::to_string).collect();
    reasons.dedup();
    spoken(&format!(
        "node {} has no safe place for the shim, so the job runs without it: {}. \
         Set XDG_CACHE_HOME to a folder of your own outside /tmp, or give --no-preload",
        identity::host_name(),
        reasons.join("; ")
    ))
}

/// A step of one task on each node may be mpirun's daemons, and a job of that shape needs nothing.
fn may_be_daemons(job: &Job) -> bool {
    job.launcher == Launcher::Srun && job.layout.surely_on_a_node(job.ranks) == 1
}

/// Open MPI and srun also find a bare name in the current folder, so a job must still start once we are put in.
fn in_current_folder(name: &OsStr, job: &Job, env: &Env) -> Option<OsString> {
    let is_searched = matches!(job.launcher, Launcher::OpenMpi | Launcher::Srun)
        && !name.as_encoded_bytes().contains(&b'/');
    let here = is_searched
        .then(|| detect::find_executable(Path::new(".").join(name).as_os_str(), env))??;
    detect::find_executable(name, env)
        .is_none()
        .then(|| here.into())
}
