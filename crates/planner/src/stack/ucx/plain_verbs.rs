//! What one UCX worker takes on an adapter other than mlx5, as measured on Soft-RoCE.

use super::pools::Pools;
use super::settings;
use crate::cost::{Formula, KIB, Model, Per};
use crate::program::Mpi;
use crate::stack::facts::JobFacts;
use crate::transport::Transport;

/// `carrier` is the transport that carries the data.
pub fn worker(facts: &JobFacts, carrier: Transport) -> Model {
    const SEND_QUEUE: u64 = 16 * KIB;
    let rails = facts.fabric.rails;
    let pools = Pools::of(facts);
    let for_ud = pools.ud + pools.queues_of_ud;
    if carrier != Transport::Rc {
        return Model {
            qps: Formula::fixed(rails),
            other_objects: Formula::fixed(8).plus(1, Per::Node).times(rails),
            memory: Formula::fixed(rails * for_ud),
            ..Model::default()
        };
    }
    let lanes = (rails * settings::rc_paths(facts)).min(settings::most_lanes(facts));
    let rc_qps = connections(facts).times(lanes);
    Model {
        // Each rail also has a UD QP, over which RC connects.
        qps: rc_qps.clone().plus(rails, Per::Rank),
        other_objects: Formula::fixed(11).plus(1, Per::Node).times(rails),
        memory: rc_qps
            .times(SEND_QUEUE)
            .plus(rails * (for_ud + pools.rc + pools.rc_sends), Per::Rank),
        ..Model::default()
    }
}

/// UCX 1.13 connects a rank to every rank and to itself. From 1.18 it leaves out the rank itself,
/// and under Open MPI 5 the other ranks on its node.
fn connections(facts: &JobFacts) -> Formula {
    let program = facts.program;
    let is_recent =
        matches!(program.mpi, Mpi::OpenMpi | Mpi::Mpich) && settings::is_from(facts, 18);
    if !is_recent {
        Formula::of(1, Per::AnyRank)
    } else if facts.is_open_mpi_5() {
        Formula::of(1, Per::RemotePeer)
    } else {
        Formula::of(1, Per::RemotePeer).plus(1, Per::LocalPeer)
    }
}
