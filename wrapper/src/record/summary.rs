//! The lines of `--summary` that hold a job's peaks against its limits. Pure.

use crate::gauge;
use qpguard_planner::text::{bytes, count, plural};
use qpguard_records::record::{Record, peers_option};
use qpguard_records::usage::{Limit, Usage};

pub fn against_limits(record: &Record) -> String {
    let mut text = String::new();
    for limit in Limit::ALL {
        if let Some(sentence) = against(limit, record.usage(limit)) {
            text += &format!("  {sentence}\n");
        }
    }
    if let Some(sentence) = on_peers(record) {
        text += &format!("  {sentence}\n");
    }
    text
}

fn against(limit: Limit, usage: Usage) -> Option<String> {
    let (peak, most) = (usage.peak, usage.limit?);
    if peak == 0 {
        return None;
    }
    let percent = gauge::percent(usage)?;
    Some(match limit {
        Limit::Qps => format!(
            "It took {} of the {} queue pairs that it may have on an adapter ({percent}).",
            count(peak),
            count(most)
        ),
        Limit::Memory => format!(
            "It pinned {} of its budget of {} ({percent}).",
            bytes(peak),
            bytes(most)
        ),
        Limit::Memlock => format!(
            "A rank pinned {} of the {} that it may lock ({percent}).",
            bytes(peak),
            bytes(most)
        ),
        Limit::Contexts => format!("It took {peak} of the node's {most} hardware contexts."),
    })
}

fn on_peers(record: &Record) -> Option<String> {
    if record.ranks_on_node == record.ranks || record.qps.peak == 0 {
        return None;
    }
    let Some(transport) = record.transport() else {
        let peers = peers_option(record.qps_of_rank, record.ranks);
        let most = plural(record.qps_of_rank, "queue pair");
        return Some(format!(
            "If each of a rank's {most} is a connection, that is --peers={peers}."
        ));
    };
    let name = &transport.name;
    let Some(remote) = transport.remote_peers(record.qps_of_rank, record.ranks_on_node) else {
        if transport.qps_per_peer == 0 {
            return Some(format!(
                "It ran on {name}, whose queue pairs serve all peers, so it needs no --peers."
            ));
        }
        return Some(
            "Its MPI connects all ranks when it starts, so --peers would save nothing.".into(),
        );
    };
    let peers = peers_option(remote, record.ranks);
    Some(format!(
        "No rank here talked to more than {} on other nodes, which implies --peers={peers} at this size.",
        plural(remote.min(record.ranks - record.ranks_on_node), "rank")
    ))
}
