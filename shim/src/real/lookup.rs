//! Finds a real function at its first call, and remembers it.

use crate::ffi::{ffi_guard, set_errno};
use qpguard_host::symbol::{Address, Symbol};
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// It holds no name, which the loader would have to relocate in every process.
pub struct RealFunction(AtomicPtr<c_void>);

impl RealFunction {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    #[inline(always)]
    pub fn address(&self, symbol: impl FnOnce() -> Symbol) -> Option<Address> {
        Address::new(self.0.load(Relaxed)).or_else(|| self.find(&symbol()))
    }

    /// A failed look-up is not remembered: the library may be loaded later.
    #[cold]
    fn find(&self, symbol: &Symbol) -> Option<Address> {
        let found = ffi_guard(|| symbol.find()).flatten()?;
        self.0.store(found.as_ptr(), Relaxed);
        Some(found)
    }
}

/// How a function with this return type fails when there is no real one to call.
pub trait Missing {
    fn missing() -> Self;
}

impl<T> Missing for *mut T {
    fn missing() -> Self {
        set_errno(libc::ENOSYS);
        std::ptr::null_mut()
    }
}

impl Missing for c_int {
    fn missing() -> Self {
        set_errno(libc::ENOSYS);
        libc::ENOSYS
    }
}

impl Missing for u64 {
    fn missing() -> Self {
        0
    }
}

impl Missing for () {
    fn missing() {}
}

/// After a library and a symbol version, takes C declarations. For each it defines an unsafe
/// function that calls the real one of the same name.
macro_rules! real_functions {
    ($library:expr, $version:expr;
     $($visibility:vis fn $name:ident($($argument:ident: $type:ty),* $(,)?) -> $result:ty;)+) => {$(
        #[allow(clippy::too_many_arguments)]
        $visibility unsafe fn $name($($argument: $type),*) -> $result {
            use qpguard_host::symbol::{Address, Symbol};
            use $crate::real::lookup::{Missing, RealFunction};
            type Signature = unsafe extern "C-unwind" fn($($type),*) -> $result;
            const NAME: &[u8] = concat!(stringify!($name), "\0").as_bytes();

            static REAL: RealFunction = RealFunction::new();
            let symbol = || Symbol {
                // SAFETY: an identifier holds no NUL, and one is appended.
                name: unsafe { std::ffi::CStr::from_bytes_with_nul_unchecked(NAME) },
                version: $version,
                library: Some($library),
            };
            let Some(address) = REAL.address(symbol) else { return Missing::missing() };
            // SAFETY: the declaration is the C function's own, and our caller keeps its rules.
            unsafe { std::mem::transmute::<Address, Signature>(address)($($argument),*) }
        }
    )+};
}
pub(crate) use real_functions;
