//! Stands in front of a verb that the header calls through a context's function pointer, and that
//! no export can therefore see.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, Release};

/// The provider's function that one of ours has replaced.
pub struct Original(AtomicUsize);

impl Original {
    pub const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    /// Never 0 once `replace` has put our function in place.
    pub fn address(&self) -> usize {
        self.0.load(Relaxed)
    }

    /// Puts `ours` in the slot, and returns whether it is there. We keep one original, so a context
    /// that has another is left alone.
    ///
    /// # Safety
    /// `slot` must point to a function pointer with the signature of `ours`.
    pub unsafe fn replace(&self, slot: *mut usize, ours: *const ()) -> bool {
        // SAFETY: the slot is an aligned word in an open context, and other threads read it whole.
        let slot = unsafe { AtomicUsize::from_ptr(slot) };
        let found = slot.load(Relaxed);
        if found == ours.addr() {
            return true;
        }
        if found == 0 {
            return false;
        }
        if let Err(known) = self.0.compare_exchange(0, found, Relaxed, Relaxed)
            && known != found
        {
            return false;
        }
        slot.store(ours.expose_provenance(), Release);
        true
    }
}
