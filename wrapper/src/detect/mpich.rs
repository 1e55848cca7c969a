//! MPICH and its relatives: MVAPICH and Intel MPI.

use super::elf::Elf;
use super::{Libraries, Mpi, Survey, config};
use std::path::{Path, PathBuf};

/// Returns whether the program uses one of them.
pub(super) fn examine(
    survey: &mut Survey,
    libraries: &Libraries,
    executable: Option<&Path>,
) -> bool {
    let library = ["libmpich.so", "libmpi.so", "libmpi_abi.so"]
        .into_iter()
        .find_map(|name| libraries.named(name));
    // MVAPICH 1 is usually linked in statically.
    let holder = library.or(executable.filter(|_| libraries.named("libibverbs.").is_some()));
    let Some(elf) = holder.and_then(|holder| survey.elf(holder)) else {
        return false;
    };
    let exported = |name| {
        ["MPII", "MPIR"]
            .into_iter()
            .find_map(|prefix| elf.string(&format!("{prefix}_Version_{name}")))
    };
    let device = exported("device");
    // MPICH 5 and MVAPICH 4 no longer export the string, and MVAPICH2's features show only in its messages.
    let constants = if device
        .as_ref()
        .is_some_and(|device| !device.contains("mrail"))
    {
        String::new()
    } else {
        elf.constants()
    };
    let is_device = |text: &&str| {
        [
            "ch4:ucx",
            "ch4:ofi",
            "ch3:mrail",
            "ch3:psm",
            "ch3:nemesis",
            "ch3:sock",
        ]
        .iter()
        .any(|name| text.starts_with(name))
    };
    let Some(device) = device.or_else(|| constants.split('\0').find(is_device).map(str::to_owned))
    else {
        let is_mvapich1 = constants.contains("VIADEV_ON_DEMAND_THRESHOLD");
        survey.program.mpi = if is_mvapich1 {
            Mpi::Mvapich1
        } else {
            Mpi::Unknown
        };
        return is_mvapich1;
    };

    let program = &mut survey.program;
    program.mpi = family(&elf, &device);
    program.version = exported("string").and_then(|version| version.parse().ok());
    let netmods: Vec<_> = device.split([':', ',', ' ']).skip(1).collect();
    program.parts.extend(
        netmods
            .iter()
            .filter(|netmod| **netmod != "psm")
            .map(|netmod| netmod.to_string()),
    );
    program
        .parts
        .extend(netmods.first().map(|first| format!("default_{first}")));
    let features = [
        ("hybrid", constants.contains("Error in creating ZCOPY")),
        (
            "xrc",
            program.mpi == Mpi::Mvapich2 && !constants.contains("XRC support is not configured"),
        ),
        ("mverbs", constants.contains("mverbs;ofi_ucr")),
    ];
    program.parts.extend(
        features
            .into_iter()
            .filter(|feature| feature.1)
            .map(|feature| feature.0.to_owned()),
    );
    true
}

fn family(library: &Elf, device: &str) -> Mpi {
    if library
        .exports()
        .any(|name| name == "I_MPI_Check_image_status")
    {
        Mpi::Intel
    } else if device.contains("mrail") {
        Mpi::Mvapich2
    } else {
        Mpi::Mpich
    }
}

/// The files of MVAPICH2, libfabric and PSM3.
pub(super) fn read_settings(survey: &mut Survey, libraries: &Libraries) {
    let env = survey.env;
    let is_read = |switch| env.number(switch).is_none_or(|ignored: i64| ignored == 0);
    let mut files: Vec<PathBuf> = Vec::new();
    if matches!(survey.program.mpi, Mpi::Mvapich2 | Mpi::Unknown) {
        files.extend(
            env.get("MV2_USER_CONFIG")
                .map(Into::into)
                .or(survey.in_home(".mvapich2.conf"))
                .filter(|_| is_read("MV2_IGNORE_USER_CONFIG")),
        );
        files.extend(is_read("MV2_IGNORE_SYSTEM_CONFIG").then(|| "/etc/mvapich2.conf".into()));
    }
    files.extend(
        libraries
            .named("libfabric.")
            .and_then(Path::parent)
            .map(|folder| folder.join("../etc/libfabric.conf")),
    );
    files.extend(["/etc/libfabric.conf".into(), "/etc/psm3.conf".into()]);
    for file in files {
        survey.add_settings(&file, config::variables, false);
    }
}
