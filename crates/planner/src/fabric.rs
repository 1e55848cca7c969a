//! The adapter that a job is planned for, from what was stated and from what a node has.

use crate::amounts::{Amounts, UNLIMITED};
use serde::{Deserialize, Serialize};

/// The fewest QPs that a large adapter has. It stands for a limit that we do not know: that of an
/// adapter which did not answer, and those of the other nodes before they have told us.
pub const ASSUMED_QPS: u64 = 131_000;
const DEFAULT_MEMORY: u64 = 32 << 30;
const MOST_RAILS: u64 = 64;
/// Mellanox's two vendor ids.
pub const MELLANOX: [u32; 2] = [0x02c9, 0x15b3];

/// What `ibv_query_device` tells.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Capabilities {
    pub max_qp: u64,
    pub vendor: Option<u32>,
    pub has_xrc: Option<bool>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Adapter {
    pub name: String,
    /// None if the query failed.
    pub capabilities: Option<Capabilities>,
    pub active_ports: u64,
    /// RoCE or iWARP on every active port.
    pub is_ethernet: bool,
    /// The lowest limit on verbs objects among this process's rdma cgroups.
    pub cgroup_objects: Option<u64>,
}

impl Adapter {
    /// None if the adapter did not tell.
    pub fn max_qp(&self) -> Option<u64> {
        Some(self.capabilities?.max_qp).filter(|max_qp| *max_qp > 0)
    }
}

/// Those that an MPI library would use: one that is up before one that is not, and InfiniBand
/// before Ethernet.
pub fn in_use(adapters: &[Adapter]) -> Vec<&Adapter> {
    let merit = |adapter: &Adapter| (adapter.active_ports > 0, !adapter.is_ethernet);
    let best = adapters.iter().map(merit).max();
    adapters
        .iter()
        .filter(|adapter| Some(merit(adapter)) == best)
        .collect()
}

/// What these adapters and their cgroups really allow.
pub fn real_limits(adapters: &[Adapter]) -> Amounts {
    let mut limits = Amounts::NO_LIMITS;
    for adapter in in_use(adapters) {
        limits.qps = limits.qps.min(adapter.max_qp().unwrap_or(UNLIMITED));
        limits.objects = limits
            .objects
            .min(adapter.cgroup_objects.unwrap_or(UNLIMITED));
    }
    limits
}

/// The most active ports on one of the adapters in use.
pub fn most_ports(adapters: &[Adapter]) -> Option<u64> {
    in_use(adapters)
        .iter()
        .map(|adapter| adapter.active_ports)
        .max()
}

/// What the options say of the adapters. Each field is the option of the same name.
#[derive(Clone, Debug, Default)]
pub struct Stated {
    pub max_qps: Option<u64>,
    pub devinfo: Option<Vec<Adapter>>,
    pub max_memory: Option<u64>,
    pub quota: Option<u64>,
    pub rails: Option<u64>,
    /// `--route spread`.
    pub spreads: bool,
    pub adapters: Option<u64>,
}

impl Stated {
    pub fn has_qp_limit(&self) -> bool {
        self.max_qps.is_some() || self.devinfo.is_some()
    }

    fn rails(&self) -> u64 {
        if self.spreads {
            return 1;
        }
        let ports = self.devinfo.as_deref().and_then(most_ports);
        self.rails.or(ports).unwrap_or(1).clamp(1, MOST_RAILS)
    }

    fn spread(&self) -> u64 {
        // A quota counts all of a node's adapters together.
        if !self.spreads || self.quota.is_some() {
            return 1;
        }
        let described = self
            .devinfo
            .as_deref()
            .map(|adapters| in_use(adapters).len() as u64);
        self.adapters.or(described).unwrap_or(1)
    }
}

/// Where the limit on QPs is from.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub enum LimitSource {
    MaxQps,
    Quota,
    /// With the adapter's name.
    Devinfo(String),
    Adapter,
    Assumed,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Fabric {
    pub limits: Amounts,
    pub source: LimitSource,
    /// Whether every rank was told of the adapter, and so knows the same about it.
    pub is_described: bool,
    /// Whether someone has stated the memory limit. Only then is it a promise to keep.
    pub has_memory_budget: bool,
    /// The ports of one adapter that each rank uses.
    pub rails: u64,
    /// Over how many adapters `--route spread` is known to divide a node's ranks.
    pub spread: u64,
    pub is_ethernet: bool,
    pub vendor: Option<u32>,
    /// Whether the adapter has these transports, if we know. They refuse options, but never choose.
    pub has_xrc: Option<bool>,
    pub has_dc: Option<bool>,
}

