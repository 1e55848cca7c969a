//! Keeps our own work from raising a signal in the program.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr;

/// What a write to a closed pipe, or past the limit on a file's size, raises.
pub const FROM_WRITES: [c_int; 2] = [libc::SIGPIPE, libc::SIGXFSZ];

/// Runs `work`, discards any of `signals` that it raises, and leaves the signal state as it was.
pub fn without_raising<T>(signals: &[c_int], work: impl FnOnce() -> T) -> T {
    let _blocked = Blocked::new(signals);
    work()
}

/// Signals that are blocked until this is dropped.
struct Blocked<'a> {
    signals: &'a [c_int],
    earlier_mask: libc::sigset_t,
    /// These are the program's own, and must stay pending.
    pending_before: libc::sigset_t,
}

impl<'a> Blocked<'a> {
    fn new(signals: &'a [c_int]) -> Self {
        let mut earlier_mask = set_of(&[]);
        // SAFETY: both pointers are to live sets.
        unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &set_of(signals), &mut earlier_mask) };
        Self {
            signals,
            earlier_mask,
            pending_before: pending(),
        }
    }
}

impl Drop for Blocked<'_> {
    fn drop(&mut self) {
        let pending_now = pending();
        for &signal in self.signals {
            if contains(&pending_now, signal) && !contains(&self.pending_before, signal) {
                discard(signal);
            }
        }
        // SAFETY: the set is live, and the call takes null for the old mask.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.earlier_mask, ptr::null_mut()) };
    }
}

fn set_of(signals: &[c_int]) -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: all zeroes is the empty set, and sigaddset only writes inside it.
    unsafe {
        for &signal in signals {
            libc::sigaddset(set.as_mut_ptr(), signal);
        }
        set.assume_init()
    }
}

fn contains(set: &libc::sigset_t, signal: c_int) -> bool {
    // SAFETY: the set is live.
    unsafe { libc::sigismember(set, signal) == 1 }
}

fn pending() -> libc::sigset_t {
    let mut set = set_of(&[]);
    // SAFETY: the set is live.
    unsafe { libc::sigpending(&mut set) };
    set
}

fn discard(signal: c_int) {
    let at_once = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the set and the time are live, and the call takes null for the signal's details.
    unsafe { libc::sigtimedwait(&set_of(&[signal]), ptr::null_mut(), &at_once) };
}
