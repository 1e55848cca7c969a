//! What a program will take on a node at another size, from its recorded runs.
//!
//! A node's need is that of its busiest rank, and that of the others. Each grows in its own way: in
//! a gather, only the root's grows at all.

use crate::growth::{self, Growth, Point, Prediction, Scale, Size};
use crate::record::{Record, Transport, peers_option};
use crate::runs::Runs;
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

/// `limit` is on the QPs of an adapter.
pub fn forecast(runs: &Runs, target: Size, limit: u64) -> Forecast {
    let next = runs.largest().next_transport();
    let Some(next) = next.filter(|next| next.above_ranks < Some(target.ranks)) else {
        return on_same_transport(runs, target, limit);
    };
    // What the program pins of its own is taken to stay as it was at the change.
    let ranks = next.above_ranks.unwrap_or(0).max(target.local);
    let before = on_same_transport(runs, Size { ranks, ..target }, limit);
    let for_rank = next.most_qps(target.ranks, target.local);
    let qps = for_rank.saturating_mul(target.local);
    Forecast {
        qps,
        qps_at_most: qps,
        memory_bytes: before
            .memory_bytes
            .max(next.bytes.saturating_mul(target.local)),
        qp_growth: if next.qps_per_peer == 0 {
            Growth::Constant
        } else {
            Growth::Linear
        },
        is_regular: true,
        worst_qps: Some(qps),
        next_transport: Some(next.clone()),
        peers: None,
        ..before
    }
}

fn on_same_transport(runs: &Runs, target: Size, limit: u64) -> Forecast {
    let transport = runs.transport();
    let worst = transport.map(|transport| transport.most_qps(target.ranks, target.local));
    let for_local_peers = |local| match transport {
        Some(transport) if transport.local_peers => transport.qps_per_peer as f64 * local as f64,
        _ => 0.0,
    };
    // Where we do not know that ranks need nothing for those on their own node, we assume they do.
    let mut size = target;
    if transport.is_none() {
        size.local = size.local.min(runs.largest().ranks_on_node);
    }
    let scale = Scale {
        noise: QP_NOISE,
        for_peer: transport.map_or(1, |transport| transport.qps_per_peer.max(1)) as f64,
    };
    let qps_of = |amount: fn(&Record) -> f64| {
        let beyond_node = |record: &Record| amount(record) - for_local_peers(record.ranks_on_node);
        let mut prediction = growth::predict(&points(runs, beyond_node), scale, size);
        for amount in [&mut prediction.amount, &mut prediction.at_most] {
            *amount += for_local_peers(target.local);
            *amount = amount.min(worst.map_or(f64::MAX, |worst| worst as f64));
        }
        prediction
    };
    let (busiest, others) = (qps_of(qps_of_busiest_rank), qps_of(qps_of_another_rank));
    let on_node =
        |busiest: f64, other: f64| whole(busiest.max(other) + other * (target.local - 1) as f64);
    let qps = on_node(busiest.amount, others.amount);
    let memory = memory_of_rank(runs, size, qps as f64 / target.local as f64);

    let qp_growth = busiest.growth.max(others.growth);
    let mut of_queues = Growth::Constant;
    if transport.is_some_and(|transport| transport.bytes_per_peer > 0) {
        of_queues = qp_growth;
    }

    // A plan for the busiest rank's peers is for a node of such ranks, and that may not fit.
    let mut for_rank = whole(busiest.amount.max(others.amount));
    if for_rank.saturating_mul(target.local) > limit / 10 * 9 {
        for_rank = qps.div_ceil(target.local);
    }
    let remote_peers = match transport {
        Some(transport) => transport.remote_peers(for_rank, target.local),
        // A connection takes at least one QP.
        None => Some(for_rank),
    };
    Forecast {
        qps,
        qps_at_most: on_node(busiest.at_most, others.at_most),
        memory_bytes: whole(memory.amount * target.local as f64),
        qp_growth,
        memory_growth: memory.growth.max(of_queues),
        is_regular: busiest.is_regular && others.is_regular,
        worst_qps: worst.map(|worst| worst.saturating_mul(target.local)),
        next_transport: None,
        peers: remote_peers.map(|peers| peers_option(peers, target.ranks)),
    }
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

/// For a rank that has `qps`. Their queues are too small a part of a small run's memory to show in
/// it, so they are counted by their known size.
fn memory_of_rank(runs: &Runs, target: Size, qps: f64) -> Prediction {
    let for_qp = match runs.transport() {
        Some(transport) if transport.qps_per_peer > 0 => {
            transport.bytes_per_peer as f64 / transport.qps_per_peer as f64
        }
        _ => 0.0,
    };
    let beside_qps = |record: &Record| {
        let on_node = record.memory_bytes.peak as f64 - for_qp * record.qps.peak as f64;
        on_node.max(0.0) / record.ranks_on_node as f64
    };
    let points = points(runs, beside_qps);
    let scale = Scale {
        noise: points[0].amount * SHARE_OF_NOISE_IN_MEMORY,
        for_peer: MESSAGE_BYTES,
    };
    let mut prediction = growth::predict(&points, scale, target);
    prediction.amount += for_qp * qps;
    prediction
}

/// For each size, the highest amount on any node of any run.
fn points(runs: &Runs, amount: impl Fn(&Record) -> f64) -> Vec<Point> {
    let mut by_ranks = BTreeMap::<u64, Point>::new();
    for record in &runs.records {
        let point = Point {
            size: Size {
                ranks: record.ranks,
                local: record.ranks_on_node,
            },
            amount: amount(record),
        };
        let highest = by_ranks.entry(record.ranks).or_insert(point);
        if point.amount > highest.amount {
            *highest = point;
        }
    }
    by_ranks.into_values().collect()
}

/// Rounds up, but not for an error in the last digit.
fn whole(amount: f64) -> u64 {
    (amount - 1e-6).ceil() as u64
}

#[cfg(test)]
mod tests;
