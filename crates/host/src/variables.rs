//! The environment, and the variables through which the executable and the shim speak.

use qpguard_planner::env::{Env, SET_BY_US};
use std::ffi::OsString;

/// The level of debugging output.
pub const LOG: &str = "QPGUARD_LOG";

/// A job's own mode, which can hold qpguard back.
pub const MODE: &str = "QPGUARD_MODE";

// The shim's options.
pub const QUOTA: &str = "QPGUARD_QUOTA";
pub const POOL: &str = "QPGUARD_POOL";
pub const WAIT: &str = "QPGUARD_WAIT";
pub const SUMMARY: &str = "QPGUARD_SUMMARY";
pub const RECORD: &str = "QPGUARD_RECORD";
/// The adapter that the wrapper chose, or `spread` for the shim to choose.
pub const ROUTE: &str = "QPGUARD_ROUTE";

/// What a hook leaves for the shim to print, with a tab for each line end.
pub const NOTICE: &str = "QPGUARD_NOTICE";
/// Likewise, and then the shim stops the task.
pub const REFUSAL: &str = "QPGUARD_REFUSAL";
/// Set where it was a scheduler's hook that preloaded the shim.
pub const HOOKED: &str = "QPGUARD_HOOKED";
/// Its value if that hook went by a site file.
pub const BY_SITE_FILE: &str = "by-site-file";
/// Set by the schedulers' hooks: the job's record goes to the system log.
pub const SYSLOG: &str = "QPGUARD_SYSLOG";
/// Holds the rank's mark.
pub const WRAPPED: &str = "QPGUARD_WRAPPED";
/// The options of a wrapper that stands before the launcher.
pub const OPTIONS: &str = "QPGUARD_OPTIONS";
/// The executable that the shim is to run as its helper.
pub const EXECUTABLE: &str = "QPGUARD_EXECUTABLE";
/// The program's LD_PRELOAD, in a helper. It starts without, since a profiler would report on it.
pub const PRELOADS: &str = "QPGUARD_PRELOADS";

/// Those that a wrapper before the launcher sends to the ranks, besides LD_PRELOAD.
pub const FOR_EVERY_RANK: [&str; 11] = [
    OPTIONS, EXECUTABLE, MODE, LOG, QUOTA, POOL, WAIT, SUMMARY, RECORD, ROUTE, SET_BY_US,
];

/// With either of these, a job leaves a record.
pub const FOR_A_RECORD: [&str; 2] = [RECORD, SYSLOG];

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
