//! Intel MPI. From 2019 it runs on libfabric. Its own `mlx` provider is UCX with a list of
//! transports that Intel chooses, which admits only RC in every run that we have seen.

use super::declaration::Stack;
use super::facts::{INTEL_MPI, JobFacts};
use super::offer::{Configuration, Offer};
use super::{libfabric, psm3, ucx};
use crate::cost::{Formula, MIB, Model, Per};
use crate::env::Variable;
use crate::transport::Transport;
use crate::user_settings::admits;

pub const STACK: Stack = Stack {
    name: INTEL_MPI,
    may_be_used,
    offer,
    setting_prefixes: &[
        "I_MPI_DAPL_",
        "I_MPI_OFI_",
        "I_MPI_ROOT",
        "I_MPI_HYDRA_UUID",
    ],
    device_variables: &[ucx::DEVICES, "FI_MLX_DEVICES"],
    device_includes_port: true,
    affinity_variables: &[],
    is_over_libfabric: true,
};

const MLX_TLS: &str = "FI_MLX_TLS";
const DAPL_UD: &str = "I_MPI_DAPL_UD";

fn may_be_used(facts: &JobFacts) -> bool {
    if !facts.is_intel_mpi() {
        return false;
    }
    match libfabric::providers(facts) {
        Some(list) => admits(Some(list), &["mlx"]),
        // Unless asked for, mlx is taken only on a Mellanox adapter.
        None => facts.fabric.is_mellanox() != Some(false),
    }
}

fn offer(facts: &JobFacts) -> Offer {
    let providers = libfabric::providers(facts);
    if facts
        .stated_version()
        .is_some_and(|version| version.major < 2019)
    {
        over_dapl(facts)
    } else if admits(providers, &["mlx"]) {
        over_mlx(facts)
    } else if admits(providers, &["psm3"]) {
        (psm3::STACK.offer)(facts)
    } else {
        (libfabric::STACK.offer)(facts)
    }
}

fn over_mlx(facts: &JobFacts) -> Offer {
    const INTELS_LIST: &str = "rc,sm,self";
    let settings = facts.settings;
    // UCX's own variable outranks Intel's.
    let variable = if settings.has(ucx::TLS) {
        ucx::TLS
    } else {
        MLX_TLS
    };
    let mut offer = ucx::offer_under(facts, Some(settings.get(variable).unwrap_or(INTELS_LIST)));
    offer.pinned_by = settings.describe(variable);
    for alternative in &mut offer.alternatives {
        if alternative.is_low_risk {
            alternative.variables.push(Variable::new(MLX_TLS, "all"));
        }
    }
    offer
}

fn over_dapl(facts: &JobFacts) -> Offer {
    let rc = Configuration {
        label: "DAPL over RC".into(),
        variables: vec![Variable::new(DAPL_UD, 0)],
        model: dapl_model(Formula::fixed(1).plus(1, Per::RemotePeer)),
        drawback: "a queue pair for each peer",
        ..Configuration::default()
    };
    let ud = Configuration {
        label: "DAPL over UD".into(),
        transport: Transport::Ud,
        variables: vec![Variable::new(DAPL_UD, 1)],
        model: dapl_model(Formula::fixed(2)),
        drawback: "needs a DAPL provider that has UD",
        ..Configuration::default()
    };
    let pinned_by = facts.settings.describe(DAPL_UD);
    if facts.settings.switch(DAPL_UD) == Some(true) {
        return Offer::of_two(ud, rc, pinned_by);
    }
    Offer::of_two(rc, ud, pinned_by)
}

fn dapl_model(qps: Formula) -> Model {
    Model {
        qps,
        other_objects: Formula::fixed(16),
        memory: Formula::fixed(32 * MIB),
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::TestJob;
    use super::*;
    use crate::program::Mpi;

    fn job(version: &str) -> TestJob {
        TestJob::new(1024, 32).linked_to(Mpi::Intel, version, &[])
    }

    #[test]
    fn the_mlx_provider_stays_on_rc_at_any_size_until_its_list_is_widened() {
        assert_eq!(job("2021").qps_a_rank(&STACK), 1024 + 1);
        assert_eq!(
            job("2021").low_risk_changes(&STACK),
            ["UCX_NUM_EPS=257 FI_MLX_TLS=all"]
        );
    }

    #[test]
    fn each_other_provider_has_its_own_cost() {
        assert_eq!(
            job("2021").with("FI_PROVIDER=verbs").qps_a_rank(&STACK),
            1024 - 32
        );
        assert_eq!(job("2021").with("FI_PROVIDER=psm3").qps_a_rank(&STACK), 1);
        assert_eq!(job("2018").qps_a_rank(&STACK), 1024 - 32 + 1);
        assert_eq!(job("2018").with("I_MPI_DAPL_UD=on").qps_a_rank(&STACK), 2);
    }
}
