//! The memory that a job may pin where nobody has stated a budget: half of what it may use.

use serde::{Deserialize, Serialize};

/// One node's budget. A scheduler gives a node with more ranks more memory, so it counts for other
/// nodes in proportion to their ranks.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct MemoryBudget {
    bytes: u64,
    ranks: u64,
}

impl MemoryBudget {
    /// For ranks that must choose alike without meeting, and so cannot go by their own nodes. It is
    /// half of what a usual node has for each core.
    pub const USUAL: Self = Self {
        bytes: 1 << 30,
        ranks: 1,
    };

    /// For `ranks` that may use `usable_bytes` between them.
    pub fn half_of(usable_bytes: u64, ranks: u64) -> Self {
        Self {
            bytes: usable_bytes / 2,
            ranks: ranks.max(1),
        }
    }

    pub fn for_node_of(self, ranks: u64) -> u64 {
        let bytes = u128::from(self.bytes) * u128::from(ranks) / u128::from(self.ranks.max(1));
        u64::try_from(bytes).unwrap_or(u64::MAX)
    }

    /// The one that leaves a rank less.
    pub fn tighter(self, other: Self) -> Self {
        if other.for_node_of(1) < self.for_node_of(1) {
            other
        } else {
            self
        }
    }
}
