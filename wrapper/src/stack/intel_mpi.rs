//! Intel MPI. From 2019 it runs on libfabric; its own `mlx` provider is UCX with a list of transports that
//! Intel chooses, and that admits only RC in every run that we have seen.

use super::{Context, Devices, Mode, Offer, Stack, Transport, by_port, libfabric, psm3, set, ucx};
use crate::cost::{Formula, MIB, Model, Per};
use crate::detect::Mpi;
use crate::explain::rules::rule;
use crate::launcher::Launcher;
use crate::settings::admits;
use qpguard_node::causes::{Cause, Confidence};

pub const STACK: Stack = Stack {
    name: "intelmpi",
    may_be_used,
    offer,
    devices: Devices {
        chosen_by: &["UCX_NET_DEVICES", "FI_MLX_DEVICES"],
        only: |adapter, port| by_port("UCX_NET_DEVICES", adapter, port),
    },
    errors: &[rule(
        "OFI endpoint open failed",
        &[(
            "Cannot allocate memory",
            &[
                (Cause::Memlock, Confidence::Possible),
                (Cause::PsmContexts, Confidence::Possible),
            ],
        )],
    )],
};

const MLX_TLS: &str = "FI_MLX_TLS";

/// By its library, by name, or for a script by its launcher or its module.
pub fn is_used(context: &Context) -> bool {
    let env = context.settings.env;
    let is_launched_by_it = env.has("I_MPI_HYDRA_UUID")
        || (env.has("I_MPI_ROOT")
            && matches!(
                context.launcher,
                None | Some(Launcher::Srun | Launcher::Flux)
            ));
    let is_named = context
        .named
        .is_some_and(|named| named.family.name() == STACK.name);
    is_named
        || context.program.mpi == Mpi::Intel
        || (context.program.mpi == Mpi::Unknown && is_launched_by_it)
}

fn may_be_used(context: &Context) -> bool {
    // Unless asked for, mlx is taken only on a Mellanox adapter.
    let takes_mlx = libfabric::providers(context)
        .map_or(context.fabric.is_mellanox() != Some(false), |list| {
            admits(Some(list), &["mlx"])
        });
    is_used(context) && takes_mlx
}

fn offer(context: &Context) -> Offer {
    match libfabric::providers(context).filter(|list| !admits(Some(list), &["mlx"])) {
        _ if context
            .named
            .and_then(|named| named.version)
            .is_some_and(|version| version.0 < 2019) =>
        {
            over_dapl(context)
        }
        Some(list) if admits(Some(list), &["psm3"]) => (psm3::STACK.offer)(context),
        Some(_) => libfabric::offer(context),
        None => over_mlx(context),
    }
}

fn over_mlx(context: &Context) -> Offer {
    // UCX's own variable outranks Intel's.
    let theirs = [ucx::TLS, MLX_TLS]
        .into_iter()
        .find(|name| context.settings.get(name).is_some());
    let mut offer = ucx::offer_under(
        context,
        theirs
            .and_then(|name| context.settings.get(name))
            .or(Some("rc,sm,self")),
    );
    offer.pinned_by = theirs.and_then(|name| context.settings.describe(name));
    for large_job in offer.alternatives.iter_mut().filter(|mode| mode.is_mild) {
        large_job.env.push(set(MLX_TLS, "all"));
    }
    offer
}

fn over_dapl(context: &Context) -> Offer {
    const DAPL_UD: &str = "I_MPI_DAPL_UD";
    let mode = |label: &str, transport, qps| Mode {
        label: label.into(),
        transport,
        model: Model {
            qps,
            other_objects: Formula::fixed(16),
            memory: Formula::fixed(32 * MIB),
        },
        ..Mode::default()
    };
    let rc = Mode {
        env: vec![set(DAPL_UD, 0)],
        drawback: "a queue pair for each peer",
        ..mode(
            "DAPL over RC",
            Transport::Rc,
            Formula::fixed(1).plus(1, Per::RemotePeer),
        )
    };
    let ud = Mode {
        env: vec![set(DAPL_UD, 1)],
        drawback: "needs a DAPL provider that has UD",
        ..mode("DAPL over UD", Transport::Ud, Formula::fixed(2))
    };
    Offer::either(
        context.settings.switch(DAPL_UD) == Some(true),
        ud,
        rc,
        context.settings.describe(DAPL_UD),
    )
}
