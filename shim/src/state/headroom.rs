//! Whether the node has room for parked QPs. An idle rank cannot give any back, so few may be
//! parked to begin with.

use qpguard_host::cgroup::{self, RdmaResource};
use qpguard_host::sys::clock::Throttle;
use qpguard_host::sysfs::Sysfs;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const LOOK_EVERY_MS: u64 = 250;

/// One limit on QPs, and how much of it is in use.
#[derive(Clone, Copy)]
pub struct Budget {
    used: u64,
    limit: u64,
}

impl Budget {
    /// Of the adapter's own limit, its cgroups' and the job's quota, the one with least room.
    pub fn tightest(
        adapter: &str,
        in_use: Option<u64>,
        max_qp: u32,
        quota: Option<u32>,
        job_qps: u64,
        sysfs: &Sysfs,
    ) -> Self {
        let mut budgets = Vec::new();
        for limit in cgroup::rdma_limits(sysfs) {
            if limit.is_on(adapter, RdmaResource::Objects) {
                budgets.push(Self {
                    used: limit.current.unwrap_or(limit.max),
                    limit: limit.max,
                });
            }
        }
        if let Some(quota) = quota {
            budgets.push(Self {
                used: job_qps,
                limit: quota.into(),
            });
        }
        let adapters_own = Self {
            used: in_use.unwrap_or(job_qps),
            limit: max_qp.into(),
        };
        budgets.push(adapters_own);
        let room = |budget: &Self| budget.limit.saturating_sub(budget.used);
        budgets.into_iter().min_by_key(room).unwrap_or(adapters_own)
    }
}

/// An adapter's tightest limit, and what others used of it when we last looked.
#[derive(Default)]
pub struct Headroom {
    limit: AtomicU64,
    used_by_others: AtomicU64,
    looking: Throttle,
}

impl Headroom {
    pub fn forget(&self) {
        self.looking.reset();
    }

    /// How many QPs the whole job may have parked on this node: the 5% that the planner leaves
    /// free, and none once three quarters of a limit are in use.
    pub fn parking_places(&self, job_qps: u64, look: impl FnOnce() -> Budget) -> u64 {
        if self.looking.is_due(LOOK_EVERY_MS) {
            let budget = look();
            self.used_by_others
                .store(budget.used.saturating_sub(job_qps), Relaxed);
            self.limit.store(budget.limit, Relaxed);
        }
        let limit = self.limit.load(Relaxed);
        let used = job_qps.saturating_add(self.used_by_others.load(Relaxed));
        if used > limit - limit / 4 {
            return 0;
        }
        limit / 20
    }
}
