//! The MPI calls that a program makes in its own code, which is its executable and those of its
//! libraries that are no part of MPI.

use super::elf::Elf;
use super::libraries::{Libraries, file_name};
use super::survey::Survey;
use qpguard_planner::program::Feature;

const SPAWNING: [&str; 5] = [
    "mpi_comm_spawn",
    "mpi_comm_spawn_multiple",
    "mpi_comm_connect",
    "mpi_comm_accept",
    "mpi_comm_join",
];

/// OpenSHMEM has no other kind of call.
const ONE_SIDED: [&str; 11] = [
    "mpi_put",
    "mpi_get",
    "mpi_accumulate",
    "mpi_get_accumulate",
    "mpi_fetch_and_op",
    "mpi_compare_and_swap",
    "mpi_rput",
    "mpi_rget",
    "mpi_raccumulate",
    "mpi_rget_accumulate",
    "shmem_init",
];

const MAKING_WINDOWS: [&str; 3] = [
    "mpi_win_create",
    "mpi_win_allocate",
    "mpi_win_create_dynamic",
];

pub fn examine_executable(survey: &mut Survey, elf: &Elf) {
    survey.program.spawns |= imports_any(elf, &SPAWNING);
    note_one_sided_calls(survey, elf);
}

fn note_one_sided_calls(survey: &mut Survey, elf: &Elf) {
    let signs: &[&str] = if has_cxx_bindings(elf) {
        &MAKING_WINDOWS
    } else {
        &ONE_SIDED
    };
    if imports_any(elf, signs) {
        survey.add_feature(Feature::OneSidedCalls);
    }
}

fn imports_any(elf: &Elf, calls: &[&str]) -> bool {
    elf.imports()
        .any(|name| calls.contains(&plain_name(name).as_str()))
}

/// Open MPI's C++ bindings are in its header, and make any C++ code that includes it import the
/// spawning and one-sided calls. They do not make it import those that create a window.
fn has_cxx_bindings(elf: &Elf) -> bool {
    elf.imports().any(|name| name.starts_with("_ZN3MPI"))
}

pub fn examine_libraries(survey: &mut Survey, libraries: &Libraries) {
    for path in &libraries.0 {
        let Some(elf) = Elf::read(path, survey.failures) else {
            continue;
        };
        let calls_mpi = elf
            .imports()
            .any(|name| plain_name(name).starts_with("mpi_"));
        if calls_mpi && !is_part_of_mpi(file_name(path), &elf) {
            survey.watch(path);
            survey.program.spawns |= imports_any(&elf, &SPAWNING) && !has_cxx_bindings(&elf);
            note_one_sided_calls(survey, &elf);
        }
    }
}

/// A language binding or a profiler imports every call, whatever the program uses.
fn is_part_of_mpi(name: &str, elf: &Elf) -> bool {
    let is_binding = |export: &str| export == "PyInit_MPI" || plain_name(export) == "mpi_put";
    name.starts_with("libmpi") || name.starts_with("mca_") || elf.exports().any(is_binding)
}

/// `mpi_put` for each of its names in C and Fortran, such as `MPI_Put_c` and `mpi_put_f08ts_`.
fn plain_name(symbol: &str) -> String {
    let lowered = symbol.to_ascii_lowercase();
    let mut name = lowered.trim_end_matches('_');
    for suffix in ["_large", "_c", "_f08ts", "_f08"] {
        name = name.trim_suffix(suffix);
    }
    name.to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_binding_has_the_same_plain_name() {
        for symbol in [
            "MPI_Get",
            "MPI_Get_c",
            "mpi_get_",
            "mpi_get__",
            "mpi_get_f08_",
            "mpi_get_f08ts_large_",
        ] {
            assert_eq!(plain_name(symbol), "mpi_get");
        }
        assert!(!ONE_SIDED.contains(&plain_name("MPI_Get_count").as_str()));
    }
}
