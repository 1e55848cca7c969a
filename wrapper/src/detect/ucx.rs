//! A UCX installation: its age and its configuration files.

use super::config;
use super::libraries::Libraries;
use super::survey::{Strength, Survey};
use qpguard_planner::env::Variable;
use qpguard_planner::program::Feature;
use qpguard_planner::stack::ucx;
use qpguard_planner::version::Version;
use std::path::{Path, PathBuf};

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
        survey.add_settings(&folder.join("ucx.conf"), users_settings, Strength::Ordinary);
    }
}

/// The file that UCX installs sets rails and relaxed ordering for some models of CPU. Those are
/// defaults of UCX's own, and nobody's choice.
fn users_settings(content: &str) -> Vec<Variable> {
    const BY_CPU: [&str; 2] = [ucx::RENDEZVOUS_RAILS, ucx::RELAXED_ORDERING];
    let mut settings = Vec::new();
    for section in content.split("\n[") {
        let mut variables = config::variables(section);
        if section.contains("\nCPU model=") {
            variables.retain(|variable| !BY_CPU.contains(&variable.name.as_str()));
        }
        settings.extend(variables);
    }
    settings
}

fn note_age(survey: &mut Survey, library: &Path) {
    if let Some(upper_layer) = survey.elf(&library.with_file_name("libucp.so.0")) {
        survey.program.ucx_release = upper_layer.constants().split('\0').find_map(release_in);
    }
    if let Some(elf) = survey.elf(library)
        && elf.has_export(LIST_PARSER)
        && !elf.has_export(EXCLUSION_PARSER)
    {
        survey.add_feature(Feature::UcxWithoutExclusions);
    }
}

/// The library's name carries no release, but one of its strings is that. Other constants may run
/// into the string's start.
fn release_in(constant: &str) -> Option<Version> {
    let before = constant.trim_end_matches(|last: char| last.is_ascii_digit() || last == '.');
    let digits = &constant[before.len()..];
    let release = &digits[digits.find("1.")?..];
    if release.split('.').count() != 3 || before.ends_with([' ', '-', '_', '/']) {
        return None;
    }
    release.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_defaults_for_one_model_of_cpu_are_not_the_users() {
        let for_one_cpu =
            "[A]\nCPU model=A\nUCX_MAX_RNDV_RAILS=4\nUCX_IB_PCI_RELAXED_ORDERING=try\nUCX_TLS=rc\n";
        assert_eq!(
            users_settings(for_one_cpu),
            [Variable::new("UCX_TLS", "rc")]
        );
        let for_all = format!("{for_one_cpu}[site]\nUCX_MAX_RNDV_RAILS=1\n");
        assert_eq!(users_settings(&for_all)[1].value, "1");
    }

    #[test]
    fn the_release_is_a_string_of_its_own() {
        assert_eq!(release_in("\u{fffd}A1.13.1"), Some(Version::new(1, 13, 1)));
        assert_eq!(release_in("1.22.0"), Some(Version::new(1, 22, 0)));
        for other in [
            "1.5",
            "needs 1.10.0",
            "/opt/rdma-1.2.3",
            "127.0.0.1",
            "11.0.0.1",
        ] {
            assert_eq!(release_in(other), None, "{other}");
        }
    }
}
