//! MPICH and its relatives, which export their version and device as strings.

use super::{Libraries, Mpi, Survey};

/// Returns whether the program uses one of them.
pub(super) fn examine(survey: &mut Survey, libraries: &Libraries) -> bool {
    let library = ["libmpich.so", "libmpi.so", "libmpi_abi.so"].into_iter().find_map(|name| libraries.named(name));
    let Some(elf) = library.and_then(|library| survey.elf(library)) else { return false };
    let string = |name| ["MPII", "MPIR"].into_iter().find_map(|prefix| elf.string(&format!("{prefix}_Version_{name}")));
    let Some(device) = string("device") else { return false };

    survey.program.mpi = Mpi::Mpich;
    survey.program.version = string("string").and_then(|version| version.parse().ok());
    survey.program.parts.extend(device.split([':', ',']).map(str::to_owned));
    true
}
