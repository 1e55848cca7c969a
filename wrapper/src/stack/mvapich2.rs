//! MVAPICH2's mrail channel. MVAPICH 3 and 4 are MPICH over UCX or libfabric.

use super::{Context, Devices, Mode, Offer, Stack, Transport, set};
use crate::cost::{Formula, MIB, Model, Per};
use crate::detect::Mpi;
use crate::explain::rules::{MEMORY_FAILED, QP_FAILED, rule};
use crate::launcher::Launcher;
use crate::version::Version;
use qpguard_node::causes::{Cause, Confidence::Possible};

pub const STACK: Stack = Stack {
    name: "mvapich2",
    may_be_used,
    offer,
    devices: Devices {
        chosen_by: &[DEVICE, "MV2_NUM_HCAS"],
        only: |adapter, _| Some(set(DEVICE, adapter)),
    },
    errors: &[
        rule("Failed to create qp for rank", QP_FAILED),
        rule("Couldn't create UD QP", QP_FAILED),
        rule("error in creating UD qp", QP_FAILED),
        rule("Error creating qp on hca", QP_FAILED),
        rule("Error in creating ZCOPY", QP_FAILED),
        rule("Cannot register vbuf", MEMORY_FAILED),
        rule(
            "channel initialization failed",
            &[(
                "",
                &[
                    (Cause::SettingsSplit, Possible),
                    (Cause::Memlock, Possible),
                    (Cause::QpLimit, Possible),
                ],
            )],
        ),
    ],
};

const DEVICE: &str = "MV2_IBA_HCA";
const ON_DEMAND_FROM: &str = "MV2_ON_DEMAND_THRESHOLD";
const HYBRID: &str = "MV2_USE_UD_HYBRID";
const HYBRID_FROM: &str = "MV2_HYBRID_ENABLE_THRESHOLD";
const MOST_RC: &str = "MV2_HYBRID_MAX_RC_CONN";
const ONLY_UD: &str = "MV2_USE_ONLY_UD";
const ZERO_COPY: &str = "MV2_USE_UD_ZCOPY";
const XRC: &str = "MV2_USE_XRC";
const SPAWNING: &str = "MV2_SUPPORT_DPM";

fn may_be_used(context: &Context) -> bool {
    let has_its_variables = || {
        context
            .settings
            .env
            .iter()
            .any(|(name, _)| name.starts_with("MV2_"))
    };
    let may_be_its_launcher = context.launcher == Some(Launcher::Mvapich2)
        || (context.may_be_open_mpi() && context.may_be_mpich() && has_its_variables());
    context.program.mpi == Mpi::Mvapich2
        || (context.program.mpi == Mpi::Unknown && may_be_its_launcher)
}

/// The ways of running, each with the variables that select it.
struct Ways<'a>(&'a Context<'a>);

