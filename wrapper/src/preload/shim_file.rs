//! Finds a copy of the shim that LD_PRELOAD can safely name: the installed one, or the one that we
//! carry.

use super::trust::{self, Untrusted};
use crate::node::cache;
use qpguard_host::preloads;
use rustix::fs::{Access, StatVfsMountFlags};
use std::env;
use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

const NAME: &str = "libqpguard.so";
const CARRIED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libqpguard.so"));
const CARRIED_NAME: &str = concat!("libqpguard-", env!("SHIM_FINGERPRINT"), ".so");
/// The modification time that we give a finished copy. Any later write changes it, which one `stat`
/// shows.
const SEAL: Duration = Duration::from_secs(1_000_000_000);

/// Why a place cannot hold the shim.
#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error(transparent)]
    Untrusted(#[from] Untrusted),
    #[error("LD_PRELOAD cannot name {0}")]
    Unnameable(PathBuf),
    #[error("{0} is mounted noexec")]
    NoExec(PathBuf),
    #[error("{0}: {1}")]
    Failed(PathBuf, io::Error),
}

/// The installed shim if it is usable, else an unpacked copy. Fails with what is wrong with each
/// place.
pub fn installed_or_unpacked() -> Result<PathBuf, Vec<Unusable>> {
    let mut reasons = Vec::new();
    match installed() {
        Ok(Some(path)) => return Ok(path),
        Ok(None) => {}
        Err(reason) => reasons.push(reason),
    }
    for place in places_to_unpack() {
        match place.unpacked_shim() {
            Ok(path) => return Ok(path),
            Err(reason) => reasons.push(reason),
        }
    }
    Err(reasons)
}

/// The shim beside the executable, or in the `lib` beside its `bin`. None if there is none.
pub fn installed() -> Result<Option<PathBuf>, Unusable> {
    let Some(beside) = executables_folder() else {
        return Ok(None);
    };
    let prefix = beside.parent().unwrap_or(&beside);
    for path in [
        beside.join(NAME),
        prefix.join("lib").join(NAME),
        prefix.join("lib64").join(NAME),
    ] {
        if rustix::fs::access(&path, Access::READ_OK).is_ok() {
            return nameable(&path).map(Some);
        }
    }
    Ok(None)
}

fn executables_folder() -> Option<PathBuf> {
    Some(env::current_exe().ok()?.parent()?.to_owned())
}

fn nameable(path: &Path) -> Result<PathBuf, Unusable> {
    let path = trust::check(path)?;
    if !preloads::can_name(&path) {
        return Err(Unusable::Unnameable(path));
    }
    Ok(path)
}

/// A folder that must exist, and the folders that we may make within it.
struct UnpackingPlace {
    base: PathBuf,
    subfolder: PathBuf,
}

fn places_to_unpack() -> Vec<UnpackingPlace> {
    let mut places = Vec::new();
    if let Some(cache) = env::var_os("XDG_CACHE_HOME").map(PathBuf::from)
        && let (Some(parent), Some(name)) = (cache.parent(), cache.file_name())
    {
        places.push(UnpackingPlace {
            base: parent.into(),
            subfolder: Path::new(name).join("qpguard"),
        });
    }
    if let Some(home) = env::home_dir() {
        places.push(UnpackingPlace {
            base: home,
            subfolder: ".cache/qpguard".into(),
        });
    }
    if let Some(beside) = executables_folder() {
        places.push(UnpackingPlace {
            base: beside,
            subfolder: PathBuf::new(),
        });
    }
    places.retain(|place| place.base.is_absolute());
    places
}

impl UnpackingPlace {
    fn unpacked_shim(&self) -> Result<PathBuf, Unusable> {
        let folder = self.folder()?;
        if rustix::fs::statvfs(&folder)
            .is_ok_and(|mount| mount.f_flag.contains(StatVfsMountFlags::NOEXEC))
        {
            return Err(Unusable::NoExec(folder));
        }
        let path = folder.join(CARRIED_NAME);
        if !is_intact(&path) {
            // A home is often on shared storage, so one rank of each node writes, and not all of
            // them.
            let _turn = cache::wait_for_turn("unpacking");
            unpack(&folder, &path).map_err(|error| Unusable::Failed(folder, error))?;
        }
        nameable(&path)
    }

    /// Checks each level before it makes the next, so that root never makes a folder in a user's
    /// home.
    fn folder(&self) -> Result<PathBuf, Unusable> {
        let whole = self.base.join(&self.subfolder);
        if whole.is_dir() {
            return nameable(&whole);
        }
        let mut folder = nameable(&self.base)?;
        for name in &self.subfolder {
            folder.push(name);
            match DirBuilder::new().mode(0o700).create(&folder) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                    return Err(Unusable::Failed(folder, error));
                }
                _ => folder = nameable(&folder)?,
            }
        }
        Ok(folder)
    }
}

fn is_intact(path: &Path) -> bool {
    let Ok(found) = fs::symlink_metadata(path) else {
        return false;
    };
    found.len() == CARRIED.len() as u64
        && found.modified().ok() == Some(SystemTime::UNIX_EPOCH + SEAL)
}

/// The file gets its name only once it is whole.
fn unpack(folder: &Path, path: &Path) -> io::Result<()> {
    // Another rank may have unpacked it while we waited for our turn.
    if is_intact(path) {
        return Ok(());
    }
    let mut draft = tempfile::Builder::new()
        .prefix(".qpguard-draft")
        .tempfile_in(folder)?;
    draft.write_all(CARRIED)?;
    draft
        .as_file()
        .set_permissions(fs::Permissions::from_mode(0o555))?;
    // NFS reports a full quota only here.
    draft.as_file().sync_all()?;
    draft
        .as_file()
        .set_modified(SystemTime::UNIX_EPOCH + SEAL)?;

    // Replacing a file on NFS kills the ranks on other nodes that have it mapped, so only a damaged
    // one is replaced.
    let Err(taken) = draft.persist_noclobber(path) else {
        return Ok(());
    };
    if taken.error.kind() != ErrorKind::AlreadyExists {
        return Err(taken.error);
    }
    if !is_intact(path) {
        taken.file.persist(path)?;
    }
    Ok(())
}
