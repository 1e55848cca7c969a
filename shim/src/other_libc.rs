//! Lets the shim load under musl, whose loader stops a program if its preload needs a symbol or a
//! library that musl lacks. There the hooks only pass their calls on.
//!
//! A test in `tests/scenarios/packages.sh` fails when the shim comes to need another such symbol.

// A weak reference may stay unresolved. musl has the first of these too, but a strong reference
// would make the linker name glibc's loader as a library that we need. This covers all of a release
// build, which is one object file.
std::arch::global_asm!(
    ".weak __tls_get_addr",
    ".weak dlvsym",
    ".weak __register_atfork"
);

/// GCC's unwinder asks for a function of glibc 2.35, and we cannot make its reference weak. So it
/// gets a private one of ours, which looks for glibc's when it is called.
#[cfg(not(own_unwinder))]
mod for_unwinder {
    use std::ffi::{c_int, c_void};

    std::arch::global_asm!(
        ".globl _dl_find_object",
        ".hidden _dl_find_object",
        ".set _dl_find_object, {}",
        sym find_object
    );

    unsafe extern "C" fn find_object(address: *mut c_void, found: *mut c_void) -> c_int {
        type FindObject = unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int;
        // SAFETY: the name ends in NUL, and glibc's function takes the arguments that we were given.
        unsafe {
            let real = libc::dlsym(libc::RTLD_DEFAULT, c"_dl_find_object".as_ptr());
            if real.is_null() {
                return -1;
            }
            std::mem::transmute::<*mut c_void, FindObject>(real)(address, found)
        }
    }
}
