//! For each cause, the launches that might avoid it, cheapest first, and what makes one good enough.

use super::line;
use super::trial::{FailedJob, Outcome, Trial};
use crate::rank::start::Start;
use qpguard_diagnosis::cause::Cause;
use qpguard_host::limits;
use qpguard_host::mark::{self, Stage};
use qpguard_planner::amounts::{Resource, UNLIMITED};
use qpguard_planner::env::Variable;
use qpguard_planner::node_plan::Limit;
use qpguard_planner::plan::Estimate;
use qpguard_planner::stack::ucx;
use qpguard_planner::transport::Transport;

/// What the shim saw.
pub struct Refusal {
    pub cause: Cause,
    /// What was held of that which ran out: the job's QPs on the adapter, its registered bytes, or
    /// the process's registrations.
    pub held: u64,
    /// Whether other jobs hold most of it.
    pub is_outnumbered: bool,
}

/// None if no setting is known to help.
pub fn find(start: &Start, refusal: &Refusal) -> Option<String> {
    let job = FailedJob::read(start)?;
    let search = Search {
        as_it_was: job.outcome(&Trial::default())?,
        was_left_alone: mark::stage_of(job.launch, &start.env) != Some(Stage::Decided),
        job: &job,
        refusal,
    };
    let trial = match refusal.cause {
        Cause::QpLimit | Cause::CgroupLimit | Cause::QueueLimit
            if search.as_it_was.plan.stacks.is_empty() =>
        {
            return line::for_nccl(search.as_it_was.nccl.as_ref()?);
        }
        Cause::QpLimit => search.for_qps(refusal.held),
        Cause::CgroupLimit => search.for_qps(UNLIMITED),
        Cause::Memlock => search.for_memlock(),
        Cause::NodeMemory => search.for_node_memory(),
        Cause::Uar => search.for_uars(),
        Cause::MrLimit => search.for_registrations().or_else(|| search.over_ud()),
        Cause::QueueLimit => search.over_ud(),
        _ => None,
    };
    Some(line::for_mpi(&job, &trial?))
}

struct Search<'a> {
    job: &'a FailedJob<'a>,
    refusal: &'a Refusal,
    /// The plan under the options that the job had.
    as_it_was: Outcome,
    /// Whether qpguard only observed it.
    was_left_alone: bool,
}

