//! What a set of receive queues costs.

use super::RECEIVE_QUEUES;
use super::receive_queues::{self, Kind, Queue};
use crate::cost::{Formula, MIB, Model, Per};
use crate::stack::{Context, Mode, Transport, set};
use qpguard_node::text;

/// Buffers are allocated, and registered as one region, this many at a time.
pub const BATCH: u64 = 32;
const HEADERS: u64 = 96;
pub const EAGER_SIZE: u64 = 12288;
/// Each send that a rank queues takes a buffer. A gather that queued this many has filled a node's memory.
const QUEUED_SENDS: u64 = 100_000;

/// `bound` is the most buffers in each of the library's free lists.
pub fn mode(queues: &[Queue], bound: Option<u64>, context: &Context) -> Mode {
    let is_xrc = queues.iter().all(|queue| queue.kind == Kind::Xrc);
    Mode {
        label: text::plural(
            queues.len() as u64,
            if is_xrc {
                "XRC receive queue"
            } else {
                "receive queue"
            },
        ),
        transport: if is_xrc {
            Transport::Xrc
        } else {
            Transport::Rc
        },
        env: vec![set(RECEIVE_QUEUES, receive_queues::join(queues))],
        model: model(queues, bound.unwrap_or(0), is_xrc).times(context.fabric.rails),
        unbounded_memory: if bound.is_some() {
            0
        } else {
            QUEUED_SENDS * EAGER_SIZE
        },
        drawback: if is_xrc {
            "little used, and has hung jobs on some systems"
        } else {
            "small messages fill larger buffers"
        },
        ..Mode::default()
    }
}

/// Shared queues are counted full: they start at a quarter and double under load.
fn model(queues: &[Queue], send_buffers: u64, is_xrc: bool) -> Model {
    const EAGER_RDMA_PEERS: u64 = 16;
    const EAGER_RDMA_RING: u64 = 17 * (EAGER_SIZE + HEADERS);
    // The connection manager has one UD QP. Besides it: a PD, four CQs, and regions for control messages.
    let mut model = Model {
        qps: Formula::fixed(1),
        other_objects: Formula::fixed(8).plus(1, Per::RemotePeer),
        memory: Formula::fixed(MIB).plus(EAGER_RDMA_RING, Per::RemotePeerUpTo(EAGER_RDMA_PEERS)),
    };
    // A rank connects to itself too.
    let connections =
        |formula: Formula, each| formula.plus(each, Per::RemotePeer).plus(each, Per::Rank);
    for queue in queues {
        let (buffer, batches) = (queue.size + HEADERS, queue.buffers.div_ceil(BATCH));
        let (objects, memory) = match queue.kind {
            Kind::PerPeer => (
                connections(model.other_objects, batches),
                connections(model.memory, queue.buffers * buffer),
            ),
            _ => (
                model.other_objects.plus(batches, Per::Rank),
                model.memory.plus(batches * BATCH * buffer, Per::Rank),
            ),
        };
        model.other_objects = objects.plus(2 + send_buffers / BATCH, Per::Rank);
        model.memory = memory.plus(send_buffers.saturating_mul(buffer), Per::Rank);
    }
    // XRC has one QP to send to each node, and one there to receive, however many queues there are.
    model.qps = if is_xrc {
        model.qps.plus(2, Per::Node)
    } else {
        connections(model.qps, queues.len() as u64)
    };
    model
}
