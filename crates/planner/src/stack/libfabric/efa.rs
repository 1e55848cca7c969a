//! Amazon's EFA. One QP reaches every peer, but an adapter has only a few hundred. This is from
//! libfabric's source and its users' reports.

use crate::cost::{Formula, MIB, Model};
use crate::program::{Component, Mpi};
use crate::stack::facts::JobFacts;
use crate::stack::offer::{Configuration, Offer};
use crate::transport::Transport;

pub fn offer(facts: &JobFacts) -> Offer {
    // Open MPI's btl/ofi opens an endpoint of its own.
    let has_btl = facts.program.mpi == Mpi::OpenMpi && facts.open_mpi_may_use(Component::BtlOfi);
    let (label, endpoints) = if has_btl {
        ("EFA, with a second endpoint for btl/ofi", 2)
    } else {
        ("EFA", 1)
    };
    let for_one_endpoint = Model {
        qps: Formula::fixed(1),
        other_objects: Formula::fixed(16),
        // This is an allowance for its pools of packets, and no measurement.
        memory: Formula::fixed(96 * MIB),
        ..Model::default()
    };
    let mut model = for_one_endpoint.times(endpoints);
    // Intel MPI takes the first adapter. The others share the ranks out.
    if !facts.is_intel_mpi() {
        model.shares_adapters = facts.fabric.adapters;
    }
    Offer::new(Configuration {
        label: label.into(),
        transport: Transport::Auto,
        model,
        needs_no_margin: true,
        ..Configuration::default()
    })
}
