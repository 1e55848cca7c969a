//! What a transport costs, as data that can be both worked out and printed.

use qpguard_node::text;

pub const MIB: u64 = 1 << 20;

/// One node of a job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub ranks: u64,
    pub local: u64,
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

    pub fn spread_over(self, adapters: u64) -> Self {
        Self {
            on_adapter: self.local.div_ceil(adapters),
            ..self
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Per {
    Rank,
    RemotePeer,
    /// Remote peers, up to a cap.
    RemotePeerUpTo(u64),
    /// The other ranks on the same node.
    LocalPeer,
    Node,
    /// Once, if the rank is alone on its node.
    LoneRank,
}

impl Per {
    fn count(self, shape: Shape) -> u64 {
        let remote = shape.ranks.saturating_sub(shape.local);
        match self {
            Self::Rank => 1,
            Self::RemotePeer => remote,
            Self::RemotePeerUpTo(cap) => remote.min(cap),
            Self::LocalPeer => shape.local.saturating_sub(1),
            Self::Node => shape.nodes,
            Self::LoneRank => (shape.local == 1).into(),
        }
    }
}

/// What one rank needs: a sum of terms.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Formula(Vec<(u64, Per)>);

impl Formula {
    pub fn fixed(amount: u64) -> Self {
        Self::default().plus(amount, Per::Rank)
    }

    pub fn plus(mut self, each: u64, per: Per) -> Self {
        match self.0.iter_mut().find(|term| term.1 == per) {
            Some(term) => term.0 = term.0.saturating_add(each),
            None if each > 0 => self.0.push((each, per)),
            None => {}
        }
        self
    }

    pub fn times(self, factor: u64) -> Self {
        Self(
            self.0
                .into_iter()
                .map(|(each, per)| (each.saturating_mul(factor), per))
                .collect(),
        )
    }

    /// Such as `28 ranks x (4 x 3,556 remote peers + 5) = 398,412`.
    pub fn arithmetic(&self, shape: Shape) -> String {
        let term = |(each, per): &(u64, Per)| {
            let noun = match per {
                Per::Rank | Per::LoneRank => return text::count(*each),
                Per::RemotePeer => "remote peer",
                Per::RemotePeerUpTo(_) => "connected peer",
                Per::LocalPeer => "local peer",
                Per::Node => "node",
            };
            format!(
                "{} x {}",
                text::count(*each),
                text::plural(per.count(shape), noun)
            )
        };
        let mut terms: Vec<_> = self
            .0
            .iter()
            .copied()
            .filter(|term| term.1 != Per::LoneRank || shape.local == 1)
            .collect();
        terms.sort_by_key(|term| term.1 == Per::Rank);
        let sum = terms.iter().map(term).collect::<Vec<_>>().join(" + ");
        format!(
            "{} x ({sum}) = {}",
            text::plural(shape.on_adapter, "rank"),
            text::count(self.times_ranks(shape, shape.on_adapter))
        )
    }

    fn times_ranks(&self, shape: Shape, ranks: u64) -> u64 {
        let terms = self
            .0
            .iter()
            .map(|(each, per)| each.saturating_mul(per.count(shape)));
        terms.fold(0, u64::saturating_add).saturating_mul(ranks)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Model {
    pub qps: Formula,
    /// Verbs objects besides the QPs, which an rdma cgroup also counts.
    pub other_objects: Formula,
    pub memory: Formula,
}

/// An amount of each resource on one node: a demand, or a limit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Amounts {
    pub qps: u64,
    pub objects: u64,
    pub memory: u64,
}

impl Model {
    pub fn times(self, rails: u64) -> Self {
        Self {
            qps: self.qps.times(rails),
            other_objects: self.other_objects.times(rails),
            memory: self.memory.times(rails),
        }
    }

    /// The most of each resource that any of these nodes needs.
    pub fn worst(&self, shapes: &[Shape]) -> Amounts {
        shapes.iter().fold(Amounts::default(), |worst, shape| {
            let qps = self.qps.times_ranks(*shape, shape.on_adapter);
            Amounts {
                qps: worst.qps.max(qps),
                objects: worst.objects.max(
                    qps.saturating_add(self.other_objects.times_ranks(*shape, shape.on_adapter)),
                ),
                memory: worst
                    .memory
                    .max(self.memory.times_ranks(*shape, shape.local)),
            }
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Resource {
    Qps,
    Objects,
    Memory,
}

impl Resource {
    pub const ALL: [Self; 3] = [Self::Qps, Self::Objects, Self::Memory];

    pub fn of(self, amounts: Amounts) -> u64 {
        match self {
            Self::Qps => amounts.qps,
            Self::Objects => amounts.objects,
            Self::Memory => amounts.memory,
        }
    }

    pub fn show(self, amounts: Amounts) -> String {
        if self == Self::Memory {
            text::bytes(amounts.memory)
        } else {
            text::count(self.of(amounts))
        }
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::Qps => "queue pairs",
            Self::Objects => "verbs objects",
            Self::Memory => "of registered memory",
        }
    }

    pub fn load(self, demand: Amounts, limits: Amounts) -> f64 {
        self.of(demand) as f64 / self.of(limits).max(1) as f64
    }
}

impl Amounts {
    /// Whether this demand stays 5% under every limit.
    pub fn fits(self, limits: Self) -> bool {
        Resource::ALL.iter().all(|resource| {
            u128::from(resource.of(self)) * 100 <= u128::from(resource.of(limits)) * 95
        })
    }

    /// The resource of which this demand takes the largest share.
    pub fn tightest(self, limits: Self) -> Resource {
        let by_load =
            |a: &Resource, b: &Resource| b.load(self, limits).total_cmp(&a.load(self, limits));
        Resource::ALL
            .into_iter()
            .min_by(by_load)
            .unwrap_or(Resource::Qps)
    }

    pub fn load(self, limits: Self) -> f64 {
        self.tightest(limits).load(self, limits)
    }
}
