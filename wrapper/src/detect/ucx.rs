//! A UCX installation: its age and its configuration files.

use super::{Survey, config};
use std::path::{Path, PathBuf};

/// The library's name carries no version, but this module exists only from 1.18.
const RECENT_MODULE: &str = "ucx/libuct_ib_mlx5.so.0";
/// Every release exports the first. The second came with `^` in UCX_TLS, in 1.11.
const LIST_PARSER: &str = "ucs_config_sscanf_array";
const EXCLUSION_PARSER: &str = "ucs_config_sscanf_allow_list";

pub(super) fn examine(survey: &mut Survey, library: Option<&Path>) {
    let beside = library.and_then(Path::parent);
    if let Some(module) = beside.map(|folder| folder.join(RECENT_MODULE)) {
        survey.watch(&module);
        if survey.failures.exists(&module) {
            survey.program.parts.insert("ucx_1.18".into());
        }
    }
    if let Some(elf) = library.and_then(|library| survey.elf(library))
        && elf.exports().any(|name| name == LIST_PARSER)
        && !elf.exports().any(|name| name == EXCLUSION_PARSER)
    {
        survey.program.parts.insert("ucx_before_1.11".into());
    }
    let folders = [
        Some(PathBuf::from(".")),
        survey.env.get("UCX_CONFIG_DIR").map(Into::into),
        survey.in_home(""),
        beside.map(|folder| folder.join("../etc/ucx")),
        beside.map(|folder| folder.join("../etc")),
        Some("/etc/ucx".into()),
    ];
    for folder in folders.into_iter().flatten() {
        survey.add_settings(&folder.join("ucx.conf"), config::variables, false);
    }
}