impl Ways<'_> {
    fn is_on(&self, name: &str) -> Option<bool> {
        self.0.settings.number(name).map(|value| value > 0)
    }

    /// Also switches off whatever of the user's would outrank it, for `--transport`.
    fn mode(
        &self,
        label: String,
        transport: Transport,
        mut env: Vec<(String, String)>,
        qps: Formula,
        mib: u64,
    ) -> Mode {
        let rivals = [ONLY_UD, XRC]
            .into_iter()
            .filter(|name| self.is_on(name) == Some(true) && env.iter().all(|own| own.0 != *name));
        env.extend(rivals.map(|name| set(name, 0)).collect::<Vec<_>>());
        let model = Model {
            qps,
            other_objects: Formula::fixed(12),
            memory: Formula::fixed(mib * MIB).plus(16 << 10, Per::RemotePeer),
        };
        Mode {
            label,
            transport,
            env,
            model,
            ..Mode::default()
        }
    }

    fn lanes(&self) -> u64 {
        let number =
            |name, default: u64| self.0.settings.number(name).unwrap_or(default).clamp(1, 64);
        number("MV2_NUM_PORTS", self.0.fabric.rails) * number("MV2_NUM_QP_PER_PORT", 1)
    }

    fn eager(&self) -> Mode {
        let qps = Formula::fixed(1)
            .plus(1, Per::RemotePeer)
            .plus(1, Per::LocalPeer)
            .times(self.lanes());
        self.mode(
            "connections to every rank at start-up".into(),
            Transport::Rc,
            Vec::new(),
            qps,
            21,
        )
    }

    fn on_demand(&self, leaves_hybrid: bool) -> Mode {
        let env = [set(ON_DEMAND_FROM, 1)]
            .into_iter()
            .chain(leaves_hybrid.then(|| set(HYBRID, 0)))
            .collect();
        let mode = self.mode(
            "connections on demand".into(),
            Transport::Rc,
            env,
            Formula::fixed(1).plus(self.lanes(), Per::RemotePeer),
            22,
        );
        Mode {
            is_mild: !leaves_hybrid,
            drawback: "the first message to a peer is slower",
            ..mode
        }
    }

    /// Large messages over UD have a set of QPs of their own.
    fn zero_copy_qps(&self, wanted: bool) -> u64 {
        let count = self
            .0
            .settings
            .number("MV2_UD_NUM_ZCOPY_RNDV_QPS")
            .unwrap_or(64)
            .min(1 << 16)
            + 1;
        if wanted && self.is_on(ZERO_COPY) != Some(false) {
            count
        } else {
            0
        }
    }

    /// The cap holds only where a connection is asked for, so a rank may be given as many again.
    fn hybrid(&self, most_rc: Option<u64>, zero_copy: bool) -> Mode {
        let by_size =
            [32, 64, 128][usize::from(self.0.ranks >= 512) + usize::from(self.0.ranks >= 4096)];
        let cap = most_rc
            .or(self.0.settings.number(MOST_RC))
            .unwrap_or(by_size)
            .min(1 << 16);
        let mut env = vec![set(HYBRID_FROM, 1)];
        env.extend((self.is_on(HYBRID) == Some(false)).then(|| set(HYBRID, 1)));
        env.extend(
            most_rc
                .map(|cap| set(MOST_RC, cap))
                .into_iter()
                .chain((!zero_copy).then(|| set(ZERO_COPY, 0))),
        );
        let qps = Formula::fixed(2 + self.zero_copy_qps(zero_copy))
            .plus(self.lanes(), Per::RemotePeerUpTo(2 * cap));
        let label = format!(
            "hybrid, with RC to {cap} peers{}",
            if zero_copy { "" } else { " and no zero copy" }
        );
        Mode {
            is_mild: true,
            drawback: "most peers are reached over UD",
            ..self.mode(label, Transport::Hybrid, env, qps, 88)
        }
    }

    fn only_ud(&self, zero_copy: bool) -> Mode {
        let env = [set(ONLY_UD, 1)]
            .into_iter()
            .chain((!zero_copy).then(|| set(ZERO_COPY, 0)))
            .collect();
        let label = format!(
            "UD only{}",
            if zero_copy { "" } else { ", with no zero copy" }
        );
        Mode {
            drawback: "no RDMA, so large messages are slower",
            ..self.mode(
                label,
                Transport::Ud,
                env,
                Formula::fixed(1 + self.zero_copy_qps(zero_copy)),
                66,
            )
        }
    }

    fn xrc(&self) -> Mode {
        let mode = self.mode(
            "XRC".into(),
            Transport::Xrc,
            vec![set(XRC, 1)],
            Formula::fixed(1).plus(2 * self.lanes(), Per::Node),
            22,
        );
        Mode {
            drawback: "needs a build against the old OFED interface",
            ..mode
        }
    }
}

fn offer(context: &Context) -> Offer {
    let (ways, settings, version) = (
        Ways(context),
        context.settings,
        context.version_of(Mpi::Mvapich2),
    );
    let built =
        |part| (context.program.mpi == Mpi::Mvapich2).then(|| context.program.parts.contains(part));
    // A build without hybrid ignores its variables, so they may be tried, but it is counted on only where it is sure.
    let surely_has_ud = built("hybrid").unwrap_or(version >= Some(Version(2, 3, 5)));
    let may_have_ud = built("hybrid") != Some(false) && ways.is_on(SPAWNING) != Some(true);
    let has_xrc = built("xrc") != Some(false) && context.fabric.xrc != Some(false);
    let hybrid_from = settings.number(HYBRID_FROM).or(surely_has_ud.then_some(
        if version >= Some(Version(2, 3, 6)) {
            512
        } else {
            1024
        },
    ));
    let is_hybrid = may_have_ud
        && ways.is_on(HYBRID) != Some(false)
        && hybrid_from.is_some_and(|from| context.ranks >= from);

    let current = if may_have_ud && ways.is_on(ONLY_UD) == Some(true) {
        ways.only_ud(true)
    } else if has_xrc && ways.is_on(XRC) == Some(true) {
        ways.xrc()
    } else if is_hybrid {
        ways.hybrid(None, true)
    } else if context.ranks > settings.number(ON_DEMAND_FROM).unwrap_or(64) {
        ways.on_demand(false)
    } else {
        ways.eager()
    };
    // With a threshold of their own, hybrid is the first remedy that leaves it be.
    let on_demand = ways.on_demand(is_hybrid);
    let mut alternatives = vec![Mode {
        is_mild: on_demand.is_mild && settings.get(ON_DEMAND_FROM).is_none(),
        ..on_demand
    }];
    let mut absent = Vec::new();
    if may_have_ud {
        alternatives.extend([
            ways.hybrid(None, true),
            ways.hybrid(Some(0), true),
            ways.hybrid(Some(0), false),
            ways.only_ud(true),
            ways.only_ud(false),
        ]);
    } else {
        absent.extend([Transport::Ud, Transport::Hybrid].map(|transport| {
            (
                transport,
                "it is not in this build, or MV2_SUPPORT_DPM is on",
            )
        }));
    }
    if has_xrc {
        alternatives.push(ways.xrc())
    } else {
        absent.push((Transport::Xrc, "the build or the adapter lacks it"))
    }
    Offer {
        current,
        alternatives,
        absent,
        unpinning: context.without_affinity(&["MV2_ENABLE_AFFINITY"]),
        ..Offer::default()
    }
}
