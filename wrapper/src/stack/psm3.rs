//! PSM3. It has no hardware contexts: a UD QP for each rank, and under PSM3_RDMA=2 or 3 an RC QP for each peer.

use super::{Context, Devices, Mode, Offer, Stack, Transport, libfabric, set};
use crate::cost::{Formula, MIB, Model, Per};
use crate::explain::rules::{QP_FAILED, rule};

pub const STACK: Stack = Stack {
    name: "psm3",
    may_be_used,
    offer,
    devices: Devices {
        chosen_by: &[NIC, "PSM3_MULTIRAIL"],
        only: |adapter, _| Some(set(NIC, adapter)),
    },
    errors: &[
        rule("Unable to create UD QP", QP_FAILED),
        rule("Unable to create RC QP", QP_FAILED),
    ],
};

const NIC: &str = "PSM3_NIC";
const RDMA: &str = "PSM3_RDMA";

/// Left alone it always fits, so it matters only once the user has asked for it.
fn may_be_used(context: &Context) -> bool {
    libfabric::may_use(context, &["psm3"])
        && (libfabric::providers(context).is_some_and(|list| list.contains("psm3"))
            || context.settings.get(RDMA).is_some())
}

fn offer(context: &Context) -> Offer {
    let sets = context
        .settings
        .number("PSM3_QP_PER_NIC")
        .unwrap_or(1)
        .clamp(1, 32)
        * context.fabric.rails;
    let model = |qps| {
        Model {
            qps,
            other_objects: Formula::fixed(8).plus(1, Per::Node),
            memory: Formula::fixed(48 * MIB),
        }
        .times(sets)
    };
    let ud = Mode {
        label: "UD".into(),
        transport: Transport::Ud,
        env: vec![set(RDMA, 0)],
        model: model(Formula::fixed(1)),
        drawback: "no RDMA, so large messages are slower",
        ..Mode::default()
    };
    let rc = Mode {
        label: "UD and RC".into(),
        env: vec![set(RDMA, 2)],
        model: model(Formula::fixed(1).plus(1, Per::RemotePeer)),
        drawback: "a queue pair for each peer",
        ..Mode::default()
    };
    Offer::either(
        context.settings.number(RDMA).is_some_and(|mode| mode >= 2),
        rc,
        ud,
        context.settings.describe(RDMA),
    )
}
