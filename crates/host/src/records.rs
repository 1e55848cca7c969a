//! The lines that a batch job leaves on a node for its epilog to log.

use crate::folder::Folder;
use crate::sys::file;
use std::path::PathBuf;

const SUFFIX: &str = ".v1.record";
const MOST_RECORDS: usize = 256;

fn path(folder: &Folder, batch_job: u64) -> PathBuf {
    folder.path(&format!("{batch_job}{SUFFIX}"))
}

/// Call `trim` after the last.
pub fn add_line(folder: &Folder, batch_job: u64, line: &str) {
    if let Err(error) = file::append(&path(folder, batch_job), &format!("{line}\n")) {
        log::debug!("nothing is recorded for job {batch_job}: {error}");
    }
}

/// In case no epilog ever comes.
pub fn trim(folder: &Folder) {
    folder.keep_newest(SUFFIX, MOST_RECORDS);
}

/// Returns a batch job's lines, and removes them.
pub fn take(folder: &Folder, batch_job: u64) -> String {
    let path = path(folder, batch_job);
    let lines = file::read(&path).unwrap_or_default();
    let _ = std::fs::remove_file(path);
    lines
}
