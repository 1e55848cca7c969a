//! The end of a job's ledger. It is removed, or else put aside until the job's record is made.
//!
//! | The job | Who retires its ledger | Who makes the record, and removes the ledger |
//! |---|---|---|
//! | Exits | Its last process | That process's helper |
//! | Is killed, and has a watcher | The watcher | The watcher |
//! | Is killed otherwise | The epilog, or the user's next job | The epilog, or that job's helper |

use super::files::{is_at, open};
use super::format::{ANYONE, ENDED, SUFFIX, WATCHED};
use super::remarks;
use super::report::JobReport;
use crate::folder::Folder;
use crate::sys::lock;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The ledger of a job that has no process left on this node.
pub struct Ended {
    pub report: JobReport,
    /// Where it has been put aside. None if it was removed.
    pub path: Option<PathBuf>,
}

/// None while a process is left in the ledger. It is put aside if it `must_stay`, or has remarks.
pub(super) fn retire(path: &Path, must_stay: bool) -> Option<Ended> {
    let file = claim(path)?;
    let report = JobReport::read(&file, path);
    let mut aside = None;
    if report.is_some() && (must_stay || remarks::are_in(&file)) {
        aside = put_aside(&file, path);
    }
    if aside.is_none() {
        let _ = fs::remove_file(path);
    }
    Some(Ended {
        report: report?,
        path: aside,
    })
}

/// The same job may start another ledger at once, so the name has this file's own number.
fn put_aside(file: &File, path: &Path) -> Option<PathBuf> {
    let job = path.to_str()?.strip_suffix(SUFFIX)?;
    let aside = PathBuf::from(format!("{job}.{}{ENDED}", file.metadata().ok()?.ino()));
    fs::rename(path, &aside).ok()?;
    Some(aside)
}

/// Opens a ledger that nobody else is using, and keeps all others out until it is closed.
pub fn claim(path: &Path) -> Option<File> {
    let file = open(path).ok()?;
    if !lock::try_lock(&file, ANYONE) || !is_at(&file, path) {
        return None;
    }
    Some(file)
}

/// Retires the ledgers of jobs that were killed before they could.
pub fn sweep(folder: &Folder) {
    for path in folder.files_ending(SUFFIX) {
        retire(&path, false);
    }
}

/// In case no record is ever made of them. Each takes most of a MiB.
pub(super) fn trim(folder: &Folder) {
    folder.keep_newest(ENDED, 64);
}

/// The ledgers that have been put aside.
pub fn all(folder: &Folder) -> Vec<PathBuf> {
    folder.files_ending(ENDED)
}

/// Sleeps until the job has no process left on this node. If it was killed, this puts its ledger
/// aside and returns the new path. Otherwise its last process does that.
pub fn wait_for_kill(path: &Path) -> Option<PathBuf> {
    loop {
        let file = open(path).ok()?;
        if !lock::wait_for(&file, WATCHED) || !is_at(&file, path) {
            return None;
        }
        if !JobReport::read(&file, path)?.has_unfinished_process {
            return None;
        }
        drop(file);
        if let Some(ended) = retire(path, true) {
            return ended.path;
        }
        // A new process has joined, or another job's sweep has the file.
        std::thread::sleep(Duration::from_millis(10));
    }
}
