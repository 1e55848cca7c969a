//! MVAPICH 1.2. It connects every pair at start-up, local ones too, unless it connects on demand.

use super::declaration::Stack;
use super::facts::JobFacts;
use super::offer::{Configuration, Offer};
use crate::cost::{Formula, KIB, MIB, Model, Opens, Per};
use crate::env::Variable;
use crate::program::Mpi;
use crate::transport::Transport;

pub const STACK: Stack = Stack {
    name: "mvapich1",
    mpis: &[Mpi::Mvapich1],
    may_be_used,
    offer,
    setting_prefixes: &["VIADEV_"],
    device_variables: &["VIADEV_DEVICE"],
    device_includes_port: false,
    affinity_variables: &["VIADEV_USE_AFFINITY", "VIADEV_ENABLE_AFFINITY"],
    is_over_libfabric: false,
};

const ON_DEMAND_THRESHOLD: &str = "VIADEV_ON_DEMAND_THRESHOLD";
const BLOCKING: &str = "VIADEV_USE_BLOCKING";
const XRC: &str = "VIADEV_USE_XRC";

fn may_be_used(facts: &JobFacts) -> bool {
    match facts.program.mpi {
        Mpi::Unknown => facts.launcher_belongs_to(Mpi::Mvapich1),
        mpi => mpi == Mpi::Mvapich1,
    }
}

fn is_on(facts: &JobFacts, name: &str) -> bool {
    facts.settings.number(name).is_some_and(|value| value > 0)
}

fn offer(facts: &JobFacts) -> Offer {
    let mut offer = Offer::new(current(facts));
    offer.alternatives.push(on_demand(facts));
    if facts.fabric.has_xrc == Some(false) {
        offer.lacks(Transport::Xrc, "the adapter lacks it");
    } else {
        offer.alternatives.push(xrc());
    }
    if let Some(name) = [XRC, BLOCKING].into_iter().find(|name| is_on(facts, name)) {
        offer.pinned_by = facts.settings.describe(name);
    }
    offer
}

fn current(facts: &JobFacts) -> Configuration {
    let threshold = facts.settings.number(ON_DEMAND_THRESHOLD).unwrap_or(32);
    if is_on(facts, XRC) {
        xrc()
    } else if is_on(facts, BLOCKING) || facts.ranks <= threshold {
        eager()
    } else {
        on_demand(facts)
    }
}

fn eager() -> Configuration {
    Configuration {
        label: "connections to every rank at start-up".into(),
        model: model(Formula::of(1, Per::RemotePeer).plus(1, Per::LocalPeer)),
        ..Configuration::default()
    }
}

fn on_demand(facts: &JobFacts) -> Configuration {
    let mut variables = vec![Variable::new(ON_DEMAND_THRESHOLD, 1)];
    for rival in [BLOCKING, XRC] {
        if is_on(facts, rival) {
            variables.push(Variable::new(rival, 0));
        }
    }
    Configuration {
        label: "connections on demand".into(),
        variables,
        model: Model {
            connects: facts.on_demand(),
            ..model(Formula::fixed(1).plus(1, Per::RemotePeer))
        },
        is_low_risk: true,
        drawback: "ranks poll, and the first message to a peer is slower",
        ..Configuration::default()
    }
}

fn xrc() -> Configuration {
    Configuration {
        label: "XRC".into(),
        transport: Transport::Xrc,
        variables: vec![Variable::new(XRC, 1)],
        model: model(Formula::fixed(1).plus(2, Per::Node)),
        drawback: "has hung jobs on some systems",
        ..Configuration::default()
    }
}

fn model(qps: Formula) -> Model {
    Model {
        qps,
        other_objects: Formula::fixed(16),
        memory: Formula::fixed(24 * MIB).plus(16 * KIB, Per::RemotePeer),
        opens: Opens::PLAIN_VERBS,
        ..Model::default()
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::TestJob;
    use super::*;

    #[test]
    fn blocking_and_small_jobs_connect_to_local_ranks_too() {
        let job = || TestJob::new(1200, 200);
        assert_eq!(
            job().with("VIADEV_USE_BLOCKING=1").demand(&STACK).qps,
            239_800
        );
        assert_eq!(job().qps_a_rank(&STACK), 1000 + 1);
        assert_eq!(job().with("VIADEV_USE_XRC=1").qps_a_rank(&STACK), 2 * 6 + 1);
        assert_eq!(TestJob::new(32, 8).qps_a_rank(&STACK), 31);
    }

    #[test]
    fn the_users_blocking_pins_the_stack() {
        let offer = TestJob::new(1200, 200)
            .with("VIADEV_USE_BLOCKING=1")
            .offer(&STACK);
        assert_eq!(offer.pinned_by.unwrap(), "VIADEV_USE_BLOCKING=1");
    }
}
