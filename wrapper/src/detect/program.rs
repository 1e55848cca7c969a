//! The steps of examining a program, and the caching of the result.

use super::elf::Elf;
use super::failures::Failures;
use super::libraries::Libraries;
use super::search::find_executable;
use super::survey::Survey;
use super::{mpich, open_mpi, own_code, ucx};
use crate::node::cache::{self, Answer};
use qpguard_host::preloads::is_address_sanitizer;
use qpguard_planner::env::Env;
use qpguard_planner::nccl_library::NcclLibrary;
use qpguard_planner::program::{Feature, Mpi, Program};
use qpguard_planner::psm_library::Library;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// The variables that steer the search, and so are part of the cache's key.
const STEERING: [&str; 16] = [
    DAOS_AGENT,
    "PATH",
    "HOME",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "OPAL_PREFIX",
    "OPAL_SYSCONFDIR",
    "OMPI_MCA_mca_base_param_files",
    "OMPI_MCA_mca_param_files",
    "OMPI_MCA_mca_base_param_file_prefix",
    "OMPI_MCA_mca_base_envar_file_prefix",
    "OMPI_MCA_mca_base_component_path",
    "UCX_CONFIG_DIR",
    "MV2_USER_CONFIG",
    "MV2_IGNORE_USER_CONFIG",
    "MV2_IGNORE_SYSTEM_CONFIG",
];

const DAOS_AGENT: &str = "DAOS_AGENT_DRPC_DIR";

/// What is to be examined.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// Only the configuration files.
    Nothing,
    /// A program that is yet to be run.
    Named(&'a OsStr),
    Running {
        executable: Option<&'a Path>,
        libraries: &'a [PathBuf],
    },
}

/// Examines a program once for each node, until a file that the answer rests on changes.
pub fn program(subject: Subject, env: &Env) -> Program {
    let (path, loaded) = match subject {
        Subject::Nothing => (None, None),
        Subject::Named(name) => (find_executable(name, env), None),
        Subject::Running {
            executable,
            libraries,
        } => (executable.map(Path::to_owned), Some(libraries)),
    };
    let steering = STEERING.map(|name| env.get(name));
    let key = format!(
        "{path:?} {loaded:?} {:?} {steering:?}",
        std::env::current_dir().ok()
    );
    let found = cache::get("program", &key, || {
        log::debug!("detecting the stack of {path:?}");
        let failures = Failures::default();
        let mut survey = Survey::new(env, &failures);
        examine(&mut survey, path.as_deref(), loaded);
        if failures.any() {
            return Err(survey.program);
        }
        Ok(Answer {
            value: survey.program,
            sources: survey.sources.into_values().collect(),
        })
    });
    found.unwrap_or_else(|incomplete| incomplete)
}

fn examine(survey: &mut Survey, executable: Option<&Path>, loaded: Option<&[PathBuf]>) {
    let elf = executable.and_then(|path| survey.elf(path));
    let libraries = match (loaded, executable, &elf) {
        (Some(loaded), ..) => Libraries(loaded.to_vec()),
        (None, Some(path), Some(elf)) if elf.loader.is_some() => survey.libraries_of(path),
        _ => Libraries::default(),
    };
    note_network_libraries(survey, &libraries);

    let mut ucx_library = ucx::among(&libraries);
    if open_mpi::is_among(&libraries) {
        survey.program.mpi = Mpi::OpenMpi;
        let components = open_mpi::examine(survey, &libraries);
        ucx_library = ucx_library.or_else(|| open_mpi::ucx_of(survey, &components));
        open_mpi::read_settings(survey, &libraries);
    } else {
        mpich::examine(survey, &libraries, executable);
    }
    if let Some(elf) = &elf {
        examine_executable(survey, elf, &libraries);
    }
    if survey.program.mpi != Mpi::Unknown {
        own_code::examine_libraries(survey, &libraries);
    } else {
        // A script most likely uses the installation whose tools are on the PATH.
        let of_open_mpi = survey.libraries_of_tool("ompi_info");
        open_mpi::read_settings(survey, &of_open_mpi);
    }
    // Intel MPI loads the system's UCX only when it starts.
    if matches!(survey.program.mpi, Mpi::Unknown | Mpi::Intel) {
        ucx_library = ucx_library.or_else(|| ucx::among(&survey.libraries_of_tool("ucx_info")));
    }
    mpich::read_settings(survey, &libraries);
    ucx::examine(survey, ucx_library.as_deref());
}

fn examine_executable(survey: &mut Survey, elf: &Elf, libraries: &Libraries) {
    own_code::examine_executable(survey, elf);
    survey.program.refuses_preload = is_foreign(survey, elf)
        || libraries
            .file_names()
            .any(|name| is_address_sanitizer(name.as_bytes()));
    // An MPI library that is linked in leaves the name of this call in its messages.
    survey.program.may_hide_mpi = survey.program.mpi == Mpi::Unknown
        && (elf.loader.is_none()
            || libraries.has("libibverbs.")
            || elf.constants().contains("MPI_Init"));
}

/// Another loader means another C library, against which the shim may not link.
fn is_foreign(survey: &Survey, elf: &Elf) -> bool {
    if !elf.is_native {
        return true;
    }
    let Some(loader) = &elf.loader else {
        return false;
    };
    let ours = survey.own_loader().and_then(|ours| survey.real_path(&ours));
    survey.real_path(loader) != ours
}

fn note_network_libraries(survey: &mut Survey, libraries: &Libraries) {
    for library in NcclLibrary::ALL {
        if libraries.has(&format!("lib{}.", library.name())) {
            survey.add_feature(Feature::Nccl(library));
        }
    }
    if libraries.has("libdaos.") || survey.env.has(DAOS_AGENT) {
        survey.add_feature(Feature::Daos);
    }
    // libfabric and Open MPI load the PSM libraries whether or not they will use them.
    if libraries.has("libfabric.") || open_mpi::is_among(libraries) {
        return;
    }
    if libraries.has("libpsm_infinipath.") {
        survey.add_feature(Feature::Psm(Library::Psm));
    }
    if libraries.has("libpsm2.") {
        survey.add_feature(Feature::Psm(Library::Psm2));
    }
}
