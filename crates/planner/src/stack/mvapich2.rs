//! MVAPICH2's mrail channel. MVAPICH 3 and 4 are MPICH over UCX or libfabric.

use super::declaration::Stack;
use super::facts::JobFacts;
use super::offer::{Configuration, Offer};
use crate::cost::{Formula, KIB, MIB, Model, Opens, Per};
use crate::env::Variable;
use crate::program::{Feature, Mpi};
use crate::transport::Transport;
use crate::version::Version;

pub const STACK: Stack = Stack {
    name: "mvapich2",
    mpis: &[Mpi::Mvapich2],
    may_be_used,
    offer,
    setting_prefixes: &["MV2_"],
    device_variables: &["MV2_IBA_HCA", "MV2_NUM_HCAS"],
    device_includes_port: false,
    affinity_variables: &["MV2_ENABLE_AFFINITY"],
    is_over_libfabric: false,
};

const ON_DEMAND_THRESHOLD: &str = "MV2_ON_DEMAND_THRESHOLD";
const HYBRID: &str = "MV2_USE_UD_HYBRID";
const HYBRID_THRESHOLD: &str = "MV2_HYBRID_ENABLE_THRESHOLD";
const MAX_RC_CONNECTIONS: &str = "MV2_HYBRID_MAX_RC_CONN";
const ONLY_UD: &str = "MV2_USE_ONLY_UD";
const ZERO_COPY: &str = "MV2_USE_UD_ZCOPY";
const XRC: &str = "MV2_USE_XRC";
const SPAWNING: &str = "MV2_SUPPORT_DPM";

/// Large messages over UD go by zero copy, which has a set of QPs of its own.
#[derive(Clone, Copy, PartialEq)]
enum ZeroCopy {
    AsItIs,
    Off,
}

fn may_be_used(facts: &JobFacts) -> bool {
    if facts.program.mpi != Mpi::Unknown {
        return facts.program.mpi == Mpi::Mvapich2;
    }
    if facts.launcher_starts_any_mpi() {
        let variables = facts.settings.env.variables();
        return variables
            .iter()
            .any(|variable| variable.name.starts_with("MV2_"));
    }
    facts.launcher_belongs_to(Mpi::Mvapich2)
}

fn offer(facts: &JobFacts) -> Offer {
    let mut offer = Offer::new(current(facts));
    offer.alternatives.push(on_demand(facts));
    if may_have_ud(facts) {
        offer.alternatives.extend([
            hybrid(facts, None, ZeroCopy::AsItIs),
            hybrid(facts, Some(0), ZeroCopy::AsItIs),
            hybrid(facts, Some(0), ZeroCopy::Off),
            only_ud(facts, ZeroCopy::AsItIs),
            only_ud(facts, ZeroCopy::Off),
        ]);
    } else {
        let reason = "it is not in this build, or MV2_SUPPORT_DPM is on";
        offer.lacks(Transport::Ud, reason);
        offer.lacks(Transport::Hybrid, reason);
    }
    if may_have_xrc(facts) {
        offer.alternatives.push(xrc(facts));
    } else {
        offer.lacks(Transport::Xrc, "the build or the adapter lacks it");
    }
    for alternative in &mut offer.alternatives {
        switch_off_rivals(alternative, facts);
    }
    offer
}

fn current(facts: &JobFacts) -> Configuration {
    if may_have_ud(facts) && switch(facts, ONLY_UD) == Some(true) {
        only_ud(facts, ZeroCopy::AsItIs)
    } else if may_have_xrc(facts) && switch(facts, XRC) == Some(true) {
        xrc(facts)
    } else if is_hybrid(facts) {
        hybrid(facts, None, ZeroCopy::AsItIs)
    } else if facts.ranks > facts.settings.number(ON_DEMAND_THRESHOLD).unwrap_or(64) {
        on_demand(facts)
    } else {
        eager(facts)
    }
}

/// Under `--transport`, these switches of the user's would outrank the configuration's own.
fn switch_off_rivals(configuration: &mut Configuration, facts: &JobFacts) {
    for rival in [ONLY_UD, XRC] {
        let is_its_own = configuration.variables.iter().any(|own| own.name == rival);
        if switch(facts, rival) == Some(true) && !is_its_own {
            configuration.variables.push(Variable::new(rival, 0));
        }
    }
}

