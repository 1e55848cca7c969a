//! The ledgers in a folder: opening one, and finding the live ones.

use super::format::{ANYONE, SUFFIX};
use super::report::JobReport;
use crate::sys::lock;
use crate::user_folders::UserFolder;
use std::fs::{File, OpenOptions};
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

/// False once the file has been removed, or put aside.
pub(super) fn is_at(file: &File, path: &Path) -> bool {
    match (file.metadata(), path.symlink_metadata()) {
        (Ok(open), Ok(named)) => open.ino() == named.ino(),
        _ => false,
    }
}

/// A user's jobs that have a live process, by name.
pub fn live_jobs(folder: &UserFolder) -> Vec<JobReport> {
    let mut names = folder.names_ending(SUFFIX);
    names.sort_unstable();
    let mut jobs = Vec::new();
    for name in names {
        if let Some(file) = folder.open_file(&name)
            && lock::is_locked(&file, ANYONE)
        {
            jobs.extend(JobReport::read(&file, Path::new(&name)));
        }
        if jobs.len() == MOST_LEDGERS {
            break;
        }
    }
    jobs
}
