//! Ever cheaper receive queues: fewer queues, then fewer buffers, then smaller buffers.

use super::model::{self, BATCH, EAGER_SIZE};
use super::receive_queues::{Queue, QueueKind};
use super::variables::{self, EAGER_LIMIT, FREE_LIST_MAX, MAX_SEND_SIZE};
use crate::env::Variable;
use crate::stack::facts::JobFacts;
use crate::stack::offer::Configuration;

/// A cap on the buffers of every queue.
#[derive(Clone, Copy)]
struct Cut {
    most_buffers: Option<u64>,
    largest_size: Option<u64>,
}

/// Mildest first.
const CUTS: [Cut; 5] = [
    Cut {
        most_buffers: None,
        largest_size: None,
    },
    Cut {
        most_buffers: Some(256),
        largest_size: None,
    },
    Cut {
        most_buffers: Some(64),
        largest_size: None,
    },
    Cut {
        most_buffers: Some(BATCH),
        largest_size: None,
    },
    Cut {
        most_buffers: Some(BATCH),
        largest_size: Some(EAGER_SIZE),
    },
];

struct Step {
    /// How much it changes, for ordering the steps.
    harm: usize,
    configuration: Configuration,
}

/// `base` and its variants, least intrusive first.
pub fn ladder(base: &[Queue], facts: &JobFacts) -> Vec<Configuration> {
    if !facts.needs_alternatives {
        return Vec::new();
    }
    let (settings, fabric) = (facts.settings, facts.fabric);
    // Ethernet connects through rdmacm, which needs a per-peer queue first. Unless we were told of
    // the adapter, we only keep such a queue: adding one would switch on an unused openib.
    let starts_per_peer =
        fabric.is_ethernet && (base[0].kind == QueueKind::PerPeer || fabric.is_described);
    // Per-peer queues draw on one list for all peers, and wait for ever once a bound empties it.
    let may_bound = fabric.has_memory_budget && !starts_per_peer && !settings.has(FREE_LIST_MAX);

    let mut steps = Vec::new();
    for (depth, cut) in CUTS.into_iter().enumerate() {
        if cut.largest_size.is_some() && settings.has_any(&[MAX_SEND_SIZE, EAGER_LIMIT]) {
            continue;
        }
        let capped = cut.apply(base);
        if depth > 0 && capped == base {
            continue;
        }
        for count in 1..=capped.len() {
            let queues = keep_largest(&capped, count, starts_per_peer);
            // A lost queue only wastes buffer space, while too few buffers stall senders.
            let harm = (base.len() - count) + 2 * depth;
            let plain = model::configuration(&queues, variables::users_bound(facts), facts);
            steps.push(Step {
                harm,
                configuration: cut.announce(plain),
            });
            if may_bound {
                let mut configuration = cut.announce(with_bounded_sends(&queues, facts));
                configuration.label += ", and a bound on queued sends";
                steps.push(Step {
                    harm: harm + 1,
                    configuration,
                });
            }
        }
    }
    steps.sort_by_key(|step| step.harm);
    steps.into_iter().map(|step| step.configuration).collect()
}

impl Cut {
    fn apply(self, queues: &[Queue]) -> Vec<Queue> {
        let mut capped = queues.to_vec();
        for queue in &mut capped {
            let buffers = queue.buffers.min(self.most_buffers.unwrap_or(u64::MAX));
            let size = queue.size.min(self.largest_size.unwrap_or(u64::MAX));
            if buffers < queue.buffers || size < queue.size {
                *queue = Queue::new(queue.kind, size, buffers);
            }
        }
        capped.dedup_by_key(|queue| queue.size);
        capped
    }

    /// Tells the user of the cut in the label, and the library in its variables.
    fn announce(self, mut configuration: Configuration) -> Configuration {
        if let Some(most_buffers) = self.most_buffers {
            configuration.label += &format!(" of at most {most_buffers} buffers");
            configuration.drawback = "senders wait for buffers under load";
        }
        if let Some(size) = self.largest_size {
            configuration.label += &format!(" of at most {}", crate::text::bytes(size));
            configuration
                .variables
                .push(Variable::new(MAX_SEND_SIZE, size));
        }
        configuration
    }
}

/// A send that finds no buffer waits in the PML until another completes. The same bound holds for
/// receive buffers, so it leaves room for the largest queue, and every queue must be a shared one.
fn with_bounded_sends(queues: &[Queue], facts: &JobFacts) -> Configuration {
    let mut queues = queues.to_vec();
    let mut most_buffers = 0;
    for queue in &mut queues {
        if queue.kind == QueueKind::PerPeer {
            let next_whole_batch = (queue.buffers / BATCH + 1) * BATCH;
            *queue = Queue::new(QueueKind::Shared, queue.size, next_whole_batch);
        }
        most_buffers = most_buffers.max(queue.buffers);
    }
    let bound = most_buffers.next_multiple_of(BATCH) + BATCH;
    let mut configuration = model::configuration(&queues, Some(bound), facts);
    configuration
        .variables
        .push(Variable::new(FREE_LIST_MAX, bound));
    configuration
}

/// The last queue must hold a whole fragment, and small messages fit in any buffer.
fn keep_largest(queues: &[Queue], count: usize, starts_per_peer: bool) -> Vec<Queue> {
    let mut kept = queues[queues.len() - count..].to_vec();
    if starts_per_peer && kept[0].kind != QueueKind::PerPeer {
        kept[0] = if count == 1 {
            Queue::new(QueueKind::PerPeer, kept[0].size, BATCH)
        } else {
            Queue::new(
                QueueKind::PerPeer,
                queues[0].size,
                queues[0].buffers.min(256),
            )
        };
    }
    kept
}
