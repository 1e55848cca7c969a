//! The records that a batch job could not send to the system log, and leaves for its epilog to send.

use qpguard_host::folder::Folder;
use qpguard_host::sys::file;
use std::path::PathBuf;

const SUFFIX: &str = ".v2.record";
/// In case no epilog ever comes.
const MOST_JOBS: usize = 256;

fn path(folder: &Folder, batch_job: u64) -> PathBuf {
    folder.path(&format!("{batch_job}{SUFFIX}"))
}

pub fn add(folder: &Folder, batch_job: u64, line: &str) {
    if let Err(error) = file::append(&path(folder, batch_job), &format!("{line}\n")) {
        log::debug!("a record of job {batch_job} is lost: {error}");
    }
    folder.keep_newest(SUFFIX, MOST_JOBS);
}

/// Returns a batch job's lines, and removes them.
pub fn take(folder: &Folder, batch_job: u64) -> String {
    let path = path(folder, batch_job);
    let lines = file::read(&path).unwrap_or_default();
    let _ = std::fs::remove_file(path);
    lines
}
