//! A forecast from recorded runs, the limits that it is held against, and the verdict. Pure.

use crate::commands::plan::answer::Verdict;
use crate::config::setup::Setup;
use qpguard_planner::amounts::{Amounts, Resource, UNLIMITED};
use qpguard_planner::fabric::{Fabric, LimitSource, Stated};
use qpguard_records::forecast::{self, Forecast};
use qpguard_records::growth::Size;
use qpguard_records::record::Record;
use qpguard_records::runs::Runs;

pub struct Prediction<'a> {
    pub runs: &'a Runs,
    pub target: Size,
    pub forecast: Forecast,
    /// Those that the options state, or else those that the runs had.
    pub limits: Amounts,
    /// Where the limit on QPs is from. None if it is the runs'.
    pub source: Option<LimitSource>,
}

impl<'a> Prediction<'a> {
    pub fn of(runs: &'a Runs, target: Size, setup: &Setup) -> Self {
        let stated = &setup.stated;
        let (qps, source) = qp_limit(runs, stated);
        let memory = stated.max_memory.or(runs_budget(runs, target));
        let memlock = stated.memlock.or(runs_memlock(runs));
        let keeps_transport = setup.policy.has_explicit_transport();
        Self {
            runs,
            target,
            forecast: forecast::forecast(runs, target, qps, keeps_transport),
            limits: Amounts {
                qps,
                memory: memory.unwrap_or(UNLIMITED),
                locked: memlock.unwrap_or(UNLIMITED),
                ..Amounts::NO_LIMITS
            },
            source,
        }
    }

    /// By the likeliest growth.
    pub fn demand(&self) -> Amounts {
        Amounts {
            qps: self.forecast.qps,
            objects: 0,
            memory: self.forecast.memory_bytes,
            locked: self.forecast.memlock_bytes,
        }
    }

    /// For the job as it ran.
    pub fn verdict(&self) -> Verdict {
        let at_most = Amounts {
            qps: self.forecast.qps_at_most,
            ..self.demand()
        };
        if at_most.fits(self.limits) {
            return Verdict::Fits;
        }
        if self.demand().fits(self.limits) {
            return Verdict::Unknown;
        }
        Verdict::DoesNotFit
    }

    /// Has the planner go by these peers and limits, and not by those of the machine that we are on.
    pub fn state_in(&self, setup: &mut Setup) {
        setup.policy.peers = self.forecast.peers;
        setup.stated.max_qps = Some(self.limits.qps);
        setup.stated.memlock = Some(self.limits.locked);
        setup.options.memlock = setup.stated.memlock;
        // A stated budget is also a bound on caches, which a job that is within it does not need.
        if !self.demand().fits_in(Resource::Memory, self.limits) {
            setup.stated.max_memory = Some(self.limits.memory);
            setup.options.max_memory = setup.stated.max_memory;
        }
    }
}

fn qp_limit(runs: &Runs, stated: &Stated) -> (u64, Option<LimitSource>) {
    let is_stated = stated.has_qp_limit() || stated.quota.is_some();
    let of_runs = runs.records.iter().filter_map(|record| record.qps.limit);
    if !is_stated && let Some(lowest) = of_runs.min() {
        return (lowest, None);
    }
    let fabric = Fabric::of(stated, &[]);
    (fabric.limits.qps, Some(fabric.source))
}

/// A run's budget was for its own share of a node, so only those on nodes as full count.
fn runs_budget(runs: &Runs, target: Size) -> Option<u64> {
    let is_as_full = |record: &&Record| record.ranks_on_node == target.local;
    let as_full = runs.records.iter().filter(is_as_full);
    as_full.filter_map(|record| record.memory_bytes.limit).min()
}

/// The hard limit, since the line to paste raises the soft one.
fn runs_memlock(runs: &Runs) -> Option<u64> {
    let hard_limit = |record: &Record| {
        let against_hard = record.hard_memlock_bytes.unwrap_or(record.memlock_bytes);
        against_hard.limit
    };
    runs.records.iter().filter_map(hard_limit).min()
}
