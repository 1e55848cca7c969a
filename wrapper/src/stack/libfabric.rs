//! libfabric's verbs provider. Under rxm it has a QP for each peer, and memory runs out long before QPs do.

use super::{Context, Devices, Mode, Offer, Stack, Transport, intel_mpi, set};
use crate::cost::{Formula, MIB, Model, Per};
use crate::detect::Mpi;
use crate::explain::rules::{QP_FAILED, rule};
use crate::settings::admits;

pub const STACK: Stack = Stack {
    name: "libfabric",
    may_be_used,
    offer,
    devices: Devices {
        chosen_by: &[DEVICE, "FI_VERBS_IFACE", "MPIR_CVAR_CH4_OFI_PREF_NIC"],
        only: |adapter, _| Some(set(DEVICE, adapter)),
    },
    errors: &[rule("XRC INI QP", QP_FAILED)],
};

const DEVICE: &str = "FI_VERBS_DEVICE_NAME";
pub const PROVIDER: &str = "FI_PROVIDER";
const OPEN_MPI_PROVIDERS: &str = "OMPI_MCA_mtl_ofi_provider_include";
const USE_SRX: &str = "FI_OFI_RXM_USE_SRX";
const RXD_MAX_PEERS: &str = "FI_OFI_RXD_MAX_PEERS";
pub const PREFER_XRC: &str = "FI_VERBS_PREFER_XRC";
pub const XRC_DOMAIN_FILE: &str = "FI_VERBS_XRCD_FILENAME";

/// The user's list of providers, wherever the MPI takes it from.
pub fn providers<'a>(context: &Context<'a>) -> Option<&'a str> {
    ["I_MPI_OFI_PROVIDER", PROVIDER, OPEN_MPI_PROVIDERS]
        .into_iter()
        .find_map(|name| context.settings.get(name))
}

/// Whether the job may reach one of these providers through libfabric.
pub fn may_use(context: &Context, names: &[&str]) -> bool {
    let has_libfabric = match context.program.mpi {
        Mpi::OpenMpi => {
            context.open_mpi_may_use("pml", "cm") && context.open_mpi_may_use("mtl", "ofi")
        }
        Mpi::Mpich | Mpi::Intel => context.netmod_is("ofi"),
        Mpi::Unknown => context.may_be_open_mpi() || context.may_be_mpich(),
        Mpi::Mvapich1 | Mpi::Mvapich2 => false,
    };
    has_libfabric && admits(providers(context), names)
}

fn may_be_used(context: &Context) -> bool {
    // On a Mellanox adapter Intel MPI takes its mlx provider unless told otherwise.
    let prefers_mlx = intel_mpi::is_used(context)
        && providers(context).is_none()
        && context.fabric.is_mellanox() == Some(true);
    may_use(context, &["verbs", "mverbs"]) && !prefers_mlx
}

pub fn offer(context: &Context) -> Offer {
    let (settings, is_intel) = (context.settings, intel_mpi::is_used(context));
    let buffer = settings
        .number("FI_OFI_RXM_BUFFER_SIZE")
        .unwrap_or(if is_intel { 32 << 10 } else { 16 << 10 })
        .min(1 << 30);
    let posted = |default| {
        settings
            .number("FI_OFI_RXM_MSG_RX_SIZE")
            .unwrap_or(default)
            .min(1 << 20)
            * buffer
    };
    // MPICH and Intel MPI have shared memory of their own. Open MPI's mtl connects to every rank, and twice to itself.
    let connections = match context.program.mpi {
        Mpi::Mpich => Formula::default().plus(1, Per::RemotePeer),
        Mpi::Intel => Formula::default()
            .plus(1, Per::RemotePeer)
            .plus(2, Per::LoneRank),
        _ => Formula::fixed(2)
            .plus(1, Per::RemotePeer)
            .plus(1, Per::LocalPeer),
    };
    let mode = |label: &str, transport, qps: Formula, memory: Formula| {
        let model = Model {
            qps,
            other_objects: Formula::fixed(16),
            memory: memory.plus(2048 * buffer, Per::Rank),
        };
        Mode {
            label: label.into(),
            transport,
            model: model.times(context.fabric.rails),
            ..Mode::default()
        }
    };

    let per_peer = mode(
        "rxm with receive buffers for each peer",
        Transport::Rc,
        connections.clone(),
        connections.clone().times(posted(128)),
    );
    let shared = Mode {
        env: vec![set(USE_SRX, 1)],
        is_mild: true,
        drawback: "costs more memory below 32 peers, and saves no queue pair",
        ..mode(
            "rxm with shared receives",
            Transport::Rc,
            connections,
            Formula::fixed(posted(4096)),
        )
    };
    let xrc = Mode {
        env: vec![set(USE_SRX, 1), set(PREFER_XRC, 1)],
        drawback: "every node must have XRC, or it silently falls back to RC",
        ..mode(
            "rxm over XRC",
            Transport::Xrc,
            Formula::default().plus(2, Per::Node),
            Formula::fixed(posted(4096)),
        )
    };
    let mut datagram_env = vec![set(PROVIDER, "verbs;ofi_rxd")];
    if context.ranks > settings.number(RXD_MAX_PEERS).unwrap_or(1024) {
        datagram_env.push(set(RXD_MAX_PEERS, context.ranks));
    }
    datagram_env.extend(
        settings
            .get(OPEN_MPI_PROVIDERS)
            .map(|_| set(OPEN_MPI_PROVIDERS, "verbs;ofi_rxd")),
    );
    let datagram = Mode {
        env: datagram_env,
        drawback: "lightly tested upstream, and slow",
        ..mode(
            "rxd (UD)",
            Transport::Ud,
            Formula::fixed(1),
            Formula::fixed(16 * MIB),
        )
    };

    let has_xrc = context.fabric.xrc != Some(false);
    let shares = settings
        .switch(USE_SRX)
        .unwrap_or(is_intel || context.program.parts.contains("mverbs"));
    let current = match providers(context)
        .is_some_and(|list| list.contains("ofi_rxd") && !list.starts_with('^'))
    {
        true => datagram.clone(),
        false if shares && has_xrc && settings.switch(PREFER_XRC) == Some(true) => xrc.clone(),
        false if shares => shared.clone(),
        false => per_peer,
    };
    let mut absent = Vec::from_iter((!has_xrc).then_some((Transport::Xrc, "the adapter lacks it")));
    absent.extend(is_intel.then_some((Transport::Ud, "Intel's libfabric has no rxd")));
    // Shared receives alone do not lead back from UD or XRC.
    let back_to_rc = (current.transport == Transport::Rc).then_some(shared);
    let alternatives = [
        back_to_rc,
        has_xrc.then_some(xrc),
        (!is_intel).then_some(datagram),
    ]
    .into_iter()
    .flatten()
    .collect();
    Offer {
        current,
        alternatives,
        absent,
        ..Offer::default()
    }
}
