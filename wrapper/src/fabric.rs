//! The adapter that a job is planned for. All nodes must arrive at the same one; see docs/architecture.md.

use crate::cost::Amounts;
use crate::options::Options;
use qpguard_node::verbs::MELLANOX;
use serde::{Deserialize, Serialize};

/// The most that a limit which we read ourselves counts as, and what a failed query counts as. Large adapters
/// report more, differ within one cluster and can stop short of what they report; this way they all agree.
pub const AGREED_QPS: u64 = 131_000;
const DEFAULT_MEMORY: u64 = 32 << 30;

/// What `ibv_query_device` tells.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Capabilities {
    pub max_qp: u64,
    pub vendor: Option<u32>,
    pub xrc: Option<bool>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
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

/// Where the QP limit is from.
#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Stated,
    Quota,
    Devinfo(String),
    Read,
    Agreed,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fabric {
    pub limits: Amounts,
    pub source: Source,
    /// Whether every rank was told of the adapter, and so knows the same about it.
    pub is_described: bool,
    /// Whether someone has stated the memory limit. Only then is it a promise to keep.
    pub has_memory_budget: bool,
    pub rails: u64,
    /// Over how many adapters `--route spread` is known to divide a node's ranks.
    pub spread: u64,
    pub ethernet: bool,
    pub vendor: Option<u32>,
    /// Whether the adapter has these transports, where we know. They may refuse an option, but never choose.
    pub xrc: Option<bool>,
    pub dc: Option<bool>,
}

/// Those that an MPI library would use: InfiniBand before Ethernet, and one that is up before one that is not.
pub fn in_use(adapters: &[Adapter]) -> Vec<&Adapter> {
    let merit = |adapter: &Adapter| (adapter.active_ports > 0, !adapter.ethernet);
    let best = adapters.iter().map(merit).max();
    adapters
        .iter()
        .filter(|adapter| Some(merit(adapter)) == best)
        .collect()
}

/// What this node's adapters and cgroups really allow. u64::MAX where nothing is known.
pub fn local_limits(adapters: &[Adapter]) -> Amounts {
    let lowest = |limit: fn(&Adapter) -> Option<u64>| {
        in_use(adapters)
            .into_iter()
            .filter_map(limit)
            .min()
            .unwrap_or(u64::MAX)
    };
    Amounts {
        qps: lowest(|adapter| {
            adapter
                .capabilities
                .map(|found| found.max_qp)
                .filter(|max_qp| *max_qp > 0)
        }),
        objects: lowest(|adapter| adapter.cgroup_objects),
        memory: u64::MAX,
    }
}

impl Fabric {
    pub fn is_mellanox(&self) -> Option<bool> {
        self.vendor.map(|vendor| MELLANOX.contains(&vendor))
    }

    /// `stated` is from `--devinfo`. `local` is empty if this node's adapters are unknown.
    pub fn of(options: &Options, stated: Option<&[Adapter]>, local: &[Adapter]) -> Self {
        let adapters = stated.unwrap_or(local);
        let found = local_limits(adapters);
        let smallest = in_use(adapters)
            .into_iter()
            .min_by_key(|adapter| adapter.capabilities.map_or(u64::MAX, |found| found.max_qp));
        let name = smallest
            .map(|adapter| adapter.name.as_str())
            .unwrap_or_default();
        let (source, qps, objects) = match options.max_qps {
            Some(qps) => (Source::Stated, qps, u64::MAX),
            None if stated.is_some() => (Source::Devinfo(name.into()), found.qps, u64::MAX),
            None if found.qps < AGREED_QPS => (Source::Read, found.qps, found.objects),
            None => (Source::Agreed, AGREED_QPS, found.objects),
        };
        let (source, qps) = options
            .quota
            .filter(|quota| *quota < qps)
            .map_or((source, qps), |quota| (Source::Quota, quota));
        // A quota counts all of a node's adapters together.
        let adapter_count = options
            .adapters
            .or(stated.map(|stated| in_use(stated).len() as u64))
            .filter(|_| options.spreads() && options.quota.is_none());
        let stated_ports = stated.and_then(|stated| {
            in_use(stated)
                .iter()
                .map(|adapter| adapter.active_ports)
                .max()
        });
        let capabilities = smallest
            .and_then(|adapter| adapter.capabilities)
            .unwrap_or_default();
        Self {
            limits: Amounts {
                qps,
                objects,
                memory: options.max_memory.unwrap_or(DEFAULT_MEMORY),
            },
            source,
            has_memory_budget: options.max_memory.is_some(),
            is_described: stated.is_some(),
            rails: options
                .rails
                .or(stated_ports)
                .filter(|_| !options.spreads())
                .unwrap_or(1)
                .clamp(1, 64),
            spread: adapter_count.unwrap_or(1),
            ethernet: smallest.is_some_and(|adapter| adapter.ethernet),
            vendor: capabilities.vendor,
            xrc: capabilities.xrc,
            dc: capabilities.vendor.map(|vendor| {
                MELLANOX.contains(&vendor)
                    && !name.starts_with("mlx4")
                    && !name.starts_with("mthca")
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adapter(max_qp: u64) -> Adapter {
        Adapter {
            capabilities: Some(Capabilities {
                max_qp,
                ..Capabilities::default()
            }),
            active_ports: 1,
            ..Adapter::default()
        }
    }

    fn qps(adapters: &[Adapter]) -> u64 {
        Fabric::of(&Options::default(), None, adapters).limits.qps
    }

    #[test]
    fn large_adapters_and_failed_queries_agree() {
        for adapters in [
            &[adapter(262_144)][..],
            &[adapter(131_072)],
            &[Adapter::default()],
            &[],
        ] {
            assert_eq!(qps(adapters), AGREED_QPS);
        }
    }

    #[test]
    fn a_small_adapter_counts_unless_it_is_down_or_a_side_network() {
        assert_eq!(qps(&[adapter(262_144), adapter(40)]), 40);
        assert_eq!(
            qps(&[
                adapter(262_144),
                Adapter {
                    active_ports: 0,
                    ..adapter(40)
                }
            ]),
            AGREED_QPS
        );
        assert_eq!(
            qps(&[
                adapter(262_144),
                Adapter {
                    ethernet: true,
                    ..adapter(40)
                }
            ]),
            AGREED_QPS
        );
    }

    #[test]
    fn a_stated_limit_silences_every_local_one() {
        let options = Options {
            max_qps: Some(262_144),
            ..Options::default()
        };
        let limits = Fabric::of(
            &options,
            None,
            &[Adapter {
                cgroup_objects: Some(9),
                ..adapter(40)
            }],
        )
        .limits;
        assert_eq!((limits.qps, limits.objects), (262_144, u64::MAX));
    }
}
