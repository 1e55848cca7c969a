//! errno, and the guard around our own work.

use qpguard_host::sys::cancellation;
use std::ffi::{c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// A pointer to one of the library's objects, into which we do not look.
pub type Handle = *mut c_void;

pub fn errno() -> c_int {
    // SAFETY: the location is valid for the life of the thread.
    unsafe { *libc::__errno_location() }
}

pub fn set_errno(value: c_int) {
    // SAFETY: the location is valid for the life of the thread.
    unsafe { *libc::__errno_location() = value }
}

/// Runs our own work so that the program cannot tell: errno is kept, and a cancellation of the
/// thread waits until we are done. A panic, which the lints should make impossible, gives None.
pub fn ffi_guard<T>(work: impl FnOnce() -> T) -> Option<T> {
    cancellation::deferred(|| brief_guard(work))
}

/// The same at a fraction of the cost, for work that touches no file outside an `ffi_guard`.
#[inline(always)]
pub fn brief_guard<T>(work: impl FnOnce() -> T) -> Option<T> {
    // SAFETY: the location is valid for the life of the thread.
    unsafe {
        let errno = libc::__errno_location();
        let programs_errno = *errno;
        let result = catch_unwind(AssertUnwindSafe(work));
        *errno = programs_errno;
        result.ok()
    }
}
