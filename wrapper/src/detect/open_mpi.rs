//! An Open MPI installation: its version, components and parameter files.

use super::libraries::{Libraries, file_name};
use super::survey::{Strength, Survey};
use super::{config, ucx};
use qpguard_planner::program::{Component, Feature};
use qpguard_planner::version::Version;
use std::path::{Path, PathBuf};

const PORTABILITY_LAYER: &str = "libopen-pal";
const SYSTEM_FILE: &str = "openmpi-mca-params.conf";
const OVERRIDE_FILE: &str = "openmpi-mca-params-override.conf";
/// Where builds keep their components, beside libmpi.
const COMPONENT_FOLDERS: [&str; 4] = [
    "openmpi",
    "openmpi/lib/openmpi3",
    "openmpi/lib/openmpi",
    "spectrum_mpi",
];

pub fn is_among(libraries: &Libraries) -> bool {
    libraries.has(PORTABILITY_LAYER) || libraries.file_names().any(|name| name == "libmpi.so.1")
}

/// Returns the files of its components.
pub fn examine(survey: &mut Survey, libraries: &Libraries) -> Libraries {
    let libmpi = libraries
        .named("libmpi.so")
        .or(libraries.named("libmpi_ibm.so"));
    let portability_layer = libraries.named(PORTABILITY_LAYER);
    let Some(real) = libmpi
        .or(portability_layer)
        .and_then(|path| survey.real_path(path))
    else {
        return Libraries::default();
    };
    if libmpi.is_some() {
        survey.program.version = version(file_name(&real));
    }

    // A component is either built into one of these two, or is a file of its own.
    for library in libmpi.into_iter().chain(portability_layer) {
        if let Some(elf) = survey.elf(library) {
            note_components(survey, elf.exports(), "_component");
        }
    }
    let components = component_files(survey, &real);
    note_components(survey, components.file_names(), ".so");
    if has_xrc(survey, &components) {
        survey.add_feature(Feature::Xrc);
    }
    components
}

/// The UCX library that these components load, if any.
pub fn ucx_of(survey: &mut Survey, components: &Libraries) -> Option<PathBuf> {
    ucx::among(&survey.libraries_of(components.named("mca_pml_ucx.so")?))
}

/// From the real name of libmpi. The patch level is exact only in 2.x, where it decides whether XRC
/// was built.
fn version(library: &str) -> Option<Version> {
    let (_, numbers) = library.split_once(".so.")?;
    let of_library: Version = numbers.parse().ok()?;
    let series = of_library.minor / 10;
    match (of_library.major, series) {
        (1, _) => Some(Version::new(1, 8, Version::ANY)),
        (12, _) => Some(Version::new(1, 10, Version::ANY)),
        (20, 0..=1) => Some(Version::new(2, series, of_library.patch)),
        (40, 0..=9) => Some(Version::new(3 + series / 2, series % 2, Version::ANY)),
        _ => None,
    }
}

/// Each of `names` that stands for a component is `mca_`, the component, and `suffix`.
fn note_components<'a>(survey: &mut Survey, names: impl Iterator<Item = &'a str>, suffix: &str) {
    for name in names {
        if let Some(middle) = name.strip_circumfix("mca_", suffix)
            && let Some(component) = Component::named(middle)
        {
            survey.add_feature(Feature::Component(component));
        }
    }
}

fn component_files(survey: &mut Survey, libmpi: &Path) -> Libraries {
    let mut folders = survey.paths_in("OMPI_MCA_mca_base_component_path", &[':']);
    folders.extend(COMPONENT_FOLDERS.map(|folder| libmpi.with_file_name(folder)));
    let mut files = Vec::new();
    for folder in folders {
        let Some(entries) = survey.failures.check(folder.read_dir()) else {
            continue;
        };
        survey.watch(&folder);
        for entry in entries {
            files.extend(survey.failures.check(entry).map(|entry| entry.path()));
        }
    }
    Libraries(files)
}

/// A build holds one of two help texts, depending on whether it has XRC.
fn has_xrc(survey: &mut Survey, components: &Libraries) -> bool {
    let Some(openib) = components
        .named("mca_btl_openib.so")
        .and_then(|file| survey.elf(file))
    else {
        return false;
    };
    let constants = openib.constants();
    constants.contains("XRC with PP or SRQ") && !constants.contains("No XRC support")
}

pub fn read_settings(survey: &mut Survey, libraries: &Libraries) {
    let folders = configuration_folders(survey, libraries);
    let system = folders
        .into_iter()
        .find(|folder| survey.failures.exists(&folder.join(SYSTEM_FILE)));
    let listed = |variable| survey.paths_in(variable, &[',', ':']);

    let mut usual = listed("OMPI_MCA_mca_base_param_files");
    usual.extend(listed("OMPI_MCA_mca_param_files"));
    if usual.is_empty() {
        usual.extend(survey.in_home(".openmpi/mca-params.conf"));
        usual.extend(system.as_ref().map(|folder| folder.join(SYSTEM_FILE)));
    }
    let mut files = listed("OMPI_MCA_mca_base_envar_file_prefix");
    files.extend(listed("OMPI_MCA_mca_base_param_file_prefix"));
    files.extend(usual);

    if let Some(folder) = system {
        survey.add_settings(
            &folder.join(OVERRIDE_FILE),
            config::mca_parameters,
            Strength::Forced,
        );
    }
    for file in files {
        survey.add_settings(&file, config::mca_parameters, Strength::Ordinary);
    }
}

/// Where the installation's `sysconfdir` may be.
fn configuration_folders(survey: &mut Survey, libraries: &Libraries) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    folders.extend(survey.env.get("OPAL_SYSCONFDIR").map(PathBuf::from));
    folders.extend(
        survey
            .env
            .get("OPAL_PREFIX")
            .map(|prefix| Path::new(prefix).join("etc")),
    );
    let Some(library) = libraries
        .named(PORTABILITY_LAYER)
        .or(libraries.named("libmpi.so"))
    else {
        return folders;
    };
    // Distributions compile in one that lies outside the prefix.
    if let Some(elf) = survey.elf(library) {
        for constant in elf.constants().split('\0') {
            if constant.starts_with('/') && constant.contains("/etc") {
                folders.push(constant.into());
            }
        }
    }
    if let Some(real) = survey.real_path(library)
        && let Some(lib) = real.parent()
    {
        folders.push(lib.with_file_name("etc"));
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
