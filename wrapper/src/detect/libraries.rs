//! A list of shared libraries, such as those that the loader would map for an executable.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Libraries(pub Vec<PathBuf>);

impl Libraries {
    /// From the output of `ld.so --list`, whose lines are `name => path (address)`.
    pub fn from_listing(listing: &str) -> Self {
        let mut paths = Vec::new();
        for line in listing.lines() {
            let path_and_address = line.rsplit("=> ").next().unwrap_or(line);
            if let Some((path, _)) = path_and_address.trim().rsplit_once(" (0x") {
                paths.push(PathBuf::from(path));
            }
        }
        Self(paths)
    }

    /// The first whose file name starts with `prefix`.
    pub fn named(&self, prefix: &str) -> Option<&Path> {
        self.0
            .iter()
            .map(PathBuf::as_path)
            .find(|path| file_name(path).starts_with(prefix))
    }

    pub fn has(&self, prefix: &str) -> bool {
        self.named(prefix).is_some()
    }

    pub fn file_names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|path| file_name(path))
    }
}

pub fn file_name(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}
