//! Whether a path is safe to name in a variable that makes a job load or run what lies there.
//!
//! Such a variable outlives its file, and reaches nodes where the file never existed. So no other
//! user may be able to create any part of the path, and a sticky folder such as /tmp is as bad as
//! any other that they can write.

use qpguard_host::folder::own_uid;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

const WRITABLE_BY_OTHERS: u32 = 0o022;
const ENTERABLE_BY_OTHERS: u32 = 0o011;

#[derive(Debug, thiserror::Error)]
pub enum Untrusted {
    #[error("other users can write to {0}")]
    Writable(PathBuf),
    #[error("another user owns {0}")]
    OwnedByAnother(PathBuf),
    #[error("{0} has become a link")]
    Link(PathBuf),
    #[error("{0}: {1}")]
    Unreadable(PathBuf, io::Error),
}

/// Returns the path with its links resolved, since only that one has been checked.
pub fn check(path: &Path) -> Result<PathBuf, Untrusted> {
    // Every rank comes here, and most paths have no link to resolve.
    let is_plain =
        path.is_absolute() && !path.components().any(|part| part == Component::ParentDir);
    if is_plain && check_each_part(path).is_ok() {
        return Ok(path.components().collect());
    }
    let resolved = path
        .canonicalize()
        .map_err(|error| Untrusted::Unreadable(path.into(), error))?;
    check_each_part(&resolved)?;
    Ok(resolved)
}

fn check_each_part(path: &Path) -> Result<(), Untrusted> {
    let mut from_the_root: Vec<&Path> = path.ancestors().collect();
    from_the_root.reverse();

    let mut is_behind_private_folder = false;
    for part in from_the_root {
        let found = part
            .symlink_metadata()
            .map_err(|error| Untrusted::Unreadable(part.into(), error))?;
        if found.is_symlink() {
            return Err(Untrusted::Link(part.into()));
        }
        if !is_trusted_owner(found.uid()) {
            return Err(Untrusted::OwnedByAnother(part.into()));
        }
        if found.mode() & WRITABLE_BY_OTHERS != 0 && !is_behind_private_folder {
            return Err(Untrusted::Writable(part.into()));
        }
        if found.mode() & ENTERABLE_BY_OTHERS == 0 {
            is_behind_private_folder = true;
        }
    }
    Ok(())
}

/// Whoever owns our executable can run code in the job already. In a user namespace, root shows
/// only as the owner of `/`.
fn is_trusted_owner(uid: u32) -> bool {
    let owns = |path: &str| std::fs::metadata(path).is_ok_and(|found| found.uid() == uid);
    uid == 0 || uid == own_uid() || owns("/") || owns("/proc/self/exe")
}
