//! MVAPICH 1.2. It connects every pair at start-up, local ones too, unless it connects on demand.

use super::{Context, Devices, Mode, Offer, Stack, Transport, set};
use crate::cost::{Formula, MIB, Model, Per};
use crate::detect::Mpi;
use crate::explain::rules::{QP_FAILED, rule};
use crate::launcher::Launcher;
use qpguard_node::causes::{Cause, Confidence};

pub const STACK: Stack = Stack {
    name: "mvapich1",
    may_be_used,
    offer,
    devices: Devices {
        chosen_by: &[DEVICE],
        only: |adapter, _| Some(set(DEVICE, adapter)),
    },
    errors: &[
        // Only the loop that connects every pair prints this, long after a memlock limit would have struck.
        rule(
            "QP failed: Cannot allocate memory",
            &[("", &[(Cause::QpLimit, Confidence::Likely)])],
        ),
        rule("Error creating QP", QP_FAILED),
        rule("Couldn't create RC QP", QP_FAILED),
    ],
};

const DEVICE: &str = "VIADEV_DEVICE";
const THRESHOLD: &str = "VIADEV_ON_DEMAND_THRESHOLD";
const BLOCKING: &str = "VIADEV_USE_BLOCKING";
const XRC: &str = "VIADEV_USE_XRC";

fn may_be_used(context: &Context) -> bool {
    context.program.mpi == Mpi::Mvapich1
        || (context.program.mpi == Mpi::Unknown && context.launcher == Some(Launcher::Mvapich1))
}

fn offer(context: &Context) -> Offer {
    let settings = context.settings;
    let mode = |label: &str, qps| Mode {
        label: label.into(),
        model: Model {
            qps,
            other_objects: Formula::fixed(16),
            memory: Formula::fixed(24 * MIB).plus(16 << 10, Per::RemotePeer),
        },
        ..Mode::default()
    };
    let is_on = |name| settings.number(name).is_some_and(|value| value > 0);
    let eager = mode(
        "connections to every rank at start-up",
        Formula::default()
            .plus(1, Per::RemotePeer)
            .plus(1, Per::LocalPeer),
    );
    let on_demand = Mode {
        env: [set(THRESHOLD, 1)]
            .into_iter()
            .chain(
                [BLOCKING, XRC]
                    .into_iter()
                    .filter(|name| is_on(name))
                    .map(|name| set(name, 0)),
            )
            .collect(),
        is_mild: true,
        drawback: "ranks poll, and the first message to a peer is slower",
        ..mode(
            "connections on demand",
            Formula::fixed(1).plus(1, Per::RemotePeer),
        )
    };
    let xrc = Mode {
        transport: Transport::Xrc,
        env: vec![set(XRC, 1)],
        drawback: "has hung jobs on some systems",
        ..mode("XRC", Formula::fixed(1).plus(2, Per::Node))
    };

    let current = match is_on(BLOCKING) || context.ranks <= settings.number(THRESHOLD).unwrap_or(32)
    {
        _ if is_on(XRC) => xrc.clone(),
        true => eager,
        false => on_demand.clone(),
    };
    let has_xrc = context.fabric.xrc != Some(false);
    Offer {
        current,
        alternatives: [on_demand]
            .into_iter()
            .chain(has_xrc.then_some(xrc))
            .collect(),
        absent: Vec::from_iter((!has_xrc).then_some((Transport::Xrc, "the adapter lacks it"))),
        pinned_by: [XRC, BLOCKING]
            .into_iter()
            .find(|name| is_on(name))
            .and_then(|name| settings.describe(name)),
        unpinning: context.without_affinity(&["VIADEV_USE_AFFINITY", "VIADEV_ENABLE_AFFINITY"]),
        ..Offer::default()
    }
}
