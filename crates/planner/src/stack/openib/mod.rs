//! Open MPI's btl/openib, 1.x to 4.1. It makes one QP for each receive queue and peer.

mod model;
pub mod receive_queues;
mod remedies;
mod validity;
mod variables;

use super::declaration::Stack;
use super::facts::JobFacts;
use super::offer::{Configuration, Offer};
use super::{mxm, ucx};
use crate::driver::Driver;
use crate::env::Variable;
use crate::program::{Component, Feature, Mpi};
use crate::transport::Transport;
use crate::version::Version;
use receive_queues::Queue;
use variables::{PML, RECEIVE_QUEUES};

pub const STACK: Stack = Stack {
    name: "openib",
    mpis: &[Mpi::OpenMpi],
    may_be_used,
    offer,
    setting_prefixes: &[
        "OMPI_MCA_btl",
        "OMPI_MCA_coll",
        "OMPI_MCA_mtl",
        "OMPI_MCA_opal_common_",
        "OMPI_MCA_osc",
        "OMPI_MCA_pml",
        "PRTE_LAUNCHED",
    ],
    device_variables: &[
        "OMPI_MCA_btl_openib_if_include",
        "OMPI_MCA_btl_openib_if_exclude",
    ],
    device_includes_port: true,
    affinity_variables: &[],
    is_over_libfabric: false,
};

const LARGER_QUEUES: &str = "S,2048,1024,1008,64:S,12288,1024,1008,64:S,65536,1024,1008,64";
const XRC_QUEUES: &str =
    "X,128,256,192,128:X,2048,256,128,32:X,12288,256,128,32:X,65536,256,128,32";

fn may_be_used(facts: &JobFacts) -> bool {
    // Open MPI 5, whose launcher sets this variable, has no openib.
    if facts.program.mpi == Mpi::Unknown && facts.settings.env.has("PRTE_LAUNCHED") {
        return false;
    }
    // EFA has no RC.
    if facts.fabric.driver == Some(Driver::Efa) {
        return false;
    }
    // Open MPI 4 leaves InfiniBand to UCX unless it is told otherwise.
    let is_version_4 = facts
        .version_of(Mpi::OpenMpi)
        .is_some_and(|version| version.major >= 4);
    let allows_infiniband = facts.settings.switch("OMPI_MCA_btl_openib_allow_ib") == Some(true);
    if is_version_4 && !allows_infiniband && !facts.fabric.is_ethernet {
        return false;
    }
    facts.open_mpi_may_use(Component::BtlOpenib) && facts.open_mpi_may_use(Component::PmlOb1)
}

fn offer(facts: &JobFacts) -> Offer {
    let mut offer = Offer {
        pinned_by: facts.settings.describe(RECEIVE_QUEUES),
        ..Offer::default()
    };
    let queues = queues_in_force(facts, &mut offer);
    offer.current = model::configuration(&queues, variables::users_bound(facts), facts);

    // X queues that the user has are theirs to keep, so fewer of any kind is a low risk.
    for remedy in remedies::ladder(&queues, facts) {
        offer.alternatives.push(Configuration {
            is_low_risk: true,
            ..remedy
        });
    }
    let obstacle_to_xrc = validity::obstacle_to_xrc(facts);
    if let Some(reason) = obstacle_to_xrc {
        offer.lacks(Transport::Xrc, reason);
    }
    if offer.current.transport == Transport::Xrc {
        offer
            .alternatives
            .extend(remedies::ladder(&default_queues(facts), facts));
    } else if obstacle_to_xrc.is_none() {
        offer
            .alternatives
            .extend(remedies::ladder(&built_in(XRC_QUEUES), facts));
    }

    if can_switch_to_yalla(facts) {
        offer
            .alternatives
            .push(under_pml("yalla", mxm::datagrams(facts)));
    } else {
        offer.lacks(Transport::Ud, "it needs Open MPI's pml/yalla");
    }
    if surely_has(Component::PmlUcx, facts) {
        offer.alternatives.push(Configuration {
            is_low_risk: false,
            is_other_stack: true,
            drawback: "leaves openib, and needs an Open MPI built with UCX",
            ..under_pml("ucx", ucx::large_job(facts))
        });
    }
    offer
}

/// The user's queues if they can be read, else the library's. Notes any fault in `offer`.
fn queues_in_force(facts: &JobFacts, offer: &mut Offer) -> Vec<Queue> {
    let (Some(value), Some(setting)) = (facts.settings.get(RECEIVE_QUEUES), &offer.pinned_by)
    else {
        return default_queues(facts);
    };
    match receive_queues::parse(value) {
        Ok(queues) => {
            if let Err(fault) = validity::check(&queues, facts) {
                offer
                    .problems
                    .push(format!("{setting} is invalid: {fault}"));
            }
            queues
        }
        Err(fault) => {
            offer
                .problems
                .push(format!("{setting} is invalid: {fault}"));
            default_queues(facts)
        }
    }
}

