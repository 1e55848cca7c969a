//! How much of each resource a node needs or has, and whether the one fits in the other.

use crate::text;
use serde::{Deserialize, Serialize};

/// The value of a limit that does not bind, or is not known.
pub const UNLIMITED: u64 = u64::MAX;
/// A job fits if it takes no more than this of each limit.
const USABLE_PERCENT: u128 = 95;

pub fn if_limited(limit: u64) -> Option<u64> {
    Some(limit).filter(|limit| *limit != UNLIMITED)
}

/// The most of a limit that a job may take, and still fit.
pub fn usable(limit: u64) -> u64 {
    (u128::from(limit) * USABLE_PERCENT / 100) as u64
}

/// An amount of each resource on one node: a demand, or a limit.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Amounts {
    pub qps: u64,
    /// Verbs objects of all kinds, which is what an rdma cgroup counts.
    pub objects: u64,
    /// Registered memory, in bytes.
    pub memory: u64,
    /// One rank's part of that, which is what the memlock limit binds.
    pub locked: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Resource {
    Qps,
    Objects,
    Memory,
    Locked,
}

impl Resource {
    pub const ALL: [Self; 4] = [Self::Qps, Self::Objects, Self::Memory, Self::Locked];

    /// What follows an amount in a sentence.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Qps => "queue pairs",
            Self::Objects => "verbs objects",
            Self::Memory => "of registered memory",
            Self::Locked => "of locked memory",
        }
    }

    pub fn is_memory(self) -> bool {
        matches!(self, Self::Memory | Self::Locked)
    }
}

impl Amounts {
    pub const NO_LIMITS: Self = Self {
        qps: UNLIMITED,
        objects: UNLIMITED,
        memory: UNLIMITED,
        locked: UNLIMITED,
    };

    pub fn get(self, resource: Resource) -> u64 {
        match resource {
            Resource::Qps => self.qps,
            Resource::Objects => self.objects,
            Resource::Memory => self.memory,
            Resource::Locked => self.locked,
        }
    }

    pub fn show(self, resource: Resource) -> String {
        match resource {
            Resource::Memory | Resource::Locked => text::bytes(self.get(resource)),
            Resource::Qps | Resource::Objects => text::count(self.get(resource)),
        }
    }

    pub fn lowest_of_each(self, other: Self) -> Self {
        Self {
            qps: self.qps.min(other.qps),
            objects: self.objects.min(other.objects),
            memory: self.memory.min(other.memory),
            locked: self.locked.min(other.locked),
        }
    }

    pub fn highest_of_each(self, other: Self) -> Self {
        Self {
            qps: self.qps.max(other.qps),
            objects: self.objects.max(other.objects),
            memory: self.memory.max(other.memory),
            locked: self.locked.max(other.locked),
        }
    }

    /// Whether this demand stays 5% under every limit.
    pub fn fits(self, limits: Self) -> bool {
        Resource::ALL
            .into_iter()
            .all(|resource| self.fits_in(resource, limits))
    }

    pub fn fits_in(self, resource: Resource, limits: Self) -> bool {
        self.get(resource) <= usable(limits.get(resource))
    }

    /// Whether it fits both the node's budget and a rank's memlock limit.
    pub fn fits_in_memory(self, limits: Self) -> bool {
        self.fits_in(Resource::Memory, limits) && self.fits_in(Resource::Locked, limits)
    }

    /// The demand that fits just where this one would with no margin.
    pub fn without_margin_on_qps(self) -> Self {
        Self {
            qps: usable(self.qps),
            ..self
        }
    }

    /// The share of one limit that this demand takes. At 1 it is all used.
    pub fn share(self, resource: Resource, limits: Self) -> f64 {
        self.get(resource) as f64 / limits.get(resource).max(1) as f64
    }

    /// The resource of which this demand takes the largest share.
    pub fn tightest(self, limits: Self) -> Resource {
        let mut tightest = Resource::Qps;
        for resource in Resource::ALL {
            if self.share(resource, limits) > self.share(tightest, limits) {
                tightest = resource;
            }
        }
        tightest
    }

    pub fn largest_share(self, limits: Self) -> f64 {
        self.share(self.tightest(limits), limits)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: Amounts = Amounts {
        qps: 100,
        objects: UNLIMITED,
        memory: 1000,
        locked: UNLIMITED,
    };

    fn demand(qps: u64, memory: u64) -> Amounts {
        Amounts {
            qps,
            objects: qps,
            memory,
            locked: memory,
        }
    }

    #[test]
    fn a_demand_fits_up_to_95_percent_of_every_limit() {
        assert!(demand(95, 950).fits(LIMITS));
        assert!(!demand(96, 950).fits(LIMITS));
        assert!(!demand(95, 951).fits(LIMITS));
    }

    #[test]
    fn the_tightest_resource_goes_by_share_and_not_by_amount() {
        assert_eq!(demand(60, 500).tightest(LIMITS), Resource::Qps);
        assert_eq!(demand(40, 500).tightest(LIMITS), Resource::Memory);
        assert_eq!(demand(200, 500).largest_share(LIMITS), 2.0);
    }
}
