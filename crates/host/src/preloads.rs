//! Adds the shim to the value of LD_PRELOAD, or takes it out. Pure.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

pub const VARIABLE: &str = "LD_PRELOAD";

/// The loader splits the list at colons and spaces, and has no quoting.
fn entries(list: &OsStr) -> impl Iterator<Item = &[u8]> {
    list.as_bytes()
        .split(|byte| b": ".contains(byte))
        .filter(|entry| !entry.is_empty())
}

fn file_name(entry: &[u8]) -> &[u8] {
    entry.rsplit(|byte| *byte == b'/').next().unwrap_or(entry)
}

fn is_shim(entry: &[u8]) -> bool {
    file_name(entry).starts_with(b"libqpguard")
}

pub fn is_address_sanitizer(library: &[u8]) -> bool {
    ["libasan.so", "libhwasan.so", "libclang_rt.asan"]
        .iter()
        .any(|name| library.starts_with(name.as_bytes()))
}

pub fn has_shim(list: &OsStr) -> bool {
    entries(list).any(is_shim)
}

pub fn shim_in(list: &OsStr) -> Option<PathBuf> {
    Some(OsStr::from_bytes(entries(list).find(|entry| is_shim(entry))?).into())
}

/// AddressSanitizer must come first, so nothing can go before it.
pub fn has_address_sanitizer(list: &OsStr) -> bool {
    entries(list).map(file_name).any(is_address_sanitizer)
}

/// Besides splitting the list, the loader expands `$`.
pub fn can_name(path: &Path) -> bool {
    !path
        .as_os_str()
        .as_bytes()
        .iter()
        .any(|byte| b": $".contains(byte))
}

/// Ours goes first, to see the failures of those beneath it.
pub fn with_shim(list: &OsStr, shim: &Path) -> OsString {
    let mut value = shim.as_os_str().to_owned();
    if !list.is_empty() {
        value.extend([OsStr::new(":"), list]);
    }
    value
}

/// None if nothing else is left.
pub fn without_shim(list: &OsStr) -> Option<OsString> {
    let others: Vec<&[u8]> = entries(list).filter(|entry| !is_shim(entry)).collect();
    if others.is_empty() {
        return None;
    }
    Some(OsString::from_vec(others.join(&b':')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_preloads_are_kept_when_ours_is_added() {
        let shim = Path::new("/x/libqpguard.so");
        assert_eq!(with_shim("".as_ref(), shim), "/x/libqpguard.so");
        assert_eq!(
            with_shim("a.so b.so".as_ref(), shim),
            "/x/libqpguard.so:a.so b.so"
        );
    }

    #[test]
    fn every_copy_of_ours_is_taken_out_and_nothing_else() {
        let list = "libqpguard.so:a.so /y/libqpguard-12ab.so::/libqpguard/b.so";
        assert_eq!(
            without_shim(list.as_ref()).unwrap(),
            "a.so:/libqpguard/b.so"
        );
        assert_eq!(without_shim("/x/libqpguard.so:".as_ref()), None);
        assert!(has_shim(list.as_ref()) && !has_shim("/libqpguard/b.so".as_ref()));
    }

    #[test]
    fn address_sanitizer_is_told_by_its_file_name() {
        assert!(has_address_sanitizer("a.so /usr/lib/libasan.so.8".as_ref()));
        assert!(!has_address_sanitizer("/libasan.so.d/a.so".as_ref()));
    }
}
