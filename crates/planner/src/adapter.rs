//! One adapter, as a node or the output of `ibv_devinfo` describes it.

use crate::amounts::{Amounts, UNLIMITED};
use crate::driver::Driver;
use serde::{Deserialize, Serialize};

/// What libibverbs tells.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Capabilities {
    pub max_qp: u64,
    pub vendor: Option<u32>,
    pub part: Option<u32>,
    pub has_xrc: Option<bool>,
    /// Firmware may withhold it, as from a virtual function.
    pub has_dc: Option<bool>,
    /// Whether a port's lanes run at NDR's 100 Gb/s or more.
    pub is_ndr: bool,
    /// Whether an open takes all its doorbell pages at once, as before Linux 5.7 or rdma-core 29.
    pub takes_uars_at_open: bool,
}

/// An mlx5 adapter's doorbell pages (UARs). Each process that opens the adapter takes a few.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Doorbells {
    /// None if it is unknown.
    pub supply: Option<u64>,
    /// Whether the node's pages are above 4 KiB. One then holds many doorbells.
    pub are_large: bool,
    pub are_taken_at_open: bool,
}

impl Doorbells {
    /// Those of the adapter that has fewest. A library opens every adapter that is up.
    pub fn of(adapters: &[Adapter]) -> Self {
        let is_known =
            |adapter: &&Adapter| adapter.active_ports > 0 && adapter.doorbells.supply.is_some();
        let known = adapters
            .iter()
            .filter(is_known)
            .map(|adapter| adapter.doorbells);
        known
            .min_by_key(|doorbells| doorbells.supply)
            .unwrap_or_default()
    }

    pub fn at_most(self, stated: Option<u64>) -> Self {
        Self {
            supply: self.supply.into_iter().chain(stated).min(),
            ..self
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Adapter {
    pub name: String,
    /// None if the query failed.
    pub capabilities: Option<Capabilities>,
    /// That of its PCI device, if sysfs tells.
    pub device_driver: Option<Driver>,
    pub active_ports: u64,
    /// RoCE or iWARP on every active port.
    pub is_ethernet: bool,
    /// The Ethernet ports that are bonded into its one port, or 0.
    pub bonded_ports: u64,
    /// The lowest limit on verbs objects among this process's rdma cgroups.
    pub cgroup_objects: Option<u64>,
    pub doorbells: Doorbells,
}

impl Adapter {
    /// None if the adapter did not tell.
    pub fn max_qp(&self) -> Option<u64> {
        Some(self.capabilities?.max_qp).filter(|max_qp| *max_qp > 0)
    }

    pub fn driver(&self) -> Option<Driver> {
        let capabilities = self.capabilities.unwrap_or_default();
        let by_part = capabilities
            .vendor
            .and_then(|vendor| Driver::of_part(vendor, capabilities.part));
        // Soft-RoCE may show the device that it runs on as its own.
        if by_part == Some(Driver::Other) {
            return by_part;
        }
        self.device_driver.or(by_part)
    }

    pub fn has_dc(&self) -> Option<bool> {
        match self.driver() {
            Some(Driver::Mlx5) | None => self.capabilities?.has_dc,
            Some(_) => Some(false),
        }
    }

    /// Over how many paths UCX reaches a peer from one port, unless it is told.
    pub fn paths(&self) -> u64 {
        if self.bonded_ports > 1 {
            self.bonded_ports
        } else if self.capabilities.is_some_and(|found| found.is_ndr) {
            2
        } else {
            1
        }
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
