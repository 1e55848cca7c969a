//! The variables with which rxm pins less.

use super::verbs::{self, RECEIVE_BUFFERS};
use crate::env::Variable;
use crate::stack::facts::JobFacts;
use crate::stack::offer::Saving;

/// Mildest first.
pub fn ladder(facts: &JobFacts) -> Vec<Saving> {
    if facts.settings.has(RECEIVE_BUFFERS) {
        return Vec::new();
    }
    // It counts the buffers for all peers if they share them, and else those for each.
    let [fewer, fewest] = if verbs::shares_receives(facts) {
        [512, 128]
    } else {
        [32, 16]
    };
    let saving = |label, buffers| Saving {
        label,
        variables: vec![Variable::new(RECEIVE_BUFFERS, buffers)],
        drawback: "a burst of small messages may have to wait",
    };
    vec![
        saving("fewer receive buffers", fewer),
        saving("the fewest receive buffers", fewest),
    ]
}

/// libfabric keeps the program's buffers registered after a message.
pub fn cache_bound(facts: &JobFacts, bytes: u64) -> Vec<Variable> {
    const NAME: &str = "FI_MR_CACHE_MAX_SIZE";
    if facts.settings.has(NAME) {
        return Vec::new();
    }
    // At 0 it would take its default.
    vec![Variable::new(NAME, bytes.max(1))]
}
