//! Every user's folder on this node that we may read.
//!
//! Root reads other users' folders, so nothing in them is trusted: no link is followed, no file is
//! mapped or waited on, and the work is bounded.

use crate::folder::{PREFIX, SHARED_MEMORY};
use rustix::fs::{CWD, Dir, Mode, OFlags};
use std::collections::BTreeSet;
use std::fs::{File, Metadata};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;

const MOST_ENTRIES: usize = 100_000;

pub struct UserFolder {
    pub uid: u32,
    folder: File,
}

/// By user id. Each is opened only when it is reached.
pub fn all() -> impl Iterator<Item = UserFolder> {
    let mut uids = BTreeSet::new();
    if let Ok(entries) = std::fs::read_dir(SHARED_MEMORY) {
        for entry in entries.flatten() {
            uids.extend(uid_in(&entry.file_name().to_string_lossy()));
        }
    }
    uids.into_iter().filter_map(UserFolder::open)
}

fn uid_in(folder_name: &str) -> Option<u32> {
    folder_name.strip_prefix(PREFIX)?.parse().ok()
}

impl UserFolder {
    pub fn open(uid: u32) -> Option<Self> {
        let (folder, found) = open_owned(CWD, &format!("{SHARED_MEMORY}/{PREFIX}{uid}"), uid)?;
        if !found.is_dir() {
            return None;
        }
        Some(Self { uid, folder })
    }

    /// None unless it is a plain file of this user's.
    pub fn open_file(&self, name: &str) -> Option<File> {
        let (file, found) = open_owned(&self.folder, name, self.uid)?;
        if !found.is_file() {
            return None;
        }
        Some(file)
    }

    pub fn names_ending(&self, suffix: &str) -> Vec<String> {
        let Ok(entries) = Dir::read_from(&self.folder) else {
            return Vec::new();
        };
        let mut names = Vec::new();
        for entry in entries.take(MOST_ENTRIES).flatten() {
            if let Ok(name) = entry.file_name().to_str()
                && name.ends_with(suffix)
            {
                names.push(name.to_owned());
            }
        }
        names
    }
}

fn open_owned(parent: impl AsFd, name: &str, owner: u32) -> Option<(File, Metadata)> {
    let flags =
        OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::openat(parent, name, flags, Mode::empty()).ok()?);
    let found = file.metadata().ok()?;
    if found.uid() != owner {
        return None;
    }
    Some((file, found))
}
