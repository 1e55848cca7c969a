//! The `qpguard` executable that goes with this shim, and its command line.

use qpguard_host::{objects, variables};
use qpguard_planner::env::Env;
use std::ffi::{CString, OsStr};
use std::fmt;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub enum NoHelper {
    Privileged,
    NotFound,
}

impl fmt::Display for NoHelper {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Privileged => "the program is setuid or setgid",
            Self::NotFound => "there is no qpguard executable beside the shim",
        })
    }
}

pub fn find(env: &Env) -> Result<CString, NoHelper> {
    // SAFETY: takes no pointer, and cannot fail.
    if unsafe { libc::getauxval(libc::AT_SECURE) } != 0 {
        return Err(NoHelper::Privileged);
    }
    // The wrapper names only a path that no other user can take.
    let named = env
        .get(variables::EXECUTABLE)
        .map(PathBuf::from)
        .filter(|path| path.is_file());
    let path = named.or_else(beside_shim).ok_or(NoHelper::NotFound)?;
    CString::new(path.into_os_string().into_vec()).map_err(|_| NoHelper::NotFound)
}

/// Beside `options`, it is told of this process and of the libraries that it has loaded.
pub fn arguments(executable: &CString, command: [&str; 2], options: Vec<Vec<u8>>) -> Vec<CString> {
    let mut words: Vec<Vec<u8>> = command.map(Vec::from).into();
    words.extend(options);
    words.push(format!("--pid={}", std::process::id()).into());
    words.push("--".into());

    let mut arguments = vec![executable.clone()];
    arguments.extend(words.into_iter().filter_map(|word| CString::new(word).ok()));
    let libraries = objects::all().into_iter().map(|object| object.path);
    arguments.extend(libraries.filter(|path| path.as_bytes().contains(&b'/')));
    arguments
}

/// A user may have preloaded a copy in /tmp, where anyone could put an executable beside it. So the
/// file and the name that leads to it must belong to the shim's owner.
fn beside_shim() -> Option<PathBuf> {
    let shim = Path::new(OsStr::from_bytes(objects::ours()?.path.as_bytes()))
        .canonicalize()
        .ok()?;
    let owner = shim.metadata().ok()?.uid();
    let is_owners = |path: &Path| {
        path.symlink_metadata()
            .is_ok_and(|found| found.uid() == owner)
    };
    let folder = shim.parent()?;
    for folder in [folder, &folder.with_file_name("bin")] {
        let path = folder.join("qpguard");
        if is_owners(folder) && is_owners(&path) && path.is_file() {
            return Some(path);
        }
    }
    None
}
