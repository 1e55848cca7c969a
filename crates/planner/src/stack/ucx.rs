//! UCX, under any MPI. It uses RC, a QP for each peer, until it expects more peers than RC's
//! threshold.

use super::declaration::Stack;
use super::facts::JobFacts;
use super::offer::{Configuration, Hazard, Offer};
use super::ucx_tls::{self, Allowed};
use crate::cost::{Formula, KIB, MIB, Model, Per};
use crate::env::Variable;
use crate::fabric::ASSUMED_QPS;
use crate::program::{Component, Feature, Mpi, Netmod};
use crate::transport::Transport;

pub const STACK: Stack = Stack {
    name: "ucx",
    may_be_used,
    offer,
    setting_prefixes: &["UCX_", "MPIR_CVAR_CH4_", "MVP_CH4_"],
    device_variables: &[DEVICES],
    device_includes_port: true,
    affinity_variables: &[],
    is_over_libfabric: false,
};

pub const TLS: &str = "UCX_TLS";
pub const DEVICES: &str = "UCX_NET_DEVICES";
const NUM_EPS: &str = "UCX_NUM_EPS";
const WARN_INVALID: &str = "UCX_WARN_INVALID_CONFIG";
/// The names under which a user can set RC's threshold, the most specific first.
const THRESHOLDS: [&str; 4] = [
    "UCX_RC_MLX5_MAX_NUM_EPS",
    "UCX_RC_VERBS_MAX_NUM_EPS",
    "UCX_RC_MAX_NUM_EPS",
    "UCX_IB_MAX_NUM_EPS",
];
const DEFAULT_THRESHOLD: u64 = 256;

fn may_be_used(facts: &JobFacts) -> bool {
    let is_built_in = match facts.program.mpi {
        Mpi::OpenMpi => facts.open_mpi_may_use(Component::PmlUcx),
        Mpi::Mpich => facts.netmod_is(Netmod::Ucx),
        Mpi::Unknown if facts.launcher_belongs_to(Mpi::OpenMpi) => {
            facts.open_mpi_may_use(Component::PmlUcx)
        }
        Mpi::Unknown => {
            facts.launcher_can_start(Mpi::Mpich) && !facts.settings.env.has("I_MPI_HYDRA_UUID")
        }
        Mpi::Intel | Mpi::Mvapich1 | Mpi::Mvapich2 => false,
    };
    let allowed = Allowed::by(facts.settings.get(TLS));
    is_built_in && (allowed.rc || allowed.dc || allowed.ud)
}

fn offer(facts: &JobFacts) -> Offer {
    offer_under(facts, facts.settings.get(TLS))
}

/// `list` is the list of transports in force.
pub fn offer_under(facts: &JobFacts, list: Option<&str>) -> Offer {
    let allowed = Allowed::by(list);
    let has_only_rc = !allowed.dc && !allowed.ud;
    let uses_rc = allowed.rc && (has_only_rc || !is_past_threshold(facts));

    let mut offer = Offer::new(if uses_rc { rc(facts) } else { large_job(facts) });
    offer.alternatives.push(Configuration {
        variables: select_rc(list, facts),
        ..rc(facts)
    });
    offer.alternatives.push(Configuration {
        variables: select(Transport::Ud, list, facts),
        ..ud(facts)
    });
    if facts.fabric.has_dc == Some(false) {
        offer.lacks(
            Transport::Dc,
            "it needs a Connect-IB or later Mellanox adapter",
        );
    } else {
        offer.alternatives.push(Configuration {
            variables: select(Transport::Dc, list, facts),
            ..dc(facts)
        });
    }
    if uses_rc {
        offer.alternatives.push(large_job(facts));
    }
    // Under a list such as `rc,sm,self`, or a threshold of the user's, `large_job` changes nothing.
    let pinning_variable = if has_only_rc {
        Some(TLS)
    } else {
        users_threshold(facts)
    };
    offer.pinned_by = pinning_variable.and_then(|name| facts.settings.describe(name));
    offer
}

/// The name under which the user has set RC's threshold.
fn users_threshold(facts: &JobFacts) -> Option<&'static str> {
    THRESHOLDS.into_iter().find(|name| facts.settings.has(name))
}

