//! Whether the node has room for parked QPs. An idle rank cannot give any back, so few may be parked to begin with.

use crate::hooks::Device;
use crate::rank::Rank;
use qpguard_node::sysfs::Sysfs;
use qpguard_node::{cgroup, netlink, sys};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const LOOK_EVERY_MS: u64 = 250;

/// The tightest limit on an adapter's QPs, and what others used of it when we last looked.
#[derive(Default)]
pub struct Headroom {
    limit: AtomicU64,
    used_by_others: AtomicU64,
    looked_at_ms: AtomicU64,
}

impl Headroom {
    pub fn forget(&self) {
        self.looked_at_ms.store(0, Relaxed);
    }

    /// How many QPs the whole job may have parked on this node: the 5% that the planner leaves free, and none
    /// once three quarters of a limit are in use.
    pub fn parking_places(&self, rank: &Rank, device: Device, max_qp: u32) -> u64 {
        let Some(account) = rank.account() else {
            return 0;
        };
        let (held, now) = (account.job_qps(), sys::coarse_milliseconds());
        if now.wrapping_sub(self.looked_at_ms.load(Relaxed)) >= LOOK_EVERY_MS {
            self.looked_at_ms.store(now, Relaxed);
            let name = device.name();
            let on_adapter = netlink::qps_on(&name).unwrap_or(held);
            let cgroups = cgroup::limits(&Sysfs::of(&rank.env))
                .into_iter()
                .filter(|limit| {
                    limit.adapter == name && limit.resource == cgroup::Resource::Objects
                });
            let limits = cgroups
                .map(|limit| (limit.current.unwrap_or(limit.max), limit.max))
                .chain(rank.options.quota.map(|quota| (held, quota.into())));
            let (used, limit) = limits
                .chain([(on_adapter, max_qp.into())])
                .min_by_key(|(used, limit)| limit.saturating_sub(*used))
                .unwrap_or_default();
            self.used_by_others
                .store(used.saturating_sub(held), Relaxed);
            self.limit.store(limit, Relaxed);
        }
        let limit = self.limit.load(Relaxed);
        if held.saturating_add(self.used_by_others.load(Relaxed)) > limit - limit / 4 {
            0
        } else {
            limit / 20
        }
    }
}
