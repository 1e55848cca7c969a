//! Everything that the wrapper decides for one rank, from the job, the node and the program.

use crate::cost::Shape;
use crate::detect::{Mpi, Program};
use crate::fabric::{self, Fabric};
use crate::launcher::{Job, hydra};
use crate::options::Options;
use crate::plan::{self, Request};
use crate::{contexts, node, notice};
use qpguard_node::env::Env;
use qpguard_node::sysfs::Sysfs;
use qpguard_node::{identity, pmi};

#[derive(Default)]
pub struct Decision {
    pub settings: Vec<(String, String)>,
    /// What this rank should say.
    pub notices: Vec<String>,
    /// A whole message, if this rank is the one to say that the job cannot start here.
    pub failure: Option<String>,
    /// Present if we have spoken to Hydra, and so owe it a `finalize`.
    pub hydra: Option<pmi::Proxy>,
}

impl Decision {
    /// `may_ask_hydra` if someone will finalize should the program not.
    pub fn make(job: &Job, program: &Program, env: &Env, options: &Options, may_ask_hydra: bool) -> Self {
        let sysfs = Sysfs::of(env);
        let listed = sysfs.adapters();
        let adapters = listed.as_deref().map(|listed| node::describe(listed, &sysfs));
        let Some(fabric) = Fabric::of(options, adapters.as_deref()) else { return Self::default() };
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

        // Hydra kills a job whose rank has spoken to it and never finalizes, so we ask only if the answer can
        // matter, and never for a script.
        let asks =
            may_ask_hydra && !plan.fits_as_it_is() && options.ranks_per_node.is_none() && program.mpi == Mpi::Mpich;
        let mut hydra = asks.then(|| pmi::Proxy::of(env)).flatten();
        if let Some(layout) =
            hydra.as_mut().and_then(|proxy| hydra::parse_process_map(&proxy.process_map()?, job.ranks))
        {
            plan = plan::plan(Request { layout: &layout, ..request });
        }

        let local = fabric::local_limits(adapters.as_deref().unwrap_or_default());
        let mut decision = Self { settings: plan.env(), hydra, ..Self::default() };
        if job.is_first_rank() {
            decision.notices =
                notice::job_wide(&plan, job.ranks, program.mpi == Mpi::Unknown && options.stack.is_none(), local);
        }
        if let (Some(0), Some(local_ranks)) = (job.local_rank, job.local_ranks) {
            let shape = Shape { ranks: job.ranks, local: local_ranks, nodes: job.ranks.div_ceil(local_ranks) };
            decision.notices.extend(notice::for_node(&plan, &identity::host_name(), shape, local));
        }
        contexts::share(job, &request.context(), options, listed.as_deref().unwrap_or_default(), &mut decision);
        decision
    }
}
