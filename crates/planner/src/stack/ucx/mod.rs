//! UCX, under any MPI. It uses RC, a QP for each peer, until it expects many peers.

mod carrier;
mod mlx5;
mod ordering;
mod plain_verbs;
mod pools;
mod rank;
pub mod savings;
mod settings;
#[cfg(test)]
mod tests;
mod tls;

pub use settings::{DEVICES, RELAXED_ORDERING, RENDEZVOUS_RAILS, TLS, release};

use super::declaration::Stack;
use super::facts::JobFacts;
use super::offer::{Configuration, Hazard, Interfaces, Library, Offer};
use crate::driver::Driver;
use crate::env::Variable;
use crate::program::{Component, Feature, Mpi, Netmod};
use crate::transport::Transport;
use carrier::DEFAULT_THRESHOLD;
use settings::NUM_EPS;
use tls::Allowed;

pub const STACK: Stack = Stack {
    name: "ucx",
    mpis: &[Mpi::OpenMpi, Mpi::Mpich],
    may_be_used,
    offer,
    setting_prefixes: &[
        "UCX_",
        "MPI_UCX_",
        "MPICH_CH4_",
        "MPIR_CVAR_CH4_",
        "MPIR_PARAM_CH4_",
        "MVP_CH4_",
    ],
    device_variables: &[DEVICES, "MPI_UCX_NET_DEVICES"],
    device_includes_port: true,
    affinity_variables: &[],
    is_over_libfabric: false,
};

const WARN_INVALID: &str = "UCX_WARN_INVALID_CONFIG";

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
    is_built_in && Allowed::by(settings::value(facts, TLS)).has_any()
}

fn offer(facts: &JobFacts) -> Offer {
    offer_under(facts, settings::value(facts, TLS))
}

/// `list` is the list of transports in force.
pub fn offer_under(facts: &JobFacts, list: Option<&str>) -> Offer {
    let allowed = available(list, facts);
    let mut offer = Offer::new(as_it_is(list, facts));
    offer.uncosted = settings::uncosted(facts);
    if !facts.needs_alternatives {
        return offer;
    }

    let carrier = carrier::for_peers(carrier::expected_peers(facts), allowed, facts);
    if carrier == Transport::Rc && (allowed.dc || allowed.ud) {
        offer.alternatives.push(large_job_under(list, facts));
    }
    if allowed.dc && allowed.ud {
        offer.alternatives.push(large_job_without_dc(list, facts));
    }
    for transport in [Transport::Rc, Transport::Dc, Transport::Ud] {
        match obstacle_to(transport, list, facts) {
            Some(reason) => offer.lacks(transport, reason),
            None => offer.alternatives.push(forced(transport, list, facts)),
        }
    }

    // Under a list such as `rc,sm,self`, or a threshold of the user's, large-job mode changes nothing.
    if !allowed.dc && !allowed.ud {
        offer.pinned_by = facts
            .settings
            .describe(&settings::name_in_force(facts, TLS));
    } else if carrier::most_peers_on_rc(allowed, facts) > DEFAULT_THRESHOLD {
        offer.pinned_by =
            carrier::users_threshold(facts).and_then(|name| facts.settings.describe(name));
    }
    offer
}

fn obstacle_to(transport: Transport, list: Option<&str>, facts: &JobFacts) -> Option<&'static str> {
    let fabric = facts.fabric;
    if transport == Transport::Rc && fabric.driver == Some(Driver::Efa) {
        return Some("EFA has none");
    }
    if transport != Transport::Dc || fabric.has_dc != Some(false) {
        return None;
    }
    if fabric.driver != Some(Driver::Mlx5) {
        return Some("the adapter lacks it");
    }
    if dc_falls_back_to_ud(list, facts) {
        return None;
    }
    Some("the adapter has it switched off")
}

/// A list of exclusions leaves UD to fall back on. Any other would lose an adapter that lacks DC.
fn dc_falls_back_to_ud(list: Option<&str>, facts: &JobFacts) -> bool {
    let (value, _) = select(Transport::Dc, list, facts);
    facts.fabric.driver == Some(Driver::Mlx5) && value.starts_with('^')
}

/// Those transports of a list that the adapter may have.
fn available(list: Option<&str>, facts: &JobFacts) -> Allowed {
    let mut allowed = Allowed::by(list);
    allowed.dc &= facts.fabric.has_dc != Some(false);
    allowed.rc &= facts.fabric.driver != Some(Driver::Efa);
    allowed
}

fn as_it_is(list: Option<&str>, facts: &JobFacts) -> Configuration {
    if !Allowed::by(list).has_any() || settings::names_no_adapter(facts) {
        return Configuration::without_qps("no RDMA transport");
    }
    let allowed = available(list, facts);
    let carrier = carrier::for_peers(carrier::expected_peers(facts), allowed, facts);
    let mut configuration = over(carrier, allowed, facts);
    // `--transport` must mean the same variables on every node, whatever its adapter.
    configuration.transport = carrier::on_any_adapter(Allowed::by(list), facts);
    if carrier == Transport::Dc && facts.fabric.has_dc.is_none() && allowed.ud {
        configuration.label = "DC, or UD on an adapter that lacks it".into();
    }
    if carrier == Transport::Rc && carrier::stated_peers(facts).is_none() {
        let most = carrier::most_peers_on_rc(allowed, facts);
        configuration.most_ranks = Some(most).filter(|most| *most < u64::MAX);
    }
    configuration
}

