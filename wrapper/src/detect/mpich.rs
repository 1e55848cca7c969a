//! MPICH and its relatives: MVAPICH and Intel MPI.

use super::config;
use super::elf::Elf;
use super::libraries::Libraries;
use super::survey::{Strength, Survey};
use qpguard_planner::program::{Feature, Mpi, Netmod};
use qpguard_planner::psm_library::Library;
use std::path::{Path, PathBuf};

/// How the name of an MPICH device, such as `ch4:ofi,ucx`, can begin.
const DEVICES: [&str; 6] = [
    "ch4:ucx",
    "ch4:ofi",
    "ch3:mrail",
    "ch3:psm",
    "ch3:nemesis",
    "ch3:sock",
];

/// Leaves the program's MPI unknown if it is none of these.
pub fn examine(survey: &mut Survey, libraries: &Libraries, executable: Option<&Path>) {
    let Some(elf) = holder(libraries, executable).and_then(|file| survey.elf(file)) else {
        return;
    };

    // MPICH 5 and MVAPICH 4 no longer export the device, and MVAPICH2's features show only in its
    // messages. The others are spared the reading.
    let mut device = version_string(&elf, "device");
    let mut constants = String::new();
    if device
        .as_ref()
        .is_none_or(|device| device.contains("mrail"))
    {
        constants = elf.constants();
    }
    if device.is_none() {
        let is_device = |text: &&str| DEVICES.iter().any(|start| text.starts_with(start));
        device = constants.split('\0').find(is_device).map(str::to_owned);
    }
    let Some(device) = device else {
        if constants.contains("VIADEV_ON_DEMAND_THRESHOLD") {
            survey.program.mpi = Mpi::Mvapich1;
        }
        return;
    };

    survey.program.mpi = family(&elf, &device);
    survey.program.version = version_string(&elf, "string").and_then(|text| text.parse().ok());
    note_netmods(survey, &device);
    note_features(survey, &constants);
}

/// The file that holds the MPI library.
fn holder<'a>(libraries: &'a Libraries, executable: Option<&'a Path>) -> Option<&'a Path> {
    for name in ["libmpich.so", "libmpi.so", "libmpi_abi.so"] {
        if let Some(library) = libraries.named(name) {
            return Some(library);
        }
    }
    // MVAPICH 1 is usually linked in statically.
    if libraries.has("libibverbs.") {
        executable
    } else {
        None
    }
}

fn version_string(library: &Elf, field: &str) -> Option<String> {
    library
        .string(&format!("MPII_Version_{field}"))
        .or_else(|| library.string(&format!("MPIR_Version_{field}")))
}

fn family(library: &Elf, device: &str) -> Mpi {
    if library.has_export("I_MPI_Check_image_status") {
        Mpi::Intel
    } else if device.contains("mrail") {
        Mpi::Mvapich2
    } else {
        Mpi::Mpich
    }
}

/// The first word after the colon is the default.
fn note_netmods(survey: &mut Survey, device: &str) {
    let words: Vec<&str> = device.split([':', ',', ' ']).skip(1).collect();
    survey.program.default_netmod = words.first().and_then(|word| Netmod::named(word));
    for library in [Library::Psm2, Library::Opx] {
        if words.contains(&library.name()) {
            survey.add_feature(Feature::Psm(library));
        }
    }
}

fn note_features(survey: &mut Survey, constants: &str) {
    if constants.contains("Error in creating ZCOPY") {
        survey.add_feature(Feature::Hybrid);
    }
    if survey.program.mpi == Mpi::Mvapich2 && !constants.contains("XRC support is not configured") {
        survey.add_feature(Feature::Xrc);
    }
    if constants.contains("mverbs;ofi_ucr") {
        survey.add_feature(Feature::Mverbs);
    }
}

/// The files of MVAPICH2, libfabric and PSM3.
pub fn read_settings(survey: &mut Survey, libraries: &Libraries) {
    let mut files = Vec::new();
    if matches!(survey.program.mpi, Mpi::Mvapich2 | Mpi::Unknown) {
        files = mvapich2_files(survey);
    }
    if let Some(libfabric) = libraries.named("libfabric.") {
        files.push(libfabric.with_file_name("../etc/libfabric.conf"));
    }
    files.push("/etc/libfabric.conf".into());
    files.push("/etc/psm3.conf".into());
    for file in files {
        survey.add_settings(&file, config::variables, Strength::Ordinary);
    }
}

fn mvapich2_files(survey: &Survey) -> Vec<PathBuf> {
    let is_on = |switch| {
        survey
            .env
            .parse(switch)
            .is_some_and(|value: i64| value != 0)
    };
    let mut files = Vec::new();
    if !is_on("MV2_IGNORE_USER_CONFIG") {
        let named = survey.env.get("MV2_USER_CONFIG").map(PathBuf::from);
        files.extend(named.or(survey.in_home(".mvapich2.conf")));
    }
    if !is_on("MV2_IGNORE_SYSTEM_CONFIG") {
        files.push("/etc/mvapich2.conf".into());
    }
    files
}
