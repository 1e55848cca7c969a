//! The process's state: made at the first verb, forgotten in a forked child, closed at exit.

use crate::pool::Pool;
use crate::rank::Rank;
use crate::real::quietly;
use qpguard_node::env::NOTICE;
use qpguard_node::{sys, text};
use std::ffi::{CStr, c_char};
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8};

/// Not a lock: a child forked while another thread is setting it up must not wait for that thread.
static RANK: AtomicPtr<Rank> = AtomicPtr::new(ptr::null_mut());

fn existing() -> Option<&'static Rank> {
    // SAFETY: the pointer is null or a leaked Box, which is never freed.
    unsafe { RANK.load(Acquire).as_ref() }
}

/// Runs `work` on this process's state, inside the fence of `quietly`.
pub fn with_rank<T>(work: impl FnOnce(&'static Rank) -> T) -> Option<T> {
    quietly(|| existing().or_else(start).map(work))?
}

/// Like `with_rank`, if there is a pool. Otherwise it costs one load.
pub fn with_pool<T>(work: impl FnOnce(&'static Rank, &'static Pool) -> T) -> Option<T> {
    let rank = existing()?;
    rank.pool
        .as_ref()
        .and_then(|pool| quietly(|| work(rank, pool)))
}

/// Likewise if there is a quota. A forked child that makes no other verb first has no state yet, so it asks.
pub fn with_quota<T>(work: impl FnOnce(&'static Rank) -> T) -> Option<T> {
    if existing().is_some_and(|rank| rank.options.quota.is_none()) {
        None
    } else {
        with_rank(work)
    }
}

#[cold]
fn start() -> Option<&'static Rank> {
    // Other libraries' constructors run before ours, and may call verbs.
    register_handlers();
    let ours = Box::leak(Box::new(Rank::new()));
    if RANK
        .compare_exchange(ptr::null_mut(), ours, AcqRel, Acquire)
        .is_err()
    {
        ours.leave_ledger();
    }
    existing()
}

#[ctor::ctor(unsafe)]
fn on_load() {
    quietly(|| {
        register_handlers();
        if let Some(notice) = take_notice() {
            sys::say(
                &notice
                    .split('\t')
                    .map(text::printable)
                    .collect::<Vec<_>>()
                    .join("\n"),
            );
        }
    });
}

/// Empties the variable, so that the program's children do not say it again. `unsetenv` would move the other
/// variables under the threads that earlier constructors have started.
fn take_notice() -> Option<String> {
    // On the stack, so that loading the shim does not set up a heap.
    let mut name = [0; NOTICE.len() + 1];
    name.get_mut(..NOTICE.len())?
        .copy_from_slice(NOTICE.as_bytes());
    // SAFETY: getenv returns null or a string that ends in NUL. A variable that came with exec lies in writable
    // memory, and a thread that reads it meanwhile finds a whole string, with or without the one byte's change.
    unsafe {
        let value = NonNull::new(libc::getenv(name.as_ptr().cast()))?;
        let notice = CStr::from_ptr(value.as_ptr())
            .to_string_lossy()
            .into_owned();
        AtomicU8::from_ptr(value.as_ptr().cast()).store(0, Relaxed);
        Some(notice)
    }
}

fn register_handlers() {
    static REGISTERED: AtomicBool = AtomicBool::new(false);
    if !REGISTERED.swap(true, Relaxed) {
        // SAFETY: the handlers take no arguments, and the C library drops them if we are unloaded.
        unsafe {
            libc::pthread_atfork(None, None, Some(in_forked_child));
            libc::atexit(at_exit);
        }
    }
}

/// The parent's QPs are not the child's, to count or to destroy.
extern "C" fn in_forked_child() {
    RANK.store(ptr::null_mut(), Release);
}

extern "C" fn at_exit() {
    quietly(|| {
        if let Some(rank) = existing() {
            rank.finish();
        }
        crate::hydra::take_leave();
    });
}

/// AddressSanitizer aborts a program unless it is loaded first, for fear of another malloc. We define none,
/// and a script can hand our preload to such a program. The program's own definition outranks this one.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}
