//! The adapter that a job is planned for. All nodes must arrive at the same one; see docs/architecture.md.

use crate::cost::Amounts;
use crate::options::Options;
use serde::{Deserialize, Serialize};

/// The most that a limit which we read ourselves counts as, and what a failed query counts as. Large adapters
/// report more, differ within one cluster and can stop short of what they report; this way they all agree.
pub const AGREED_QPS: u64 = 131_000;
const DEFAULT_MEMORY: u64 = 32 << 30;

/// What `ibv_query_device` tells.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Capabilities {
    pub max_qp: u64,
    pub vendor: u32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Adapter {
    pub name: String,
    /// None if the query failed.
    pub capabilities: Option<Capabilities>,
    pub active_ports: u64,
    /// RoCE or iWARP on every active port.
    pub ethernet: bool,
    /// The lowest limit on verbs objects among this process's rdma cgroups.
    pub cgroup_objects: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fabric {
    pub limits: Amounts,
    pub ethernet: bool,
    pub vendor: Option<u32>,
}

/// Those that an MPI library would use: InfiniBand before Ethernet, and one that is up before one that is not.
pub fn in_use(adapters: &[Adapter]) -> Vec<&Adapter> {
    let merit = |adapter: &Adapter| (adapter.active_ports > 0, !adapter.ethernet);
    let best = adapters.iter().map(merit).max();
    adapters.iter().filter(|adapter| Some(merit(adapter)) == best).collect()
}

/// What this node's adapters and cgroups really allow. u64::MAX where nothing is known.
pub fn local_limits(adapters: &[Adapter]) -> Amounts {
    let lowest =
        |limit: fn(&Adapter) -> Option<u64>| in_use(adapters).into_iter().filter_map(limit).min().unwrap_or(u64::MAX);
    Amounts {
        qps: lowest(|adapter| adapter.capabilities.map(|found| found.max_qp).filter(|max_qp| *max_qp > 0)),
        objects: lowest(|adapter| adapter.cgroup_objects),
        memory: u64::MAX,
    }
}

impl Fabric {
    /// `adapters` is None if they could not be listed. Returns None if there is nothing to plan for.
    pub fn of(options: &Options, adapters: Option<&[Adapter]>) -> Option<Self> {
        if options.max_qps.is_none() && adapters.is_some_and(<[Adapter]>::is_empty) {
            return None;
        }
        let adapters = adapters.unwrap_or_default();
        let local = local_limits(adapters);
        let (qps, objects) =
            options.max_qps.map_or((local.qps.min(AGREED_QPS), local.objects), |stated| (stated, u64::MAX));
        let first = in_use(adapters).into_iter().next();
        Some(Self {
            limits: Amounts { qps, objects, memory: DEFAULT_MEMORY },
            ethernet: first.is_some_and(|adapter| adapter.ethernet),
            vendor: first.and_then(|adapter| Some(adapter.capabilities?.vendor)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adapter(max_qp: u64) -> Adapter {
        Adapter {
            capabilities: Some(Capabilities { max_qp, ..Capabilities::default() }),
            active_ports: 1,
            ..Adapter::default()
        }
    }

    fn qps(adapters: Option<&[Adapter]>) -> Option<u64> {
        Fabric::of(&Options::default(), adapters).map(|fabric| fabric.limits.qps)
    }

    #[test]
    fn large_adapters_and_failed_queries_agree() {
        for adapters in [Some(&[adapter(262_144)][..]), Some(&[adapter(131_072)]), Some(&[Adapter::default()]), None] {
            assert_eq!(qps(adapters), Some(AGREED_QPS));
        }
        assert_eq!(qps(Some(&[])), None);
    }

    #[test]
    fn a_small_adapter_counts_unless_it_is_down_or_a_side_network() {
        assert_eq!(qps(Some(&[adapter(262_144), adapter(40)])), Some(40));
        assert_eq!(qps(Some(&[adapter(262_144), Adapter { active_ports: 0, ..adapter(40) }])), Some(AGREED_QPS));
        assert_eq!(qps(Some(&[adapter(262_144), Adapter { ethernet: true, ..adapter(40) }])), Some(AGREED_QPS));
    }

    #[test]
    fn a_stated_limit_silences_every_local_one() {
        let options = Options { max_qps: Some(262_144), ..Options::default() };
        let limits = Fabric::of(&options, Some(&[Adapter { cgroup_objects: Some(9), ..adapter(40) }])).unwrap().limits;
        assert_eq!((limits.qps, limits.objects), (262_144, u64::MAX));
    }
}
