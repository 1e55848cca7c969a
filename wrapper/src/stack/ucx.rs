//! UCX, under any MPI. It uses RC, a QP for each peer, until it expects more peers than RC's threshold.

use super::{Context, Devices, Mode, Offer, Stack, Transport, by_port, set, ucx_tls};
use crate::cost::{Formula, MIB, Model, Per};
use crate::detect::Mpi;
use crate::explain::rules::{Meaning, QP_FAILED, Rule, SPLIT, rule};
use crate::fabric::AGREED_QPS;
use crate::launcher::Launcher;
use crate::version::Version;
use qpguard_node::causes::Cause;
use qpguard_node::causes::Confidence::{Likely, Possible};

pub const STACK: Stack = Stack {
    name: "ucx",
    may_be_used,
    offer,
    devices: Devices {
        chosen_by: &["UCX_NET_DEVICES"],
        only: |adapter, port| by_port("UCX_NET_DEVICES", adapter, port),
    },
    errors: ERRORS,
};

const ERRORS: &[Rule] = &[
    rule("failed to create RC QP", QP_FAILED),
    rule("failed to create UD QP", QP_FAILED),
    // Syndrome 0 means that the firmware was never asked. Reports of it lie far below any known limit.
    rule(
        "mlx5dv_devx_obj_create(",
        &[
            ("syndrome 0:", UNEXPLAINED),
            ("syndrome 0x0:", UNEXPLAINED),
            ("19c6d6", &[(Cause::QpLimit, Likely)]),
            ("65b500", &[(Cause::QpLimit, Likely)]),
            (
                "failed",
                &[
                    (Cause::QpLimit, Possible),
                    (Cause::BadAttribute, Possible),
                    (Cause::Unknown, Possible),
                ],
            ),
        ],
    ),
    rule(
        "mlx5dv_devx_alloc_uar",
        &[("Cannot allocate memory", &[(Cause::Uar, Likely)])],
    ),
    // UCX adds this advice to every ENOMEM under a finite limit.
    rule(
        "max locked memory (ulimit -l)",
        &[("", &[(Cause::Memlock, Likely)])],
    ),
    rule("no remote ep address", SPLIT),
    rule("reconfiguration not supported yet", SPLIT),
    rule(
        "no active messages transport",
        &[(
            "",
            &[
                (Cause::SettingsSplit, Possible),
                (Cause::LinkDown, Possible),
            ],
        )],
    ),
];
const UNEXPLAINED: Meaning = &[
    (Cause::Unknown, Possible),
    (Cause::Memlock, Possible),
    (Cause::NodeMemory, Possible),
];

pub const TLS: &str = "UCX_TLS";
const NUM_EPS: &str = "UCX_NUM_EPS";
const WARN_INVALID: &str = "UCX_WARN_INVALID_CONFIG";
const THRESHOLDS: [&str; 4] = [
    "UCX_RC_MLX5_MAX_NUM_EPS",
    "UCX_RC_VERBS_MAX_NUM_EPS",
    "UCX_RC_MAX_NUM_EPS",
    "UCX_IB_MAX_NUM_EPS",
];
const DEFAULT_THRESHOLD: u64 = 256;

/// Which transports UCX_TLS allows for data. The `rc` and `dc` aliases admit UD only for wire-up.
struct Allowed {
    rc: bool,
    dc: bool,
    ud: bool,
}

impl Allowed {
    fn by(list: Option<&str>) -> Self {
        Self {
            rc: ucx_tls::allows(list, Transport::Rc),
            dc: ucx_tls::allows(list, Transport::Dc),
            ud: ucx_tls::allows(list, Transport::Ud),
        }
    }
}

fn may_be_used(context: &Context) -> bool {
    let allowed = Allowed::by(context.settings.get(TLS));
    let is_built_in = match context.program.mpi {
        Mpi::OpenMpi => context.open_mpi_may_use("pml", "ucx"),
        Mpi::Mpich => context.netmod_is("ucx"),
        Mpi::Unknown if context.launcher == Some(Launcher::OpenMpi) => {
            context.open_mpi_may_use("pml", "ucx")
        }
        Mpi::Unknown => context.may_be_mpich() && !context.settings.env.has("I_MPI_HYDRA_UUID"),
        Mpi::Intel | Mpi::Mvapich1 | Mpi::Mvapich2 => false,
    };
    is_built_in && (allowed.rc || allowed.dc || allowed.ud)
}

fn offer(context: &Context) -> Offer {
    offer_under(context, context.settings.get(TLS))
}

