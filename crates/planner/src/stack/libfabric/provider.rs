//! Which of its *providers*, one for each kind of network, libfabric will take.

use crate::driver::Driver;
use crate::program::{Component, Mpi, Netmod};
use crate::stack::facts::JobFacts;
use crate::user_settings::admits;

pub const VARIABLE: &str = "FI_PROVIDER";
/// The second is an older name of the first.
pub const OPEN_MPI_VARIABLES: [&str; 2] = [
    "OMPI_MCA_opal_common_ofi_provider_include",
    "OMPI_MCA_mtl_ofi_provider_include",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Provider {
    Efa,
    Verbs,
    /// Slingshot's.
    Cxi,
    Psm3,
    /// Omni-Path's and TrueScale's, which take hardware contexts.
    WithContexts,
    /// One that has no use for an adapter, such as TCP.
    WithoutRdma,
    Unknown,
}

/// In libfabric's own order of preference, apart from EFA, which only its own nodes have.
const NAMES: [(Provider, &[&str]); 6] = [
    (Provider::Verbs, &["verbs", "mverbs"]),
    (Provider::Efa, &["efa"]),
    (Provider::Cxi, &["cxi"]),
    (Provider::Psm3, &["psm3"]),
    (Provider::WithContexts, &["psm", "psm2", "opx"]),
    (
        Provider::WithoutRdma,
        &["tcp", "net", "sockets", "udp", "shm"],
    ),
];

/// The variable that holds the user's list of providers, wherever the MPI takes it from.
pub fn variable(facts: &JobFacts) -> Option<&'static str> {
    let mut names = vec!["I_MPI_OFI_PROVIDER", VARIABLE];
    names.extend(OPEN_MPI_VARIABLES);
    names.into_iter().find(|name| facts.settings.has(name))
}

pub fn providers<'a>(facts: &JobFacts<'a>) -> Option<&'a str> {
    facts.settings.get(variable(facts)?)
}

pub fn chosen(facts: &JobFacts) -> Provider {
    let lowered = providers(facts).map(str::to_ascii_lowercase);
    let mut list = lowered.as_deref();
    // These two only lie over another provider, and leave that one open.
    if matches!(list, Some("ofi_rxm" | "ofi_rxd")) {
        list = None;
    }
    let is_on_efa = facts.fabric.driver == Some(Driver::Efa);
    let has_exclusions = list.is_some_and(|list| list.starts_with('^'));
    for (provider, names) in NAMES {
        let is_present = match provider {
            Provider::Verbs => !is_on_efa,
            Provider::WithoutRdma => true,
            // We take the user's word for any other.
            _ => (provider == Provider::Efa && is_on_efa) || (list.is_some() && !has_exclusions),
        };
        let is_admitted = if has_exclusions {
            admits(list, &names[..1])
        } else {
            admits(list, names)
        };
        if is_present && is_admitted {
            return provider;
        }
    }
    Provider::Unknown
}

/// Whether the job's MPI may go through libfabric.
pub fn is_reachable(facts: &JobFacts) -> bool {
    match facts.program.mpi {
        Mpi::OpenMpi => {
            facts.open_mpi_may_use(Component::PmlCm) && facts.open_mpi_may_use(Component::MtlOfi)
        }
        Mpi::Mpich | Mpi::Intel => facts.netmod_is(Netmod::Ofi),
        Mpi::Unknown => {
            facts.launcher_can_start(Mpi::OpenMpi) || facts.launcher_can_start(Mpi::Mpich)
        }
        Mpi::Mvapich1 | Mpi::Mvapich2 => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stack::testing::TestJob;

    #[test]
    fn the_users_list_or_else_the_adapter_chooses() {
        let on = |driver, settings| {
            let mut job = TestJob::new(4, 2).with(settings);
            job.fabric.driver = Some(driver);
            chosen(&job.facts())
        };
        assert_eq!(on(Driver::Mlx5, ""), Provider::Verbs);
        assert_eq!(on(Driver::Efa, ""), Provider::Efa);
        assert_eq!(on(Driver::Efa, "FI_PROVIDER=verbs,efa"), Provider::Efa);
        assert_eq!(on(Driver::Efa, "FI_PROVIDER=^efa"), Provider::WithoutRdma);
        for (list, provider) in [
            ("FI_PROVIDER=EFA", Provider::Efa),
            ("FI_PROVIDER=cxi", Provider::Cxi),
            ("FI_PROVIDER=tcp;ofi_rxm", Provider::WithoutRdma),
            ("FI_PROVIDER=^verbs", Provider::WithoutRdma),
            ("FI_PROVIDER=tcp,verbs", Provider::Verbs),
            ("FI_PROVIDER=ofi_rxm", Provider::Verbs),
            ("FI_PROVIDER=lnx", Provider::Unknown),
            (
                "OMPI_MCA_opal_common_ofi_provider_include=psm3",
                Provider::Psm3,
            ),
        ] {
            assert_eq!(on(Driver::Mlx5, list), provider, "{list}");
        }
    }
}
