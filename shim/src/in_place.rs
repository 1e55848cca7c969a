//! The value of a variable, where it lies. `setenv` would move the other variables under the
//! program's threads, which earlier constructors may have started.

use std::ffi::{CStr, c_char};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

pub struct InPlace(NonNull<c_char>);

impl InPlace {
    #[inline(always)]
    pub fn find(name: &str) -> Option<Self> {
        // On the stack, so that loading the shim does not set up a heap.
        let mut with_nul = [0; 32];
        with_nul
            .get_mut(..name.len())?
            .copy_from_slice(name.as_bytes());
        // SAFETY: our names are shorter than the array, so it ends in NUL.
        NonNull::new(unsafe { libc::getenv(with_nul.as_ptr().cast()) }).map(Self)
    }

    pub fn read(&self) -> Vec<u8> {
        // SAFETY: getenv returns a string that ends in NUL, and is never freed.
        unsafe { CStr::from_ptr(self.0.as_ptr()) }
            .to_bytes()
            .to_vec()
    }

    pub fn shorten_to(&self, value: &[u8]) {
        if value.len() >= self.read().len() {
            return;
        }
        for (place, byte) in value.iter().chain(b"\0").enumerate() {
            // SAFETY: a variable that came with exec lies in writable memory, and this stays before
            // its NUL. So a thread that reads it meanwhile finds a whole string.
            unsafe { AtomicU8::from_ptr(self.0.as_ptr().add(place).cast()).store(*byte, Relaxed) };
        }
    }
}
