//! A thread that its program cancels is unwound at its next call that can block, such as an `open`.

use std::ffi::c_int;

/// Makes a cancellation wait until `work`, which must not panic, is done.
pub fn deferred<T>(work: impl FnOnce() -> T) -> T {
    const PTHREAD_CANCEL_DISABLE: c_int = 1;
    let programs_state = set_state(PTHREAD_CANCEL_DISABLE);
    let result = work();
    set_state(programs_state);
    result
}

/// Returns the earlier state.
fn set_state(state: c_int) -> c_int {
    unsafe extern "C" {
        fn pthread_setcancelstate(state: c_int, earlier: *mut c_int) -> c_int;
    }
    let mut earlier = 0;
    // SAFETY: the pointer is to a live integer.
    unsafe { pthread_setcancelstate(state, &mut earlier) };
    earlier
}
