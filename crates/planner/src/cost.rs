//! What a way of running a stack costs, as formulas that can be both worked out and printed.

use crate::amounts::Amounts;
use crate::job::MOST_RANKS;
use crate::layout::Shape;
use crate::text;

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
/// No library has a cap on its peers that is this high.
const MANY: u64 = MOST_RANKS;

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
    /// A rank connects to at most `most_remote` ranks on other nodes. That is no bound on those of its
    /// own node, to all of which Open MPI connects at its start.
    fn count(self, shape: Shape, most_remote: u64) -> u64 {
        let remote_peers = shape.ranks.saturating_sub(shape.local).min(most_remote);
        let all_peers = shape.ranks.min(shape.local + remote_peers);
        match self {
            Self::Rank => 1,
            Self::RemotePeer => remote_peers,
            Self::RemotePeerUpTo(cap) => remote_peers.min(cap),
            Self::AnyRank => all_peers,
            Self::Connected { most, most_local } if shape.local > most_local => {
                remote_peers.min(most)
            }
            Self::Connected { most, .. } => all_peers.min(most),
            Self::LocalPeer => shape.local.saturating_sub(1),
            Self::Node => shape.nodes.min(most_remote.saturating_add(1)),
            Self::LoneRank if shape.local == 1 => 1,
            Self::LoneRank => 0,
        }
    }
}

/// When a library connects a rank to another.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Connects {
    /// Or we do not know.
    #[default]
    AtStart,
    /// At the first message. This holds the value of `--peers`.
    OnDemand(Option<u64>),
}

