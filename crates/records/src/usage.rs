//! How much a job used of each thing that has a limit.

use serde::{Deserialize, Serialize};

/// A job that uses this much of a limit is *near* it.
pub const NEAR_PERCENT: u64 = 80;

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Usage {
    pub peak: u64,
    /// None if there is none, or it is not known.
    #[serde(default)]
    pub limit: Option<u64>,
}

impl Usage {
    /// At 1 the limit is reached.
    pub fn share(self) -> Option<f64> {
        Some(self.peak as f64 / self.limit?.max(1) as f64)
    }

    pub fn is_near_limit(self) -> bool {
        let Some(limit) = self.limit else {
            return false;
        };
        self.peak > 0 && u128::from(self.peak) * 100 >= u128::from(limit) * u128::from(NEAR_PERCENT)
    }

    /// The one that came nearer to its limit, or else the larger.
    pub fn tighter(self, other: Self) -> Self {
        if (other.share(), other.peak) > (self.share(), self.peak) {
            other
        } else {
            self
        }
    }
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Limit {
    /// On an adapter.
    Qps,
    /// Pinned on a node, against the budget.
    Memory,
    /// Pinned by one rank.
    Memlock,
    /// PSM's hardware contexts.
    Contexts,
}

impl Limit {
    pub const ALL: [Self; 4] = [Self::Qps, Self::Memory, Self::Memlock, Self::Contexts];

    pub fn name(self) -> &'static str {
        match self {
            Self::Qps => "qps",
            Self::Memory => "memory",
            Self::Memlock => "memlock",
            Self::Contexts => "contexts",
        }
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::Qps => "queue pairs",
            Self::Memory => "pinned memory",
            Self::Memlock => "locked memory",
            Self::Contexts => "hardware contexts",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(peak: u64, limit: u64) -> Usage {
        Usage {
            peak,
            limit: Some(limit),
        }
    }

    #[test]
    fn near_begins_at_exactly_80_percent() {
        assert!(of(80, 100).is_near_limit() && of(u64::MAX, 1).is_near_limit());
        assert!(!of(79, 100).is_near_limit() && !of(0, 0).is_near_limit());
    }

    #[test]
    fn a_small_adapter_can_be_tighter_than_a_busier_one() {
        assert_eq!(of(500, 1000).tighter(of(90, 100)), of(90, 100));
    }
}