fn is_past_threshold(facts: &JobFacts) -> bool {
    let threshold = match users_threshold(facts) {
        // What is not a number is `inf`.
        Some(name) => facts.settings.number(name).unwrap_or(u64::MAX),
        None => DEFAULT_THRESHOLD,
    };
    expected_peers(facts) > threshold
}

fn expected_peers(facts: &JobFacts) -> u64 {
    if let Some(peers) = facts.settings.number(NUM_EPS) {
        return peers;
    }
    // Open MPI tells UCX the job's size only from 3.0.
    let program = facts.program;
    if program.mpi == Mpi::OpenMpi && program.version.is_some_and(|version| version.major < 3) {
        return 1;
    }
    facts.ranks
}

/// UCX picks DC if the adapter has it, else UD, and keeps its shared-memory and GPU transports.
pub fn large_job(facts: &JobFacts) -> Configuration {
    let picked = if large_job_may_pick_dc(facts) {
        dc(facts)
    } else {
        ud(facts)
    };
    Configuration {
        label: "UCX's large-job mode (DC or UD)".into(),
        transport: Transport::Auto,
        variables: vec![Variable::new(NUM_EPS, DEFAULT_THRESHOLD + 1)],
        is_low_risk: true,
        // An adapter that should have DC may have it switched off.
        hazard: Some(Hazard::Datagrams),
        ..picked
    }
}

fn large_job_may_pick_dc(facts: &JobFacts) -> bool {
    let allowed = Allowed::by(facts.settings.get(TLS));
    if allowed.dc != allowed.ud {
        return allowed.dc;
    }
    let fabric = facts.fabric;
    match fabric.has_dc {
        Some(has_dc) if fabric.is_described => has_dc,
        // Unless all ranks were told of the adapter, any large one is costed with DC.
        _ => fabric.limits.qps.min(fabric.limits.objects) >= ASSUMED_QPS,
    }
}

/// The variables that move UCX from `list` to one transport.
fn select(transport: Transport, list: Option<&str>, facts: &JobFacts) -> Vec<Variable> {
    let allows_all = list.is_none_or(|list| list == "all");
    let must_spell_out_all = allows_all && facts.program.has(Feature::UcxWithoutExclusions);
    let list = if must_spell_out_all {
        Some(ucx_tls::EVERYTHING_BEFORE_1_11)
    } else {
        list
    };
    let value = ucx_tls::select(transport, list);

    // Each rank would warn on stdout of a name that its node lacks. A user who names devices needs
    // that warning.
    let may_name_absent_transports = must_spell_out_all || value.starts_with('^');
    let mut variables = vec![Variable::new(TLS, value)];
    if may_name_absent_transports && !facts.settings.has_any(&[WARN_INVALID, DEVICES]) {
        variables.push(Variable::new(WARN_INVALID, "n"));
    }
    variables
}

fn select_rc(list: Option<&str>, facts: &JobFacts) -> Vec<Variable> {
    let mut variables = select(Transport::Rc, list, facts);
    // Exclusions leave UD in, since RC connects over it. UCX would prefer it for this many peers,
    // and even at the threshold it sends small messages that way.
    let is_by_exclusion = variables
        .iter()
        .any(|variable| variable.value.starts_with('^'));
    if is_by_exclusion && is_past_threshold(facts) {
        variables.push(Variable::new(NUM_EPS, 1));
    }
    variables
}

fn rc(facts: &JobFacts) -> Configuration {
    const SEND_QUEUE: u64 = 16 * KIB;
    let rails = facts.fabric.rails;
    let rc_qps = connections(facts).times(lanes(facts));
    Configuration {
        label: "RC".into(),
        model: Model {
            // Each rail also has a UD QP, over which RC connects.
            qps: rc_qps.clone().plus(rails, Per::Rank),
            other_objects: Formula::fixed(11).plus(1, Per::Node).times(rails),
            memory: rc_qps.times(SEND_QUEUE).plus(rails * 75 * MIB, Per::Rank),
        },
        drawback: "a queue pair for each peer",
        ..Configuration::default()
    }
}

