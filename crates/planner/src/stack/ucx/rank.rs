//! What a rank takes over UCX. Each *worker* has QPs and buffers of its own, and Open MPI may have
//! several, and other components that stay open beside them.

use super::pools::Pools;
use super::tls::Allowed;
use super::{mlx5, plain_verbs};
use crate::cost::{Connects, MIB, Model, Per};
use crate::driver::Driver;
use crate::program::{Component, Feature, Mpi};
use crate::stack::facts::JobFacts;
use crate::transport::Transport;

/// What btl/uct pins beside its interface, whatever UCX's settings.
const BTL_UCT_BUFFERS: u64 = 6 * MIB;

pub fn model(facts: &JobFacts, allowed: Allowed, carrier: Transport) -> Model {
    Model {
        connects: connects(facts),
        ..of_all_workers(facts, allowed, carrier)
    }
}

/// MPICH and Intel MPI make an endpoint for every rank at their start.
fn connects(facts: &JobFacts) -> Connects {
    let is_open_mpi = match facts.program.mpi {
        Mpi::Unknown => facts.launcher_can_start(Mpi::OpenMpi) && !facts.is_intel_mpi(),
        mpi => mpi == Mpi::OpenMpi,
    };
    if is_open_mpi {
        facts.on_demand()
    } else {
        Connects::AtStart
    }
}

fn of_all_workers(facts: &JobFacts, allowed: Allowed, carrier: Transport) -> Model {
    // An adapter that we know nothing of is most likely an mlx5.
    if !matches!(facts.fabric.driver, Some(Driver::Mlx5) | None) {
        return plain_verbs::worker(facts, carrier).times(workers(facts));
    }
    let mut model = mlx5::worker(facts, allowed, carrier).times(workers(facts));
    if facts.is_intel_mpi() {
        model.opens.probes += 1;
        model.is_unused_on_one_node = true;
    } else if facts.program.mpi == Mpi::OpenMpi {
        add_libfabric(&mut model, facts, carrier);
        add_btl_uct(&mut model, facts, carrier);
    }
    model
}

fn workers(facts: &JobFacts) -> u64 {
    let mut workers = 1;
    if facts.program.has(Feature::OneSidedCalls) && facts.open_mpi_may_use(Component::OscUcx) {
        workers += 1;
    }
    let has_ucc = facts.settings.switch("OMPI_MCA_coll_ucc_enable") == Some(true);
    if has_ucc && facts.open_mpi_may_use(Component::CollUcc) {
        workers += 1;
    }
    workers
}

fn add_libfabric(model: &mut Model, facts: &JobFacts, carrier: Transport) {
    let has_btl = facts.open_mpi_may_use(Component::BtlOfi);
    let tries_mtl =
        facts.open_mpi_may_use(Component::PmlCm) && facts.open_mpi_may_use(Component::MtlOfi);
    if has_btl || tries_mtl {
        model.opens.probes += 1;
    }
    if has_btl && facts.is_open_mpi_5() {
        model.qps.add(1, Per::Rank);
    }
    // This one is gone again before RC or DC makes its first connection.
    if tries_mtl && facts.is_open_mpi_5() && carrier == Transport::Ud {
        model.qps.add(1, Per::Rank);
    }
}

/// Open MPI 5 opens an interface of its own on the first adapter, whatever UCX_TLS says.
fn add_btl_uct(model: &mut Model, facts: &JobFacts, carrier: Transport) {
    let is_on = match facts.settings.get("OMPI_MCA_btl_uct_memory_domains") {
        Some(list) => list != "none",
        None => facts.is_open_mpi_5(),
    };
    if !is_on || !facts.open_mpi_may_use(Component::BtlUct) {
        return;
    }
    let pools = Pools::of(facts);
    model.opens.ucx_workers += 1;
    model.memory.add(BTL_UCT_BUFFERS, Per::Rank);
    // It tries the other transports at its start, and only UD makes nothing more after that.
    if carrier == Transport::Ud {
        model.qps.add(2, Per::Rank);
    }
    if facts.fabric.has_dc == Some(false) {
        model.qps.add(1, Per::Rank);
        model.memory.add(2 * pools.ud, Per::Rank);
    } else {
        model.qps.add(mlx5::idle_dc_qps(facts), Per::Rank);
        model.memory.add(pools.dc, Per::Rank);
    }
}
