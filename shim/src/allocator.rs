//! The C library's allocator, with a reserve behind it.
//!
//! We run when a process is out of memory or mappings, and Rust aborts on a failed allocation. The program may
//! well recover from the failed verb, so our diagnosis must not be what kills it.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicU64, Ordering::AcqRel, Ordering::Acquire};

/// Untouched, and so free, until the first failure.
const SIZE: usize = 1 << 20;
const ONE_BLOCK: u64 = 1 << 32;

#[repr(align(16))]
struct Reserve {
    bytes: UnsafeCell<[u8; SIZE]>,
    /// Live blocks in the upper half, bytes handed out in the lower. The reserve starts afresh with no block live.
    state: AtomicU64,
}

// SAFETY: `state` hands each byte to one owner at a time.
unsafe impl Sync for Reserve {}

#[global_allocator]
static ALLOCATOR: Reserve = Reserve {
    bytes: UnsafeCell::new([0; SIZE]),
    state: AtomicU64::new(0),
};

impl Reserve {
    fn take(&self, layout: Layout) -> Option<*mut u8> {
        // A large request is a ledger's copy, whose reader copes with a refusal.
        let size = Some(layout.size().next_multiple_of(16))
            .filter(|size| *size <= SIZE / 4 && layout.align() <= 16)? as u64;
        let grow = |state: u64| {
            (state % ONE_BLOCK + size <= SIZE as u64).then_some(state + ONE_BLOCK + size)
        };
        let before = self.state.fetch_update(AcqRel, Acquire, grow).ok()?;
        Some(
            self.bytes
                .get()
                .cast::<u8>()
                .wrapping_add((before % ONE_BLOCK) as usize),
        )
    }
}

// SAFETY: blocks come from `System`, or are disjoint, aligned parts of the reserve, and go back to where they came from.
unsafe impl GlobalAlloc for Reserve {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's layout is passed on.
        let block = unsafe { System.alloc(layout) };
        if block.is_null() {
            self.take(layout).unwrap_or(block)
        } else {
            block
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if (block as usize).wrapping_sub(self.bytes.get() as usize) < SIZE {
            let _ = self.state.fetch_update(AcqRel, Acquire, |state| {
                Some(if state < 2 * ONE_BLOCK {
                    0
                } else {
                    state - ONE_BLOCK
                })
            });
        } else {
            // SAFETY: a block outside the reserve came from `System`, with this layout.
            unsafe { System.dealloc(block, layout) }
        }
    }
}
