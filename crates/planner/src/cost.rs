//! What a way of running a stack costs, as formulas that can be both worked out and printed.

use crate::amounts::Amounts;
use crate::layout::Shape;
use crate::text;

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;

/// What a rank pays a term for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Per {
    /// Once.
    Rank,
    /// Each rank on another node.
    RemotePeer,
    /// Likewise, up to a cap.
    RemotePeerUpTo(u64),
    /// Each rank of the job, itself too.
    AnyRank,
    /// Likewise, up to `most`. The ranks of its own node count only if they are at most `most_local`.
    Connected { most: u64, most_local: u64 },
    /// Each other rank on the same node.
    LocalPeer,
    /// Each node of the job.
    Node,
    /// Once, if the rank is alone on its node.
    LoneRank,
}

impl Per {
    fn count(self, shape: Shape) -> u64 {
        let remote_peers = shape.ranks.saturating_sub(shape.local);
        match self {
            Self::Rank => 1,
            Self::RemotePeer => remote_peers,
            Self::RemotePeerUpTo(cap) => remote_peers.min(cap),
            Self::AnyRank => shape.ranks,
            Self::Connected { most, most_local } if shape.local > most_local => {
                remote_peers.min(most)
            }
            Self::Connected { most, .. } => shape.ranks.min(most),
            Self::LocalPeer => shape.local.saturating_sub(1),
            Self::Node => shape.nodes,
            Self::LoneRank if shape.local == 1 => 1,
            Self::LoneRank => 0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Term {
    each: u64,
    per: Per,
}

impl Term {
    /// None for a fixed amount.
    fn noun(self) -> Option<&'static str> {
        match self.per {
            Per::Rank | Per::LoneRank => None,
            Per::RemotePeer => Some("remote peer"),
            Per::RemotePeerUpTo(_) | Per::Connected { .. } => Some("connected peer"),
            Per::AnyRank => Some("peer"),
            Per::LocalPeer => Some("local peer"),
            Per::Node => Some("node"),
        }
    }

    /// Such as `4 x 3,556 remote peers`.
    fn describe(self, shape: Shape) -> String {
        let each = text::count(self.each);
        match self.noun() {
            Some(noun) => format!("{each} x {}", text::plural(self.per.count(shape), noun)),
            None => each,
        }
    }
}

/// What one rank needs of one resource: a sum of terms.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Formula(Vec<Term>);

impl Formula {
    pub fn fixed(amount: u64) -> Self {
        Self::of(amount, Per::Rank)
    }

    pub fn of(each: u64, per: Per) -> Self {
        Self::default().plus(each, per)
    }

    pub fn plus(mut self, each: u64, per: Per) -> Self {
        self.add(each, per);
        self
    }

    pub fn and(mut self, other: Self) -> Self {
        for term in other.0 {
            self.add(term.each, term.per);
        }
        self
    }

    pub fn add(&mut self, each: u64, per: Per) {
        if let Some(term) = self.0.iter_mut().find(|term| term.per == per) {
            term.each = term.each.saturating_add(each);
        } else if each > 0 {
            self.0.push(Term { each, per });
        }
    }

    pub fn times(mut self, factor: u64) -> Self {
        for term in &mut self.0 {
            term.each = term.each.saturating_mul(factor);
        }
        self
    }

    /// What `ranks` ranks need together, on a node of this shape.
    fn total(&self, shape: Shape, ranks: u64) -> u64 {
        let mut for_one_rank: u64 = 0;
        for term in &self.0 {
            let amount = term.each.saturating_mul(term.per.count(shape));
            for_one_rank = for_one_rank.saturating_add(amount);
        }
        for_one_rank.saturating_mul(ranks)
    }

    /// Such as `28 ranks x (4 x 3,556 remote peers + 5) = 398,412`.
    fn arithmetic(&self, shape: Shape) -> String {
        let mut terms: Vec<Term> = Vec::new();
        for &term in &self.0 {
            let count = term.per.count(shape);
            let reads_alike =
                |other: &&mut Term| other.noun() == term.noun() && other.per.count(shape) == count;
            if let Some(other) = terms.iter_mut().find(reads_alike) {
                other.each = other.each.saturating_add(term.each);
            } else if count > 0 {
                terms.push(term);
            }
        }
        // The fixed term goes last.
        terms.sort_by_key(|term| term.noun().is_none());
        let terms: Vec<String> = terms.iter().map(|term| term.describe(shape)).collect();
        let ranks = text::plural(shape.on_adapter, "rank");
        let total = text::count(self.total(shape, shape.on_adapter));
        format!("{ranks} x ({}) = {total}", terms.join(" + "))
    }
}

/// How often a rank opens each adapter, by what for. On mlx5 each open takes doorbell pages.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Opens {
    pub ucx_workers: u64,
    /// By a library that makes many QPs through plain verbs.
    pub plain_verbs: u64,
    /// By one that only looks at the adapter.
    pub probes: u64,
}

impl Opens {
    pub const PLAIN_VERBS: Self = Self {
        ucx_workers: 0,
        plain_verbs: 1,
        probes: 0,
    };

