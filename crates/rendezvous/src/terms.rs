//! The terms of a rendezvous.

use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// The random name of one attempt to agree, which rank 0 opens. A launch may hold several in turn,
/// and its id may have been used before.
pub type Call = u64;

/// The random name of an answer: the reports that a node sends to a call in one file.
pub type Answer = u64;

/// Stands for one process in one call. A rank may run several programs, and each has its own.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Ticket {
    pub rank: u32,
    pub number: u32,
}

pub type Tickets = BTreeSet<Ticket>;

/// How a call ended. It has one verdict: the first that anyone posts.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub enum Verdict {
    Agreed {
        /// The number of each rank's ticket, in the order of the ranks.
        numbers: Vec<u32>,
        conclusion: String,
    },
    /// No change.
    Closed,
}

impl Verdict {
    /// None unless this very process is part of an agreement.
    pub fn conclusion_for(&self, ticket: Ticket) -> Option<&str> {
        match self {
            Self::Agreed {
                numbers,
                conclusion,
            } if numbers.get(ticket.rank as usize) == Some(&ticket.number) => Some(conclusion),
            _ => None,
        }
    }
}

/// What a rank must not forget if the process that acts for it is killed.
#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub enum Memory {
    /// Nobody counts on this rank.
    #[default]
    Free,
    /// It may be part of an agreement, so it must not go on before it knows the call's verdict.
    Bound {
        call: Call,
        ticket: Ticket,
    },
    Agreed {
        conclusion: String,
    },
}

/// The ranks that made one report.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Group {
    pub report: String,
    pub tickets: Tickets,
}

impl Group {
    /// Gives equal reports once.
    pub fn gather<'a>(reports: impl IntoIterator<Item = (Ticket, &'a str)>) -> Vec<Self> {
        let mut by_report = BTreeMap::<&str, Tickets>::new();
        for (ticket, report) in reports {
            by_report.entry(report).or_default().insert(ticket);
        }
        let groups = by_report.into_iter().map(|(report, tickets)| Self {
            report: report.into(),
            tickets,
        });
        groups.collect()
    }
}
