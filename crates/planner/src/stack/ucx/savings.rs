//! The variables with which UCX pins less.
//!
//! The bounds on its pools, `RX_MAX_BUFS` and `TX_MAX_BUFS`, are not among them: the first aborts
//! UD, and the second hangs RC.

use super::ordering;
use super::settings::{self, RENDEZVOUS_RAILS, ZERO_COPY_FROM};
use crate::env::Variable;
use crate::stack::facts::JobFacts;
use crate::stack::offer::{Interfaces, Saving};

const RECEIVES: &str = "UCX_IB_RX_QUEUE_LEN";
const RECEIVE_CHUNK: &str = "UCX_IB_RX_BUFS_GROW";
const SEND_CHUNK: &str = "UCX_IB_TX_BUFS_GROW";
/// Only for RC and DC, since UD refuses a queue this short.
const SENDS_TO_A_PEER: &str = "UCX_RC_TX_QUEUE_LEN";
const SENDS_IN_ALL: &str = "UCX_RC_TX_CQ_LEN";
const SENDS_OF_AN_INITIATOR: &str = "UCX_DC_TX_QUEUE_LEN";
const INITIATORS: &str = "UCX_DC_NUM_DCI";

struct Rung {
    label: &'static str,
    values: &'static [(&'static str, u64)],
    drawback: &'static str,
}

/// Mildest first.
const LADDER: [Rung; 4] = [
    Rung {
        label: "shorter receive queues",
        values: &[(RECEIVES, 1024)],
        drawback: "a burst of small messages may have to wait",
    },
    Rung {
        label: "short receive queues",
        values: &[(RECEIVES, 512), (RECEIVE_CHUNK, 64), (SEND_CHUNK, 64)],
        drawback: "a burst of small messages may have to wait",
    },
    Rung {
        label: "very short queues",
        values: &[
            (RECEIVES, 128),
            (RECEIVE_CHUNK, 32),
            (SEND_CHUNK, 32),
            (SENDS_TO_A_PEER, 64),
            (SENDS_IN_ALL, 512),
            (INITIATORS, 8),
        ],
        drawback: "bursts of small messages are slower",
    },
    Rung {
        label: "the shortest queues",
        values: &[
            (RECEIVES, 64),
            (RECEIVE_CHUNK, 16),
            (SEND_CHUNK, 16),
            (SENDS_TO_A_PEER, 64),
            (SENDS_IN_ALL, 128),
            (SENDS_OF_AN_INITIATOR, 16),
            (INITIATORS, 2),
        ],
        drawback: "few messages can be under way at once, which lowers the message rate",
    },
];

/// Each leaves out the user's own settings, and those for a transport that is not there, of which
/// every rank would warn.
pub fn ladder(facts: &JobFacts, interfaces: Interfaces) -> Vec<Saving> {
    // UCX refuses a send queue that is longer than its completion queue.
    let is_about_sends =
        |name: &&str| name.ends_with("_TX_QUEUE_LEN") || name.ends_with("_TX_CQ_LEN");
    let has_own_sends = facts.settings.names().iter().any(is_about_sends);
    let may_set = |name| match name {
        _ if facts.settings.has(name) => false,
        SENDS_TO_A_PEER => (interfaces.rc || interfaces.dc) && !has_own_sends,
        SENDS_IN_ALL => interfaces.rc && !has_own_sends,
        SENDS_OF_AN_INITIATOR => interfaces.dc && !has_own_sends,
        INITIATORS => interfaces.dc,
        _ => true,
    };
    let mut savings = Vec::new();
    for rung in LADDER {
        let mut variables = Vec::new();
        for &(name, value) in rung.values {
            if may_set(name) {
                variables.push(Variable::new(name, value));
            }
        }
        savings.push(Saving {
            label: rung.label,
            variables,
            drawback: rung.drawback,
        });
    }
    savings
}

/// How often one of the program's buffers may be pinned. Each adapter registers it for itself.
pub fn times_pinned(facts: &JobFacts) -> u64 {
    settings::adapters(facts) * ordering::times_pinned(facts)
}

/// UCX keeps the program's buffers registered after a message, by default without a bound.
pub fn cache_bound(facts: &JobFacts, bytes: u64) -> Vec<Variable> {
    const NAME: &str = "UCX_RCACHE_MAX_SIZE";
    const NAME_BEFORE_1_16: &str = "UCX_IB_RCACHE_MAX_SIZE";
    if facts.settings.has_any(&[NAME, NAME_BEFORE_1_16]) {
        return Vec::new();
    }
    // The older releases take the shorter name too.
    let kibibytes = bytes / times_pinned(facts) / 1024;
    vec![Variable::new(NAME, format!("{kibibytes}K"))]
}

/// These have UCX copy large messages, and so register none of the program's memory. They are
/// job-wide: from 1.16 a rank without them finds no protocol for a peer that has them.
pub fn copying(facts: &JobFacts) -> Vec<Variable> {
    let under_name_in_force = |variable: Variable| {
        Variable::new(
            &settings::name_in_force(facts, &variable.name),
            variable.value,
        )
    };
    copying_in_any_mpi()
        .into_iter()
        .map(under_name_in_force)
        .collect()
}

pub fn copying_in_any_mpi() -> Vec<Variable> {
    vec![
        Variable::new(RENDEZVOUS_RAILS, 0),
        Variable::new(ZERO_COPY_FROM, "inf"),
    ]
}