/// `list` is the list of transports in force.
pub fn offer_under(context: &Context, list: Option<&str>) -> Offer {
    let settings = context.settings;
    let allowed = Allowed::by(list);
    let their_threshold = THRESHOLDS
        .into_iter()
        .find(|name| settings.get(name).is_some());
    let threshold = their_threshold.map_or(DEFAULT_THRESHOLD, |name| {
        settings.number(name).unwrap_or(u64::MAX)
    });
    // Open MPI tells UCX the job's size only from 3.0.
    let is_told = context.program.mpi != Mpi::OpenMpi
        || context.program.version.is_none_or(|version| version.0 >= 3);
    let expected_peers =
        settings
            .number(NUM_EPS)
            .unwrap_or(if is_told { context.ranks } else { 1 });
    let rc_only = !allowed.dc && !allowed.ud;

    let uses_rc = allowed.rc && (expected_peers <= threshold || rc_only);
    let rc = Mode {
        label: "RC".into(),
        model: connected(context),
        drawback: "a queue pair for each peer",
        ..Mode::default()
    };
    let large_job = large_job(context);
    let mut to_rc = select(Transport::Rc, list, context);
    // Exclusions leave UD in, since RC connects over it. UCX would prefer it for this many peers, and even at the
    // threshold it sends small messages that way.
    if expected_peers > threshold && to_rc.iter().any(|(_, value)| value.starts_with('^')) {
        to_rc.push(set(NUM_EPS, 1));
    }
    let selected = |transport| Mode {
        env: select(transport, list, context),
        ..connectionless(transport, context)
    };
    let mut alternatives = vec![
        Mode {
            env: to_rc,
            ..rc.clone()
        },
        selected(Transport::Ud),
    ];
    let has_dc = context.fabric.dc != Some(false);
    if has_dc {
        alternatives.push(selected(Transport::Dc));
    }
    if uses_rc {
        // Under a list such as `rc,sm,self`, a higher estimate changes nothing; `pinned_by` says so.
        alternatives.push(large_job.clone());
    }
    Offer {
        current: if uses_rc { rc } else { large_job },
        alternatives,
        absent: Vec::from_iter((!has_dc).then_some((
            Transport::Dc,
            "it needs a Connect-IB or later Mellanox adapter",
        ))),
        pinned_by: rc_only
            .then_some(TLS)
            .or(their_threshold)
            .and_then(|name| settings.describe(name)),
        ..Offer::default()
    }
}

/// UCX picks DC if the adapter has it, else UD, and keeps its shared-memory and GPU transports.
pub fn large_job(context: &Context) -> Mode {
    let (allowed, fabric) = (Allowed::by(context.settings.get(TLS)), context.fabric);
    // Whether this node has DC is a local fact, so unless all ranks were told, any large adapter is costed with it.
    let may_have_dc = fabric
        .dc
        .filter(|_| fabric.is_described)
        .unwrap_or(fabric.limits.qps.min(fabric.limits.objects) >= AGREED_QPS);
    let is_dc = (allowed.dc || !allowed.ud) && (may_have_dc || allowed.dc && !allowed.ud);
    Mode {
        label: "UCX's large-job mode (DC or UD)".into(),
        transport: Transport::Auto,
        env: vec![set(NUM_EPS, DEFAULT_THRESHOLD + 1)],
        is_mild: true,
        ..connectionless(if is_dc { Transport::Dc } else { Transport::Ud }, context)
    }
}

/// The variables that move UCX from `list` to one transport.
fn select(transport: Transport, list: Option<&str>, context: &Context) -> Vec<(String, String)> {
    let lacks_exclusions = context.program.parts.contains("ucx_before_1.11");
    let is_widened = lacks_exclusions && list.is_none_or(|list| list == "all");
    let value = ucx_tls::select(
        transport,
        if is_widened {
            Some(ucx_tls::EVERYTHING_BEFORE_1_11)
        } else {
            list
        },
    );
    let may_name_absent_transports = is_widened || value.starts_with('^');
    let mut env = vec![set(TLS, value)];
    // Each rank would warn on stdout of a name that this node lacks. A user who names devices needs that warning.
    let wants_warnings = [WARN_INVALID, "UCX_NET_DEVICES"]
        .iter()
        .any(|name| context.settings.get(name).is_some());
    if may_name_absent_transports && !wants_warnings {
        env.push(set(WARN_INVALID, "n"));
    }
    env
}

fn connected(context: &Context) -> Model {
    const SEND_QUEUE: u64 = 16 << 10;
    // Measured: UCX 1.13 connects a rank to every rank and itself. 1.20 leaves out the rank itself, and
    // under Open MPI 5 the other ranks on its node.
    let is_recent = matches!(context.program.mpi, Mpi::OpenMpi | Mpi::Mpich)
        && context.program.parts.contains("ucx_1.18");
    let is_open_mpi_5 =
        context.program.mpi == Mpi::OpenMpi && context.program.version >= Some(Version(5, 0, 0));
    let number = |name, default: u64| {
        context
            .settings
            .number(name)
            .unwrap_or(default)
            .clamp(1, 64)
    };
    let rails = context.fabric.rails;
    let lanes = number("UCX_IB_NUM_PATHS", 1)
        * rails.min(number("UCX_MAX_RNDV_RAILS", 2).max(number("UCX_MAX_EAGER_RAILS", 1)));
    let connections = Formula::fixed((!is_recent).into())
        .plus(1, Per::RemotePeer)
        .plus((!(is_recent && is_open_mpi_5)).into(), Per::LocalPeer);
    Model {
        qps: connections.clone().times(lanes).plus(rails, Per::Rank),
        other_objects: Formula::fixed(11).plus(1, Per::Node).times(rails),
        memory: connections
            .times(lanes * SEND_QUEUE)
            .plus(rails * 75 * MIB, Per::Rank),
    }
}

fn connectionless(transport: Transport, context: &Context) -> Mode {
    const DC_INITIATORS: u64 = 32;
    let (label, qps, pools, drawback) = match transport {
        Transport::Dc => (
            "DC",
            DC_INITIATORS + 4,
            2,
            "slightly higher latency than RC; needs an mlx5 adapter",
        ),
        _ => ("UD", 1, 1, "no RDMA, so large messages are slower"),
    };
    let model = Model {
        qps: Formula::fixed(qps),
        other_objects: Formula::fixed(8).plus(1, Per::Node),
        memory: Formula::fixed(pools * 33 * MIB),
    };
    Mode {
        label: label.into(),
        transport,
        model: model.times(context.fabric.rails),
        drawback,
        ..Mode::default()
    }
}
