//! What a program will take on a node at another size, from its recorded runs.
//!
//! A node's need is that of its busiest rank, and that of the others. Each grows in its own way: in
//! a gather, only the root's grows at all.

use crate::growth::{self, Growth, Point, Prediction, Scale, Size};
use crate::record::{Record, Transport, peers_option};
use crate::runs::Runs;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Counts are exact, but an average over ranks is no whole number.
const QP_NOISE: f64 = 0.4;
/// A library's pools grow by timing.
const SHARE_OF_NOISE_IN_MEMORY: f64 = 0.1;
/// What a program may well keep for each peer.
const MESSAGE_BYTES: f64 = (1 << 20) as f64;

pub struct Forecast {
    /// On a full node.
    pub qps: u64,
    /// Higher than that, if the runs fit a faster growth as well.
    pub qps_at_most: u64,
    pub memory_bytes: u64,
    /// The part of that which the rank that pins most has.
    pub memlock_bytes: u64,
    pub qp_growth: Growth,
    pub memory_growth: Growth,
    /// Whether the QPs followed one of the growths closely.
    pub is_regular: bool,
    /// If every rank talked to every rank. None if the transport's cost is not known.
    pub worst_qps: Option<u64>,
    /// That to which the library turns on the way. The figures are then the planner's for it.
    pub next_transport: Option<Transport>,
    /// The value for `--peers`. None if the job's QPs do not go by the peers that it talks to.
    pub peers: Option<u64>,
}

/// A run that was cut short would have gone on to take at least what it had. So it counts after all,
/// if that is more than the others predict for its size.
pub fn admit_lower_bounds(runs: &mut Runs) {
    let mut cut_short = std::mem::take(&mut runs.cut_short);
    cut_short.sort_by_key(|record| (record.ranks, Reverse(record.qps.peak)));
    cut_short.dedup_by_key(|record| record.ranks);
    cut_short.retain(|record| {
        record.qps.peak > PredictedQps::predict(runs, size_of_run(record)).on_node()
    });
    for record in cut_short {
        runs.admit(record);
    }
}

/// `limit` is on the QPs of an adapter. Unless the job `keeps_transport`, its library may change it.
pub fn forecast(runs: &Runs, target: Size, limit: u64, keeps_transport: bool) -> Forecast {
    // Where the model does not cover the runs, it cannot say what a change would save.
    let next = runs.transport().and(runs.largest().next_transport());
    match next {
        Some(next) if next.is_taken_at(target.ranks) && !keeps_transport => {
            on_next_transport(runs, next, target)
        }
        _ => on_same_transport(runs, target, limit),
    }
}

fn on_next_transport(runs: &Runs, next: &Transport, target: Size) -> Forecast {
    let for_rank = next.most_qps(target.ranks, target.local);
    let qps = for_rank.saturating_mul(target.local);
    let average = memory_of_rank(runs, target, for_rank as f64, Holding::of_average_rank);
    let average_bytes = average.amount.max(next.bytes as f64);
    let busiest = memory_of_rank(runs, target, for_rank as f64, Holding::of_busiest_rank);
    Forecast {
        qps,
        qps_at_most: qps,
        memory_bytes: whole(average_bytes * target.local as f64),
        memlock_bytes: whole(busiest.amount.max(average_bytes)),
        qp_growth: if next.qps_per_peer == 0 {
            Growth::Constant
        } else {
            Growth::Linear
        },
        memory_growth: average.growth,
        is_regular: true,
        worst_qps: Some(qps),
        next_transport: Some(next.clone()),
        peers: None,
    }
}

fn on_same_transport(runs: &Runs, target: Size, limit: u64) -> Forecast {
    let transport = runs.transport();
    let of_rank = PredictedQps::predict(runs, target);
    let qps = of_rank.on_node();
    let qp_growth = of_rank.busiest.growth.max(of_rank.other.growth);
    let average_qps = qps as f64 / target.local as f64;
    let busiest_qps = of_rank.busiest.amount;
    let average = memory_of_rank(runs, target, average_qps, Holding::of_average_rank);
    let busiest = memory_of_rank(runs, target, busiest_qps, Holding::of_busiest_rank);
    let mut memory_growth = average.growth;
    if transport.is_some_and(|transport| transport.bytes_per_peer > 0) {
        memory_growth = memory_growth.max(qp_growth);
    }
    let worst = transport.map(|transport| transport.most_qps(target.ranks, target.local));
    Forecast {
        qps,
        qps_at_most: of_rank.on_node_at_most(),
        memory_bytes: whole(average.amount * target.local as f64),
        memlock_bytes: whole(busiest.amount.max(average.amount)),
        qp_growth,
        memory_growth,
        is_regular: of_rank.busiest.is_regular && of_rank.other.is_regular,
        worst_qps: worst.map(|worst| worst.saturating_mul(target.local)),
        next_transport: None,
        peers: peers(&of_rank, transport, target, limit),
    }
}

fn peers(
    of_rank: &PredictedQps,
    transport: Option<&Transport>,
    target: Size,
    limit: u64,
) -> Option<u64> {
    let busiest = whole(of_rank.busiest.amount.max(of_rank.other.amount));
    let average = of_rank.on_node().div_ceil(target.local);
    // A plan for the busiest rank's peers is for a node of such ranks, and that may not fit. This
    // leaves twice the planner's margin, since `--peers` has one to spare.
    let has_room = busiest.saturating_mul(target.local) <= limit / 10 * 9;
    let qps = if has_room { busiest } else { average };
    let remote_peers = match transport {
        Some(transport) => transport.remote_peers(qps, target.local)?,
        // A connection takes at least one QP.
        None => qps,
    };
    Some(peers_option(remote_peers, target.ranks))
}

