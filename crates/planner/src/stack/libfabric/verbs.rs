//! libfabric's verbs provider. Under rxm it has a QP for each peer, and memory runs out long before
//! QPs do.

use super::provider::{self, providers};
use crate::cost::{Formula, KIB, MIB, Model, Opens, Per};
use crate::env::Variable;
use crate::program::{Feature, Mpi};
use crate::stack::facts::JobFacts;
use crate::stack::offer::{Configuration, Hazard, Library, Offer};
use crate::transport::Transport;

const USE_SRX: &str = "FI_OFI_RXM_USE_SRX";
const BUFFER_SIZE: &str = "FI_OFI_RXM_BUFFER_SIZE";
pub const RECEIVE_BUFFERS: &str = "FI_OFI_RXM_MSG_RX_SIZE";
const RXD_MAX_PEERS: &str = "FI_OFI_RXD_MAX_PEERS";
pub const PREFER_XRC: &str = "FI_VERBS_PREFER_XRC";
pub const XRC_DOMAIN_FILE: &str = "FI_VERBS_XRCD_FILENAME";

/// How many receive buffers rxm posts by default: for each peer, or once if they are shared.
const BUFFERS_FOR_A_PEER: u64 = 128;
const SHARED_BUFFERS: u64 = 4096;

pub fn offer(facts: &JobFacts) -> Offer {
    let mut offer = Offer::new(current(facts));
    // Shared receives alone do not lead back from UD or XRC.
    if offer.current.transport == Transport::Rc {
        offer.alternatives.push(shared_receives(facts));
        offer.alternatives.push(small_buffers(facts));
    }
    if may_have_xrc(facts) {
        offer.alternatives.push(xrc(facts));
    } else {
        offer.lacks(Transport::Xrc, "the adapter lacks it");
    }
    if facts.is_intel_mpi() {
        offer.lacks(Transport::Ud, "Intel's libfabric has no rxd");
    } else {
        offer.alternatives.push(datagrams(facts));
    }
    offer
}

fn current(facts: &JobFacts) -> Configuration {
    if providers(facts).is_some_and(|list| list.contains("ofi_rxd") && !list.starts_with('^')) {
        return datagrams(facts);
    }
    if !shares_receives(facts) {
        return receives_for_each_peer(facts);
    }
    if may_have_xrc(facts) && facts.settings.switch(PREFER_XRC) == Some(true) {
        return xrc(facts);
    }
    shared_receives(facts)
}

pub fn shares_receives(facts: &JobFacts) -> bool {
    let by_default = facts.is_intel_mpi() || facts.program.has(Feature::Mverbs);
    facts.settings.switch(USE_SRX).unwrap_or(by_default)
}

fn may_have_xrc(facts: &JobFacts) -> bool {
    facts.fabric.has_xrc != Some(false)
}

fn receives_for_each_peer(facts: &JobFacts) -> Configuration {
    let memory = connections(facts).times(posted_bytes(facts, BUFFERS_FOR_A_PEER));
    Configuration {
        label: "rxm with receive buffers for each peer".into(),
        model: model(facts, connections(facts), memory),
        library: Some(Library::Rxm),
        ..Configuration::default()
    }
}

fn shared_receives(facts: &JobFacts) -> Configuration {
    let memory = Formula::fixed(shared_bytes(facts));
    Configuration {
        label: "rxm with shared receives".into(),
        variables: vec![Variable::new(USE_SRX, 1)],
        model: model(facts, connections(facts), memory),
        library: Some(Library::Rxm),
        is_low_risk: true,
        hazard: Some(Hazard::SharedReceives),
        drawback: "costs more memory below 32 peers, and saves no queue pair",
        ..Configuration::default()
    }
}

/// rxm registers 1,024 buffers at a time, so only their size can take a rank below 32 MiB. A peer
/// must have the same size.
fn small_buffers(facts: &JobFacts) -> Configuration {
    let variables = vec![Variable::new(USE_SRX, 1), Variable::new(BUFFER_SIZE, 4096)];
    Configuration {
        label: "rxm with shared receives of 4 KiB".into(),
        drawback: "messages above 4 KiB take more steps",
        variables: variables.clone(),
        ..shared_receives(&facts.trying(&variables))
    }
}

fn xrc(facts: &JobFacts) -> Configuration {
    let memory = Formula::fixed(shared_bytes(facts));
    Configuration {
        label: "rxm over XRC".into(),
        transport: Transport::Xrc,
        hazard: Some(Hazard::SharedReceives),
        variables: vec![Variable::new(USE_SRX, 1), Variable::new(PREFER_XRC, 1)],
        model: model(facts, Formula::of(2, Per::Node), memory),
        drawback: "every node must have XRC, or it silently falls back to RC",
        ..Configuration::default()
    }
}

