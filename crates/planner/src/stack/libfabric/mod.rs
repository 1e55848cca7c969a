//! libfabric, whose cost is that of the provider that it takes.

mod efa;
mod provider;
mod psm3;
pub mod savings;
mod verbs;

pub use provider::providers;
pub use verbs::{PREFER_XRC, XRC_DOMAIN_FILE, shares_receives};

use super::declaration::Stack;
use super::facts::JobFacts;
use super::offer::{Configuration, Offer};
use crate::program::Mpi;
use provider::{Provider, chosen, is_reachable};

pub const STACK: Stack = Stack {
    name: "libfabric",
    mpis: &[Mpi::OpenMpi, Mpi::Mpich, Mpi::Intel],
    may_be_used: |facts| takes(Provider::Verbs, facts) || takes(Provider::WithoutRdma, facts),
    offer,
    setting_prefixes: &["FI_"],
    device_variables: &[
        "FI_VERBS_DEVICE_NAME",
        "FI_VERBS_IFACE",
        "MPIR_CVAR_CH4_OFI_PREF_NIC",
    ],
    device_includes_port: false,
    affinity_variables: &[],
    is_over_libfabric: true,
};

pub const EFA: Stack = Stack {
    name: "efa",
    mpis: STACK.mpis,
    may_be_used: |facts| takes(Provider::Efa, facts),
    offer: efa::offer,
    setting_prefixes: &[],
    device_variables: &[],
    device_includes_port: false,
    affinity_variables: &[],
    is_over_libfabric: false,
};

pub const CXI: Stack = Stack {
    name: "cxi",
    may_be_used: |facts| takes(Provider::Cxi, facts),
    offer: |_| Offer::new(Configuration::without_qps("Slingshot")),
    ..EFA
};

pub const PSM3: Stack = Stack {
    name: "psm3",
    may_be_used: may_use_psm3,
    offer: psm3::offer,
    setting_prefixes: &["PSM3_"],
    device_variables: &["PSM3_NIC", "PSM3_MULTIRAIL"],
    ..EFA
};

fn takes(provider: Provider, facts: &JobFacts) -> bool {
    // On a Mellanox adapter Intel MPI takes its mlx provider unless told otherwise.
    let takes_mlx = facts.is_intel_mpi()
        && providers(facts).is_none()
        && facts.fabric.is_mellanox() == Some(true);
    is_reachable(facts) && !takes_mlx && chosen(facts) == provider
}

/// Where the verbs provider finds no route, libfabric goes on to PSM3. Left alone that always fits.
fn may_use_psm3(facts: &JobFacts) -> bool {
    let is_next = providers(facts).is_none() && facts.settings.has(psm3::RDMA);
    takes(Provider::Psm3, facts) || (is_next && is_reachable(facts))
}

fn offer(facts: &JobFacts) -> Offer {
    let without_qps = |label| Offer::new(Configuration::without_qps(label));
    match chosen(facts) {
        Provider::Verbs => verbs::offer(facts),
        Provider::Efa => efa::offer(facts),
        Provider::Cxi => (CXI.offer)(facts),
        Provider::Psm3 => psm3::offer(facts),
        Provider::WithContexts => without_qps("a provider that takes hardware contexts"),
        Provider::WithoutRdma => without_qps("a provider without RDMA, such as TCP"),
        Provider::Unknown => Offer {
            uncosted: Vec::from_iter(
                provider::variable(facts).and_then(|name| facts.settings.describe(name)),
            ),
            ..without_qps("a provider that qpguard does not know")
        },
    }
}
