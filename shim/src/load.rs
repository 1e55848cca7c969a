//! What happens when the shim is loaded. That is in every process, so it makes no system call.

use crate::ffi::ffi_guard;
use crate::{current, weak_references};
use qpguard_host::preloads;
use qpguard_host::sys::stderr;
use qpguard_host::variables::{MODE, NOTICE};
use qpguard_planner::text;
use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

#[ctor::ctor(unsafe)]
fn on_load() {
    ffi_guard(|| {
        current::register_handlers();
        weak_references::hide_hooks_without_mpi();
        leave_preloads_if_off();
        if let Some(notice) = take_notice() {
            let lines: Vec<String> = notice.split('\t').map(text::printable).collect();
            stderr::write(&lines.join("\n"));
        }
    });
}

/// Empties the variable, so that the program's children do not print it again.
fn take_notice() -> Option<String> {
    let variable = InPlace::find(NOTICE)?;
    let notice = String::from_utf8_lossy(&variable.read()).into_owned();
    variable.shorten_to(b"");
    Some(notice)
}

/// `QPGUARD_MODE=off mpirun ...` in a batch script runs no hook that could take us out, so we do it
/// ourselves, for the program's children.
fn leave_preloads_if_off() {
    if let Some(mode) = InPlace::find(MODE)
        && mode.read().trim_ascii().eq_ignore_ascii_case(b"off")
        && let Some(list) = InPlace::find(preloads::VARIABLE)
    {
        let others = preloads::without_shim(OsStr::from_bytes(&list.read()));
        list.shorten_to(others.unwrap_or_default().as_bytes());
    }
}

/// The value of a variable, where it lies. `setenv` would move the other variables under the
/// threads that earlier constructors have started.
struct InPlace(NonNull<c_char>);

impl InPlace {
    fn find(name: &str) -> Option<Self> {
        // On the stack, so that loading the shim does not set up a heap.
        let mut with_nul = [0; 32];
        with_nul
            .get_mut(..name.len())?
            .copy_from_slice(name.as_bytes());
        // SAFETY: our names are shorter than the array, so it ends in NUL.
        NonNull::new(unsafe { libc::getenv(with_nul.as_ptr().cast()) }).map(Self)
    }

    fn read(&self) -> Vec<u8> {
        // SAFETY: getenv returns a string that ends in NUL, and is never freed.
        unsafe { CStr::from_ptr(self.0.as_ptr()) }
            .to_bytes()
            .to_vec()
    }

    fn shorten_to(&self, value: &[u8]) {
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

/// AddressSanitizer aborts a program unless it is loaded first, for fear of another malloc. We
/// define none, and a script can hand our preload to such a program. The program's own definition
/// outranks this one.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}