fn switch(facts: &JobFacts, name: &str) -> Option<bool> {
    Some(facts.settings.number(name)? > 0)
}

/// None if we have not seen the library.
fn is_built_with(facts: &JobFacts, feature: Feature) -> Option<bool> {
    if facts.program.mpi != Mpi::Mvapich2 {
        return None;
    }
    Some(facts.program.has(feature))
}

/// A build without hybrid ignores its variables, so they may be tried.
fn may_have_ud(facts: &JobFacts) -> bool {
    is_built_with(facts, Feature::Hybrid) != Some(false) && switch(facts, SPAWNING) != Some(true)
}

fn may_have_xrc(facts: &JobFacts) -> bool {
    is_built_with(facts, Feature::Xrc) != Some(false) && facts.fabric.has_xrc != Some(false)
}

fn is_hybrid(facts: &JobFacts) -> bool {
    if !may_have_ud(facts) || switch(facts, HYBRID) == Some(false) {
        return false;
    }
    let threshold = facts
        .settings
        .number(HYBRID_THRESHOLD)
        .or(default_hybrid_threshold(facts));
    threshold.is_some_and(|threshold| facts.ranks >= threshold)
}

/// None unless the build surely has hybrid.
fn default_hybrid_threshold(facts: &JobFacts) -> Option<u64> {
    let is_at_least = |least| {
        facts
            .version_of(Mpi::Mvapich2)
            .is_some_and(|version| version >= least)
    };
    let is_built_in_by_default = is_at_least(Version::new(2, 3, 5));
    if !is_built_with(facts, Feature::Hybrid).unwrap_or(is_built_in_by_default) {
        return None;
    }
    Some(if is_at_least(Version::new(2, 3, 6)) {
        512
    } else {
        1024
    })
}

/// The QPs that one connection takes.
fn lanes(facts: &JobFacts) -> u64 {
    let ports = facts
        .settings
        .number("MV2_NUM_PORTS")
        .unwrap_or(facts.fabric.rails);
    let qps_per_port = facts.settings.number("MV2_NUM_QP_PER_PORT").unwrap_or(1);
    ports.clamp(1, 64) * qps_per_port.clamp(1, 64)
}

fn zero_copy_qps(facts: &JobFacts, zero_copy: ZeroCopy) -> u64 {
    if zero_copy == ZeroCopy::Off || switch(facts, ZERO_COPY) == Some(false) {
        return 0;
    }
    let rendezvous_qps = facts
        .settings
        .number("MV2_UD_NUM_ZCOPY_RNDV_QPS")
        .unwrap_or(64);
    rendezvous_qps.min(1 << 16) + 1
}

fn eager(facts: &JobFacts) -> Configuration {
    let connections = Formula::fixed(1)
        .plus(1, Per::RemotePeer)
        .plus(1, Per::LocalPeer);
    Configuration {
        label: "connections to every rank at start-up".into(),
        model: model(connections.times(lanes(facts)), 21 * MIB),
        ..Configuration::default()
    }
}

fn on_demand(facts: &JobFacts) -> Configuration {
    let mut variables = vec![Variable::new(ON_DEMAND_THRESHOLD, 1)];
    if is_hybrid(facts) {
        variables.push(Variable::new(HYBRID, 0));
    }
    let qps = Formula::fixed(1).plus(lanes(facts), Per::RemotePeer);
    Configuration {
        label: "connections on demand".into(),
        variables,
        model: Model {
            connects: facts.on_demand(),
            ..model(qps, 22 * MIB)
        },
        // Where the user has a threshold, hybrid is the first remedy that leaves it be.
        is_low_risk: !is_hybrid(facts) && !facts.settings.has(ON_DEMAND_THRESHOLD),
        drawback: "the first message to a peer is slower",
        ..Configuration::default()
    }
}

