//! The wrapper.

use crate::cli::{Run, WRAPPER_FAILED};
use crate::decision::{Decision, Stop};
use crate::exec::{self, Changes};
use crate::launcher::Job;
use crate::options::{Mode, Options};
use crate::rewrap::{self, Outer};
use crate::setup::{self, Setup};
use crate::{detect, preload};
use qpguard_node::env::Env;
use qpguard_node::{pmi, sys, text};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::path::Path;

/// What a rank is given.
#[derive(Default)]
pub struct Prepared {
    /// What the user would set by hand to the same effect.
    pub variables: Changes,
    /// What only qpguard reads.
    pub bookkeeping: Changes,
    pub raises_memlock: bool,
    hydra: Option<pmi::Proxy>,
}

pub fn run(run: Run) -> u8 {
    let Some(mut prepared) = prepare_safely(&run) else { return WRAPPER_FAILED };
    if run.dry_run {
        prepared.hydra.iter_mut().for_each(pmi::Proxy::finalize);
        let lines = prepared.variables.iter().filter_map(|(name, value)| {
            Some(format!("{name}={}\n", text::printable(&value.as_ref()?.to_string_lossy())))
        });
        return super::print(&lines.collect::<String>(), 0);
    }
    if prepared.raises_memlock {
        let memlock = getrlimit(Resource::Memlock);
        let _ = setrlimit(Resource::Memlock, Rlimit { current: memlock.maximum, ..memlock });
    }
    exec::exec(&run.command, &[prepared.variables, prepared.bookkeeping].concat())
}

/// None if the job must not start. Any fault of ours lets it run, and our children and writes leave it no signal.
pub fn prepare_safely(run: &Run) -> Option<Prepared> {
    sys::shielded(&[libc::SIGCHLD, libc::SIGPIPE, libc::SIGXFSZ], || {
        let env = Env::current();
        match std::panic::catch_unwind(|| prepare(run, env.clone())) {
            Ok(Ok(prepared)) => Some(prepared),
            Ok(Err(stop)) => {
                stop.tell(&env);
                None
            }
            Err(_) => {
                crate::tell("an internal fault stopped the planning, so this rank runs unchanged");
                Some(Prepared::default())
            }
        }
    })
}

fn prepare(run: &Run, mut env: Env) -> Result<Prepared, Stop> {
    let job = Job::of(&env);
    let outer = Outer::take(&mut env, job.as_ref());
    let name = run.command.first().map(AsRef::as_ref);
    let wraps_a_wrapper = !run.dry_run && name.is_some_and(|name| Path::new(name).ends_with("qpguard"));
    let typed = [&outer.typed[..], &run.typed].concat();
    let mut bookkeeping =
        job.as_ref().map(|job| rewrap::mark(job, outer.planned || !wraps_a_wrapper, &typed)).unwrap_or_default();
    if wraps_a_wrapper && job.is_some() {
        return Ok(Prepared { bookkeeping, ..Prepared::default() });
    }

    let options = run.options.clone().or(Options::parse(&outer.typed).unwrap_or_default());
    if [&options.devinfo, &options.config].iter().any(|file| file.as_deref() == Some(Path::new("-"))) {
        return Err(Stop::from("standard input is the program's; name a file".to_owned()));
    }
    let setup = Setup::load(options, setup::place(&env))?;
    let mode = setup.options.mode.unwrap_or_default();
    if mode == Mode::Off {
        return Ok(Prepared { variables: outer.undo(), ..Prepared::default() });
    }

    let program = detect::program(name, &env);
    let preloads = setup.options.no_preload != Some(true) && !program.refuses_preload;
    let mut decision =
        job.as_ref().map(|job| Decision::make(job, &program, &env, &setup, preloads)).transpose()?.unwrap_or_default();
    if job.as_ref().is_none_or(Job::is_first_rank) && !outer.planned {
        setup.warnings.iter().for_each(|warning| crate::tell(&format!("{warning} (ignored)")));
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
        decision.notices.iter().for_each(|notice| crate::tell(&format!("{preface}{notice}")));
    }
    decision.failure.iter().for_each(|message| sys::say(message));

    let mut variables = outer.undo();
    variables.extend(decision.settings.iter().map(|(name, value)| (name.clone(), Some(value.into()))));
    let shim = preloads
        .then(|| preload::with_shim(&std::env::var_os("LD_PRELOAD").unwrap_or_default(), preload::locate))
        .flatten();
    variables.extend(shim.map(|value| ("LD_PRELOAD".into(), Some(value))));
    bookkeeping.extend(rewrap::receipts(&decision.settings, &env));
    bookkeeping
        .extend(decision.hydra.as_ref().map(|_| (pmi::ASKED_BY.into(), Some(std::process::id().to_string().into()))));
    Ok(Prepared { variables, bookkeeping, raises_memlock: mode == Mode::Act, hydra: decision.hydra })
}