fn default_queues(facts: &JobFacts) -> Vec<Queue> {
    const CHELSIO_AND_QLOGIC: [u32; 2] = [0x1425, 0x1077];
    const BROADCOM_NETEFFECT_AND_NETXEN: [u32; 5] = [0x14e4, 0x1678, 0x1255, 0x1b21, 0x4040];
    // Open MPI's table of devices gives these Ethernet adapters queues of their own.
    if facts.fabric.is_ethernet
        && let Some(vendor) = facts.fabric.vendor
    {
        if CHELSIO_AND_QLOGIC.contains(&vendor) {
            return built_in("P,65536,64");
        }
        if BROADCOM_NETEFFECT_AND_NETXEN.contains(&vendor) {
            return built_in("P,65536,256,192,128");
        }
    }
    let is_version_1 = facts
        .version_of(Mpi::OpenMpi)
        .is_some_and(|version| version.major < 2);
    let first_kind = if is_version_1 { 'P' } else { 'S' };
    built_in(&format!("{first_kind},128,256,192,128:{LARGER_QUEUES}"))
}

fn built_in(queues: &str) -> Vec<Queue> {
    receive_queues::parse(queues).expect("the queues in this file are valid")
}

/// Naming a component that is not there is fatal, so for a script `--stack` must vouch for it.
fn surely_has(component: Component, facts: &JobFacts) -> bool {
    if facts.program.mpi == Mpi::OpenMpi {
        return facts.program.has(Feature::Component(component));
    }
    facts.stated.is_some()
}

fn can_switch_to_yalla(facts: &JobFacts) -> bool {
    let is_too_old = facts
        .version_of(Mpi::OpenMpi)
        .is_some_and(|version| version < Version::new(1, 10, 0));
    surely_has(Component::PmlYalla, facts) && !is_too_old && !facts.fabric.is_ethernet
}

fn under_pml(pml: &str, mut configuration: Configuration) -> Configuration {
    configuration.variables.insert(0, Variable::new(PML, pml));
    configuration
}

#[cfg(test)]
mod tests {
    use super::super::testing::TestJob;
    use super::*;
    use crate::cost::MIB;

    fn job(version: &str) -> TestJob {
        let components = [Component::BtlOpenib, Component::PmlOb1].map(Feature::Component);
        TestJob::new(3584, 28).linked_to(Mpi::OpenMpi, version, &components)
    }

    fn with_queues(queues: &str) -> TestJob {
        job("1.10").with(&format!("{RECEIVE_QUEUES}={queues}"))
    }

    #[test]
    fn each_queue_takes_a_qp_for_each_remote_peer_and_one_for_the_rank_itself() {
        assert_eq!(job("1.10").demand(&STACK).qps, 398_412);
        assert_eq!(with_queues("S,65536,256").qps_a_rank(&STACK), 3557 + 1);
        assert_eq!(with_queues(XRC_QUEUES).qps_a_rank(&STACK), 2 * 128 + 1);
    }

    #[test]
    fn only_per_peer_queues_take_memory_for_each_peer() {
        let mib_a_rank = |queues| with_queues(queues).demand(&STACK).memory / 28 / MIB;
        assert_eq!(mib_a_rank("S,65536,64"), 8);
        assert_eq!(mib_a_rank("P,65536,64"), 15_143);
    }

    #[test]
    fn the_smallest_queues_go_first() {
        let changes = job("3.1").low_risk_changes(&STACK);
        assert_eq!(changes[1], format!("{RECEIVE_QUEUES}={LARGER_QUEUES}"));
        assert_eq!(
            changes[2],
            format!("{RECEIVE_QUEUES}=S,12288,1024,1008,64:S,65536,1024,1008,64")
        );
    }

    #[test]
    fn version_4_uses_it_on_infiniband_only_when_told_to() {
        assert!(may_be_used(&job("3.1").facts()));
        assert!(!may_be_used(&job("4.1").facts()));
        assert!(may_be_used(
            &job("4.1").with("OMPI_MCA_btl_openib_allow_ib=1").facts()
        ));
    }

    #[test]
    fn queues_that_the_library_would_reject_are_a_problem() {
        let problems = with_queues("S,2048,256").offer(&STACK).problems;
        assert!(problems[0].ends_with("the last queue must hold 65536 bytes"));
    }
}
