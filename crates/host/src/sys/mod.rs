//! System calls, in forms that are safe inside another program.

#[allow(unsafe_code)]
pub mod c_library;
#[allow(unsafe_code)]
pub mod cancellation;
pub mod clock;
pub mod file;
#[allow(unsafe_code)]
pub mod lock;
#[allow(unsafe_code)]
pub mod signals;
pub mod stderr;

use std::ffi::{CStr, c_char};

pub fn page_size() -> u64 {
    rustix::param::page_size() as u64
}

/// What `strerror` says.
pub fn error_text(errno: i32) -> String {
    let text = std::io::Error::from_raw_os_error(errno).to_string();
    text.split(" (os error")
        .next()
        .unwrap_or_default()
        .to_owned()
}

/// The same for an error, which may also be one of our own.
pub fn describe(error: &std::io::Error) -> String {
    match error.raw_os_error() {
        Some(errno) => error_text(errno),
        None => error.to_string(),
    }
}

/// A list of strings in the form that `exec` and `environ` have. It points into `strings`.
pub fn null_terminated(strings: &[impl AsRef<CStr>]) -> Vec<*const c_char> {
    let mut pointers = Vec::with_capacity(strings.len() + 1);
    for string in strings {
        pointers.push(string.as_ref().as_ptr());
    }
    pointers.push(std::ptr::null());
    pointers
}

// The unwinder is linked in, which spares every rank two loads of libgcc_s. Zig brings its own.
#[cfg(not(any(own_unwinder, target_feature = "crt-static")))]
#[allow(unsafe_code)]
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle,+whole-archive")]
unsafe extern "C" {}