/// `new_cap` is the most RC connections for a rank, if that is to change.
fn hybrid(facts: &JobFacts, new_cap: Option<u64>, zero_copy: ZeroCopy) -> Configuration {
    let default_cap = match facts.ranks {
        0..512 => 32,
        512..4096 => 64,
        4096.. => 128,
    };
    let cap = new_cap
        .or(facts.settings.number(MAX_RC_CONNECTIONS))
        .unwrap_or(default_cap)
        .min(1 << 16);
    let mut label = format!("hybrid, with RC to {cap} peers");
    let mut variables = vec![Variable::new(HYBRID_THRESHOLD, 1)];
    if switch(facts, HYBRID) == Some(false) {
        variables.push(Variable::new(HYBRID, 1));
    }
    if let Some(cap) = new_cap {
        variables.push(Variable::new(MAX_RC_CONNECTIONS, cap));
    }
    if zero_copy == ZeroCopy::Off {
        label += " and no zero copy";
        variables.push(Variable::new(ZERO_COPY, 0));
    }
    // The cap holds only where a connection is asked for, so a rank may be given as many again.
    let qps = Formula::fixed(2 + zero_copy_qps(facts, zero_copy))
        .plus(lanes(facts), Per::RemotePeerUpTo(2 * cap));
    Configuration {
        label,
        transport: Transport::Hybrid,
        variables,
        model: model(qps, 88 * MIB),
        is_low_risk: true,
        drawback: "most peers are reached over UD",
        ..Configuration::default()
    }
}

fn only_ud(facts: &JobFacts, zero_copy: ZeroCopy) -> Configuration {
    let mut label = "UD only".to_owned();
    let mut variables = vec![Variable::new(ONLY_UD, 1)];
    if zero_copy == ZeroCopy::Off {
        label += ", with no zero copy";
        variables.push(Variable::new(ZERO_COPY, 0));
    }
    Configuration {
        label,
        transport: Transport::Ud,
        variables,
        model: model(
            Formula::fixed(1 + zero_copy_qps(facts, zero_copy)),
            66 * MIB,
        ),
        drawback: "no RDMA, so large messages are slower",
        ..Configuration::default()
    }
}

fn xrc(facts: &JobFacts) -> Configuration {
    Configuration {
        label: "XRC".into(),
        transport: Transport::Xrc,
        variables: vec![Variable::new(XRC, 1)],
        model: model(
            Formula::fixed(1).plus(2 * lanes(facts), Per::Node),
            22 * MIB,
        ),
        drawback: "needs a build against the old OFED interface",
        ..Configuration::default()
    }
}

fn model(qps: Formula, fixed_memory: u64) -> Model {
    Model {
        qps,
        other_objects: Formula::fixed(12),
        memory: Formula::fixed(fixed_memory).plus(16 * KIB, Per::RemotePeer),
        opens: Opens::PLAIN_VERBS,
        ..Model::default()
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{TestJob, variables_of};
    use super::*;

    fn job(ranks: u64, version: &str) -> TestJob {
        TestJob::new(ranks, 2).linked_to(Mpi::Mvapich2, version, &[Feature::Hybrid])
    }

    /// The kernel's counts for MVAPICH2 2.3.7 on Soft-RoCE.
    #[test]
    fn each_configuration_takes_the_measured_qps() {
        let qps_with = |settings| job(4, "2.3.7").with(settings).qps_a_rank(&STACK);
        assert_eq!(qps_with(""), 4);
        assert_eq!(qps_with("MV2_ON_DEMAND_THRESHOLD=1"), 3);
        assert_eq!(qps_with("MV2_USE_ONLY_UD=1"), 66);
        assert_eq!(
            qps_with("MV2_HYBRID_ENABLE_THRESHOLD=1 MV2_HYBRID_MAX_RC_CONN=0"),
            67
        );
    }

    #[test]
    fn hybrid_starts_at_a_size_that_depends_on_the_release() {
        let transport = |ranks, version| job(ranks, version).offer(&STACK).current.transport;
        assert_eq!(transport(512, "2.3.6"), Transport::Hybrid);
        assert_eq!(transport(512, "2.3.5"), Transport::Rc);
        assert_eq!(transport(1024, "2.3.5"), Transport::Hybrid);
    }

    #[test]
    fn leaving_ud_switches_the_users_variable_off() {
        let offer = job(4, "2.3.7").with("MV2_USE_ONLY_UD=1").offer(&STACK);
        assert_eq!(
            variables_of(&offer.alternatives[0]),
            "MV2_ON_DEMAND_THRESHOLD=1 MV2_USE_ONLY_UD=0"
        );
    }
}
