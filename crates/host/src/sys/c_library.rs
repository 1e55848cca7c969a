//! Which C library this process runs on.

/// False under musl, where the shim is loaded but must do nothing. Makes no system call.
pub fn is_glibc() -> bool {
    // SAFETY: with no buffer, this only gives the length of the answer, or 0 for an unknown name.
    unsafe { libc::confstr(libc::_CS_GNU_LIBC_VERSION, std::ptr::null_mut(), 0) != 0 }
}
