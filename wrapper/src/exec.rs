//! Becomes the program, as `env` would.

use qpguard_node::sys;
use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Changes to the environment, in order. None removes a variable.
pub type Changes = Vec<(String, Option<OsString>)>;

/// Returns only on failure. `Command::exec` is no use here: it resets SIGPIPE.
pub fn exec(file: &OsStr, command: &[OsString], changes: &Changes) -> u8 {
    let text = |bytes: &[u8]| CString::new(bytes).ok();
    for (name, value) in changes {
        let Some(name) = text(name.as_bytes()) else {
            continue;
        };
        // SAFETY: the strings end in NUL, and this process has one thread.
        unsafe {
            match value.as_ref().and_then(|value| text(value.as_bytes())) {
                Some(value) => libc::setenv(name.as_ptr(), value.as_ptr(), 1),
                None => libc::unsetenv(name.as_ptr()),
            };
        }
    }
    let words: Vec<_> = command
        .iter()
        .filter_map(|word| text(word.as_bytes()))
        .collect();
    let pointers: Vec<_> = words
        .iter()
        .map(|word| word.as_ptr())
        .chain([std::ptr::null()])
        .collect();
    let file = text(file.as_bytes()).unwrap_or_default();
    // SAFETY: `pointers` ends in null, and the strings outlive the call.
    unsafe { libc::execvp(file.as_ptr(), pointers.as_ptr()) };
    let errno = std::io::Error::last_os_error()
        .raw_os_error()
        .unwrap_or_default();
    crate::tell(&format!(
        "{}: {}",
        command[0].to_string_lossy(),
        sys::error_text(errno)
    ));
    if errno == libc::ENOENT {
        NOT_FOUND
    } else {
        CANNOT_RUN
    }
}