/// Measured: UCX 1.13 connects a rank to every rank and to itself. 1.20 leaves out the rank itself,
/// and under Open MPI 5 the other ranks on its node.
fn connections(facts: &JobFacts) -> Formula {
    let program = facts.program;
    let is_recent =
        matches!(program.mpi, Mpi::OpenMpi | Mpi::Mpich) && program.has(Feature::RecentUcx);
    let is_open_mpi_5 =
        program.mpi == Mpi::OpenMpi && program.version.is_some_and(|version| version.major >= 5);
    let remote = Formula::of(1, Per::RemotePeer);
    if !is_recent {
        remote.plus(1, Per::LocalPeer).plus(1, Per::Rank)
    } else if is_open_mpi_5 {
        remote
    } else {
        remote.plus(1, Per::LocalPeer)
    }
}

/// The QPs that one connection takes.
fn lanes(facts: &JobFacts) -> u64 {
    let number = |name, default| facts.settings.number(name).unwrap_or(default).clamp(1, 64);
    let most_rails = number("UCX_MAX_RNDV_RAILS", 2).max(number("UCX_MAX_EAGER_RAILS", 1));
    number("UCX_IB_NUM_PATHS", 1) * facts.fabric.rails.min(most_rails)
}

fn dc(facts: &JobFacts) -> Configuration {
    const INITIATORS: u64 = 32;
    Configuration {
        label: "DC".into(),
        transport: Transport::Dc,
        model: connectionless_model(facts, INITIATORS + 4, 66 * MIB),
        drawback: "slightly higher latency than RC; needs an mlx5 adapter",
        ..Configuration::default()
    }
}

fn ud(facts: &JobFacts) -> Configuration {
    Configuration {
        label: "UD".into(),
        transport: Transport::Ud,
        model: connectionless_model(facts, 1, 33 * MIB),
        drawback: "no RDMA, so large messages are slower",
        ..Configuration::default()
    }
}

fn connectionless_model(facts: &JobFacts, qps: u64, memory: u64) -> Model {
    let for_one_rail = Model {
        qps: Formula::fixed(qps),
        other_objects: Formula::fixed(8).plus(1, Per::Node),
        memory: Formula::fixed(memory),
    };
    for_one_rail.times(facts.fabric.rails)
}

#[cfg(test)]
mod tests {
    use super::super::testing::TestJob;
    use super::*;

    #[test]
    fn each_release_connects_to_the_ranks_that_were_measured() {
        let qps = |mpi, version, features| {
            TestJob::new(6, 3)
                .linked_to(mpi, version, features)
                .qps_a_rank(&STACK)
        };
        assert_eq!(qps(Mpi::Mpich, "4.0", &[]), 6 + 1);
        assert_eq!(qps(Mpi::Mpich, "5.0", &[Feature::RecentUcx]), 5 + 1);
        assert_eq!(qps(Mpi::OpenMpi, "5.0", &[Feature::RecentUcx]), 3 + 1);
    }

    #[test]
    fn it_leaves_rc_above_256_ranks_if_it_knows_of_them() {
        assert_eq!(TestJob::new(256, 16).qps_a_rank(&STACK), 257);
        assert_eq!(TestJob::new(272, 16).qps_a_rank(&STACK), 36);
        let never_told = TestJob::new(272, 16).linked_to(Mpi::OpenMpi, "2.1", &[]);
        assert_eq!(never_told.qps_a_rank(&STACK), 273);
        assert_eq!(never_told.low_risk_changes(&STACK), ["UCX_NUM_EPS=257"]);
    }

    #[test]
    fn a_list_or_a_threshold_of_the_users_pins_it_to_rc() {
        for setting in ["UCX_TLS=rc,sm", "UCX_RC_MAX_NUM_EPS=inf"] {
            let offer = TestJob::new(4096, 16).with(setting).offer(&STACK);
            assert_eq!(offer.current.transport, Transport::Rc);
            assert_eq!(offer.pinned_by.unwrap(), setting);
        }
    }

    #[test]
    fn paths_multiply_the_rc_qps() {
        let job = TestJob::new(6, 3).with("UCX_IB_NUM_PATHS=2");
        assert_eq!(job.qps_a_rank(&STACK), 2 * 6 + 1);
    }
}
