//! The wrapper.

use crate::cli::{Run, WRAPPER_FAILED};
use crate::decision::{Decision, Stop};
use crate::exec::{self, Changes};
use crate::launcher::{Job, Launcher};
use crate::options::{Mode, Options};
use crate::rewrap::{self, Outer};
use crate::setup::{self, Setup};
use crate::{detect, preload};
use qpguard_node::env::Env;
use qpguard_node::{pmi, sys, text};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::ffi::{OsStr, OsString};
use std::path::Path;

/// What a rank is given.
#[derive(Default)]
pub struct Prepared {
    /// What the user would set by hand to the same effect.
    pub variables: Changes,
    /// What only qpguard reads.
    pub bookkeeping: Changes,
    pub mode: Mode,
    /// Whole lines, for stderr.
    pub speech: String,
    /// Whether Open MPI's own files name a fork agent.
    pub has_own_fork_agent: bool,
    hydra: Option<pmi::Proxy>,
    /// The program, where it is not on the PATH.
    file: Option<OsString>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Exec,
    /// The variables go to a task that may hand them on to other nodes.
    Export {
        is_in_batch_job: bool,
    },
}

pub fn run(run: Run) -> u8 {
    let mut prepared = match prepare_safely(&run, Purpose::Exec) {
        Ok(prepared) => prepared,
        Err(stop) => {
            stop.tell(&Env::current());
            return WRAPPER_FAILED;
        }
    };
    sys::say(&prepared.speech);
    if run.dry_run {
        prepared.hydra.iter_mut().for_each(pmi::Proxy::finalize);
        let lines = prepared.variables.iter().filter_map(|(name, value)| {
            Some(format!("{name}={}\n", text::printable(&value.as_ref()?.to_string_lossy())))
        });
        return super::print(&lines.collect::<String>(), 0);
    }
    if prepared.mode == Mode::Act {
        let memlock = getrlimit(Resource::Memlock);
        let _ = setrlimit(Resource::Memlock, Rlimit { current: memlock.maximum, ..memlock });
    }
    exec::exec(
        prepared.file.as_ref().unwrap_or(&run.command[0]),
        &run.command,
        &[prepared.variables, prepared.bookkeeping].concat(),
    )
}

/// Any fault of ours lets the job run, and our children and writes leave it no signal.
pub fn prepare_safely(run: &Run, purpose: Purpose) -> Result<Prepared, Stop> {
    sys::shielded(&[libc::SIGCHLD, libc::SIGPIPE, libc::SIGXFSZ], || {
        std::panic::catch_unwind(|| prepare(run, purpose)).unwrap_or_else(|_| {
            let speech = crate::spoken("an internal fault stopped the planning, so this rank runs unchanged");
            Ok(Prepared { mode: Mode::Off, speech, ..Prepared::default() })
        })
    })
}

/// A step of one task on each node may be mpirun's daemons, and a job of that shape needs nothing.
fn may_be_daemons(job: &Job) -> bool {
    job.launcher == Launcher::Srun && job.layout.surely_on_a_node(job.ranks) == 1
}

/// Open MPI and srun also find a bare name in the current folder, so a job must still start once we are put in.
fn in_current_folder(name: &OsStr, job: &Job, env: &Env) -> Option<OsString> {
    let is_searched =
        matches!(job.launcher, Launcher::OpenMpi | Launcher::Srun) && !name.as_encoded_bytes().contains(&b'/');
    let here = is_searched.then(|| detect::find_executable(Path::new(".").join(name).as_os_str(), env))??;
    detect::find_executable(name, env).is_none().then(|| here.into())
}

fn prepare(run: &Run, purpose: Purpose) -> Result<Prepared, Stop> {
    let mut env = Env::current();
    let job = Job::of(&env).filter(|job| purpose == Purpose::Exec || !may_be_daemons(job));
    let outer = Outer::take(&mut env, job.as_ref());
    let file = run.command.first().zip(job.as_ref()).and_then(|(name, job)| in_current_folder(name, job, &env));
    let name = file.as_ref().or(run.command.first()).map(AsRef::as_ref);
    let wraps_a_wrapper =
        !run.dry_run && purpose == Purpose::Exec && name.is_some_and(|name| Path::new(name).ends_with("qpguard"));
    let typed = [&outer.typed[..], &run.typed].concat();
    let mut bookkeeping =
        job.as_ref().map(|job| rewrap::mark(job, outer.planned || !wraps_a_wrapper, &typed)).unwrap_or_default();
    if wraps_a_wrapper && job.is_some() {
        return Ok(Prepared { bookkeeping, file, mode: Mode::Off, ..Prepared::default() });
    }

    let options = run.options.clone().or(Options::parse(&outer.typed).unwrap_or_default());
    if [&options.devinfo, &options.config].iter().any(|file| file.as_deref() == Some(Path::new("-"))) {
        return Err(Stop::from("standard input is the program's; name a file".to_owned()));
    }
    let setup = Setup::load(options, setup::place(&env))?;
    let mode = setup.options.mode.unwrap_or_default();
    if mode == Mode::Off {
        return Ok(Prepared { variables: outer.undo(), mode, file, ..Prepared::default() });
    }

    let program = detect::program(name, &env);
    let preloads = setup.options.no_preload != Some(true) && !program.refuses_preload;
    let mut decision = job
        .as_ref()
        .map(|job| Decision::make(job, &program, &env, &setup, preloads && purpose == Purpose::Exec))
        .transpose()?
        .unwrap_or_default();
    let mut speech = String::new();
    // A batch script and each daemon would repeat them; the prolog logs them for the site.
    if job.as_ref().map_or(purpose != Purpose::Export { is_in_batch_job: true }, Job::is_first_rank) && !outer.planned {
        speech.extend(setup.warnings.iter().map(|warning| crate::spoken(&format!("{warning} (ignored)"))));
    }
    if job.is_none() && setup.options.spreads() {
        decision.settings.push(crate::stack::set(crate::spread::FOR_THE_SHIM, "spread"));
    }
    if mode == Mode::Observe {
        decision.settings.clear();
    }
    decision.settings.extend(setup.options.for_shim());
    if !outer.planned || outer.set != decision.settings {
        let preface = if mode == Mode::Observe { "observing only, so nothing is changed: " } else { "" };
        speech.extend(decision.notices.iter().map(|notice| crate::spoken(&format!("{preface}{notice}"))));
    }
    speech.extend(decision.failure);

    let mut variables = outer.undo();
    variables.extend(decision.settings.iter().map(|(name, value)| (name.clone(), Some(value.into()))));
    // Hydra copies a batch script's variables to every node, where a copy that we unpacked here does not exist.
    let may_travel = job.is_none() && purpose == Purpose::Export { is_in_batch_job: true };
    let locate = if may_travel { preload::installed } else { preload::locate };
    let shim =
        preloads.then(|| preload::with_shim(&std::env::var_os("LD_PRELOAD").unwrap_or_default(), locate)).flatten();
    variables.extend(shim.map(|value| ("LD_PRELOAD".into(), Some(value))));
    bookkeeping.extend(rewrap::receipts(&decision.settings, &env));
    bookkeeping
        .extend(decision.hydra.as_ref().map(|_| (pmi::ASKED_BY.into(), Some(std::process::id().to_string().into()))));
    let has_own_fork_agent = program.settings.iter().any(|setting| setting.name.ends_with("orte_fork_agent"));
    Ok(Prepared { variables, bookkeeping, mode, speech, has_own_fork_agent, file, hydra: decision.hydra })
}
