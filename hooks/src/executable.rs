//! Finds the `qpguard` executable that goes with a hook.

use std::path::{Path, PathBuf};

/// For a file in `PREFIX/libexec/qpguard`, whose path has no links in it.
pub fn installed_with(hook: &Path) -> Option<PathBuf> {
    Some(hook.ancestors().nth(3)?.join("bin/qpguard"))
}

/// For the running hook. An administrator may have copied that to the scheduler's own folder.
pub fn find() -> Option<PathBuf> {
    let hook = std::env::current_exe().unwrap_or_default();
    let mut places = Vec::from_iter(installed_with(&hook));
    places.extend(["/usr/local/bin/qpguard", "/usr/bin/qpguard"].map(PathBuf::from));
    places.into_iter().find(|path| path.is_file())
}
