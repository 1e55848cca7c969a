//! A UCX installation: its age and its configuration files.

use super::config;
use super::libraries::Libraries;
use super::survey::{Strength, Survey};
use qpguard_planner::program::Feature;
use std::path::{Path, PathBuf};

/// The library's name carries no version, but this module exists only from 1.18.
const RECENT_MODULE: &str = "ucx/libuct_ib_mlx5.so.0";
/// Every release exports the first. The second came with `^` in UCX_TLS, in 1.11.
const LIST_PARSER: &str = "ucs_config_sscanf_array";
const EXCLUSION_PARSER: &str = "ucs_config_sscanf_allow_list";

/// The library that every part of UCX loads.
pub fn among(libraries: &Libraries) -> Option<PathBuf> {
    libraries.named("libucs.").map(Path::to_owned)
}

pub fn examine(survey: &mut Survey, library: Option<&Path>) {
    if let Some(library) = library {
        note_age(survey, library);
    }
    // Strongest first.
    let mut folders = vec![PathBuf::from(".")];
    folders.extend(survey.env.get("UCX_CONFIG_DIR").map(PathBuf::from));
    folders.extend(survey.in_home(""));
    if let Some(beside) = library.and_then(Path::parent) {
        folders.push(beside.join("../etc/ucx"));
        folders.push(beside.join("../etc"));
    }
    folders.push("/etc/ucx".into());
    for folder in folders {
        survey.add_settings(
            &folder.join("ucx.conf"),
            config::variables,
            Strength::Ordinary,
        );
    }
}

fn note_age(survey: &mut Survey, library: &Path) {
    let module = library.with_file_name(RECENT_MODULE);
    survey.watch(&module);
    if survey.failures.exists(&module) {
        survey.add_feature(Feature::RecentUcx);
    }
    if let Some(elf) = survey.elf(library)
        && elf.has_export(LIST_PARSER)
        && !elf.has_export(EXCLUSION_PARSER)
    {
        survey.add_feature(Feature::UcxWithoutExclusions);
    }
}