fn datagrams(facts: &JobFacts) -> Configuration {
    const RXD: &str = "verbs;ofi_rxd";
    let mut variables = vec![Variable::new(provider::VARIABLE, RXD)];
    if facts.ranks > facts.settings.number(RXD_MAX_PEERS).unwrap_or(1024) {
        variables.push(Variable::new(RXD_MAX_PEERS, facts.ranks));
    }
    for name in provider::OPEN_MPI_VARIABLES {
        if facts.settings.has(name) {
            variables.push(Variable::new(name, RXD));
        }
    }
    Configuration {
        label: "rxd (UD)".into(),
        transport: Transport::Ud,
        variables,
        model: model(facts, Formula::fixed(1), Formula::fixed(16 * MIB)),
        drawback: "lightly tested upstream, and slow",
        ..Configuration::default()
    }
}

/// MPICH and Intel MPI have shared memory of their own. Open MPI's mtl connects to every rank, and
/// twice to itself.
fn connections(facts: &JobFacts) -> Formula {
    match facts.program.mpi {
        Mpi::Mpich => Formula::of(1, Per::RemotePeer),
        Mpi::Intel => Formula::of(1, Per::RemotePeer).plus(2, Per::LoneRank),
        _ => Formula::fixed(2)
            .plus(1, Per::RemotePeer)
            .plus(1, Per::LocalPeer),
    }
}

fn buffer_size(facts: &JobFacts) -> u64 {
    let default = if facts.is_intel_mpi() {
        32 * KIB
    } else {
        16 * KIB
    };
    facts
        .settings
        .number(BUFFER_SIZE)
        .unwrap_or(default)
        .min(1 << 30)
}

fn shared_bytes(facts: &JobFacts) -> u64 {
    // Intel MPI was seen to post fewer at this size.
    if facts.is_intel_mpi() && facts.ranks >= 4096 {
        return posted_bytes(facts, 512);
    }
    posted_bytes(facts, SHARED_BUFFERS)
}

fn posted_bytes(facts: &JobFacts, default_buffers: u64) -> u64 {
    let buffers = facts
        .settings
        .number(RECEIVE_BUFFERS)
        .unwrap_or(default_buffers);
    buffers.min(1 << 20) * buffer_size(facts)
}

fn model(facts: &JobFacts, qps: Formula, receive_memory: Formula) -> Model {
    const BUFFERS_AT_START: u64 = 2048;
    let memory = receive_memory.plus(BUFFERS_AT_START * buffer_size(facts), Per::Rank);
    Model {
        qps,
        other_objects: Formula::fixed(16),
        memory,
        opens: Opens::PLAIN_VERBS,
        connects: facts.on_demand(),
        ..Model::default()
    }
    .times(facts.fabric.rails)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stack::libfabric::STACK;
    use crate::stack::testing::TestJob;

    fn mpich() -> TestJob {
        TestJob::new(101, 1).linked_to(Mpi::Mpich, "5.0", &[])
    }

    #[test]
    fn open_mpi_connects_to_more_ranks_than_mpich() {
        let job = |mpi| TestJob::new(4, 2).linked_to(mpi, "", &[]);
        assert_eq!(job(Mpi::Mpich).qps_a_rank(&STACK), 2);
        assert_eq!(job(Mpi::OpenMpi).qps_a_rank(&STACK), 5);
    }

    #[test]
    fn shared_receives_save_two_mib_for_each_peer_and_no_qp() {
        let separate = mpich().demand(&STACK);
        let shared = mpich().with("FI_OFI_RXM_USE_SRX=1").demand(&STACK);
        assert_eq!((separate.qps, separate.memory / MIB), (100, 32 + 200));
        assert_eq!((shared.qps, shared.memory / MIB), (100, 32 + 64));
        assert_eq!(mpich().low_risk_changes(&STACK)[0], "FI_OFI_RXM_USE_SRX=1");
    }

    #[test]
    fn a_job_on_rxd_has_one_qp_and_is_not_led_back_to_rc() {
        let job = mpich().with("FI_PROVIDER=verbs;ofi_rxd");
        assert_eq!(job.qps_a_rank(&STACK), 1);
        assert!(!job.offer(&STACK).transports().contains(&Transport::Rc));
    }
}
