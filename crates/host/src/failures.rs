//! How often each cause has been named on this node since it booted.
//!
//! A counter is a file with one byte for each time, since an append needs no lock.

use crate::folder::Folder;
use crate::identity::Identity;
use crate::records;
use crate::sys::file;
use crate::user_folders::UserFolder;

fn counter_name(cause_id: &str) -> String {
    format!("{cause_id}.v1.failures")
}

/// Counts a failure whose message was printed, and keeps its first line for the job's epilog.
pub fn add(folder: &Folder, identity: &Identity, cause_id: &str, message: &str) {
    if let Err(error) = file::append(&folder.path(&counter_name(cause_id)), ".") {
        log::debug!("a failure goes uncounted: {error}");
    }
    if let Some(batch_job) = identity.batch_job
        && identity.is_recorded
    {
        let headline = message.lines().next().unwrap_or_default();
        records::add_line(folder, batch_job, headline.trim_start_matches("qpguard: "));
        records::trim(folder);
    }
}

pub fn count(folder: &UserFolder, cause_id: &str) -> u64 {
    let Some(counter) = folder.open_file(&counter_name(cause_id)) else {
        return 0;
    };
    counter.metadata().map_or(0, |found| found.len())
}
