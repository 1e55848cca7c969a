//! The wrapper.

use crate::cli::Run;
use crate::decision::Decision;
use crate::exec::{self, Changes};
use crate::launcher::Job;
use crate::options::Options;
use crate::rewrap::{self, Outer};
use crate::{detect, preload};
use qpguard_node::env::Env;
use qpguard_node::{pmi, sys};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::path::Path;

pub fn run(run: Run) -> u8 {
    // Fail open: whatever goes wrong in here, the program runs. Our children and writes leave it no signal.
    let changes = sys::shielded(&[libc::SIGCHLD, libc::SIGPIPE, libc::SIGXFSZ], || {
        std::panic::catch_unwind(|| prepare(&run)).unwrap_or_else(|_| {
            crate::tell("an internal fault stopped the planning, so this rank runs unchanged");
            Changes::new()
        })
    });
    exec::exec(&run.command, &changes)
}

fn prepare(run: &Run) -> Changes {
    let mut env = Env::current();
    let job = Job::of(&env);
    let outer = Outer::take(&mut env, job.as_ref());
    let typed = [&outer.typed[..], &run.typed].concat();
    let options =
        if outer.typed.is_empty() { None } else { Options::parse(&typed).ok() }.unwrap_or_else(|| run.options.clone());
    let wraps_a_wrapper = Path::new(&run.command[0]).ends_with("qpguard");
    let mut changes =
        job.as_ref().map(|job| rewrap::mark(job, outer.planned || !wraps_a_wrapper, &typed)).unwrap_or_default();
    if wraps_a_wrapper && job.is_some() {
        return changes;
    }

    let memlock = getrlimit(Resource::Memlock);
    let _ = setrlimit(Resource::Memlock, Rlimit { current: memlock.maximum, ..memlock });
    let program = detect::program(Some(&run.command[0]), &env);
    let preloads = options.no_preload != Some(true) && !program.refuses_preload;
    let decision = job.map(|job| Decision::make(&job, &program, &env, &options, preloads)).unwrap_or_default();
    if !outer.planned || outer.set != decision.settings {
        decision.notices.iter().for_each(|notice| crate::tell(notice));
    }

    decision.failure.iter().for_each(|message| sys::say(message));

    changes.extend(outer.replace(&decision.settings, &env));
    if decision.hydra.is_some() {
        changes.push((pmi::ASKED_BY.into(), Some(std::process::id().to_string().into())));
    }
    if preloads
        && let Some(value) = preload::with_shim(&std::env::var_os("LD_PRELOAD").unwrap_or_default(), preload::locate)
    {
        changes.push(("LD_PRELOAD".into(), Some(value)));
    }
    changes
}
