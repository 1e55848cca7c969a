//! A user's private, node-local folder for ledgers, caches and notes. All of it is disposable.

use std::collections::BinaryHeap;
use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

pub const SHARED_MEMORY: &str = "/dev/shm";
/// The user's id follows.
pub const PREFIX: &str = "qpguard-";

#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

#[derive(Debug, thiserror::Error)]
pub enum FolderError {
    #[error("it is not a folder that we alone can enter")]
    NotPrivate,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Folder {
    /// None if there is no usable folder. Every caller can do without.
    pub fn open() -> Option<Self> {
        match Self::open_in(Path::new(SHARED_MEMORY)) {
            Ok(folder) => Some(folder),
            Err(error) => {
                log::debug!("our folder in {SHARED_MEMORY} is not used: {error}");
                None
            }
        }
    }

    pub fn open_in(parent: &Path) -> Result<Self, FolderError> {
        let path = parent.join(format!("{PREFIX}{}", own_uid()));
        let found = match fs::symlink_metadata(&path) {
            Ok(found) => found,
            Err(_) => {
                create_private(&path)?;
                fs::symlink_metadata(&path)?
            }
        };
        // Anyone may have made this name first.
        if !is_private(&found) {
            return Err(FolderError::NotPrivate);
        }
        Ok(Self(path))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn files_ending(&self, suffix: &str) -> Vec<PathBuf> {
        let Ok(entries) = self.0.read_dir() else {
            return Vec::new();
        };
        let mut files = Vec::new();
        for entry in entries.flatten() {
            if entry
                .file_name()
                .as_encoded_bytes()
                .ends_with(suffix.as_bytes())
            {
                files.push(entry.path());
            }
        }
        files
    }

    /// Of the files with this suffix, removes all but the `most` that were used last.
    pub fn keep_newest(&self, suffix: &str, most: usize) {
        let files = self.files_ending(suffix);
        if files.len() <= most {
            return;
        }
        // A heap, since sorting would add 5 KiB of code to the shim.
        let mut newest_first = BinaryHeap::new();
        for path in files {
            let last_use = fs::metadata(&path).map_or(0, |found| found.atime().max(found.mtime()));
            newest_first.push((last_use, path));
        }
        for _ in 0..most {
            newest_first.pop();
        }
        for (_, path) in newest_first {
            let _ = fs::remove_file(path);
        }
    }
}

pub fn own_uid() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// Whether this is a folder that only we can enter.
pub fn is_private(found: &fs::Metadata) -> bool {
    found.is_dir() && found.uid() == own_uid() && found.mode() & 0o077 == 0
}

/// Makes a folder that only we can enter, unless something has that name already.
pub fn create_private(path: &Path) -> io::Result<()> {
    match DirBuilder::new().mode(0o700).create(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        result => result,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::{PermissionsExt, symlink};

    #[test]
    fn a_folder_that_others_can_enter_or_a_link_is_refused() {
        let parent = tempfile::tempdir().unwrap();
        let path = Folder::open_in(parent.path()).unwrap().0;
        fs::set_permissions(&path, fs::Permissions::from_mode(0o777)).unwrap();
        assert!(Folder::open_in(parent.path()).is_err());
        fs::set_permissions(&path, fs::Permissions::from_mode(0o700)).unwrap();
        fs::rename(&path, parent.path().join("elsewhere")).unwrap();
        symlink("elsewhere", &path).unwrap();
        assert!(Folder::open_in(parent.path()).is_err());
    }
}
