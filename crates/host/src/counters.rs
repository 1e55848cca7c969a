//! How often something has happened on this node since it booted, such as a failure of some cause.
//!
//! A counter is a file with one byte for each time, since an append needs no lock.

use crate::folder::Folder;
use crate::sys::file;
use crate::user_folders::UserFolder;

#[derive(Clone, Copy)]
pub enum Counter<'a> {
    /// The messages that named the cause with this id.
    Failures(&'a str),
    /// The recorded jobs with this outcome.
    Jobs(&'a str),
    /// The recorded jobs that came near the limit with this name.
    JobsNear(&'a str),
}

impl Counter<'_> {
    fn file_name(self) -> String {
        match self {
            Self::Failures(cause) => format!("{cause}.v1.failures"),
            Self::Jobs(outcome) => format!("{outcome}.v1.jobs"),
            Self::JobsNear(limit) => format!("near-{limit}.v1.jobs"),
        }
    }

    pub fn add_one(self, folder: &Folder) {
        if let Err(error) = file::append(&folder.path(&self.file_name()), ".") {
            log::debug!("{} is not counted up: {error}", self.file_name());
        }
    }

    pub fn read(self, folder: &UserFolder) -> u64 {
        let Some(counter) = folder.open_file(&self.file_name()) else {
            return 0;
        };
        counter.metadata().map_or(0, |found| found.len())
    }
}
