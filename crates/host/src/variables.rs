//! The environment, and the variables through which the executable and the shim speak.

use qpguard_planner::env::Env;
use std::ffi::OsString;

/// The level of debugging output.
pub const LOG: &str = "QPGUARD_LOG";

// The shim's options.
pub const QUOTA: &str = "QPGUARD_QUOTA";
pub const POOL: &str = "QPGUARD_POOL";
pub const WAIT: &str = "QPGUARD_WAIT";
pub const SUMMARY: &str = "QPGUARD_SUMMARY";
/// The adapter that the wrapper chose, or `spread` for the shim to choose.
pub const ROUTE: &str = "QPGUARD_ROUTE";

/// What a hook that has no stderr leaves for the shim to print, with a tab for each line end.
pub const NOTICE: &str = "QPGUARD_NOTICE";
/// Set by the schedulers' hooks: an epilog will want this job's peaks and failures.
pub const RECORD: &str = "QPGUARD_RECORD";
/// Set by the wrapper, for the rank that it wrapped.
pub const WRAPPED: &str = "QPGUARD_WRAPPED";

/// This process's environment.
pub fn current() -> Env {
    std::env::vars_os()
        .map(|(name, value)| (into_text(name), into_text(value)))
        .collect()
}

/// Copies only what is not UTF-8.
fn into_text(word: OsString) -> String {
    word.into_string()
        .unwrap_or_else(|word| word.to_string_lossy().into_owned())
}
