//! errno, and the guard around our own work.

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

/// Returns the earlier state.
fn set_cancel_state(state: c_int) -> c_int {
    unsafe extern "C" {
        fn pthread_setcancelstate(state: c_int, earlier: *mut c_int) -> c_int;
    }
    let mut earlier = 0;
    // SAFETY: the pointer is to a live integer.
    unsafe { pthread_setcancelstate(state, &mut earlier) };
    earlier
}

/// Runs our own work so that the program cannot tell: errno is kept, and a cancellation of the
/// thread waits until we are done. A panic, which the lints should make impossible, gives None.
pub fn ffi_guard<T>(work: impl FnOnce() -> T) -> Option<T> {
    const PTHREAD_CANCEL_DISABLE: c_int = 1;
    let programs_errno = errno();
    let programs_cancel_state = set_cancel_state(PTHREAD_CANCEL_DISABLE);
    let result = catch_unwind(AssertUnwindSafe(work));
    set_cancel_state(programs_cancel_state);
    set_errno(programs_errno);
    result.ok()
}
