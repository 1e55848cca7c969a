//! The ledgers in a folder: opening one, finding the live ones, and removing those of ended jobs.

use super::format::SUFFIX;
use super::report::JobReport;
use crate::folder::Folder;
use crate::records;
use crate::sys::lock::{self, Span};
use crate::user_folders::UserFolder;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

const MOST_LEDGERS: usize = 1024;

fn options() -> OpenOptions {
    let mut options = File::options();
    options
        .read(true)
        .write(true)
        .mode(0o600)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    options
}

pub(super) fn open(path: &Path) -> io::Result<File> {
    options().open(path)
}

pub(super) fn open_or_create(path: &Path) -> io::Result<File> {
    options().create(true).open(path)
}

pub(super) fn is_linked(file: &File) -> bool {
    file.metadata().is_ok_and(|found| found.nlink() > 0)
}

/// If no process is left in the ledger, removes it, and returns what it recorded if that is
/// anything.
pub(super) fn retire(folder: &Folder, path: &Path) -> Option<JobReport> {
    let file = open(path).ok()?;
    if !lock::try_lock(&file, Span::WholeFile) || !is_linked(&file) {
        return None;
    }
    let report = JobReport::read(&file, path);
    let _ = fs::remove_file(path);
    let report = report?;
    if report.qps.peak == 0 && report.registered.peak == 0 {
        return None;
    }
    if let Some(batch_job) = report.batch_job
        && report.is_recorded
    {
        records::add_line(folder, batch_job, &format!("held {}", report.summary()));
    }
    Some(report)
}

/// Removes the ledgers of jobs that were killed before they could.
pub fn sweep(folder: &Folder) {
    for path in folder.files_ending(SUFFIX) {
        retire(folder, &path);
    }
    records::trim(folder);
}

/// A user's jobs that have a live process, by name.
pub fn live_jobs(folder: &UserFolder) -> Vec<JobReport> {
    let mut names = folder.names_ending(SUFFIX);
    names.sort_unstable();
    let mut jobs = Vec::new();
    for name in names {
        if let Some(file) = folder.open_file(&name)
            && lock::is_locked(&file, Span::WholeFile)
        {
            jobs.extend(JobReport::read(&file, Path::new(&name)));
        }
        if jobs.len() == MOST_LEDGERS {
            break;
        }
    }
    jobs
}