impl Fabric {
    /// `local` is empty if this node's adapters are unknown.
    pub fn of(stated: &Stated, local: &[Adapter]) -> Self {
        let adapters = stated.devinfo.as_deref().unwrap_or(local);
        let smallest = smallest_in_use(adapters);
        let capabilities = smallest.capabilities.unwrap_or_default();
        let (source, limits) = choose_limits(stated, real_limits(adapters), &smallest.name);
        Self {
            limits,
            source,
            is_described: stated.devinfo.is_some(),
            has_memory_budget: stated.max_memory.is_some(),
            rails: stated.rails(),
            spread: stated.spread(),
            is_ethernet: smallest.is_ethernet,
            vendor: capabilities.vendor,
            has_xrc: capabilities.has_xrc,
            has_dc: capabilities
                .vendor
                .map(|vendor| is_mlx5(vendor, smallest.name.as_bytes())),
        }
    }

    /// What a rank can count on while it knows only its own node. Adapters differ within a cluster.
    pub fn at_worst(&self) -> Self {
        let mut fabric = self.clone();
        let is_stated = matches!(self.source, LimitSource::MaxQps | LimitSource::Devinfo(_));
        if !is_stated {
            fabric.limits.qps = self.limits.qps.min(ASSUMED_QPS);
        }
        fabric
    }

    pub fn is_mellanox(&self) -> Option<bool> {
        Some(MELLANOX.contains(&self.vendor?))
    }
}

/// udev may have renamed it, so any Mellanox adapter counts unless it is named as an older kind.
pub fn is_mlx5(vendor: u32, name: &[u8]) -> bool {
    MELLANOX.contains(&vendor) && !name.starts_with(b"mlx4") && !name.starts_with(b"mthca")
}

fn smallest_in_use(adapters: &[Adapter]) -> Adapter {
    let size = |adapter: &&Adapter| adapter.capabilities.map_or(UNLIMITED, |found| found.max_qp);
    in_use(adapters)
        .into_iter()
        .min_by_key(size)
        .cloned()
        .unwrap_or_default()
}

fn choose_limits(stated: &Stated, real: Amounts, adapter: &str) -> (LimitSource, Amounts) {
    let mut limits = Amounts {
        memory: stated.max_memory.unwrap_or(DEFAULT_MEMORY),
        ..real
    };
    let mut source = LimitSource::Adapter;
    if let Some(max_qps) = stated.max_qps {
        source = LimitSource::MaxQps;
        limits.qps = max_qps;
        limits.objects = UNLIMITED;
    } else if stated.devinfo.is_some() {
        source = LimitSource::Devinfo(adapter.into());
    } else if real.qps == UNLIMITED {
        source = LimitSource::Assumed;
        limits.qps = ASSUMED_QPS;
    }
    if let Some(quota) = stated.quota
        && quota < limits.qps
    {
        source = LimitSource::Quota;
        limits.qps = quota;
    }
    (source, limits)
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
        Fabric::of(&Stated::default(), adapters).limits.qps
    }

    #[test]
    fn a_limit_that_is_unknown_is_assumed() {
        assert_eq!(qps(&[Adapter::default()]), ASSUMED_QPS);
        assert_eq!(qps(&[]), ASSUMED_QPS);
    }

    #[test]
    fn only_a_stated_limit_is_counted_on_for_the_other_nodes() {
        let at_worst = |max_qps, own| {
            Fabric::of(
                &Stated {
                    max_qps,
                    ..Stated::default()
                },
                &[adapter(own)],
            )
            .at_worst()
            .limits
            .qps
        };
        assert_eq!(at_worst(None, 262_144), ASSUMED_QPS);
        assert_eq!(at_worst(None, 40), 40);
        assert_eq!(at_worst(Some(262_144), 40), 262_144);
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
            262_144
        );
        assert_eq!(
            qps(&[
                adapter(262_144),
                Adapter {
                    is_ethernet: true,
                    ..adapter(40)
                }
            ]),
            262_144
        );
    }

    #[test]
    fn a_stated_limit_silences_every_local_one() {
        let stated = Stated {
            max_qps: Some(262_144),
            ..Stated::default()
        };
        let limits = Fabric::of(
            &stated,
            &[Adapter {
                cgroup_objects: Some(9),
                ..adapter(40)
            }],
        )
        .limits;
        assert_eq!((limits.qps, limits.objects), (262_144, UNLIMITED));
    }
}
