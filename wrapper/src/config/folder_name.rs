//! The folders that options name, which may hold a `~` or variables.

use qpguard_planner::env::Env;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
#[error("names ${0}, which is not set")]
pub struct UnsetVariable(String);

/// The name for another process, which may have another working folder. Each rank expands a leading
/// `~` or variable for itself.
pub fn portable(folder: &Path) -> PathBuf {
    if folder.to_string_lossy().starts_with(['~', '$']) {
        return folder.to_owned();
    }
    std::path::absolute(folder).unwrap_or_else(|_| folder.to_owned())
}

/// No shell has expanded a folder in the site file, or the `~` of `--record=~/DIR`.
pub fn expand(folder: &Path, env: &Env) -> Result<PathBuf, UnsetVariable> {
    let Some(text) = folder.to_str() else {
        return Ok(folder.to_owned());
    };
    let value_of = |name: &str| env.get(name).map(Some).ok_or(());
    let home = || std::env::home_dir()?.into_os_string().into_string().ok();
    match shellexpand::full_with_context(text, home, value_of) {
        Ok(expanded) => Ok(expanded.into_owned().into()),
        Err(error) => Err(UnsetVariable(error.var_name)),
    }
}
