//! What happens when the shim is loaded. That is in every process, so it makes no system call.

use crate::current;
use crate::ffi::ffi_guard;
use qpguard_host::sys::stderr;
use qpguard_host::variables::NOTICE;
use qpguard_planner::text;
use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

#[ctor::ctor(unsafe)]
fn on_load() {
    ffi_guard(|| {
        current::register_handlers();
        if let Some(notice) = take_notice() {
            let lines: Vec<String> = notice.split('\t').map(text::printable).collect();
            stderr::write(&lines.join("\n"));
        }
    });
}

/// Empties the variable, so that the program's children do not print it again. `unsetenv` would
/// move the other variables under the threads that earlier constructors have started.
fn take_notice() -> Option<String> {
    // On the stack, so that loading the shim does not set up a heap.
    let mut name = [0; NOTICE.len() + 1];
    name.get_mut(..NOTICE.len())?
        .copy_from_slice(NOTICE.as_bytes());
    // SAFETY: getenv returns null or a string that ends in NUL. A variable that came with exec lies
    // in writable memory, and a thread that reads it meanwhile finds a whole string, with or
    // without the one byte's change.
    unsafe {
        let value = libc::getenv(name.as_ptr().cast());
        if value.is_null() {
            return None;
        }
        let notice = CStr::from_ptr(value).to_string_lossy().into_owned();
        AtomicU8::from_ptr(value.cast()).store(0, Relaxed);
        Some(notice)
    }
}

/// AddressSanitizer aborts a program unless it is loaded first, for fear of another malloc. We
/// define none, and a script can hand our preload to such a program. The program's own definition
/// outranks this one.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}
