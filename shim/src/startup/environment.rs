//! The process's environment, while other threads may be reading it.

use qpguard_host::helper::Item;
use qpguard_host::{sys, variables};
use std::ffi::{CStr, CString, c_char};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

unsafe extern "C" {
    static mut environ: *mut *const c_char;
}

fn list() -> &'static AtomicPtr<*const c_char> {
    // SAFETY: the C library's variable is an aligned pointer that lives as long as the process.
    unsafe { AtomicPtr::from_ptr(&raw mut environ) }
}

/// Each is `NAME=VALUE`.
fn entries() -> Vec<&'static CStr> {
    let mut entries = Vec::new();
    let mut next = list().load(Acquire);
    // SAFETY: the list is null, or strings up to a null. The C library never frees such a string.
    unsafe {
        while !next.is_null() && !(*next).is_null() {
            entries.push(CStr::from_ptr(*next));
            next = next.add(1);
        }
    }
    entries
}

fn name_of(entry: &[u8]) -> &[u8] {
    entry.split(|byte| *byte == b'=').next().unwrap_or(entry)
}

/// Ours, with LD_PRELOAD under another name.
pub fn for_helper() -> Vec<CString> {
    let rename = |entry: &CStr| match entry.to_bytes().strip_prefix(b"LD_PRELOAD=") {
        Some(value) => CString::new([variables::PRELOADS.as_bytes(), b"=", value].concat()).ok(),
        None => Some(entry.to_owned()),
    };
    entries().into_iter().filter_map(rename).collect()
}

/// `setenv` may free the list under a thread that is reading it. So this makes a new list, puts
/// that in place in one step, and frees nothing.
pub fn change(items: &[Item]) {
    let mut entries = entries();
    let mut has_changed = false;
    for item in items {
        let (Item::Set(text) | Item::Unset(text)) = *item else {
            continue;
        };
        has_changed = true;
        entries.retain(|entry| name_of(entry.to_bytes()) != name_of(text));
        if let (Item::Set(_), Ok(entry)) = (item, CString::new(text)) {
            entries.push(Box::leak(entry.into_boxed_c_str()));
        }
    }
    if has_changed {
        let pointers = sys::null_terminated(&entries);
        list().store(pointers.leak().as_mut_ptr(), Release);
    }
}
