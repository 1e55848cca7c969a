//! Whether and how a program will take hardware contexts. Pure.

use super::library::Library;
use crate::detect::Mpi;
use crate::launcher::Launcher;
use crate::settings::admits;
use crate::stack::{Context, intel_mpi, libfabric, set};
use qpguard_node::psm::Chip;

const BTL: &str = "OMPI_MCA_btl";

/// The libraries that the program may use on this chip, the likeliest first.
pub fn libraries(context: &Context, chip: Chip) -> Vec<Library> {
    let may_use = |library: &Library| {
        let provider = admits(libfabric::providers(context), &[library.name()]);
        let is_built_in = match context.program.mpi {
            Mpi::OpenMpi => {
                let over_libfabric = context.open_mpi_may_use("mtl", "ofi") && provider;
                context.open_mpi_may_use("pml", "cm")
                    && (context.open_mpi_may_use("mtl", library.name()) || over_libfabric)
            }
            Mpi::Unknown if context.program.links_psm() => {
                context.program.parts.contains(library.name())
            }
            Mpi::Unknown => *library != Library::Opx || provider,
            _ => {
                context.program.parts.contains(library.name())
                    || (context.netmod_is("ofi") && provider)
            }
        };
        let (devices, adapter) = library.variables().devices;
        library.chip() == chip
            && is_built_in
            && context
                .settings
                .get(devices)
                .is_none_or(|list| list.contains(adapter))
    };
    let mut found: Vec<_> = Library::ALL.into_iter().filter(may_use).collect();
    found.sort_by_key(|library| !admits(libfabric::providers(context), &[library.name()]));
    found
}

/// Open MPI keeps a job that lies on one node in shared memory. None if we cannot tell whether this is Open MPI.
pub fn takes_contexts(context: &Context, library: Library, local_ranks: u64) -> Option<bool> {
    let is_told_to = context
        .settings
        .get(library.variables().devices.0)
        .is_some();
    if local_ranks < context.ranks || context.ranks == 1 || is_told_to || library == Library::Opx {
        return Some(true);
    }
    match context.program.mpi {
        Mpi::OpenMpi => Some(!context.open_mpi_may_use("mtl", library.name())),
        Mpi::Unknown
            if context.launcher == Some(Launcher::OpenMpi) && !context.program.links_psm() =>
        {
            None
        }
        _ => Some(true),
    }
}

/// Whether libfabric surely stands between the program and PSM2.
pub fn through_libfabric(context: &Context) -> bool {
    match context.program.mpi {
        Mpi::OpenMpi => !context.open_mpi_may_use("mtl", "psm2"),
        Mpi::Unknown if context.program.links_psm() => false,
        Mpi::Unknown => {
            context.launcher == Some(Launcher::Hydra)
                || intel_mpi::is_used(context)
                || libfabric::providers(context).is_some()
        }
        _ => context.netmod_is("ofi"),
    }
}

/// Sharing allows one endpoint a process, so it would break a program that opens more.
pub fn several_endpoints(context: &Context) -> Option<String> {
    let above = |name, most| {
        context
            .settings
            .number(name)
            .filter(|number| *number > most)
            .and_then(|_| context.settings.describe(name))
    };
    above("I_MPI_THREAD_SPLIT", 0)
        .or(above("MPIR_CVAR_CH4_NUM_VCIS", 1))
        .or(above("OMPI_MCA_mtl_ofi_enable_sep", 0))
}

/// Open MPI's btl/ofi opens a second context for each rank, and switches sharing off.
pub fn has_second_context(context: &Context) -> bool {
    context.program.mpi == Mpi::OpenMpi && context.open_mpi_may_use("btl", "ofi")
}

/// The setting that leaves btl/ofi out and keeps the user's other exclusions. None if they asked for it by name.
pub fn without_second_context(context: &Context) -> Option<(String, String)> {
    match context.settings.get(BTL).map(str::trim) {
        None => Some(set(BTL, "^ofi")),
        Some(list) => list
            .starts_with('^')
            .then(|| set(BTL, format!("{list},ofi"))),
    }
}