impl Search<'_> {
    /// The first that changes something, lets the job start, and is good enough.
    fn first(
        &self,
        trials: impl IntoIterator<Item = Trial>,
        is_enough: impl Fn(&Outcome) -> bool,
    ) -> Option<Trial> {
        trials.into_iter().find(|trial| {
            let Some(outcome) = self.job.outcome(trial) else {
                return false;
            };
            let changes =
                outcome.sets_more || !trial.variables.is_empty() || trial.ranks_per_node.is_some();
            changes && outcome.can_start() && !self.is_risky(&outcome) && is_enough(&outcome)
        })
    }

    /// `--transport` would overrule the planner's own caution.
    fn is_risky(&self, outcome: &Outcome) -> bool {
        let mut changes = outcome.plan.stacks.iter().flat_map(|stack| &stack.change);
        changes.any(|change| {
            let way = &change.configuration;
            way.may_lose_adapter || way.hazard_to(&self.job.program).is_some()
        })
    }

    /// To let qpguard act, if it did not.
    fn acting(&self) -> Option<Trial> {
        self.was_left_alone.then(Trial::default)
    }

    /// Each with one rank fewer on a node, or an eighth fewer.
    fn with_fewer_ranks(&self, options: &[String]) -> Vec<Trial> {
        let mut trials = Vec::new();
        let mut ranks = self.job.launch.local_ranks();
        while ranks > 1 && !self.refusal.is_outnumbered {
            ranks -= ranks.div_ceil(8);
            trials.push(Trial {
                options: options.to_vec(),
                ranks_per_node: Some(ranks),
                ..Trial::default()
            });
        }
        trials
    }

    /// `most` is all that the job could get, where that is below the limits that the plan knows.
    fn for_qps(&self, most: u64) -> Option<Trial> {
        let limit = (most != UNLIMITED).then(|| format!("--max-qps={most}"));
        let mut trials = Vec::from_iter(self.acting());
        // A job that wanted a change and did not get it failed to agree, and would again.
        let can_agree = self.was_left_alone || !self.as_it_was.sets_more;
        if can_agree && let Some(limit) = &limit {
            trials.push(Trial::with_options([limit.clone()]));
        }
        let (layout, known_limit) = (
            self.job.launch.local_ranks(),
            self.as_it_was.plan.limits.qps,
        );
        for transport in [
            Transport::Rc,
            Transport::Dc,
            Transport::Ud,
            Transport::Xrc,
            Transport::Hybrid,
        ] {
            let transport = format!("--transport={}", transport.name());
            if can_agree {
                trials.push(Trial::with_options([transport.clone()]));
            }
            trials.push(Trial::with_options([
                transport,
                format!("--max-qps={}", most.min(known_limit)),
                format!("--ranks-per-node={layout}"),
            ]));
        }
        trials.extend(self.with_fewer_ranks(limit.as_slice()));

        let limits = self.as_it_was.plan.limits;
        let before = self
            .as_it_was
            .plan
            .stacks
            .iter()
            .map(|stack| stack.before.demand.qps)
            .max()?;
        self.first(trials, |outcome| {
            let fits_cgroup = outcome
                .ways()
                .all(|way| way.demand.fits_in(Resource::Objects, limits));
            fits_cgroup && outcome.most_qps() <= most && outcome.most_qps() < before
        })
    }

    /// The library has room once qpguard acts, so a failure after that is the program's messages'.
    fn for_memlock(&self) -> Option<Trial> {
        let mut trials = Vec::from_iter(self.acting());
        // The shim's own fix, which is to raise the soft limit, comes before any that slows the job.
        if limits::memlock().is_below_hard() {
            return self.first(trials, |_| true);
        }
        let registers_messages =
            |way: &Estimate| way.configuration.is_over_ucx() && !way.configuration.copies_messages;
        if self.as_it_was.ways().any(registers_messages) {
            trials.push(Trial::with_variables(ucx::savings::copying_in_any_mpi()));
        }
        trials.extend(halvings("memlock", limits::hard_memlock()?));
        self.first(trials, |_| true)
    }

    fn for_node_memory(&self) -> Option<Trial> {
        self.first(halvings("max-memory", self.refusal.held), |_| true)
    }

    fn for_uars(&self) -> Option<Trial> {
        let mut trials = Vec::from_iter(self.acting());
        // Other jobs may hold pages too, so this asks for the fewest with which the job can do.
        let leanest = self
            .job
            .outcome(&Trial::with_options(["--uars=1".into()]))?;
        let shortages = leanest.on_node.shortages.iter();
        let fewest = shortages
            .filter(|short| short.limit == Limit::Uars)
            .map(|short| short.after)
            .max()?;
        trials.push(Trial::with_options([format!("--uars={fewest}")]));
        trials.extend(self.with_fewer_ranks(&[]));
        self.first(trials, |_| true)
    }

    /// A library has few registrations of its own. Many are those that its cache has kept.
    fn for_registrations(&self) -> Option<Trial> {
        const MANY: u64 = 48;
        let is_over_ucx = self
            .as_it_was
            .ways()
            .any(|way| way.configuration.is_over_ucx());
        let is_over_libfabric = self
            .as_it_was
            .plan
            .stacks
            .iter()
            .any(|stack| matches!(stack.stack, "libfabric" | "efa"));
        if self.refusal.held < MANY || !(is_over_ucx || is_over_libfabric) {
            return None;
        }
        let name = if is_over_ucx {
            "UCX_RCACHE_MAX_REGIONS"
        } else {
            "FI_MR_CACHE_MAX_COUNT"
        };
        let bound = self.refusal.held / 8;
        if self
            .job
            .start
            .env
            .parse(name)
            .is_some_and(|own: u64| own <= bound)
        {
            return None;
        }
        Some(Trial::with_variables(vec![Variable::new(name, bound)]))
    }

    /// UCX then opens fewer interfaces, and so has fewer queues and keys.
    fn over_ud(&self) -> Option<Trial> {
        let trial = Trial {
            may_fall_short: true,
            ..Trial::with_options(["--transport=ud".into()])
        };
        self.first([trial], |outcome| {
            outcome.ways().all(|way| way.configuration.is_over_ucx())
        })
    }
}

/// The option with half of `bytes`, a quarter, and an eighth.
fn halvings(option: &str, bytes: u64) -> Vec<Trial> {
    let sizes = [2, 4, 8].map(|part| (bytes / part) >> 20);
    let trial = |mebibytes| Trial::with_options([format!("--{option}={mebibytes}M")]);
    sizes
        .into_iter()
        .filter(|size| *size > 0)
        .map(trial)
        .collect()
}