/// UCX picks DC if the adapter has it, else UD, and keeps its shared-memory and GPU transports.
pub fn large_job(facts: &JobFacts) -> Configuration {
    large_job_under(settings::value(facts, TLS), facts)
}

fn large_job_under(list: Option<&str>, facts: &JobFacts) -> Configuration {
    let allowed = available(list, facts);
    let mut picked = Transport::Ud;
    if allowed.dc {
        picked = Transport::Dc;
    }
    let mut hazard = Some(Hazard::Datagrams);
    if allowed.dc && facts.fabric.has_dc == Some(true) {
        hazard = None;
    }
    let name = settings::name_in_force(facts, NUM_EPS);
    Configuration {
        label: "UCX's large-job mode (DC or UD)".into(),
        transport: Transport::Auto,
        variables: vec![Variable::new(&name, DEFAULT_THRESHOLD + 1)],
        is_low_risk: true,
        hazard,
        ..over(picked, allowed, facts)
    }
}

/// For an adapter on which even DC takes too much. UCX then runs as it does on one without DC.
fn large_job_without_dc(list: Option<&str>, facts: &JobFacts) -> Configuration {
    let mut variables = large_job_under(list, facts).variables;
    // To select RC by exclusion is to exclude DC alone.
    let mut selected = Transport::Ud;
    if Allowed::by(list).rc && tls::select(Transport::Rc, list).starts_with('^') {
        selected = Transport::Rc;
    }
    let (value, selection) = select(selected, list, facts);
    variables.extend(selection);
    Configuration {
        label: "UCX's large-job mode over UD".into(),
        transport: Transport::Auto,
        variables,
        is_low_risk: true,
        hazard: Some(Hazard::Datagrams),
        ..over(Transport::Ud, available(Some(&value), facts), facts)
    }
}

fn forced(transport: Transport, list: Option<&str>, facts: &JobFacts) -> Configuration {
    let (value, mut variables) = select(transport, list, facts);
    // Exclusions leave UD in, since RC connects over it. UCX would prefer it for this many peers,
    // and even at the threshold it sends small messages that way.
    let is_past_threshold = carrier::expected_peers(facts) > carrier::threshold(facts);
    if transport == Transport::Rc && value.starts_with('^') && is_past_threshold {
        variables.push(Variable::new(&settings::name_in_force(facts, NUM_EPS), 1));
    }
    let allowed = available(Some(&value), facts);
    if transport == Transport::Dc && !allowed.dc {
        return Configuration {
            label: "UD, since the adapter has DC switched off".into(),
            transport,
            variables,
            hazard: Some(Hazard::Datagrams),
            ..over(Transport::Ud, allowed, facts)
        };
    }
    let may_lack_it = transport == Transport::Dc && facts.fabric.has_dc.is_none();
    Configuration {
        variables,
        may_lose_adapter: may_lack_it && !dc_falls_back_to_ud(list, facts),
        ..over(transport, allowed, facts)
    }
}

/// The list that moves UCX from `list` to one transport, and the variables that set it.
fn select(transport: Transport, list: Option<&str>, facts: &JobFacts) -> (String, Vec<Variable>) {
    let allows_all = list.is_none_or(|list| list == "all");
    let must_spell_out_all = allows_all && facts.program.has(Feature::UcxWithoutExclusions);
    let list = if must_spell_out_all {
        Some(tls::EVERYTHING_BEFORE_1_11)
    } else {
        list
    };
    let value = tls::select(transport, list);
    let mut variables = vec![Variable::new(&settings::name_in_force(facts, TLS), &value)];

    // Each rank would warn on stdout of a name that its node lacks. A user who names devices needs
    // that warning.
    let may_name_absent_transports = must_spell_out_all || value.starts_with('^');
    if may_name_absent_transports && !facts.settings.has_any(&[WARN_INVALID, DEVICES]) {
        variables.push(Variable::new(WARN_INVALID, "n"));
    }
    (value, variables)
}

fn over(carrier: Transport, allowed: Allowed, facts: &JobFacts) -> Configuration {
    let drawback = match carrier {
        Transport::Rc => "a queue pair for each peer",
        Transport::Dc => "slightly higher latency than RC; needs an mlx5 adapter",
        _ => "no RDMA, so large messages are slower",
    };
    Configuration {
        label: carrier.name().to_uppercase(),
        transport: carrier,
        model: rank::model(facts, allowed, carrier),
        library: Some(Library::Ucx(Interfaces {
            rc: allowed.rc,
            dc: allowed.dc,
        })),
        copies_messages: settings::copies_messages(facts),
        drawback,
        ..Configuration::default()
    }
}
