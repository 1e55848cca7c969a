//! Whether a call's answers cover every rank. Pure.

use crate::terms::{Group, Tickets};
use std::collections::{BTreeMap, BTreeSet};

pub enum Roll {
    Incomplete,
    /// Two processes claim to be one rank, and only one of them can be the others' peer.
    Ambiguous,
    Complete {
        /// The number of each rank's ticket.
        numbers: Vec<u32>,
        /// Each rank is in one.
        groups: Vec<Group>,
    },
}

/// A rank may be in several answers, since two ranks may act for a node at once.
pub fn call<'a>(answered: impl Iterator<Item = &'a Group>, ranks: u32) -> Roll {
    let mut numbers = BTreeMap::new();
    let mut by_report = BTreeMap::<&str, Tickets>::new();
    for group in answered {
        for ticket in &group.tickets {
            match numbers.insert(ticket.rank, ticket.number) {
                _ if ticket.rank >= ranks => return Roll::Ambiguous,
                Some(other) if other != ticket.number => return Roll::Ambiguous,
                Some(_) => {}
                None => {
                    by_report.entry(&group.report).or_default().insert(*ticket);
                }
            }
        }
    }
    if numbers.len() < ranks as usize {
        return Roll::Incomplete;
    }
    let groups = by_report.into_iter().map(|(report, tickets)| Group {
        report: report.into(),
        tickets,
    });
    Roll::Complete {
        numbers: numbers.into_values().collect(),
        groups: groups.collect(),
    }
}

/// The ranks that are in no answer.
pub fn missing<'a>(answered: impl Iterator<Item = &'a Group>, ranks: u32) -> Vec<u32> {
    let tickets = answered.flat_map(|group| &group.tickets);
    let present: BTreeSet<u32> = tickets.map(|ticket| ticket.rank).collect();
    (0..ranks).filter(|rank| !present.contains(rank)).collect()
}
