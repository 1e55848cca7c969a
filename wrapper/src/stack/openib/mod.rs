//! Open MPI's btl/openib, 1.x to 4.1. It makes one QP for each receive queue and peer.

mod model;
pub mod receive_queues;
mod remedies;

use super::{Context, Devices, Mode, Offer, Stack, Transport, by_port, mxm, set, ucx};
use crate::detect::Mpi;
use crate::explain::rules::{QP_FAILED, Rule, SPLIT, rule};
use crate::version::Version;
use qpguard_node::causes::Cause;
use qpguard_node::causes::Confidence::{Certain, Likely, Possible};
use receive_queues::{Kind, Queue};

pub const STACK: Stack = Stack {
    name: "openib",
    may_be_used,
    offer,
    devices: Devices {
        chosen_by: &[
            "OMPI_MCA_btl_openib_if_include",
            "OMPI_MCA_btl_openib_if_exclude",
        ],
        only: |adapter, port| by_port("OMPI_MCA_btl_openib_if_include", adapter, port),
    },
    errors: ERRORS,
};

const ERRORS: &[Rule] = &[
    rule("failed to create a queue pair", QP_FAILED),
    rule("Error creating XRC recv QP", QP_FAILED),
    // The library prints this, with its advice on memlock, for any failed allocation.
    rule(
        "allocate some locked memory",
        &[(
            "",
            &[
                (Cause::Memlock, Possible),
                (Cause::NodeMemory, Possible),
                (Cause::Unknown, Possible),
            ],
        )],
    ),
    rule(
        "Memlock limit:",
        &[("unlimited", &[]), ("", &[(Cause::Memlock, Likely)])],
    ),
    Rule {
        rules_out: Some(Cause::Memlock),
        ..rule("Memlock limit: unlimited", &[("", &[])])
    },
    rule(
        "allow registering part of your physical memory",
        &[("", &[(Cause::Mtt, Likely)])],
    ),
    rule("recv work request for buffer", SPLIT),
    rule(
        "but peer",
        &[("selected pml", &[(Cause::SettingsSplit, Certain)])],
    ),
];

const RECEIVE_QUEUES: &str = "OMPI_MCA_btl_openib_receive_queues";
const FREE_LIST_MAX: &str = "OMPI_MCA_btl_openib_free_list_max";
const MAX_SEND_SIZE: &str = "OMPI_MCA_btl_openib_max_send_size";
const EAGER_LIMIT: &str = "OMPI_MCA_btl_openib_eager_limit";
const PML: &str = "OMPI_MCA_pml";
const LARGER_QUEUES: &str = "S,2048,1024,1008,64:S,12288,1024,1008,64:S,65536,1024,1008,64";
const XRC_QUEUES: &str =
    "X,128,256,192,128:X,2048,256,128,32:X,12288,256,128,32:X,65536,256,128,32";

fn may_be_used(context: &Context) -> bool {
    let ignores_infiniband = context
        .version_of(Mpi::OpenMpi)
        .is_some_and(|version| version.0 >= 4)
        && context.settings.switch("OMPI_MCA_btl_openib_allow_ib") != Some(true);
    let is_version_5 =
        context.settings.env.has("PRTE_LAUNCHED") && context.program.mpi == Mpi::Unknown;
    context.open_mpi_may_use("btl", "openib")
        && context.open_mpi_may_use("pml", "ob1")
        && !is_version_5
        && (context.fabric.ethernet || !ignores_infiniband)
}

fn default_queues(context: &Context) -> String {
    const CHELSIO_AND_QLOGIC: [u32; 2] = [0x1425, 0x1077];
    const BROADCOM_NETEFFECT_AND_NETXEN: [u32; 5] = [0x14e4, 0x1678, 0x1255, 0x1b21, 0x4040];
    let version = context.version_of(Mpi::OpenMpi);
    // Open MPI's table of devices gives these Ethernet adapters queues of their own.
    match context.fabric.vendor.filter(|_| context.fabric.ethernet) {
        Some(vendor) if CHELSIO_AND_QLOGIC.contains(&vendor) => "P,65536,64".into(),
        Some(vendor) if BROADCOM_NETEFFECT_AND_NETXEN.contains(&vendor) => {
            "P,65536,256,192,128".into()
        }
        _ if version.is_some_and(|version| version < Version(2, 0, 0)) => {
            format!("P,128,256,192,128:{LARGER_QUEUES}")
        }
        _ => format!("S,128,256,192,128:{LARGER_QUEUES}"),
    }
}

/// X queues on a build without XRC switch openib off, and the job falls back to TCP. None if we cannot tell.
fn build_has_xrc(context: &Context) -> Option<bool> {
    let release_has_it = |version| {
        version < Version(2, 0, 4) || (Version(2, 1, 0)..Version(2, 1, 2)).contains(&version)
    };
    match context.named.and_then(|named| named.version) {
        Some(version) => Some(release_has_it(version)),
        None => {
            (context.program.mpi == Mpi::OpenMpi).then(|| context.program.parts.contains("xrc"))
        }
    }
}

