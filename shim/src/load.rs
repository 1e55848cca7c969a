//! What happens when the shim is loaded. That is in every process, so it makes no system call, and
//! touches as few pages as it can: each costs more than all the work here. Its code therefore lies
//! together in one section.

use crate::ffi::ffi_guard;
use crate::in_place::InPlace;
use crate::{scheduler_client, weak_references};
use qpguard_host::preloads;
use qpguard_host::sys::c_library;
use qpguard_host::variables::MODE;
use std::ffi::{OsStr, c_char};
use std::os::unix::ffi::OsStrExt;

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

#[unsafe(link_section = ".text.startup")]
extern "C" fn on_load() {
    if weak_references::may_probe_for_mpi() {
        ffi_guard(weak_references::hide_hooks_without_mpi);
    }
    if InPlace::find(MODE).is_some() || scheduler_client::is_client() {
        ffi_guard(leave_preloads);
    }
}

#[inline(never)]
fn leave_preloads() {
    if c_library::is_glibc() {
        leave_preloads_if_off();
        scheduler_client::leave_preloads();
    }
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

/// AddressSanitizer aborts a program unless it is loaded first, for fear of another malloc. We
/// define none, and a script can hand our preload to such a program. The program's own definition
/// outranks this one.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}
