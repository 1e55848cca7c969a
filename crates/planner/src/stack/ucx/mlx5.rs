//! What one UCX worker takes on mlx5. The figures are fitted to UCX 1.13 and 1.22 on the lab's mock
//! adapter, and the releases in between were checked for where each changes.
//!
//! A worker opens an *interface* for every transport that its list allows, on every port, whichever
//! transport then carries the data. An unknown release counts as the costlier in each respect.

use super::pools::Pools;
use super::settings::{self, OF_DC};
use super::tls::Allowed;
use crate::cost::{Formula, Model, Opens, Per};
use crate::program::Mpi;
use crate::stack::facts::JobFacts;
use crate::transport::Transport;
use crate::version::Version;

/// `carrier` is the transport that carries the data.
pub fn worker(facts: &JobFacts, allowed: Allowed, carrier: Transport) -> Model {
    let qps = qps(facts, allowed, carrier);
    let opens = Opens {
        ucx_workers: 1,
        plain_verbs: u64::from(carrier == Transport::Rc && !allowed.rc_mlx5),
        probes: 0,
    };
    Model {
        // Each QP's queue is an object too, and so is the address of each node.
        other_objects: qps.clone().plus(32, Per::Rank).plus(1, Per::Node),
        qps,
        memory: memory(facts, allowed, carrier),
        opens,
        ..Model::default()
    }
}

/// On the busiest adapter.
fn qps(facts: &JobFacts, allowed: Allowed, carrier: Transport) -> Formula {
    let mut on_a_port = Formula::fixed(allowed.ud_interfaces);
    if carrier == Transport::Dc {
        on_a_port = on_a_port
            .and(initiators_in_use(facts, allowed))
            .plus(1, Per::Rank);
    } else if allowed.dc {
        on_a_port.add(idle_dc_qps(facts), Per::Rank);
    }
    let mut qps = on_a_port.times(facts.fabric.rails);
    if carrier == Transport::Rc {
        qps.add(rc_lanes(facts, 1), peers(facts, allowed, u64::MAX));
    }
    qps
}

/// The peers that a rank reaches through the adapter, up to `most`.
///
/// Open MPI tells UCX how many ranks share the adapter. From 1.18, once a rank's share is under a
/// quarter of the speed of a copy in memory, UCX leaves the adapter out within the node.
fn peers(facts: &JobFacts, allowed: Allowed, most: u64) -> Per {
    let mut most_local = u64::MAX;
    if facts.program.mpi == Mpi::OpenMpi && settings::is_from(facts, 18) && allowed.cma {
        most_local = if facts.fabric.is_ndr { 9 } else { 8 };
    }
    Per::Connected { most, most_local }
}

/// The RC QPs that one connection takes on so many adapters.
fn rc_lanes(facts: &JobFacts, adapters: u64) -> u64 {
    let paths = adapters * facts.fabric.rails * settings::rc_paths(facts);
    paths.min(settings::most_lanes(facts))
}

/// A DC interface has one QP that receives, its target. Before 1.18 it also makes all those that
/// send, its initiators, at once.
pub fn idle_dc_qps(facts: &JobFacts) -> u64 {
    if settings::is_from(facts, 18) {
        return 1;
    }
    1 + initiators_at_start(facts)
}

fn initiators_at_start(facts: &JobFacts) -> u64 {
    most_initiators(facts, 8) * settings::paths(facts, OF_DC)
}

/// For each path.
fn most_initiators(facts: &JobFacts, default: u64) -> u64 {
    let most = settings::of_transport(facts, OF_DC, "_NUM_DCI").unwrap_or(default);
    most.min(1 << 16)
}

/// From 1.18 an initiator is made for each peer to which a send is under way, up to the most.
fn initiators_in_use(facts: &JobFacts, allowed: Allowed) -> Formula {
    if settings::is_before(facts, 18) {
        return Formula::fixed(initiators_at_start(facts));
    }
    let most = most_initiators(facts, 32);
    // On NDR, reads have initiators of their own.
    let further_pools = settings::paths(facts, OF_DC) - 1 + u64::from(facts.fabric.is_ndr);
    // A current MPICH reaches the ranks of a node through its own shared memory.
    let first_pool = if facts.is_from(Mpi::Mpich, Version::new(4, 1, 0)) {
        Per::RemotePeerUpTo(most)
    } else {
        peers(facts, allowed, most)
    };
    let mut initiators = Formula::of(1, first_pool).plus(further_pools, Per::RemotePeerUpTo(most));
    if settings::release(facts).is_none() {
        initiators.add(initiators_at_start(facts), Per::Rank);
    }
    initiators
}

/// Over all adapters.
fn memory(facts: &JobFacts, allowed: Allowed, carrier: Transport) -> Formula {
    let pools = Pools::of(facts);
    let adapters = settings::adapters(facts);
    let ports = adapters * facts.fabric.rails;

    let mut on_a_port = pools.queues_of_ud;
    if allowed.rc {
        on_a_port += pools.queues_of_rc;
    }
    if allowed.dc {
        on_a_port += pools.dc;
    }
    let at_start = Formula::fixed(ports * on_a_port);
    match carrier {
        Transport::Dc => {
            let initiators = initiators_in_use(facts, allowed);
            at_start
                .plus(pools.dc_sends, Per::Rank)
                .and(initiators.times(pools.for_initiator))
        }
        Transport::Rc => {
            let lanes = rc_lanes(facts, adapters);
            let connected_ports = lanes.div_ceil(settings::rc_paths(facts));
            at_start
                .plus(
                    connected_ports * pools.rc + pools.ud + pools.rc_sends,
                    Per::Rank,
                )
                .plus(lanes * pools.rc_queue, peers(facts, allowed, u64::MAX))
        }
        // A job on one node sends nothing over UD.
        _ => at_start.plus(pools.ud, Per::RemotePeerUpTo(1)),
    }
}
