//! How a stack that is left alone runs now, and how it would in a larger job.

use crate::job::MOST_RANKS;
use crate::stack::{Configuration, JobFacts, Stack};

/// A library's own change of transport.
pub struct Successor {
    /// It is made in any job of more ranks than this.
    pub above_ranks: u64,
    pub configuration: Configuration,
}

pub fn at_size(stack: &Stack, facts: &JobFacts, ranks: u64) -> Configuration {
    let facts = JobFacts {
        ranks,
        needs_alternatives: false,
        ..*facts
    };
    (stack.offer)(&facts).current
}

/// The first that comes as this job grows. None if the stack runs alike at every larger size.
pub fn successor(stack: &Stack, facts: &JobFacts) -> Option<Successor> {
    let label = at_size(stack, facts, facts.ranks).label;
    let runs_alike = |ranks| at_size(stack, facts, ranks).label == label;
    if runs_alike(MOST_RANKS) {
        return None;
    }
    let (mut alike, mut different) = (facts.ranks, MOST_RANKS);
    while different - alike > 1 {
        let middle = alike.midpoint(different);
        if runs_alike(middle) {
            alike = middle;
        } else {
            different = middle;
        }
    }
    Some(Successor {
        above_ranks: alike,
        configuration: at_size(stack, facts, different),
    })
}
