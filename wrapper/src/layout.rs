//! How a job's ranks may lie on its nodes, as far as every rank can know it alike.

use crate::cost::Shape;

/// With no word on the layout, a node is assumed to have up to this many ranks.
const MOST_RANKS_ASSUMED: u64 = 256;
/// Bounds the search through layouts; no node has more cores.
const MOST_RANKS_TRIED: u64 = 4096;

#[derive(Clone, Debug, PartialEq)]
pub enum Layout {
    /// Runs of (ranks on a node, number of such nodes).
    Exact(Vec<(u64, u64)>),
    /// Nodes are filled in turn with this many ranks; the last may be short.
    RanksPerNode(u64),
    /// Nodes are filled in turn with an unknown number of ranks.
    Nodes(u64),
    Unknown,
}

impl Layout {
    /// Some node surely has this many ranks.
    pub fn surely_on_a_node(&self, ranks: u64) -> u64 {
        match self {
            Self::Exact(runs) => runs.iter().map(|run| run.0).max().unwrap_or(1),
            Self::RanksPerNode(local) => ranks.min(*local),
            Self::Nodes(nodes) => ranks.div_ceil(*nodes),
            Self::Unknown => 1,
        }
    }

    /// Every kind of node that a job of `ranks` may have.
    pub fn shapes(&self, ranks: u64) -> Vec<Shape> {
        let filled_with = |local: u64| Shape::new(ranks, local.min(ranks), ranks.div_ceil(local));
        match *self {
            Self::Exact(ref runs) => {
                let nodes = runs.iter().map(|run| run.1).sum();
                let counts: std::collections::BTreeSet<_> = runs.iter().map(|run| run.0).collect();
                counts
                    .into_iter()
                    .map(|local| Shape::new(ranks, local, nodes))
                    .collect()
            }
            Self::RanksPerNode(local) => {
                let full = filled_with(local);
                let short = Some(ranks % full.local)
                    .filter(|local| *local > 0)
                    .map(|local| Shape::new(ranks, local, full.nodes));
                [full].into_iter().chain(short).collect()
            }
            Self::Nodes(nodes) => {
                let fewest = ranks.div_ceil(nodes);
                let most = (ranks - 1)
                    .checked_div(nodes - 1)
                    .unwrap_or(ranks)
                    .max(fewest);
                (fewest..most.min(MOST_RANKS_TRIED))
                    .chain([most])
                    .map(|local| Shape::new(ranks, local, nodes))
                    .collect()
            }
            Self::Unknown => (1..=ranks.min(MOST_RANKS_ASSUMED))
                .map(filled_with)
                .collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn local_counts(layout: Layout, ranks: u64) -> Vec<u64> {
        layout
            .shapes(ranks)
            .iter()
            .map(|shape| shape.local)
            .collect()
    }

    #[test]
    fn a_node_count_allows_every_way_of_filling_nodes_in_turn() {
        assert_eq!(local_counts(Layout::Nodes(128), 3584), [28]);
        assert_eq!(local_counts(Layout::Nodes(2), 6), [3, 4, 5]);
        assert_eq!(local_counts(Layout::Nodes(1), 6), [6]);
        assert_eq!(local_counts(Layout::Nodes(4), 6), [2]);
    }

    #[test]
    fn the_last_node_may_be_short() {
        assert_eq!(local_counts(Layout::RanksPerNode(3), 8), [3, 2]);
        assert_eq!(local_counts(Layout::RanksPerNode(48), 8), [8]);
    }
}
