//! Open MPI's pml/yalla over MXM, 1.10 to 4.1. MXM is closed, so its figures are allowances, not measurements.

use super::{Context, Devices, Mode, Offer, Stack, Transport, by_port, set};
use crate::cost::{Formula, MIB, Model, Per};
use crate::detect::Mpi;
use crate::settings::admits;

pub const STACK: Stack = Stack {
    name: "mxm",
    may_be_used,
    offer,
    devices: Devices {
        chosen_by: &["MXM_RDMA_PORTS"],
        only: |adapter, port| by_port("MXM_RDMA_PORTS", adapter, port),
    },
    errors: &[],
};

const TLS: &str = "MXM_TLS";

fn may_be_used(context: &Context) -> bool {
    context.program.mpi == Mpi::OpenMpi && context.open_mpi_may_use("pml", "yalla")
}

/// The user's list, or MXM's own, with `transport` in place of the verbs transports in it.
fn select(transport: Transport, context: &Context) -> Vec<(String, String)> {
    let list = context.settings.get(TLS).unwrap_or("self,shm");
    let mut entries: Vec<&str> = list
        .split(',')
        .filter(|entry| !["rc", "dc", "ud"].contains(&entry.trim()))
        .collect();
    entries.push(transport.name());
    vec![set(TLS, entries.join(","))]
}

/// MXM's default transport.
pub fn datagram(context: &Context) -> Mode {
    Mode {
        label: "yalla (MXM over UD)".into(),
        transport: Transport::Ud,
        env: select(Transport::Ud, context),
        model: Model {
            qps: Formula::fixed(2),
            other_objects: Formula::fixed(16),
            memory: Formula::fixed(64 * MIB),
        },
        drawback: "needs Mellanox's closed MXM library; slower for large messages",
        ..Mode::default()
    }
}

fn offer(context: &Context) -> Offer {
    let ud = datagram(context);
    let rc = Mode {
        label: "yalla (MXM over RC)".into(),
        env: select(Transport::Rc, context),
        model: Model {
            qps: ud.model.qps.clone().plus(1, Per::RemotePeer),
            ..ud.model.clone()
        },
        drawback: "a queue pair for each peer",
        ..Mode::default()
    };
    let uses_rc = context
        .settings
        .get(TLS)
        .is_some_and(|list| admits(Some(list), &["rc"]));
    Offer::either(uses_rc, rc, ud, context.settings.describe(TLS))
}
