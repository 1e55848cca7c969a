//! Finds a program by its name.

use qpguard_planner::env::Env;
use std::ffi::OsStr;
use std::path::PathBuf;

/// Where `execvp` would find it.
pub fn find_executable(name: &OsStr, env: &Env) -> Option<PathBuf> {
    let folders = env.get("PATH").unwrap_or("/bin:/usr/bin");
    which::which_in(name, Some(folders), ".").ok()
}
