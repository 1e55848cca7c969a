//! PSM3. It has no hardware contexts: a UD QP for each rank, and under PSM3_RDMA=2 or 3 an RC QP
//! for each peer.

use crate::cost::{Formula, MIB, Model, Opens, Per};
use crate::env::Variable;
use crate::stack::facts::JobFacts;
use crate::stack::offer::{Configuration, Offer};
use crate::transport::Transport;

pub const RDMA: &str = "PSM3_RDMA";

pub fn offer(facts: &JobFacts) -> Offer {
    let ud = Configuration {
        label: "UD".into(),
        transport: Transport::Ud,
        variables: vec![Variable::new(RDMA, 0)],
        model: model(facts, Formula::fixed(1)),
        drawback: "no RDMA, so large messages are slower",
        ..Configuration::default()
    };
    let rc = Configuration {
        label: "UD and RC".into(),
        transport: Transport::Rc,
        variables: vec![Variable::new(RDMA, 2)],
        model: model(facts, Formula::fixed(1).plus(1, Per::RemotePeer)),
        drawback: "a queue pair for each peer",
        ..Configuration::default()
    };
    let pinned_by = facts.settings.describe(RDMA);
    if facts.settings.number(RDMA).is_some_and(|level| level >= 2) {
        return Offer::of_two(rc, ud, pinned_by);
    }
    Offer::of_two(ud, rc, pinned_by)
}

fn model(facts: &JobFacts, qps: Formula) -> Model {
    let endpoints_on_a_port = facts
        .settings
        .number("PSM3_QP_PER_NIC")
        .unwrap_or(1)
        .clamp(1, 32);
    let for_one_endpoint = Model {
        qps,
        other_objects: Formula::fixed(8).plus(1, Per::Node),
        memory: Formula::fixed(48 * MIB),
        opens: Opens::PLAIN_VERBS,
        ..Model::default()
    };
    for_one_endpoint.times(endpoints_on_a_port * facts.fabric.rails)
}

#[cfg(test)]
mod tests {
    use crate::stack::libfabric::PSM3 as STACK;
    use crate::stack::testing::TestJob;

    #[test]
    fn only_rdma_level_2_and_above_connects_to_each_peer() {
        let qps_with = |settings| TestJob::new(64, 8).with(settings).qps_a_rank(&STACK);
        assert_eq!(qps_with("PSM3_RDMA=1"), 1);
        assert_eq!(qps_with("PSM3_RDMA=2"), 56 + 1);
        assert_eq!(qps_with("PSM3_RDMA=3 PSM3_QP_PER_NIC=2"), 2 * (56 + 1));
    }

    #[test]
    fn it_is_planned_only_once_it_is_asked_for() {
        assert!(!(STACK.may_be_used)(&TestJob::new(64, 8).facts()));
        assert!((STACK.may_be_used)(
            &TestJob::new(64, 8).with("FI_PROVIDER=psm3").facts()
        ));
    }
}
