//! Becomes the program, as `env` would.

use crate::{exit, output};
use qpguard_host::change::Change;
use qpguard_host::sys;
use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

/// Returns only on failure. `Command::exec` is no use here, since it resets SIGPIPE.
pub fn exec(file: &OsStr, command: &[OsString], changes: &[Change]) -> u8 {
    for change in changes {
        apply(change);
    }
    let words: Vec<CString> = command.iter().map(|word| c_string(word)).collect();
    let pointers = sys::null_terminated(&words);
    // SAFETY: `pointers` ends in null, and the strings outlive the call.
    unsafe { libc::execvp(c_string(file).as_ptr(), pointers.as_ptr()) };

    let errno = std::io::Error::last_os_error()
        .raw_os_error()
        .unwrap_or_default();
    output::warn(&format!(
        "{}: {}",
        command[0].to_string_lossy(),
        sys::error_text(errno)
    ));
    if errno == libc::ENOENT {
        exit::NOT_FOUND
    } else {
        exit::CANNOT_RUN
    }
}

/// Through libc, since Rust's own functions panic on a name or value that it merely refuses.
fn apply(change: &Change) {
    let name = c_string(change.name.as_ref());
    // SAFETY: the strings end in NUL, and no other thread reads the environment.
    unsafe {
        match &change.value {
            Some(value) => libc::setenv(name.as_ptr(), c_string(value).as_ptr(), 1),
            None => libc::unsetenv(name.as_ptr()),
        };
    }
}

/// Empty for a word with a NUL in it.
fn c_string(word: &OsStr) -> CString {
    CString::new(word.as_bytes()).unwrap_or_default()
}
