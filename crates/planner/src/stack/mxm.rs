//! Open MPI's pml/yalla over MXM, 1.10 to 4.1. MXM is closed, so its figures are allowances, not
//! measurements.

use super::declaration::Stack;
use super::facts::JobFacts;
use super::offer::{Configuration, Offer};
use crate::cost::{Formula, MIB, Model, Opens, Per};
use crate::env::Variable;
use crate::program::{Component, Mpi};
use crate::transport::Transport;
use crate::user_settings::admits;

pub const STACK: Stack = Stack {
    name: "mxm",
    mpis: &[Mpi::OpenMpi],
    may_be_used,
    offer,
    setting_prefixes: &["MXM_"],
    device_variables: &["MXM_RDMA_PORTS"],
    device_includes_port: true,
    affinity_variables: &[],
    is_over_libfabric: false,
};

const TLS: &str = "MXM_TLS";

fn may_be_used(facts: &JobFacts) -> bool {
    facts.program.mpi == Mpi::OpenMpi && facts.open_mpi_may_use(Component::PmlYalla)
}

fn offer(facts: &JobFacts) -> Offer {
    let pinned_by = facts.settings.describe(TLS);
    if facts.settings.has(TLS) && admits(facts.settings.get(TLS), &["rc"]) {
        return Offer::of_two(connections(facts), datagrams(facts), pinned_by);
    }
    Offer::of_two(datagrams(facts), connections(facts), pinned_by)
}

/// MXM's default transport.
pub fn datagrams(facts: &JobFacts) -> Configuration {
    Configuration {
        label: "yalla (MXM over UD)".into(),
        transport: Transport::Ud,
        variables: vec![select(Transport::Ud, facts)],
        model: model(Formula::fixed(2)),
        drawback: "needs Mellanox's closed MXM library; slower for large messages",
        ..Configuration::default()
    }
}

fn connections(facts: &JobFacts) -> Configuration {
    Configuration {
        label: "yalla (MXM over RC)".into(),
        variables: vec![select(Transport::Rc, facts)],
        model: model(Formula::fixed(2).plus(1, Per::RemotePeer)),
        drawback: "a queue pair for each peer",
        ..Configuration::default()
    }
}

/// The user's list, or MXM's own, with `transport` in place of the verbs transports in it.
fn select(transport: Transport, facts: &JobFacts) -> Variable {
    let list = facts.settings.get(TLS).unwrap_or("self,shm");
    let mut entries: Vec<&str> = list.split(',').collect();
    entries.retain(|entry| !["rc", "dc", "ud"].contains(&entry.trim()));
    entries.push(transport.name());
    Variable::new(TLS, entries.join(","))
}

fn model(qps: Formula) -> Model {
    Model {
        qps,
        other_objects: Formula::fixed(16),
        memory: Formula::fixed(64 * MIB),
        opens: Opens::PLAIN_VERBS,
        ..Model::default()
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{TestJob, variables_of};
    use super::*;

    #[test]
    fn it_is_on_ud_unless_the_user_names_rc() {
        assert_eq!(TestJob::new(64, 8).qps_a_rank(&STACK), 2);
        let on_rc = TestJob::new(64, 8).with("MXM_TLS=rc,self");
        assert_eq!(on_rc.qps_a_rank(&STACK), 56 + 2);
        assert_eq!(
            variables_of(&on_rc.offer(&STACK).alternatives[0]),
            "MXM_TLS=self,ud"
        );
    }
}