impl Connects {
    fn most_remote(self) -> u64 {
        match self {
            Self::OnDemand(Some(peers)) => peers,
            _ => u64::MAX,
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
    fn describe(self, count: u64) -> String {
        let each = text::count(self.each);
        match self.noun() {
            Some(noun) => format!("{each} x {}", text::plural(count, noun)),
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
    fn total(&self, shape: Shape, most_remote: u64, ranks: u64) -> u64 {
        let mut for_one_rank: u64 = 0;
        for term in &self.0 {
            let amount = term.each.saturating_mul(term.per.count(shape, most_remote));
            for_one_rank = for_one_rank.saturating_add(amount);
        }
        for_one_rank.saturating_mul(ranks)
    }

    /// For one that talks to `remote` ranks on one other node, and to the `local` on its own.
    fn for_rank(&self, local: u64, remote: u64) -> u64 {
        self.total(Shape::new(local + remote, local, 2), u64::MAX, 1)
    }

    /// What one more peer adds in a very large job.
    pub fn for_each_peer(&self, local: u64) -> u64 {
        self.for_rank(local, MANY + 1) - self.for_rank(local, MANY)
    }

    /// Such as `28 ranks x (4 x 3,556 remote peers + 5) = 398,412`.
    fn arithmetic(&self, shape: Shape, most_remote: u64) -> String {
        let count_of = |term: &Term| term.per.count(shape, most_remote);
        let mut terms: Vec<Term> = Vec::new();
        for &term in &self.0 {
            let count = count_of(&term);
            let reads_alike =
                |other: &&mut Term| other.noun() == term.noun() && count_of(other) == count;
            if let Some(other) = terms.iter_mut().find(reads_alike) {
                other.each = other.each.saturating_add(term.each);
            } else if count > 0 {
                terms.push(term);
            }
        }
        // The fixed term goes last.
        terms.sort_by_key(|term| term.noun().is_none());
        let terms: Vec<String> = terms
            .iter()
            .map(|term| term.describe(count_of(term)))
            .collect();
        let ranks = text::plural(shape.on_adapter, "rank");
        let total = text::count(self.total(shape, most_remote, shape.on_adapter));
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

/// A rank's QPs, in the simplest terms.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RankQps {
    /// Those that have a bound, at that bound.
    pub fixed: u64,
    pub for_peer: u64,
    /// Whether each rank of its own node, itself too, counts as a peer.
    pub has_local_peers: bool,
}

/// What one rank needs of every resource.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Model {
    pub qps: Formula,
    /// Verbs objects besides the QPs, which an rdma cgroup also counts.
    pub other_objects: Formula,
    pub memory: Formula,
    pub opens: Opens,
    pub connects: Connects,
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
        Some(
            self.qps
                .arithmetic(self.placed(shape), self.connects.most_remote()),
        )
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
        let remote = self.connects.most_remote();
        let qps = self.qps.total(shape, remote, shape.on_adapter);
        let other_objects = self.other_objects.total(shape, remote, shape.on_adapter);
        Amounts {
            qps,
            objects: qps.saturating_add(other_objects),
            memory: self.memory.total(shape, remote, shape.local),
            locked: self.memory.total(shape, remote, 1),
        }
    }

    /// A rank's QPs in a job of any size, with `local` ranks on each node. None if they go by the
    /// number of nodes.
    pub fn qps_of_rank(&self, local: u64) -> Option<RankQps> {
        if self.qps.0.iter().any(|term| term.per == Per::Node) {
            return None;
        }
        let with = |local, remote| self.qps.for_rank(local, remote);
        let for_peer = self.qps.for_each_peer(local);
        let for_own_node = with(local, MANY).saturating_sub(for_peer.saturating_mul(MANY));
        // A lone rank may have QPs that others lack.
        let crowd = local.max(3);
        let has_local_peers = for_peer > 0 && with(crowd, MANY) > with(crowd - 1, MANY);
        let for_local_peers = if has_local_peers {
            for_peer.saturating_mul(local)
        } else {
            0
        };
        Some(RankQps {
            fixed: for_own_node.saturating_sub(for_local_peers),
            for_peer,
            has_local_peers,
        })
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
        Formula::of(1, per).total(shape, u64::MAX, 1)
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
            formula.arithmetic(Shape::new(3584, 28, 128), u64::MAX),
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
    fn peers_bound_only_connections_on_demand_to_other_nodes() {
        let qps = |per, connects| {
            let model = Model {
                qps: Formula::of(1, per),
                connects,
                ..Model::default()
            };
            model.demand(FULL_NODE).qps / FULL_NODE.local
        };
        let two = Connects::OnDemand(Some(2));
        assert_eq!(qps(Per::RemotePeer, two), 2);
        assert_eq!(qps(Per::AnyRank, two), 12);
        assert_eq!(qps(Per::LocalPeer, two), 9);
        assert_eq!(qps(Per::Node, two), 3);
        assert_eq!(qps(Per::RemotePeer, Connects::OnDemand(Some(500))), 90);
        assert_eq!(qps(Per::RemotePeer, Connects::AtStart), 90);
    }

    #[test]
    fn a_ranks_qps_in_the_simplest_terms_give_the_worst_case() {
        let simplest = |qps: Formula| {
            let model = Model {
                qps: qps.plus(5, Per::Rank),
                ..Model::default()
            };
            let rank = model.qps_of_rank(10)?;
            Some((rank.fixed, rank.for_peer, rank.has_local_peers))
        };
        assert_eq!(
            simplest(Formula::of(4, Per::RemotePeer)),
            Some((5, 4, false))
        );
        assert_eq!(simplest(Formula::of(2, Per::AnyRank)), Some((5, 2, true)));
        assert_eq!(
            simplest(Formula::of(1, Per::RemotePeerUpTo(32))),
            Some((37, 0, false))
        );
        assert_eq!(simplest(Formula::of(2, Per::Node)), None);
    }

    #[test]
    fn absurd_amounts_saturate() {
        let formula = Formula::of(u64::MAX / 2, Per::RemotePeer).times(3);
        assert_eq!(formula.total(FULL_NODE, u64::MAX, 10), u64::MAX);
    }
}
