//! Reads every ledger on the node that we may. Root reads other users' folders, so nothing in them is trusted:
//! no link is followed, no file is mapped or waited on, and the work is bounded.

use super::{Report, SUFFIX};
use crate::causes::Cause;
use crate::folder::{PREFIX, SHARED_MEMORY, failures_name};
use rustix::fs::{Dir, Mode, OFlags};
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const MOST_ENTRIES: usize = 100_000;
const MOST_LEDGERS: usize = 1024;

pub struct User {
    pub uid: u32,
    /// Those with a live process.
    pub jobs: Vec<Report>,
    /// Messages printed since the node booted.
    pub failures: Vec<(Cause, u64)>,
}

pub fn survey() -> Vec<User> {
    let entries = std::fs::read_dir(SHARED_MEMORY)
        .into_iter()
        .flatten()
        .flatten();
    let uid_in =
        |name: std::ffi::OsString| name.to_str()?.strip_prefix(PREFIX)?.parse::<u32>().ok();
    let uids: std::collections::BTreeSet<_> = entries
        .filter_map(|entry| uid_in(entry.file_name()))
        .collect();
    uids.into_iter().filter_map(read_user).collect()
}

/// None unless `owner` owns it and it is what `is_right_kind` says.
fn open(
    parent: impl AsFd,
    name: &str,
    owner: u32,
    is_right_kind: fn(&std::fs::Metadata) -> bool,
) -> Option<File> {
    let flags =
        OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::openat(parent, name, flags, Mode::empty()).ok()?);
    file.metadata()
        .is_ok_and(|found| is_right_kind(&found) && found.uid() == owner)
        .then_some(file)
}

fn read_user(uid: u32) -> Option<User> {
    let folder = open(
        rustix::fs::CWD,
        &format!("{SHARED_MEMORY}/{PREFIX}{uid}"),
        uid,
        std::fs::Metadata::is_dir,
    )?;
    let file = |name: &str| open(&folder, name, uid, std::fs::Metadata::is_file);
    let names = Dir::read_from(&folder)
        .ok()?
        .take(MOST_ENTRIES)
        .filter_map(|entry| Some(entry.ok()?.file_name().to_str().ok()?.to_owned()));
    let live = |name: String| {
        Report::read(
            &file(&name).filter(|file| crate::sys::is_locked(file, 0, 0))?,
            Path::new(&name),
        )
    };
    let mut jobs: Vec<_> = names
        .filter(|name| name.ends_with(SUFFIX))
        .filter_map(live)
        .take(MOST_LEDGERS)
        .collect();
    jobs.sort_unstable_by(|a, b| a.job.cmp(&b.job));
    let failures = Cause::ALL
        .into_iter()
        .filter_map(|cause| Some((cause, file(&failures_name(cause))?.metadata().ok()?.len())));
    Some(User {
        uid,
        jobs,
        failures: failures.collect(),
    })
}
