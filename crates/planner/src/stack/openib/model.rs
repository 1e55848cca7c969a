//! What a set of receive queues costs.

use super::receive_queues::{self, Queue, QueueKind};
use super::variables::RECEIVE_QUEUES;
use crate::cost::{Formula, MIB, Model, Opens, Per};
use crate::env::Variable;
use crate::stack::facts::JobFacts;
use crate::stack::offer::Configuration;
use crate::text;
use crate::transport::Transport;

/// Buffers are allocated, and registered as one region, this many at a time.
pub const BATCH: u64 = 32;
pub const EAGER_SIZE: u64 = 12288;
/// What a buffer takes besides its payload.
const HEADERS: u64 = 96;
/// Each send that a rank queues takes a buffer. A gather of this many has filled a node's memory.
const QUEUED_SENDS: u64 = 100_000;

/// `bound` is the most buffers in each of the library's free lists.
pub fn configuration(queues: &[Queue], bound: Option<u64>, facts: &JobFacts) -> Configuration {
    let count = queues.len() as u64;
    let on_a_port = Model {
        connects: facts.on_demand(),
        ..model(queues, bound.unwrap_or(0))
    };
    let mut configuration = Configuration {
        label: text::plural(count, "receive queue"),
        variables: vec![Variable::new(RECEIVE_QUEUES, receive_queues::join(queues))],
        model: on_a_port.times(facts.fabric.rails),
        drawback: "small messages fill larger buffers",
        ..Configuration::default()
    };
    if bound.is_none() {
        configuration.unbounded_memory = QUEUED_SENDS * EAGER_SIZE;
    }
    if are_xrc(queues) {
        configuration.label = text::plural(count, "XRC receive queue");
        configuration.transport = Transport::Xrc;
        configuration.drawback = "little used, and has hung jobs on some systems";
    }
    configuration
}

fn are_xrc(queues: &[Queue]) -> bool {
    queues.iter().all(|queue| queue.kind == QueueKind::Xrc)
}

fn model(queues: &[Queue], send_buffers: u64) -> Model {
    const EAGER_RDMA_PEERS: u64 = 16;
    const EAGER_RDMA_RING: u64 = 17 * (EAGER_SIZE + HEADERS);
    let mut model = Model {
        // The connection manager has one UD QP.
        qps: Formula::fixed(1),
        // A PD, four CQs, and regions for control messages.
        other_objects: Formula::fixed(8).plus(1, Per::RemotePeer),
        memory: Formula::fixed(MIB).plus(EAGER_RDMA_RING, Per::RemotePeerUpTo(EAGER_RDMA_PEERS)),
        opens: Opens::PLAIN_VERBS,
        ..Model::default()
    };
    for queue in queues {
        add_buffers(&mut model, queue, send_buffers);
    }
    if are_xrc(queues) {
        // One QP to send to each node and one there to receive, however many queues there are.
        model.qps.add(2, Per::Node);
    } else {
        add_for_each_connection(&mut model.qps, queues.len() as u64);
    }
    model
}

/// Shared queues are counted full: they start at a quarter and double under load.
fn add_buffers(model: &mut Model, queue: &Queue, send_buffers: u64) {
    let buffer_size = queue.size + HEADERS;
    let batches = queue.buffers.div_ceil(BATCH);
    if queue.kind == QueueKind::PerPeer {
        add_for_each_connection(&mut model.other_objects, batches);
        add_for_each_connection(&mut model.memory, queue.buffers * buffer_size);
    } else {
        model.other_objects.add(batches, Per::Rank);
        model.memory.add(batches * BATCH * buffer_size, Per::Rank);
    }
    model.other_objects.add(2 + send_buffers / BATCH, Per::Rank);
    model
        .memory
        .add(send_buffers.saturating_mul(buffer_size), Per::Rank);
}

/// A rank connects to each remote peer, and to itself.
fn add_for_each_connection(formula: &mut Formula, each: u64) {
    formula.add(each, Per::RemotePeer);
    formula.add(each, Per::Rank);
}
