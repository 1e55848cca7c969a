//! The C library's allocator, with a reserve behind it.
//!
//! We run when a process is out of memory or mappings, and Rust aborts on a failed allocation. The
//! program may well recover from the failed verb, so our diagnosis must not be what kills it.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::atomic::{AtomicPtr, AtomicU64};

/// Untouched, and so free, until the first failure.
const SIZE: usize = 1 << 20;
const ALIGNMENT: usize = 16;
/// What each live block adds to `state`.
const ONE_BLOCK: u64 = 1 << 32;

struct Reserve {
    /// Null until it is mapped. `state` hands each byte to one owner at a time.
    bytes: AtomicPtr<u8>,
    /// The live blocks in the upper half, and the bytes handed out in the lower.
    state: AtomicU64,
}

#[global_allocator]
static ALLOCATOR: Reserve = Reserve {
    bytes: AtomicPtr::new(null_mut()),
    state: AtomicU64::new(0),
};

/// This waits for the first verb, so that other processes do not pay for it.
pub fn map_reserve() {
    if !ALLOCATOR.start().is_null() {
        return;
    }
    let (access, flags) = (
        libc::PROT_READ | libc::PROT_WRITE,
        libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
    );
    // SAFETY: a new mapping at an address of the kernel's choice, which is never unmapped.
    let bytes = unsafe { libc::mmap(null_mut(), SIZE, access, flags, -1, 0) };
    if bytes != libc::MAP_FAILED {
        let _ = ALLOCATOR
            .bytes
            .compare_exchange(null_mut(), bytes.cast(), AcqRel, Acquire);
    }
}

impl Reserve {
    /// Null if there is no room.
    fn take(&self, layout: Layout) -> *mut u8 {
        // A large request is a ledger's copy, whose reader copes with a refusal.
        if layout.size() > SIZE / 4 || layout.align() > ALIGNMENT || self.start().is_null() {
            return null_mut();
        }
        let size = layout.size().next_multiple_of(ALIGNMENT) as u64;
        let with_one_more = |state: u64| {
            if state % ONE_BLOCK + size > SIZE as u64 {
                return None;
            }
            Some(state + ONE_BLOCK + size)
        };
        match self.state.try_update(AcqRel, Acquire, with_one_more) {
            Ok(before) => self.start().wrapping_add((before % ONE_BLOCK) as usize),
            Err(_) => null_mut(),
        }
    }

    /// The reserve starts afresh once no block is live.
    fn give_back(&self) {
        let with_one_less = |state: u64| {
            let was_last = state / ONE_BLOCK <= 1;
            if was_last { 0 } else { state - ONE_BLOCK }
        };
        self.state.update(AcqRel, Acquire, with_one_less);
    }

    fn start(&self) -> *mut u8 {
        self.bytes.load(Acquire)
    }

    fn contains(&self, block: *mut u8) -> bool {
        !self.start().is_null() && block.addr().wrapping_sub(self.start().addr()) < SIZE
    }
}

// SAFETY: a block comes from `System`, or is an aligned part of the reserve that nobody else has.
// It goes back to where it came from.
unsafe impl GlobalAlloc for Reserve {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: our caller's layout has a size above 0, which is all that `System` asks.
        let block = unsafe { System.alloc(layout) };
        if block.is_null() {
            return self.take(layout);
        }
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if self.contains(block) {
            self.give_back();
        } else {
            // SAFETY: a block outside the reserve came from `System`, with this layout.
            unsafe { System.dealloc(block, layout) }
        }
    }
}
