//! Everything that the wrapper decides for one rank, from the job, the node and the program.

use crate::cache::FOLDER;
use crate::contexts::cores::Cores;
use crate::cost::Shape;
use crate::detect::{Mpi, Program};
use crate::fabric::{self, Fabric};
use crate::launcher::{Job, Launcher, hydra};
use crate::options::Mode;
use crate::plan::{self, Request};
use crate::setup::Setup;
use crate::stack::{libfabric, set};
use crate::{contexts, node, notice, spread};
use qpguard_node::env::Env;
use qpguard_node::identity::Identity;
use qpguard_node::sysfs::Sysfs;
use qpguard_node::{identity, pmi, sys, text};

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

/// The job must not start: its command line is wrong, or it may not fit and --strict is on.
pub struct Stop {
    pub message: String,
    pub is_strict: bool,
}

impl From<String> for Stop {
    fn from(reason: String) -> Self {
        Self {
            message: crate::spoken(&reason),
            is_strict: false,
        }
    }
}

impl Stop {
    /// Said by the first rank on each node to get here, since the launcher may kill the others before they do.
    pub fn tell(&self, env: &Env) {
        let identity = Identity::of(env);
        let is_alone = Job::of(env).is_none_or(|job| job.local_ranks == Some(1));
        let topic = format!("stop-{:x}", text::fingerprint(self.message.as_bytes()));
        if is_alone
            || FOLDER
                .as_ref()
                .is_none_or(|folder| folder.is_first(&identity.job, &topic))
        {
            sys::say(&self.message);
        }
    }
}

impl Decision {
    /// `may_ask_hydra` if someone will finalize should the program not.
    pub fn make(
        job: &Job,
        program: &Program,
        env: &Env,
        setup: &Setup,
        may_ask_hydra: bool,
    ) -> Result<Self, Stop> {
        let (options, sysfs) = (&setup.options, Sysfs::of(env));
        let listed = sysfs.adapters();
        if listed.as_ref().is_some_and(Vec::is_empty)
            && options.max_qps.or(options.quota).is_none()
            && setup.stated.is_none()
            && options.wanted_transport().is_none()
        {
            return Ok(Self::default());
        }
        let listed = listed.unwrap_or_default();
        let adapters = node::describe(&listed, &sysfs);
        let fabric = Fabric::of(options, setup.stated.as_deref(), &adapters);
        let may_pin = !matches!(program.mpi, Mpi::OpenMpi | Mpi::Mpich | Mpi::Intel)
            && job.launcher != Launcher::OpenMpi;
        let cpus = (may_pin || options.stack.is_some())
            .then(|| Cores::read(&sysfs, options.cores))
            .flatten()
            .map(|cores| cores.all * cores.threads_each);
        let request = Request {
            ranks: job.ranks,
            layout: &job.layout,
            launcher: Some(job.launcher),
            partial: job.partial,
            program,
            env,
            fabric: &fabric,
            options,
            cpus,
            local_ranks: job.local_ranks,
        };
        let mut plan = plan::plan(request);

        // Hydra kills a job whose rank has spoken to it and never finalizes, so we ask only if the answer can
        // matter, and never for a script.
        let asks = may_ask_hydra
            && !plan.fits_as_it_is()
            && options.ranks_per_node.is_none()
            && program.mpi == Mpi::Mpich;
        let mut hydra = asks.then(|| pmi::Proxy::of(env)).flatten();
        if let Some(layout) = hydra
            .as_mut()
            .and_then(|proxy| hydra::parse_process_map(&proxy.process_map()?, job.ranks))
        {
            plan = plan::plan(Request {
                layout: &layout,
                ..request
            });
        }

        let local = fabric::local_limits(&adapters);
        let is_guess = program.mpi == Mpi::Unknown && options.stack.is_none();
        let notices = || notice::job_wide(&plan, job.ranks, is_guess, local);
        let is_strict = options.strict == Some(true) && options.mode != Some(Mode::Observe);
        if let Some(lacking) = plan.lacking.clone().filter(|_| options.explicit.transport) {
            return Err(lacking.into());
        } else if is_strict && plan.is_unfit(is_guess) {
            return Err(Stop {
                is_strict,
                ..format!("--strict stops this job: {}", notices().join("; ")).into()
            });
        }

        let mut decision = Self {
            settings: plan.env(),
            hydra,
            ..Self::default()
        };
        if job.is_first_rank() {
            decision.notices = notices();
        }
        if let (Some(0), Some(local_ranks)) = (job.local_rank, job.local_ranks) {
            let shape = Shape::new(job.ranks, local_ranks, job.ranks.div_ceil(local_ranks))
                .spread_over(
                    request
                        .spread()
                        .min(fabric::in_use(&adapters).len().max(1) as u64),
                );
            let ports = fabric::in_use(&adapters)
                .iter()
                .map(|adapter| adapter.active_ports)
                .max()
                .unwrap_or(1);
            let more_rails = if options.rails.is_some() || options.spreads() {
                1
            } else {
                ports.div_ceil(fabric.rails).max(1)
            };
            decision.notices.extend(notice::for_node(
                &plan,
                &identity::host_name(),
                shape,
                more_rails,
                local,
            ));
        }
        // libfabric's own choice is one file in /tmp for everyone, which only its first user can open.
        if decision
            .settings
            .iter()
            .any(|(name, _)| name == libfabric::PREFER_XRC)
            && request
                .context()
                .settings
                .get(libfabric::XRC_DOMAIN_FILE)
                .is_none()
        {
            let file = FOLDER
                .as_ref()
                .map(|folder| folder.job_file(&Identity::of(env).job, "xrc-domain"));
            decision
                .settings
                .extend(file.map(|file| set(libfabric::XRC_DOMAIN_FILE, file.display())));
        }
        if options.spreads() {
            spread::spread(
                job,
                &request.stacks(),
                request.context().settings,
                &listed,
                &mut decision,
            );
        }
        contexts::share(job, &request.context(), options, &listed, &mut decision);
        match decision.failure.take_if(|_| is_strict) {
            Some(message) => Err(Stop { message, is_strict }),
            None => Ok(decision),
        }
    }
}
