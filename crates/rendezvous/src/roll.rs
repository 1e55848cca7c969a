//! Whether a call's answers cover every rank. Pure.

use crate::terms::Group;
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
    let mut reports = Vec::new();
    for group in answered {
        for ticket in &group.tickets {
            if ticket.rank >= ranks {
                return Roll::Ambiguous;
            }
            match numbers.insert(ticket.rank, ticket.number) {
                None => reports.push((*ticket, group.report.as_str())),
                Some(other) if other != ticket.number => return Roll::Ambiguous,
                Some(_) => {}
            }
        }
    }
    if numbers.len() < ranks as usize {
        return Roll::Incomplete;
    }
    Roll::Complete {
        numbers: numbers.into_values().collect(),
        groups: Group::gather(reports),
    }
}

/// The ranks that are in no answer.
pub fn missing<'a>(answered: impl Iterator<Item = &'a Group>, ranks: u32) -> Vec<u32> {
    let tickets = answered.flat_map(|group| &group.tickets);
    let present: BTreeSet<u32> = tickets.map(|ticket| ticket.rank).collect();
    (0..ranks).filter(|rank| !present.contains(rank)).collect()
}
