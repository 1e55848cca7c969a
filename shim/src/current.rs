//! This process's one `Rank`: made at the first verb, forgotten in a forked child, closed at exit.

use crate::ffi::{brief_guard, ffi_guard};
use crate::state::pool::Pool;
use crate::state::rank::Rank;
use qpguard_host::sys::c_library;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};

/// Not a lock: a child that is forked while another thread sets it up must not wait for that
/// thread.
static RANK: AtomicPtr<Rank> = AtomicPtr::new(ptr::null_mut());

fn existing() -> Option<&'static Rank> {
    // SAFETY: the pointer is null or a leaked Box, which is never freed.
    unsafe { RANK.load(Acquire).as_ref() }
}

/// Runs `work` on this process's state, inside `ffi_guard`. Under musl there is no state.
pub fn with_rank<T>(work: impl FnOnce(&'static Rank) -> T) -> Option<T> {
    ffi_guard(|| existing().or_else(start).map(work)).flatten()
}

/// Like `with_rank`, inside `brief_guard`. This is for counting, which every verb pays for.
#[inline(always)]
pub fn with_rank_briefly<T>(work: impl FnOnce(&'static Rank) -> T) -> Option<T> {
    let rank = existing().or_else(|| ffi_guard(start).flatten())?;
    brief_guard(|| work(rank))
}

/// Costs one load.
#[inline(always)]
pub fn pool() -> Option<&'static Pool> {
    existing()?.pool.as_ref()
}

/// Like `with_rank`, if there is a pool. Otherwise it costs one load.
#[inline(always)]
pub fn with_pool<T>(work: impl FnOnce(&'static Rank, &'static Pool) -> T) -> Option<T> {
    let rank = existing()?;
    let pool = rank.pool.as_ref()?;
    ffi_guard(|| work(rank, pool))
}

/// Costs one load. A forked child that has made no verb has no state yet, and so may have a quota.
pub fn may_have_quota() -> bool {
    existing().is_none_or(|rank| rank.options.quota.is_some())
}

#[cold]
fn start() -> Option<&'static Rank> {
    if !c_library::is_glibc() {
        return None;
    }
    crate::allocator::map_reserve();
    watch_for_forks();
    let ours = Box::leak(Box::new(Rank::new()));
    let another_thread_was_first = RANK
        .compare_exchange(ptr::null_mut(), ours, AcqRel, Acquire)
        .is_err();
    if another_thread_was_first {
        ours.holdings.leave_ledger(false);
    }
    existing().or(Some(ours))
}

/// Only under glibc.
fn watch_for_forks() {
    type Handler = Option<extern "C" fn()>;
    unsafe extern "C" {
        /// What `pthread_atfork` calls. That one's reference to it could not be made weak.
        fn __register_atfork(
            before: Handler,
            in_parent: Handler,
            in_child: Handler,
            library: *const c_void,
        ) -> c_int;
        static __dso_handle: c_void;
    }
    static REGISTERED: AtomicBool = AtomicBool::new(false);
    if REGISTERED.swap(true, Relaxed) {
        return;
    }
    // SAFETY: the handler takes no arguments, and the C library drops it if we are unloaded.
    unsafe { __register_atfork(None, None, Some(in_forked_child), &raw const __dso_handle) };
}

/// The parent's QPs are not the child's, to count or to destroy.
extern "C" fn in_forked_child() {
    RANK.store(ptr::null_mut(), Release);
}

/// The loader calls this after the program's own exit handlers, which may still use verbs.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = at_exit;

#[unsafe(link_section = ".text.startup")]
extern "C" fn at_exit() {
    if let Some(rank) = existing() {
        ffi_guard(|| rank.finish());
    }
}
