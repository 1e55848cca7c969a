//! How much of each resource a node needs or has, and whether the one fits in the other.

use crate::text;
use serde::{Deserialize, Serialize};

/// The value of a limit that does not bind, or is not known.
pub const UNLIMITED: u64 = u64::MAX;
/// A job fits if it takes no more than this of each limit.
const USABLE_PERCENT: u128 = 95;

/// An amount of each resource on one node: a demand, or a limit.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Amounts {
    pub qps: u64,
    /// Verbs objects of all kinds, which is what an rdma cgroup counts.
    pub objects: u64,
    /// Registered memory, in bytes.
    pub memory: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Resource {
    Qps,
    Objects,
    Memory,
}

impl Resource {
    pub const ALL: [Self; 3] = [Self::Qps, Self::Objects, Self::Memory];

    /// What follows an amount in a sentence.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Qps => "queue pairs",
            Self::Objects => "verbs objects",
            Self::Memory => "of registered memory",
        }
    }
}

impl Amounts {
    pub const NO_LIMITS: Self = Self {
        qps: UNLIMITED,
        objects: UNLIMITED,
        memory: UNLIMITED,
    };

    pub fn get(self, resource: Resource) -> u64 {
        match resource {
            Resource::Qps => self.qps,
            Resource::Objects => self.objects,
            Resource::Memory => self.memory,
        }
    }

    pub fn show(self, resource: Resource) -> String {
        match resource {
            Resource::Memory => text::bytes(self.memory),
            Resource::Qps | Resource::Objects => text::count(self.get(resource)),
        }
    }

    pub fn lowest_of_each(self, other: Self) -> Self {
        Self {
            qps: self.qps.min(other.qps),
            objects: self.objects.min(other.objects),
            memory: self.memory.min(other.memory),
        }
    }

    pub fn highest_of_each(self, other: Self) -> Self {
        Self {
            qps: self.qps.max(other.qps),
            objects: self.objects.max(other.objects),
            memory: self.memory.max(other.memory),
        }
    }

    /// Whether this demand stays 5% under every limit.
    pub fn fits(self, limits: Self) -> bool {
        Resource::ALL
            .into_iter()
            .all(|resource| self.fits_in(resource, limits))
    }

    pub fn fits_in(self, resource: Resource, limits: Self) -> bool {
        u128::from(self.get(resource)) * 100 <= u128::from(limits.get(resource)) * USABLE_PERCENT
    }

    /// The demand that fits just where this one would with no margin.
    pub fn without_margin_on_qps(self) -> Self {
        let qps = u128::from(self.qps) * USABLE_PERCENT / 100;
        Self {
            qps: qps as u64,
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
    };

    fn demand(qps: u64, memory: u64) -> Amounts {
        Amounts {
            qps,
            objects: qps,
            memory,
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
