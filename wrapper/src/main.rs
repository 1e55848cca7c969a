//! A normal Rust `main` would ignore SIGPIPE and reopen closed descriptors, and the program would
//! inherit both.
#![no_main]

#[unsafe(no_mangle)]
extern "C" fn main() -> std::ffi::c_int {
    qpguard_wrapper::main().into()
}
