//! Whether and how a program will take hardware contexts.

use crate::env::{Env, Variable};
use crate::job::Placement;
use crate::program::{Component, Feature, Mpi, Netmod};
use crate::psm_library::{Chip, Library};
use crate::settings::{JobSettings, NodeSettings};
use crate::stack::{JobFacts, libfabric};
use crate::user_settings::admits;

const BTL: &str = "OMPI_MCA_btl";
const LOCAL_RANK: &str = "MPI_LOCALRANKID";
const LOCAL_SIZE: &str = "MPI_LOCALNRANKS";

/// Something besides the library's own variables that rules sharing out.
#[derive(Clone, Debug, PartialEq)]
pub struct Obstacle {
    pub reason: String,
    /// How many contexts each rank then opens.
    pub contexts_each: u64,
}

/// The libraries that the program may use on this chip, the likeliest first.
pub fn libraries(facts: &JobFacts, chip: Chip) -> Vec<Library> {
    let mut libraries = Library::ALL.to_vec();
    libraries.retain(|library| {
        library.chip() == chip
            && is_built_in(*library, facts)
            && library.devices_include_adapter(facts.settings) != Some(false)
    });
    libraries.sort_by_key(|library| !is_admitted_as_provider(*library, facts));
    libraries
}

fn is_admitted_as_provider(library: Library, facts: &JobFacts) -> bool {
    admits(libfabric::providers(facts), &[library.name()])
}

fn is_built_in(library: Library, facts: &JobFacts) -> bool {
    let is_provider = is_admitted_as_provider(library, facts);
    let is_linked = facts.program.has(Feature::Psm(library));
    match facts.program.mpi {
        Mpi::OpenMpi => {
            let over_libfabric = facts.open_mpi_may_use(Component::MtlOfi) && is_provider;
            facts.open_mpi_may_use(Component::PmlCm)
                && (may_use_own_mtl(library, facts) || over_libfabric)
        }
        Mpi::Unknown if facts.program.links_psm() => is_linked,
        Mpi::Unknown => library != Library::Opx || is_provider,
        _ => is_linked || (facts.netmod_is(Netmod::Ofi) && is_provider),
    }
}

/// Whether Open MPI may reach the library directly, and not through libfabric.
fn may_use_own_mtl(library: Library, facts: &JobFacts) -> bool {
    match library {
        Library::Psm => facts.open_mpi_may_use(Component::MtlPsm),
        Library::Psm2 => facts.open_mpi_may_use(Component::MtlPsm2),
        Library::Opx => false,
    }
}

/// Open MPI keeps a job that lies on one node in shared memory. None if we cannot tell whether this
/// is Open MPI.
pub fn takes_contexts(facts: &JobFacts, library: Library, local_ranks: u64) -> Option<bool> {
    let is_told_to = library.devices_include_adapter(facts.settings).is_some();
    if local_ranks < facts.ranks || facts.ranks == 1 || is_told_to || library == Library::Opx {
        return Some(true);
    }
    match facts.program.mpi {
        Mpi::OpenMpi => Some(!may_use_own_mtl(library, facts)),
        Mpi::Unknown if facts.launcher_belongs_to(Mpi::OpenMpi) && !facts.program.links_psm() => {
            None
        }
        _ => Some(true),
    }
}

/// Whether libfabric surely stands between the program and PSM2.
pub fn through_libfabric(facts: &JobFacts) -> bool {
    match facts.program.mpi {
        Mpi::OpenMpi => !facts.open_mpi_may_use(Component::MtlPsm2),
        Mpi::Unknown if facts.program.links_psm() => false,
        Mpi::Unknown => {
            let is_under_hydra = facts.launcher_belongs_to(Mpi::Intel);
            is_under_hydra || facts.is_intel_mpi() || libfabric::providers(facts).is_some()
        }
        _ => facts.netmod_is(Netmod::Ofi),
    }
}

/// Sharing allows one endpoint in a process, so it would break a program that opens more.
pub fn several_endpoints(facts: &JobFacts) -> Option<Obstacle> {
    let highest_for_one_endpoint = [
        ("I_MPI_THREAD_SPLIT", 0),
        ("MPIR_CVAR_CH4_NUM_VCIS", 1),
        ("OMPI_MCA_mtl_ofi_enable_sep", 0),
    ];
    for (name, highest) in highest_for_one_endpoint {
        if facts
            .settings
            .number(name)
            .is_some_and(|number| number > highest)
        {
            return Some(Obstacle {
                reason: facts.settings.describe(name)?,
                contexts_each: 1,
            });
        }
    }
    None
}

/// Open MPI's btl/ofi opens a second context for each rank, and switches sharing off.
pub fn second_context(facts: &JobFacts, library: Library) -> Option<Obstacle> {
    if library == Library::Psm
        || facts.program.mpi != Mpi::OpenMpi
        || !facts.open_mpi_may_use(Component::BtlOfi)
    {
        return None;
    }
    let reason = "Open MPI's btl/ofi, which opens a second one for each rank".into();
    Some(Obstacle {
        reason,
        contexts_each: 2,
    })
}

/// Leaves btl/ofi out, and keeps the user's other exclusions. None if they asked for it by name.
/// This is job-wide, since nodes that differ in their BTLs hang.
pub fn without_second_context(facts: &JobFacts) -> Option<JobSettings> {
    let list = match facts.settings.get(BTL).map(str::trim) {
        None => "^ofi".to_owned(),
        Some(exclusions) if exclusions.starts_with('^') => format!("{exclusions},ofi"),
        Some(_) => return None,
    };
    let mut settings = JobSettings::default();
    settings.add(Variable::new(BTL, list));
    Some(settings)
}

/// Whether these settings include those of `without_second_context`.
pub fn leaves_out_second_context(settings: &JobSettings) -> bool {
    settings
        .variables()
        .iter()
        .any(|variable| variable.name == BTL)
}

/// The number of ranks on the node that the library will go by.
pub struct LocalCount {
    pub ranks: u64,
    /// The variables that it needs in order to know that.
    pub hints: NodeSettings,
}

/// None unless we know it exactly. Without it a cap is ignored or fatal, and a wrong one is worse.
pub fn local_count(library: Library, placement: Placement, env: &Env) -> Option<LocalCount> {
    let mut hints = NodeSettings::default();
    for (rank_variable, size_variable) in [
        (LOCAL_RANK, LOCAL_SIZE),
        ("PSC_MPI_NODE_RANK", "PSC_MPI_PPN"),
    ] {
        if env.has(rank_variable) && library != Library::Opx {
            let ranks: std::num::NonZeroU16 = env.parse(size_variable)?;
            return Some(LocalCount {
                ranks: ranks.get().into(),
                hints,
            });
        }
    }
    let ranks = placement.local_ranks?;
    let local_rank = placement.local_rank?;
    if local_rank >= ranks
        || env
            .parse(LOCAL_SIZE)
            .is_some_and(|stated: u64| stated != ranks)
    {
        return None;
    }
    hints.add(Variable::new(LOCAL_RANK, local_rank));
    hints.add(Variable::new(LOCAL_SIZE, ranks));
    Some(LocalCount { ranks, hints })
}
