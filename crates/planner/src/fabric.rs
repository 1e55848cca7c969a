//! The adapter that a job is planned for, from what was stated and from what a node has.

use crate::adapter::{Adapter, Doorbells, in_use, most_ports, real_limits};
use crate::amounts::{Amounts, UNLIMITED};
use crate::cpu::Cpu;
use crate::driver::Driver;
use crate::memory_budget::MemoryBudget;
use serde::{Deserialize, Serialize};

/// The fewest QPs that a large adapter has. It stands for a limit that we do not know: that of an
/// adapter which did not answer, and those of the other nodes before they have told us.
pub const ASSUMED_QPS: u64 = 131_000;
const MOST_RAILS: u64 = 64;

/// What the options say of the adapters. Each field is the option of the same name.
#[derive(Clone, Debug, Default)]
pub struct Stated {
    pub max_qps: Option<u64>,
    pub devinfo: Option<Vec<Adapter>>,
    pub max_memory: Option<u64>,
    pub memlock: Option<u64>,
    pub uars: Option<u64>,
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
    /// The budget otherwise, where the job's memory is known.
    pub default_memory: Option<MemoryBudget>,
    pub doorbells: Doorbells,
    pub adapters_on_node: u64,
    /// Those of them that each rank opens.
    pub adapters: u64,
    /// The ports of one adapter that each rank uses.
    pub rails: u64,
    /// Over how many adapters `--route spread` is known to divide a node's ranks.
    pub spread: u64,
    pub is_ethernet: bool,
    pub is_ndr: bool,
    /// Those over which UCX reaches a peer from one port.
    pub paths: u64,
    pub vendor: Option<u32>,
    pub driver: Option<Driver>,
    /// Whether the adapter has these transports, if we know.
    pub has_xrc: Option<bool>,
    pub has_dc: Option<bool>,
    /// None if it is unknown, or differs between the nodes.
    pub cpu: Option<Cpu>,
}

impl Fabric {
    /// `local` is empty if this node's adapters are unknown.
    pub fn of(stated: &Stated, local: &[Adapter]) -> Self {
        let adapters = stated.devinfo.as_deref().unwrap_or(local);
        let smallest = smallest_in_use(adapters);
        let capabilities = smallest.capabilities.unwrap_or_default();
        let (source, limits) = choose_limits(stated, real_limits(adapters), &smallest.name);
        let used = in_use(adapters);
        // UCX opens one on a side network too.
        let is_opened =
            |adapter: &&Adapter| adapter.active_ports > 0 && adapter.driver() == smallest.driver();
        let opened = adapters.iter().filter(is_opened).count() as u64;
        let adapters_on_node = stated.adapters.unwrap_or(opened).max(1);
        Self {
            limits,
            source,
            is_described: stated.devinfo.is_some(),
            has_memory_budget: stated.max_memory.is_some(),
            default_memory: None,
            doorbells: Doorbells::of(local).at_most(stated.uars),
            adapters_on_node,
            adapters: if stated.spreads { 1 } else { adapters_on_node },
            rails: stated.rails(),
            spread: stated.spread(),
            is_ethernet: smallest.is_ethernet,
            is_ndr: capabilities.is_ndr,
            paths: used.iter().map(|one| one.paths()).max().unwrap_or(1),
            vendor: capabilities.vendor,
            driver: smallest.driver(),
            has_xrc: capabilities.has_xrc,
            has_dc: used.iter().map(|one| one.has_dc()).reduce(common).flatten(),
            cpu: None,
        }
    }

    /// Takes on a rank's real memlock limit, if it has one.
    pub fn lock_at_most(&mut self, bytes: Option<u64>) {
        self.limits.locked = self.limits.locked.min(bytes.unwrap_or(UNLIMITED));
    }

    /// The limits for a node of this many ranks.
    pub fn limits_for(&self, local_ranks: u64) -> Amounts {
        let mut limits = self.limits;
        if let Some(budget) = self.default_memory
            && !self.has_memory_budget
        {
            limits.memory = budget.for_node_of(local_ranks);
        }
        limits
    }

    /// Takes on each way in which another node of the job is worse off.
    pub fn allow_for(&mut self, other: &Self) {
        self.limits = self.limits.lowest_of_each(other.limits);
        let budgets = self.default_memory.into_iter().chain(other.default_memory);
        self.default_memory = budgets.reduce(MemoryBudget::tighter);
        self.adapters = self.adapters.max(other.adapters);
        self.paths = self.paths.max(other.paths);
        self.is_ndr |= other.is_ndr;
        self.cpu = common(self.cpu, other.cpu);
        // A node that surely lacks DC must still refuse `--transport dc`.
        if self.has_dc != Some(false) {
            self.has_dc = common(self.has_dc, other.has_dc);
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
        Some(self.driver?.is_mellanox())
    }
}

/// None unless both say the same.
fn common<T: PartialEq>(one: Option<T>, other: Option<T>) -> Option<T> {
    if one == other { one } else { None }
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
        memory: stated.max_memory.unwrap_or(UNLIMITED),
        locked: stated.memlock.unwrap_or(UNLIMITED),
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
    use crate::adapter::Capabilities;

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
    fn a_job_on_two_kinds_of_cpu_counts_on_neither() {
        let on = |cpu| Fabric {
            cpu: Some(cpu),
            ..Fabric::of(&Stated::default(), &[])
        };
        let mut fabric = on(Cpu::OtherX86);
        fabric.allow_for(&on(Cpu::OtherX86));
        assert_eq!(fabric.cpu, Some(Cpu::OtherX86));
        fabric.allow_for(&on(Cpu::AmdZen1To4));
        assert_eq!(fabric.cpu, None);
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