    fn times(self, factor: u64) -> Self {
        Self {
            ucx_workers: self.ucx_workers * factor,
            plain_verbs: self.plain_verbs * factor,
            probes: self.probes * factor,
        }
    }
}

/// What one rank needs of every resource.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Model {
    pub qps: Formula,
    /// Verbs objects besides the QPs, which an rdma cgroup also counts.
    pub other_objects: Formula,
    pub memory: Formula,
    pub opens: Opens,
    /// Among how many adapters the library shares out a node's ranks by itself, if it does.
    pub shares_adapters: u64,
    /// Whether a job on one node keeps to shared memory, and opens no adapter.
    pub is_unused_on_one_node: bool,
}

impl Model {
    pub fn times(self, factor: u64) -> Self {
        Self {
            qps: self.qps.times(factor),
            other_objects: self.other_objects.times(factor),
            memory: self.memory.times(factor),
            opens: self.opens.times(factor),
            ..self
        }
    }

    /// The node, with only those ranks on an adapter that the library puts there.
    fn placed(&self, mut shape: Shape) -> Shape {
        if self.is_unused_on_one_node && shape.nodes == 1 {
            shape.on_adapter = 0;
        }
        if self.shares_adapters > 1 {
            shape.on_adapter = shape
                .on_adapter
                .min(shape.local.div_ceil(self.shares_adapters));
        }
        shape
    }

    /// None if it takes no QPs.
    pub fn arithmetic(&self, shape: Shape) -> Option<String> {
        if self.demand(shape).qps == 0 {
            return None;
        }
        Some(self.qps.arithmetic(self.placed(shape)))
    }

    /// The ranks that open the busiest adapter.
    pub fn ranks_on_adapter(&self, shape: Shape) -> u64 {
        self.placed(shape).on_adapter
    }

    /// QPs and objects are limited for each adapter, and memory for the whole node.
    pub fn demand(&self, shape: Shape) -> Amounts {
        let shape = self.placed(shape);
        if shape.on_adapter == 0 {
            return Amounts::default();
        }
        let qps = self.qps.total(shape, shape.on_adapter);
        let other_objects = self.other_objects.total(shape, shape.on_adapter);
        Amounts {
            qps,
            objects: qps.saturating_add(other_objects),
            memory: self.memory.total(shape, shape.local),
            locked: self.memory.total(shape, 1),
        }
    }

    /// The most of each resource that any of these nodes needs.
    pub fn worst_demand(&self, shapes: &[Shape]) -> Amounts {
        let mut worst = Amounts::default();
        for shape in shapes {
            worst = worst.highest_of_each(self.demand(*shape));
        }
        worst
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FULL_NODE: Shape = Shape {
        ranks: 100,
        local: 10,
        nodes: 10,
        on_adapter: 10,
    };

    fn for_one_rank(per: Per, shape: Shape) -> u64 {
        Formula::of(1, per).total(shape, 1)
    }

    #[test]
    fn each_kind_of_term_counts_its_own_peers() {
        assert_eq!(for_one_rank(Per::Rank, FULL_NODE), 1);
        assert_eq!(for_one_rank(Per::RemotePeer, FULL_NODE), 90);
        assert_eq!(for_one_rank(Per::RemotePeerUpTo(16), FULL_NODE), 16);
        assert_eq!(for_one_rank(Per::RemotePeerUpTo(500), FULL_NODE), 90);
        let connected =
            |most, most_local| for_one_rank(Per::Connected { most, most_local }, FULL_NODE);
        assert_eq!(
            [connected(500, 10), connected(500, 9), connected(32, 9)],
            [100, 90, 32]
        );
        assert_eq!(for_one_rank(Per::LocalPeer, FULL_NODE), 9);
        assert_eq!(for_one_rank(Per::Node, FULL_NODE), 10);
        assert_eq!(for_one_rank(Per::LoneRank, FULL_NODE), 0);
        assert_eq!(for_one_rank(Per::LoneRank, Shape::new(100, 1, 100)), 1);
    }

    #[test]
    fn the_arithmetic_merges_like_terms_and_ends_with_the_fixed_one() {
        let formula = Formula::fixed(1)
            .plus(4, Per::RemotePeer)
            .plus(4, Per::Rank)
            .plus(2, Per::LoneRank);
        assert_eq!(
            formula.arithmetic(Shape::new(3584, 28, 128)),
            "28 ranks x (4 x 3,556 remote peers + 5) = 398,412"
        );
    }

    #[test]
    fn spreading_divides_qps_and_objects_but_not_memory() {
        let model = Model {
            qps: Formula::fixed(3),
            other_objects: Formula::fixed(2),
            memory: Formula::fixed(7),
            ..Model::default()
        };
        let expected = Amounts {
            qps: 9,
            objects: 15,
            memory: 70,
            locked: 7,
        };
        assert_eq!(model.demand(FULL_NODE.spread_over(4)), expected);
    }

    #[test]
    fn each_resource_has_its_own_worst_node() {
        let model = Model {
            qps: Formula::of(1, Per::RemotePeer),
            memory: Formula::fixed(1),
            ..Model::default()
        };
        let worst = model.worst_demand(&[Shape::new(10, 5, 2), Shape::new(10, 9, 2)]);
        assert_eq!((worst.qps, worst.memory), (25, 9));
    }

    #[test]
    fn absurd_amounts_saturate() {
        let formula = Formula::of(u64::MAX / 2, Per::RemotePeer).times(3);
        assert_eq!(formula.total(FULL_NODE, 10), u64::MAX);
    }
}
