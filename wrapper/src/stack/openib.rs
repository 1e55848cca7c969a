//! Open MPI's btl/openib, 1.x to 4.1. It makes one QP for each receive queue and peer.

use super::receive_queues::{self, Kind, Queue};
use super::{Context, Mode, Offer, Stack, set};
use crate::cost::{Formula, MIB, Model, Per};
use crate::detect::Mpi;
use crate::version::Version;
use qpguard_node::text;

pub const STACK: Stack = Stack { name: "openib", may_be_used, offer };

const RECEIVE_QUEUES: &str = "OMPI_MCA_btl_openib_receive_queues";
const LARGER_QUEUES: &str = "S,2048,1024,1008,64:S,12288,1024,1008,64:S,65536,1024,1008,64";
/// Buffers are allocated, and registered as one region, this many at a time.
const BATCH: u64 = 32;

fn may_be_used(context: &Context) -> bool {
    let ignores_infiniband = context.version_of(Mpi::OpenMpi).is_some_and(|version| version.0 >= 4)
        && context.settings.switch("OMPI_MCA_btl_openib_allow_ib") != Some(true);
    let is_version_5 = context.settings.env.has("PRTE_LAUNCHED") && context.program.mpi == Mpi::Unknown;
    context.open_mpi_may_use("btl", "openib")
        && context.open_mpi_may_use("pml", "ob1")
        && !is_version_5
        && (context.fabric.ethernet || !ignores_infiniband)
}

fn default_queues(context: &Context) -> String {
    const CHELSIO_AND_QLOGIC: [u32; 2] = [0x1425, 0x1077];
    const BROADCOM_NETEFFECT_AND_NETXEN: [u32; 5] = [0x14e4, 0x1678, 0x1255, 0x1b21, 0x4040];
    let version = context.version_of(Mpi::OpenMpi);
    // Open MPI's table of devices gives these Ethernet adapters queues of their own.
    match context.fabric.vendor.filter(|_| context.fabric.ethernet) {
        Some(vendor) if CHELSIO_AND_QLOGIC.contains(&vendor) => "P,65536,64".into(),
        Some(vendor) if BROADCOM_NETEFFECT_AND_NETXEN.contains(&vendor) => "P,65536,256,192,128".into(),
        _ if version.is_some_and(|version| version < Version(2, 0, 0)) => format!("P,128,256,192,128:{LARGER_QUEUES}"),
        _ => format!("S,128,256,192,128:{LARGER_QUEUES}"),
    }
}

fn offer(context: &Context) -> Offer {
    let mut problems = Vec::new();
    let theirs = context.settings.get(RECEIVE_QUEUES).and_then(|text| {
        let setting = context.settings.describe(RECEIVE_QUEUES)?;
        receive_queues::parse(text).map_err(|why| problems.push(format!("{setting} is invalid: {why}"))).ok()
    });
    let queues = theirs.or_else(|| receive_queues::parse(&default_queues(context)).ok()).unwrap_or_default();
    // Ethernet connects through rdmacm, which needs a per-peer queue first.
    let leads_per_peer = context.fabric.ethernet && queues.first().is_some_and(|queue| queue.kind == Kind::PerPeer);

    let mut steps = Vec::new();
    for (dropped, count) in (1..=queues.len()).rev().enumerate() {
        for (cuts, most_buffers) in [u64::MAX, 256, 64, BATCH].into_iter().enumerate() {
            let fewer = fewer_queues(&queues, count, leads_per_peer);
            let changed: Vec<_> = fewer.iter().map(|queue| capped(queue, most_buffers)).collect();
            let limit = if changed == fewer { String::new() } else { format!(" of at most {most_buffers} buffers") };
            let env = vec![set(RECEIVE_QUEUES, receive_queues::join(&changed))];
            if changed != queues {
                // A lost queue only wastes buffer space, while too few buffers stall senders.
                steps.push((
                    dropped + 2 * cuts,
                    Mode { label: counted(&changed) + &limit, env, model: model(&changed) },
                ));
            }
        }
    }
    steps.sort_by_key(|step| step.0);
    let remedies = steps.into_iter().map(|step| step.1).collect();
    Offer {
        current: Mode { label: counted(&queues), env: Vec::new(), model: model(&queues) },
        remedies,
        problems,
        pinned_by: None,
    }
}

fn counted(queues: &[Queue]) -> String {
    text::plural(queues.len() as u64, "receive queue")
}

/// Keeps the largest: the last queue must hold a whole fragment, and small messages fit in any buffer.
fn fewer_queues(queues: &[Queue], count: usize, leads_per_peer: bool) -> Vec<Queue> {
    let mut kept = queues[queues.len() - count..].to_vec();
    if leads_per_peer && kept[0].kind != Kind::PerPeer {
        kept[0] = if count == 1 { Queue::new(Kind::PerPeer, kept[0].size, BATCH) } else { queues[0].clone() };
    }
    kept
}

fn capped(queue: &Queue, most_buffers: u64) -> Queue {
    if queue.buffers > most_buffers { Queue::new(queue.kind, queue.size, most_buffers) } else { queue.clone() }
}

/// Shared queues are counted full: they start at a quarter and double under load.
fn model(queues: &[Queue]) -> Model {
    const HEADERS: u64 = 96;
    const EAGER_RDMA_PEERS: u64 = 16;
    const EAGER_RDMA_RING: u64 = 17 * (12288 + HEADERS);
    // The connection manager has one UD QP. Besides it: a PD, four CQs, and regions for control messages.
    let mut model = Model {
        qps: Formula::fixed(1),
        other_objects: Formula::fixed(8).plus(1, Per::RemotePeer),
        memory: Formula::fixed(MIB).plus(EAGER_RDMA_RING, Per::RemotePeerUpTo(EAGER_RDMA_PEERS)),
    };
    for queue in queues {
        let (buffer, batches) = (queue.size + HEADERS, queue.buffers.div_ceil(BATCH));
        let (per, buffers) =
            if queue.kind == Kind::PerPeer { (Per::RemotePeer, queue.buffers) } else { (Per::Rank, batches * BATCH) };
        model = Model {
            // A rank connects to itself too.
            qps: model.qps.plus(1, Per::RemotePeer).plus(1, Per::Rank),
            other_objects: model.other_objects.plus(batches, per).plus(2, Per::Rank),
            memory: model.memory.plus(buffers * buffer, per),
        };
    }
    model
}
