//! UCX, under any MPI. It uses RC, a QP for each peer, until it expects more peers than RC's threshold.

use super::{Context, Mode, Offer, Stack, set};
use crate::cost::{Formula, MIB, Model, Per};
use crate::detect::Mpi;
use crate::fabric::AGREED_QPS;
use crate::launcher::Launcher;
use crate::settings::admits;
use crate::version::Version;

pub const STACK: Stack = Stack { name: "ucx", may_be_used, offer };

const TLS: &str = "UCX_TLS";
const NUM_EPS: &str = "UCX_NUM_EPS";
const THRESHOLDS: [&str; 4] =
    ["UCX_RC_MLX5_MAX_NUM_EPS", "UCX_RC_VERBS_MAX_NUM_EPS", "UCX_RC_MAX_NUM_EPS", "UCX_IB_MAX_NUM_EPS"];
const DEFAULT_THRESHOLD: u64 = 256;

/// Which transports UCX_TLS allows for data. The `rc` and `dc` aliases admit UD only for wire-up.
struct Allowed {
    rc: bool,
    dc: bool,
    ud: bool,
}

impl Allowed {
    fn by(list: Option<&str>) -> Self {
        let any =
            |transports: &[&[&str]]| transports.iter().any(|names| admits(list, &[&["all", "ib"], *names].concat()));
        Self {
            rc: any(&[&["rc", "rc_v", "rc_verbs"], &["rc", "rc_x", "rc_mlx5"]]),
            dc: any(&[&["dc", "dc_x", "dc_mlx5"]]),
            ud: any(&[&["ud", "ud_v", "ud_verbs"], &["ud", "ud_x", "ud_mlx5"]]),
        }
    }
}

fn may_be_used(context: &Context) -> bool {
    let allowed = Allowed::by(context.settings.get(TLS));
    let is_built_in = match context.program.mpi {
        Mpi::OpenMpi => context.open_mpi_may_use("pml", "ucx"),
        Mpi::Unknown if context.launcher == Some(Launcher::OpenMpi) => context.open_mpi_may_use("pml", "ucx"),
        _ => context.program.may_have("ucx"),
    };
    is_built_in && (allowed.rc || allowed.dc || allowed.ud)
}

fn offer(context: &Context) -> Offer {
    let settings = context.settings;
    let allowed = Allowed::by(settings.get(TLS));
    let their_threshold = THRESHOLDS.into_iter().find(|name| settings.get(name).is_some());
    let threshold = their_threshold.map_or(DEFAULT_THRESHOLD, |name| settings.number(name).unwrap_or(u64::MAX));
    // Open MPI tells UCX the job's size only from 3.0.
    let is_told = context.program.mpi != Mpi::OpenMpi || context.program.version.is_none_or(|version| version.0 >= 3);
    let expected_peers = settings.number(NUM_EPS).unwrap_or(if is_told { context.ranks } else { 1 });
    let rc_only = !allowed.dc && !allowed.ud;

    let large_job = Mode {
        label: "UCX's large-job mode (DC or UD)".into(),
        env: Vec::new(),
        model: connectionless(context, &allowed),
    };
    if !allowed.rc || (expected_peers > threshold && !rc_only) {
        return Offer { current: large_job, ..Offer::default() };
    }
    Offer {
        current: Mode { label: "RC".into(), env: Vec::new(), model: connected(context) },
        remedies: vec![Mode { env: vec![set(NUM_EPS, DEFAULT_THRESHOLD + 1)], ..large_job }],
        pinned_by: rc_only.then_some(TLS).or(their_threshold).and_then(|name| settings.describe(name)),
        problems: Vec::new(),
    }
}

fn connected(context: &Context) -> Model {
    const SEND_QUEUE: u64 = 16 << 10;
    // Measured: UCX 1.13 connects a rank to every rank and itself. 1.20 leaves out the rank itself, and
    // under Open MPI 5 the other ranks on its node.
    let is_recent = context.program.mpi != Mpi::Unknown && context.program.parts.contains("ucx_1.18");
    let is_open_mpi_5 = context.program.mpi == Mpi::OpenMpi && context.program.version >= Some(Version(5, 0, 0));
    let lanes = context.settings.number("UCX_IB_NUM_PATHS").unwrap_or(1).clamp(1, 64);
    let connections = Formula::fixed((!is_recent).into())
        .plus(1, Per::RemotePeer)
        .plus((!(is_recent && is_open_mpi_5)).into(), Per::LocalPeer);
    Model {
        qps: connections.clone().times(lanes).plus(1, Per::Rank),
        other_objects: Formula::fixed(11).plus(1, Per::Node),
        memory: connections.times(lanes * SEND_QUEUE).plus(75 * MIB, Per::Rank),
    }
}

fn connectionless(context: &Context, allowed: &Allowed) -> Model {
    const DC_INITIATORS: u64 = 32;
    // Whether the adapter has DC is a local fact, so any large one is costed as if it had.
    let (qps, pools) = match allowed.dc && context.fabric.limits.qps.min(context.fabric.limits.objects) >= AGREED_QPS {
        true => (DC_INITIATORS + 4, 2),
        false => (1, 1),
    };
    Model {
        qps: Formula::fixed(qps),
        other_objects: Formula::fixed(8).plus(1, Per::Node),
        memory: Formula::fixed(pools * 33 * MIB),
    }
}
