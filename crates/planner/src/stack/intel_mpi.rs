//! Intel MPI. From 2019 it runs on libfabric. Its own `mlx` provider is UCX with a list of
//! transports that Intel chooses, by the job's size.

use super::declaration::Stack;
use super::facts::{INTEL_MPI, JobFacts};
use super::offer::{Configuration, Offer};
use super::{libfabric, ucx};
use crate::cost::{Formula, MIB, Model, Opens, Per};
use crate::env::Variable;
use crate::program::Mpi;
use crate::transport::Transport;
use crate::user_settings::admits;

pub const STACK: Stack = Stack {
    name: INTEL_MPI,
    mpis: &[Mpi::Intel],
    may_be_used,
    offer,
    setting_prefixes: &[
        "I_MPI_DAPL_",
        "I_MPI_OFI_",
        "I_MPI_ROOT",
        "I_MPI_THREAD_SPLIT",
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
    facts.is_intel_mpi() && takes_mlx(facts)
}

fn takes_mlx(facts: &JobFacts) -> bool {
    match libfabric::providers(facts) {
        Some(list) => admits(Some(list), &["mlx"]),
        // Unless asked for, mlx is taken only on a Mellanox adapter.
        None => facts.fabric.is_mellanox() != Some(false),
    }
}

fn offer(facts: &JobFacts) -> Offer {
    if facts
        .stated_version()
        .is_some_and(|version| version.major < 2019)
    {
        over_dapl(facts)
    } else if takes_mlx(facts) {
        over_mlx(facts)
    } else {
        (libfabric::STACK.offer)(facts)
    }
}

/// Intel's list of transports for up to so many ranks. It is the same from 2021.6 to 2021.19.
const INTELS_LISTS: [(u64, &str); 3] = [
    (256, "rc,sm,self"),
    (4864, "dc,sm,self"),
    (u64::MAX, "ud,sm,self"),
];

fn over_mlx(facts: &JobFacts) -> Offer {
    let settings = facts.settings;
    // UCX's own variable outranks Intel's.
    for variable in [ucx::TLS, MLX_TLS] {
        if let Some(list) = settings.get(variable) {
            return Offer {
                pinned_by: settings.describe(variable),
                ..ucx::offer_under(facts, Some(list))
            };
        }
    }
    let [.., for_largest] = INTELS_LISTS;
    let fitting = INTELS_LISTS.into_iter().find(|row| facts.ranks <= row.0);
    let (most_ranks, list) = fitting.unwrap_or(for_largest);

    let mut offer = ucx::offer_under(facts, Some(list));
    offer.current.most_ranks = Some(most_ranks).filter(|most| *most < u64::MAX);
    if offer.current.transport == Transport::Rc {
        let mut large_job = ucx::large_job(facts);
        large_job.variables.push(Variable::new(MLX_TLS, "all"));
        offer.alternatives.insert(0, large_job);
    }
    // This is what Intel takes for a still larger job.
    for alternative in &mut offer.alternatives {
        alternative.is_low_risk |= alternative.transport == Transport::Ud;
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
        opens: Opens::PLAIN_VERBS,
        ..Model::default()
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::TestJob;
    use super::*;

    fn job(version: &str) -> TestJob {
        TestJob::new(1024, 32).linked_to(Mpi::Intel, version, &[])
    }

    #[test]
    fn the_mlx_provider_leaves_rc_by_intels_own_table() {
        let of_size = |ranks| TestJob::new(ranks, 32).linked_to(Mpi::Intel, "2021", &[]);
        let labels = [256, 257, 4864, 4865].map(|ranks| of_size(ranks).offer(&STACK).current.label);
        assert_eq!(labels, ["RC", "DC", "DC", "UD"]);
        assert_eq!(of_size(256).qps_a_rank(&STACK), 256 + 2);
        assert_eq!(
            of_size(256).low_risk_changes(&STACK)[0],
            "UCX_NUM_EPS=257 FI_MLX_TLS=all"
        );
        let kept = of_size(8192).with("FI_MLX_TLS=rc,sm,self");
        assert_eq!(kept.qps_a_rank(&STACK), 8192 + 2);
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