fn why_no_xrc(context: &Context) -> Option<&'static str> {
    match build_has_xrc(context) {
        Some(false) => Some("this Open MPI was built without it"),
        _ if context.fabric.ethernet => Some("it needs InfiniBand"),
        _ if context.fabric.xrc == Some(false) => Some("the adapter lacks it"),
        None => Some("only some releases have it; name yours, as in --stack openib@1.10"),
        Some(true) => None,
    }
}

/// What the library would reject in queues that parse.
fn fault(queues: &[Queue], context: &Context) -> Option<String> {
    let (first, last) = (queues.first()?, queues.last()?);
    // From 4.1 the library lowers its own defaults to fit the last queue.
    let adapts = context
        .version_of(Mpi::OpenMpi)
        .is_none_or(|version| version >= Version(4, 1, 0));
    let limit = |name, default| {
        context
            .settings
            .number(name)
            .or((!adapts).then_some(default))
    };
    let fragment = limit(MAX_SEND_SIZE, 65536)
        .max(limit(EAGER_LIMIT, model::EAGER_SIZE))
        .unwrap_or(0);
    let most_buffers = queues.iter().map(|queue| queue.buffers).max()?;
    if first.kind == Kind::Xrc
        && (build_has_xrc(context) == Some(false)
            || context.fabric.ethernet
            || context.fabric.xrc == Some(false))
    {
        Some(format!("X queues need XRC, and {}", why_no_xrc(context)?))
    } else if last.size < fragment {
        Some(format!("the last queue must hold {fragment} bytes"))
    } else if context
        .settings
        .number(FREE_LIST_MAX)
        .is_some_and(|most| (1..most_buffers).contains(&most))
    {
        Some(format!("{FREE_LIST_MAX} must be at least {most_buffers}"))
    } else {
        (first.kind != Kind::PerPeer && context.fabric.ethernet && context.fabric.is_described)
            .then(|| "on Ethernet the first queue must be P".into())
    }
}

fn offer(context: &Context) -> Offer {
    let pinned_by = context.settings.describe(RECEIVE_QUEUES);
    let theirs = context
        .settings
        .get(RECEIVE_QUEUES)
        .map(receive_queues::parse);
    let fault = theirs.as_ref().and_then(|parsed| {
        parsed
            .as_ref()
            .map_or_else(|why| Some(why.clone()), |queues| fault(queues, context))
    });
    let problems = pinned_by
        .iter()
        .zip(fault)
        .map(|(setting, why)| format!("{setting} is invalid: {why}"))
        .collect();
    let parse = |text: &str| receive_queues::parse(text).unwrap_or_default();
    let defaults = parse(&default_queues(context));
    let queues = theirs
        .and_then(Result::ok)
        .unwrap_or_else(|| defaults.clone());

    // X queues that the user has are theirs to keep, so fewer of them is as mild as fewer of any kind.
    let mut alternatives = remedies::ladder(&queues, context, true);
    let mut absent = Vec::from_iter(why_no_xrc(context).map(|why| (Transport::Xrc, why)));
    match queues[0].kind {
        Kind::Xrc => alternatives.extend(remedies::ladder(&defaults, context, false)),
        _ if absent.is_empty() => {
            alternatives.extend(remedies::ladder(&parse(XRC_QUEUES), context, false))
        }
        _ => {}
    }

    // Naming a component that is not there is fatal, so for a script `--stack` must vouch for it.
    let version = context.version_of(Mpi::OpenMpi);
    let has = |part| {
        if context.program.mpi == Mpi::OpenMpi {
            context.program.parts.contains(part)
        } else {
            context.named.is_some()
        }
    };
    if has("pml_yalla")
        && version.is_none_or(|version| version >= Version(1, 10, 0))
        && !context.fabric.ethernet
    {
        let yalla = mxm::datagram(context);
        alternatives.push(Mode {
            env: [vec![set(PML, "yalla")], yalla.env].concat(),
            ..yalla
        });
    } else {
        absent.push((Transport::Ud, "it needs Open MPI's pml/yalla"));
    }
    if has("pml_ucx") {
        let large_job = ucx::large_job(context);
        let env = [vec![set(PML, "ucx")], large_job.env].concat();
        alternatives.push(Mode {
            env,
            is_mild: false,
            is_elsewhere: true,
            drawback: "leaves openib, and needs an Open MPI built with UCX",
            ..large_job
        });
    }

    let bound = context
        .settings
        .number(FREE_LIST_MAX)
        .filter(|most| *most > 0);
    Offer {
        current: model::mode(&queues, bound, context),
        alternatives,
        absent,
        pinned_by,
        problems,
        ..Offer::default()
    }
}
