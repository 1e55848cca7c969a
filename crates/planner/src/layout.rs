//! How a job's ranks may lie on its nodes.

use std::collections::BTreeSet;

/// With no word on the layout, a node is assumed to have up to this many ranks.
const MOST_RANKS_ASSUMED: u64 = 256;
/// Bounds the search through layouts; no node has more cores.
const MOST_RANKS_TRIED: u64 = 4096;

/// One node of a job, as the cost formulas see it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    /// The ranks of the whole job.
    pub ranks: u64,
    /// The ranks on this node.
    pub local: u64,
    /// The nodes of the whole job.
    pub nodes: u64,
    /// Those of the local ranks that use the busiest adapter.
    pub on_adapter: u64,
}

impl Shape {
    pub fn new(ranks: u64, local: u64, nodes: u64) -> Self {
        Self {
            ranks,
            local,
            nodes,
            on_adapter: local,
        }
    }

    /// A full node, where nodes are filled in turn with `local` ranks.
    pub fn filled_with(ranks: u64, local: u64) -> Self {
        Self::new(ranks, local.min(ranks), ranks.div_ceil(local))
    }

    pub fn spread_over(self, adapters: u64) -> Self {
        Self {
            on_adapter: self.local.div_ceil(adapters),
            ..self
        }
    }
}

/// Nodes that have the same number of ranks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NodeGroup {
    pub ranks_each: u64,
    pub nodes: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Layout {
    Exact(Vec<NodeGroup>),
    /// Nodes are filled in turn with this many ranks; the last may be short.
    RanksPerNode(u64),
    /// This many nodes are filled in turn, with an unknown number of ranks.
    Nodes(u64),
    /// Any layout with at most `local` ranks on a node, on this many nodes if that is known.
    AtMost {
        local: u64,
        nodes: Option<u64>,
    },
    Unknown,
}

impl Layout {
    /// From the number of ranks on each node.
    pub fn exact(local_counts: impl IntoIterator<Item = u64>) -> Self {
        let groups = local_counts.into_iter().map(|ranks_each| NodeGroup {
            ranks_each,
            nodes: 1,
        });
        Self::Exact(groups.collect())
    }

    /// None unless the launcher has told.
    pub fn nodes(&self) -> Option<u64> {
        match self {
            Self::Exact(groups) => Some(groups.iter().map(|group| group.nodes).sum()),
            Self::Nodes(nodes) => Some(*nodes),
            Self::AtMost { nodes, .. } => *nodes,
            Self::RanksPerNode(_) | Self::Unknown => None,
        }
    }

    /// Some node of a job of `ranks` surely has this many.
    pub fn surely_on_a_node(&self, ranks: u64) -> u64 {
        match self {
            Self::Exact(groups) => groups
                .iter()
                .map(|group| group.ranks_each)
                .max()
                .unwrap_or(1),
            Self::RanksPerNode(local) => ranks.min(*local),
            Self::Nodes(nodes) => ranks.div_ceil(*nodes),
            Self::AtMost { .. } | Self::Unknown => 1,
        }
    }

    /// Every kind of node that a job of `ranks` may have.
    pub fn shapes(&self, ranks: u64) -> Vec<Shape> {
        match self {
            Self::Exact(groups) => exact_shapes(ranks, groups),
            Self::RanksPerNode(local) => full_and_short_node(ranks, *local),
            Self::Nodes(nodes) => ways_to_fill(ranks, *nodes),
            Self::AtMost { local, nodes } => any_node(ranks, *local, *nodes),
            Self::Unknown => any_node(ranks, MOST_RANKS_ASSUMED, None),
        }
    }
}

fn exact_shapes(ranks: u64, groups: &[NodeGroup]) -> Vec<Shape> {
    let nodes = groups.iter().map(|group| group.nodes).sum();
    let local_counts: BTreeSet<u64> = groups.iter().map(|group| group.ranks_each).collect();
    local_counts
        .into_iter()
        .map(|local| Shape::new(ranks, local, nodes))
        .collect()
}

fn full_and_short_node(ranks: u64, local: u64) -> Vec<Shape> {
    let full = Shape::filled_with(ranks, local);
    let left_over = ranks % full.local;
    if left_over == 0 {
        return vec![full];
    }
    vec![full, Shape::new(ranks, left_over, full.nodes)]
}

fn any_node(ranks: u64, most_local: u64, nodes: Option<u64>) -> Vec<Shape> {
    // Each other node has a rank.
    let most_local = most_local.min(ranks.saturating_sub(nodes.unwrap_or(1)) + 1);
    let mut local_counts: Vec<u64> = (1..most_local.min(MOST_RANKS_TRIED)).collect();
    local_counts.push(most_local);
    let shape = |local| Shape::new(ranks, local, nodes.unwrap_or(ranks.div_ceil(local)));
    local_counts.into_iter().map(shape).collect()
}

fn ways_to_fill(ranks: u64, nodes: u64) -> Vec<Shape> {
    let fewest = ranks.div_ceil(nodes);
    // The last node must be left at least one rank.
    let most = if nodes == 1 {
        ranks
    } else {
        fewest.max((ranks - 1) / (nodes - 1))
    };
    let mut local_counts: Vec<u64> = (fewest..most.min(MOST_RANKS_TRIED)).collect();
    local_counts.push(most);
    local_counts
        .into_iter()
        .map(|local| Shape::new(ranks, local, nodes))
        .collect()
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
