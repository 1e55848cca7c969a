//! Tells the `qpguard` executable of a job's start, failure and end, since records are made there.

use super::{environment, executable, spawn};
use qpguard_host::helper::{self, Event};
use qpguard_host::ledger::{Account, Progress};
use qpguard_host::variables;
use std::ffi::c_int;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Tells of the job's start, if it is recorded and none of its processes here has got this far.
pub fn tell_of_start(account: &Account, progress: Progress) {
    if is_wanted() && account.is_first_at(progress) {
        tell(Event::Start, account.path());
    }
}

/// The site file may ask for a record, and the variables then come only when MPI starts.
pub fn is_wanted() -> bool {
    let is_set = |name: &&str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    variables::FOR_A_RECORD.iter().any(is_set)
}

/// Returns the reply, or None if the executable cannot be run.
pub fn tell(event: Event, ledger: &Path) -> Option<String> {
    let mut options = vec![
        format!("--event={}", event.name()).into_bytes(),
        [b"--ledger=", ledger.as_os_str().as_bytes()].concat(),
    ];
    if adopts_orphans() {
        options.push("--adopts-orphans".into());
    }
    let executable = executable::find(&variables::current()).ok()?;
    let arguments = executable::arguments(&executable, helper::RECORD_COMMAND, options);
    let output = spawn::output(&arguments, &environment::for_helper()).ok()?;
    String::from_utf8(output.stdout).ok()
}

fn adopts_orphans() -> bool {
    let mut is_subreaper: c_int = 0;
    // SAFETY: this option writes one integer.
    unsafe { libc::prctl(libc::PR_GET_CHILD_SUBREAPER, &raw mut is_subreaper) };
    is_subreaper != 0 || std::process::id() == 1
}
