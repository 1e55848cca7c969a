//! Ever cheaper receive queues.

use super::model::{self, BATCH, EAGER_SIZE};
use super::receive_queues::{Kind, Queue};
use super::{EAGER_LIMIT, FREE_LIST_MAX, MAX_SEND_SIZE};
use crate::stack::{Context, Mode, set};

/// Steps of (most buffers in a queue, largest buffer).
const CUTS: [(u64, u64); 5] = [
    (u64::MAX, u64::MAX),
    (256, u64::MAX),
    (64, u64::MAX),
    (BATCH, u64::MAX),
    (BATCH, EAGER_SIZE),
];

/// `base` and its variants, least intrusive first.
pub fn ladder(base: &[Queue], context: &Context, is_mild: bool) -> Vec<Mode> {
    if !context.wants_remedies {
        return Vec::new();
    }
    let (settings, fabric) = (context.settings, context.fabric);
    // Ethernet connects through rdmacm, which needs a per-peer queue first. Unless we were told the adapter, we
    // only keep such a queue: adding one would switch on an openib that the job was not using.
    let leads_per_peer = fabric.ethernet && (base[0].kind == Kind::PerPeer || fabric.is_described);
    let their_bound = settings.number(FREE_LIST_MAX).filter(|most| *most > 0);
    // Per-peer queues draw on one list for all peers, and wait for ever once a bound has emptied it.
    let may_bound =
        fabric.has_memory_budget && !leads_per_peer && settings.get(FREE_LIST_MAX).is_none();
    let may_shrink = [MAX_SEND_SIZE, EAGER_LIMIT]
        .iter()
        .all(|name| settings.get(name).is_none());

    let mut steps = Vec::new();
    for (cut, (most_buffers, largest)) in CUTS
        .into_iter()
        .enumerate()
        .filter(|(_, cut)| may_shrink || cut.1 == u64::MAX)
    {
        let mut smaller: Vec<_> = base
            .iter()
            .map(|queue| capped(queue, most_buffers, largest))
            .collect();
        smaller.dedup_by_key(|queue| queue.size);
        if cut > 0 && smaller == base {
            continue;
        }
        for count in 1..=smaller.len() {
            let queues = fewer(&smaller, count, leads_per_peer);
            let plain = model::mode(&queues, their_bound, context);
            for (is_bounded, mut mode) in [(false, plain)]
                .into_iter()
                .chain(may_bound.then(|| (true, bounded(&queues, context))))
            {
                if cut > 0 {
                    mode.label += &format!(" of at most {most_buffers} buffers");
                    mode.drawback = "senders wait for buffers under load";
                }
                if largest < u64::MAX {
                    mode.label += " of at most 12 KiB";
                    mode.env.push(set(MAX_SEND_SIZE, largest));
                }
                mode.label += if is_bounded {
                    ", and a bound on queued sends"
                } else {
                    ""
                };
                // A lost queue only wastes buffer space, while too few buffers stall senders.
                steps.push((
                    base.len() - count + 2 * cut + usize::from(is_bounded),
                    Mode { is_mild, ..mode },
                ));
            }
        }
    }
    steps.sort_by_key(|step| step.0);
    steps.into_iter().map(|step| step.1).collect()
}

/// A send that finds no buffer waits in the PML until another completes. The same bound holds for receive
/// buffers, so it leaves room for the largest queue, and every queue must be a shared one.
fn bounded(queues: &[Queue], context: &Context) -> Mode {
    let shared = |queue: &Queue| {
        if queue.kind == Kind::PerPeer {
            Queue::new(
                Kind::Shared,
                queue.size,
                queue.buffers / BATCH * BATCH + BATCH,
            )
        } else {
            queue.clone()
        }
    };
    let queues: Vec<_> = queues.iter().map(shared).collect();
    let bound = queues
        .iter()
        .map(|queue| queue.buffers.next_multiple_of(BATCH))
        .max()
        .unwrap_or(0)
        + BATCH;
    let mut mode = model::mode(&queues, Some(bound), context);
    mode.env.push(set(FREE_LIST_MAX, bound));
    mode
}

/// Keeps the largest: the last queue must hold a whole fragment, and small messages fit in any buffer.
fn fewer(queues: &[Queue], count: usize, leads_per_peer: bool) -> Vec<Queue> {
    let mut kept = queues[queues.len() - count..].to_vec();
    if leads_per_peer && kept[0].kind != Kind::PerPeer {
        kept[0] = if count == 1 {
            Queue::new(Kind::PerPeer, kept[0].size, BATCH)
        } else {
            Queue::new(Kind::PerPeer, queues[0].size, queues[0].buffers.min(256))
        };
    }
    kept
}

fn capped(queue: &Queue, most_buffers: u64, largest: u64) -> Queue {
    match queue.buffers > most_buffers || queue.size > largest {
        true => Queue::new(
            queue.kind,
            queue.size.min(largest),
            queue.buffers.min(most_buffers),
        ),
        false => queue.clone(),
    }
}