/// The QPs of the ranks of a full node.
struct PredictedQps {
    busiest: Prediction,
    other: Prediction,
    local: u64,
}

impl PredictedQps {
    fn predict(runs: &Runs, target: Size) -> Self {
        Self {
            busiest: predict_qps(runs, target, qps_of_busiest_rank),
            other: predict_qps(runs, target, qps_of_another_rank),
            local: target.local,
        }
    }

    fn on_node(&self) -> u64 {
        self.sum(self.busiest.amount, self.other.amount)
    }

    fn on_node_at_most(&self) -> u64 {
        self.sum(self.busiest.at_most, self.other.at_most)
    }

    fn sum(&self, busiest: f64, other: f64) -> u64 {
        whole(busiest.max(other) + other * (self.local - 1) as f64)
    }
}

/// Those for the ranks of its own node go by the layout, and so are left out of the fit.
fn predict_qps(runs: &Runs, target: Size, qps_of: fn(&Record) -> f64) -> Prediction {
    let Some(transport) = runs.transport() else {
        let scale = Scale {
            noise: QP_NOISE,
            for_peer: 1.0,
        };
        return fit(runs, qps_of, scale, target);
    };
    let scale = Scale {
        noise: QP_NOISE,
        for_peer: transport.qps_per_peer.max(1) as f64,
    };
    let within_node = |local| transport.qps_within_node(local) as f64 - transport.fixed_qps as f64;
    let beyond_node = |record: &Record| qps_of(record) - within_node(record.ranks_on_node);
    let mut prediction = fit(runs, beyond_node, scale, target);
    let worst = transport.most_qps(target.ranks, target.local) as f64;
    for amount in [&mut prediction.amount, &mut prediction.at_most] {
        *amount = (*amount + within_node(target.local)).min(worst);
    }
    prediction
}

fn qps_of_busiest_rank(record: &Record) -> f64 {
    let average = record.qps.peak as f64 / record.ranks_on_node as f64;
    average.max(record.qps_of_rank.min(record.qps.peak) as f64)
}

/// On average.
fn qps_of_another_rank(record: &Record) -> f64 {
    if record.ranks_on_node == 1 {
        return record.qps.peak as f64;
    }
    (record.qps.peak as f64 - qps_of_busiest_rank(record)) / (record.ranks_on_node - 1) as f64
}

/// What one rank of a run held at its peak.
struct Holding {
    bytes: f64,
    qps: f64,
}

impl Holding {
    fn of_average_rank(record: &Record) -> Self {
        let ranks = record.ranks_on_node as f64;
        Self {
            bytes: record.memory_bytes.peak as f64 / ranks,
            qps: record.qps.peak as f64 / ranks,
        }
    }

    fn of_busiest_rank(record: &Record) -> Self {
        Self {
            bytes: record.memlock_bytes.peak as f64,
            qps: qps_of_busiest_rank(record),
        }
    }
}

/// For a rank that has `qps`. Their queues are too small a part of a small run's memory to show in
/// it, so they are counted by their known size.
fn memory_of_rank(runs: &Runs, target: Size, qps: f64, held: fn(&Record) -> Holding) -> Prediction {
    let for_qp = match runs.transport() {
        Some(transport) if transport.qps_per_peer > 0 => {
            transport.bytes_per_peer as f64 / transport.qps_per_peer as f64
        }
        _ => 0.0,
    };
    let beside_qps = |record: &Record| {
        let holding = held(record);
        (holding.bytes - for_qp * holding.qps).max(0.0)
    };
    let scale = Scale {
        noise: beside_qps(&runs.records[0]) * SHARE_OF_NOISE_IN_MEMORY,
        for_peer: MESSAGE_BYTES,
    };
    let mut prediction = fit(runs, beside_qps, scale, target);
    prediction.amount += for_qp * qps;
    prediction
}

/// Goes by the highest amount at each size, on any node of any run.
fn fit(runs: &Runs, amount: impl Fn(&Record) -> f64, scale: Scale, mut target: Size) -> Prediction {
    let mut by_ranks = BTreeMap::<u64, Point>::new();
    for record in &runs.records {
        let point = Point {
            size: size_of_run(record),
            amount: amount(record),
        };
        let highest = by_ranks.entry(record.ranks).or_insert(point);
        if point.amount > highest.amount {
            *highest = point;
        }
    }
    let mut points: Vec<Point> = by_ranks.into_values().collect();

    // With no model, a rank may need as much for the ranks of its own node as for others.
    if runs.transport().is_none() {
        target.local = target.local.min(runs.ranks_on_full_node());
        if runs.has_few_on_several_nodes() {
            target.local = 0;
            points.iter_mut().for_each(|point| point.size.local = 0);
        }
    }
    growth::predict(&points, scale, target)
}

fn size_of_run(record: &Record) -> Size {
    Size {
        ranks: record.ranks,
        local: record.ranks_on_node,
    }
}

/// Rounds up, but not for an error in the last digit.
fn whole(amount: f64) -> u64 {
    (amount - 1e-6).ceil() as u64
}

#[cfg(test)]
mod tests;
