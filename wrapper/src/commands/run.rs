//! The wrapper.

use crate::cli::Run;
use crate::cost::Shape;
use crate::detect::{self, Mpi, Program};
use crate::exec::{self, Changes};
use crate::fabric::{self, Fabric};
use crate::launcher::{Job, hydra};
use crate::options::Options;
use crate::plan::{self, Request};
use crate::rewrap::{self, Outer};
use crate::{node, notice, preload};
use qpguard_node::env::Env;
use qpguard_node::{identity, pmi, sys};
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
    let decision = job.map(|job| decide(&job, &program, &env, &options, preloads)).unwrap_or_default();
    if !outer.planned || outer.set != decision.settings {
        decision.notices.iter().for_each(|notice| crate::tell(notice));
    }

    changes.extend(outer.replace(&decision.settings, &env));
    if decision.asked_hydra {
        changes.push((pmi::ASKED_BY.into(), Some(std::process::id().to_string().into())));
    }
    if preloads
        && let Some(value) = preload::with_shim(&std::env::var_os("LD_PRELOAD").unwrap_or_default(), preload::locate)
    {
        changes.push(("LD_PRELOAD".into(), Some(value)));
    }
    changes
}

#[derive(Default)]
struct Decision {
    settings: Vec<(String, String)>,
    notices: Vec<String>,
    asked_hydra: bool,
}

fn decide(job: &Job, program: &Program, env: &Env, options: &Options, preloads: bool) -> Decision {
    let adapters = node::adapters(env);
    let Some(fabric) = Fabric::of(options, adapters.as_deref()) else { return Decision::default() };
    let request = Request {
        ranks: job.ranks,
        layout: &job.layout,
        launcher: Some(job.launcher),
        partial: job.partial,
        program,
        env,
        fabric: &fabric,
        options,
    };
    let mut plan = plan::plan(request);

    // Hydra kills a job whose rank has spoken to it and never finalizes. So we ask only if the answer can
    // matter, and only for a program that will finalize, or whose shim can do so for it.
    let may_ask = !plan.fits_as_it_is() && options.ranks_per_node.is_none() && program.mpi == Mpi::Mpich && preloads;
    let mut proxy = may_ask.then(|| pmi::Proxy::of(env)).flatten();
    if let Some(layout) = proxy.as_mut().and_then(|proxy| hydra::parse_process_map(&proxy.process_map()?, job.ranks)) {
        plan = plan::plan(Request { layout: &layout, ..request });
    }

    let local = fabric::local_limits(adapters.as_deref().unwrap_or_default());
    let mut notices = Vec::new();
    if job.rank.is_none_or(|rank| rank == 0) {
        notices = notice::job_wide(&plan, job.ranks, program.mpi == Mpi::Unknown && options.stack.is_none(), local);
    }
    if let (Some(0), Some(local_ranks)) = (job.local_rank, job.local_ranks) {
        let shape = Shape { ranks: job.ranks, local: local_ranks, nodes: job.ranks.div_ceil(local_ranks) };
        notices.extend(notice::for_node(&plan, &identity::host_name(), shape, local));
    }
    Decision { settings: plan.env(), notices, asked_hydra: proxy.is_some() }
}
