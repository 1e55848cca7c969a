//! An Open MPI installation: its version, components and parameter files.

use super::{Libraries, Survey, config, file_name};
use crate::version::Version;
use std::path::{Path, PathBuf};

const PORTABILITY_LAYER: &str = "libopen-pal";

pub(super) fn is_among(libraries: &Libraries) -> bool {
    libraries.named(PORTABILITY_LAYER).is_some()
        || libraries
            .0
            .iter()
            .any(|path| file_name(path) == "libmpi.so.1")
}

/// From the real name of libmpi. The patch level is exact only in 2.x, where it decides whether XRC was built.
fn version(library: &str) -> Option<Version> {
    let Version(major, minor, patch) = library.split_once(".so.")?.1.parse().ok()?;
    Some(match (major, minor / 10) {
        (1, _) => Version(1, 8, Version::ANY),
        (12, _) => Version(1, 10, Version::ANY),
        (20, series @ 0..=1) => Version(2, series, patch),
        (40, series @ 0..=9) => Version(3 + series / 2, series % 2, Version::ANY),
        _ => return None,
    })
}

/// Returns the UCX library that its components load, if any.
pub(super) fn examine(survey: &mut Survey, libraries: &Libraries) -> Option<PathBuf> {
    let libmpi = libraries
        .named("libmpi.so")
        .or_else(|| libraries.named("libmpi_ibm.so"));
    let failures = survey.failures;
    let real = failures.check(
        libmpi
            .or(libraries.named(PORTABILITY_LAYER))?
            .canonicalize(),
    )?;
    survey.program.version = libmpi.and_then(|_| version(file_name(&real)));

    let component =
        |name: &str, suffix| Some(name.strip_prefix("mca_")?.strip_suffix(suffix)?.to_owned());
    let mut parts = Vec::new();
    for library in [libmpi, libraries.named(PORTABILITY_LAYER)]
        .into_iter()
        .flatten()
    {
        parts.extend(
            survey
                .elf(library)
                .iter()
                .flat_map(|elf| elf.exports())
                .filter_map(|name| component(name, "_component")),
        );
    }
    let beside = real.parent()?;
    let extra = survey
        .env
        .get("OMPI_MCA_mca_base_component_path")
        .into_iter()
        .flat_map(|list| list.split(':'))
        .map(PathBuf::from);
    let folders = extra.chain(
        [
            "openmpi",
            "openmpi/lib/openmpi3",
            "openmpi/lib/openmpi",
            "spectrum_mpi",
        ]
        .map(|folder| beside.join(folder)),
    );
    let mut files = Vec::new();
    for folder in folders.filter(|folder| failures.exists(folder)) {
        survey.watch(&folder);
        for entry in failures.check(folder.read_dir()).into_iter().flatten() {
            files.extend(failures.check(entry).map(|entry| entry.path()));
        }
    }
    parts.extend(
        files
            .iter()
            .filter_map(|file| component(file_name(file), ".so")),
    );
    survey
        .program
        .parts
        .extend(parts.into_iter().filter(|part| {
            ["btl_", "mtl_", "pml_"]
                .iter()
                .any(|kind| part.starts_with(kind))
        }));

    let files = Libraries(files);
    // A build holds one of these two help texts, depending on whether it has XRC.
    let openib = files
        .named("mca_btl_openib.so")
        .and_then(|file| survey.elf(file))
        .map(|elf| elf.constants());
    let has_xrc = openib.is_some_and(|constants| {
        constants.contains("XRC with PP or SRQ") && !constants.contains("No XRC support")
    });
    survey
        .program
        .parts
        .extend(has_xrc.then(|| "xrc".to_owned()));

    let over_ucx = files.named("mca_pml_ucx.so")?.to_owned();
    survey
        .libraries(&over_ucx)
        .named("libucs.")
        .map(Path::to_owned)
}

pub(super) fn read_settings(survey: &mut Survey, libraries: &Libraries) {
    const SYSTEM_FILE: &str = "openmpi-mca-params.conf";
    let env = survey.env;
    let listed = |name| {
        env.get(name)
            .into_iter()
            .flat_map(|list| list.split([',', ':']))
            .map(PathBuf::from)
            .collect::<Vec<_>>()
    };
    let folders = configuration_folders(survey, libraries);
    let system = folders
        .into_iter()
        .find(|folder| survey.failures.exists(&folder.join(SYSTEM_FILE)));

    let mut usual = [
        listed("OMPI_MCA_mca_base_param_files"),
        listed("OMPI_MCA_mca_param_files"),
    ]
    .concat();
    if usual.is_empty() {
        usual.extend(survey.in_home(".openmpi/mca-params.conf"));
        usual.extend(system.as_ref().map(|folder| folder.join(SYSTEM_FILE)));
    }
    if let Some(folder) = system {
        survey.add_settings(
            &folder.join("openmpi-mca-params-override.conf"),
            config::mca_parameters,
            true,
        );
    }
    for file in [
        listed("OMPI_MCA_mca_base_envar_file_prefix"),
        listed("OMPI_MCA_mca_base_param_file_prefix"),
        usual,
    ]
    .concat()
    {
        survey.add_settings(&file, config::mca_parameters, false);
    }
}

/// Where the installation's `sysconfdir` may be. Distributions compile in one that lies outside the prefix.
fn configuration_folders(survey: &mut Survey, libraries: &Libraries) -> Vec<PathBuf> {
    let mut folders: Vec<PathBuf> = survey
        .env
        .get("OPAL_SYSCONFDIR")
        .map(Into::into)
        .into_iter()
        .collect();
    folders.extend(
        survey
            .env
            .get("OPAL_PREFIX")
            .map(|prefix| Path::new(prefix).join("etc")),
    );
    if let Some(library) = libraries
        .named(PORTABILITY_LAYER)
        .or(libraries.named("libmpi.so"))
    {
        let constants = survey
            .elf(library)
            .map(|elf| elf.constants())
            .unwrap_or_default();
        folders.extend(
            constants
                .split('\0')
                .filter(|text| text.starts_with('/') && text.contains("/etc"))
                .map(Into::into),
        );
        let real = survey.failures.check(library.canonicalize());
        folders.extend(real.and_then(|real| Some(real.parent()?.parent()?.join("etc"))));
    }
    folders
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_library_name_gives_the_release() {
        let release = |name| version(name).unwrap().to_string();
        let names = [
            "libmpi.so.1.6.0",
            "libmpi.so.12.0.7",
            "libmpi.so.20.0.4",
            "libmpi.so.20.10.1",
            "libmpi.so.40.10.4",
        ];
        assert_eq!(names.map(release), ["1.8", "1.10", "2.0.4", "2.1.1", "3.1"]);
        assert_eq!(
            [
                "libmpi.so.40.20.7",
                "libmpi.so.40.30.4",
                "libmpi.so.40.40.7"
            ]
            .map(release),
            ["4.0", "4.1", "5.0"]
        );
    }
}
