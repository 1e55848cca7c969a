//! Finds the shim, and adds it to LD_PRELOAD.

use qpguard_node::folder::{Folder, SHARED_MEMORY};
use rustix::fs::StatVfsMountFlags;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

const NAME: &str = "libqpguard.so";
const CARRIED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libqpguard.so"));
const CARRIED_NAME: &str = concat!("libqpguard-", env!("BUILD_FINGERPRINT"), ".so");
/// The modification time that we give a finished copy. Any later write changes it, which one `stat` shows.
const SEAL: Duration = Duration::from_secs(4_000_000_000);

/// The new value of LD_PRELOAD, or None to leave it. Ours goes first, to see the failures of those beneath it.
pub fn with_shim(current: &OsStr, shim: impl FnOnce() -> Option<PathBuf>) -> Option<OsString> {
    let current_text = current.to_string_lossy();
    let mut names = current_text.split([':', ' ']).filter_map(|entry| entry.rsplit('/').next());
    if names.any(|name| name.starts_with("libqpguard") || is_address_sanitizer(name)) {
        return None;
    }
    let mut value = shim()?.into_os_string();
    if !current.is_empty() {
        value.extend([OsStr::new(":"), current]);
    }
    Some(value)
}

pub fn is_address_sanitizer(library: &str) -> bool {
    ["libasan.so", "libhwasan.so", "libclang_rt.asan"].iter().any(|name| library.starts_with(name))
}

pub fn locate() -> Option<PathBuf> {
    installed().or_else(|| [SHARED_MEMORY, "/tmp", "/var/tmp"].into_iter().find_map(unpacked_in))
}

/// The shim beside the executable, or in the `lib` beside its `bin`.
pub fn installed() -> Option<PathBuf> {
    let executable = std::env::current_exe().ok()?;
    let beside = executable.parent()?;
    let prefix = beside.parent().unwrap_or(beside);
    // LD_PRELOAD has no quoting, and the loader expands `$`.
    let is_usable = |path: &PathBuf| {
        !path.as_os_str().as_bytes().iter().any(|byte| b": $".contains(byte))
            && rustix::fs::access(path, rustix::fs::Access::READ_OK).is_ok()
    };
    [beside.join(NAME), prefix.join("lib").join(NAME), prefix.join("lib64").join(NAME)].into_iter().find(is_usable)
}

fn unpacked_in(parent: &str) -> Option<PathBuf> {
    if rustix::fs::statvfs(parent).ok()?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        return None;
    }
    let path = Folder::open_in(Path::new(parent))?.path(CARRIED_NAME);
    (is_intact(&path) || unpack(&path).is_some()).then_some(path)
}

fn is_intact(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|found| {
        found.len() == CARRIED.len() as u64 && found.modified().ok() == Some(SystemTime::UNIX_EPOCH + SEAL)
    })
}

/// The file has no name until it is whole, so a rank killed midway leaves nothing behind.
fn unpack(path: &Path) -> Option<()> {
    use rustix::fs::{AtFlags, CWD, Mode, OFlags};
    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    let mut file = File::from(rustix::fs::open(path.parent()?, flags, Mode::RUSR | Mode::XUSR).ok()?);
    file.write_all(CARRIED).and_then(|()| file.set_modified(SystemTime::UNIX_EPOCH + SEAL)).ok()?;
    let source = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&file));
    let link = |name: &Path| rustix::fs::linkat(CWD, &source, CWD, name, AtFlags::SYMLINK_FOLLOW).is_ok();
    // Of the ranks that race here, all use the first one's copy. Only a damaged copy is replaced, and in one step.
    let whole = path.with_extension(std::process::id().to_string());
    (link(path) || is_intact(path) || (link(&whole) && fs::rename(&whole, path).is_ok())).then_some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_preloads_are_kept_and_ours_is_added_once() {
        let add = |current| with_shim(OsStr::new(current), || Some("/x/libqpguard.so".into()));
        assert_eq!(add("").unwrap(), "/x/libqpguard.so");
        assert_eq!(add("a.so b.so").unwrap(), "/x/libqpguard.so:a.so b.so");
        assert_eq!(add("a.so:/y/libqpguard-12ab.so"), None);
        assert_eq!(add("/usr/lib/libasan.so.8"), None);
    }
}
