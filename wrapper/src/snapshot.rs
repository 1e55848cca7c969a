//! The node as it is now, for `status` and `doctor`.

use crate::node;
use qpguard_node::cgroup;
use qpguard_node::env::Env;
use qpguard_node::ledger::{self, Report, User};
use qpguard_node::psm::Unit;
use qpguard_node::sysfs::Sysfs;
use qpguard_node::{identity, netlink};

#[derive(Default)]
pub struct AdapterState {
    pub name: String,
    pub active_ports: u64,
    /// The kernel's count, or the ledgers' if that is higher.
    pub qps: Option<u64>,
    pub max_qp: Option<u64>,
    pub contexts: Option<Unit>,
}

#[derive(Default)]
pub struct Snapshot {
    pub host: String,
    pub adapters: Vec<AdapterState>,
    pub cgroup: Vec<cgroup::Limit>,
    pub users: Vec<User>,
}

impl Snapshot {
    pub fn take(env: &Env) -> Self {
        let sysfs = Sysfs::of(env);
        let (listed, usage) = (sysfs.adapters().unwrap_or_default(), netlink::usage());
        let mut snapshot = Self {
            host: identity::host_name(),
            adapters: Vec::new(),
            cgroup: cgroup::limits(&sysfs),
            users: ledger::survey(),
        };
        for (adapter, described) in listed.iter().zip(node::describe(&listed, &sysfs)) {
            let by_kernel = usage
                .iter()
                .find(|usage| usage.adapter == adapter.name)
                .map(|usage| usage.qps);
            let max_qp = described
                .capabilities
                .map(|found| found.max_qp)
                .filter(|max_qp| *max_qp > 0);
            // The kernel does not count QPs made through DEVX, which only mlx5 has.
            let by_ledgers = snapshot.jobs().fold(0, |sum: u64, job| {
                sum.saturating_add(job.qps_on(&adapter.name))
            });
            let misses_some = by_kernel.is_none() || adapter.name.starts_with("mlx5");
            let qps = by_kernel.max(
                (by_ledgers > 0 && misses_some)
                    .then_some(by_ledgers.min(max_qp.unwrap_or(u64::MAX))),
            );
            let state = AdapterState {
                name: described.name,
                active_ports: described.active_ports,
                qps,
                max_qp,
                contexts: Unit::of(adapter),
            };
            snapshot.adapters.push(state);
        }
        snapshot
    }

    pub fn jobs(&self) -> impl Iterator<Item = &Report> + Clone {
        self.users.iter().flat_map(|user| &user.jobs)
    }
}
