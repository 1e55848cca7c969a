//! Finds a real function at its first call, and remembers it.

use crate::ffi::{ffi_guard, set_errno};
use qpguard_host::symbol::{Address, Symbol};
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

pub struct RealFunction {
    symbol: Symbol,
    address: AtomicPtr<c_void>,
}

impl RealFunction {
    pub const fn new(symbol: Symbol) -> Self {
        Self {
            symbol,
            address: AtomicPtr::new(std::ptr::null_mut()),
        }
    }

    /// A failed look-up is not remembered: the library may be loaded later.
    pub fn address(&self) -> Option<Address> {
        if let Some(known) = Address::new(self.address.load(Relaxed)) {
            return Some(known);
        }
        let found = ffi_guard(|| self.symbol.find()).flatten()?;
        self.address.store(found.as_ptr(), Relaxed);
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

            static REAL: RealFunction = RealFunction::new(Symbol {
                // SAFETY: an identifier holds no NUL, and one is appended.
                name: unsafe { std::ffi::CStr::from_bytes_with_nul_unchecked(NAME) },
                version: $version,
                library: Some($library),
            });
            let Some(address) = REAL.address() else { return Missing::missing() };
            // SAFETY: the declaration is the C function's own, and our caller keeps its rules.
            unsafe { std::mem::transmute::<Address, Signature>(address)($($argument),*) }
        }
    )+};
}
pub(crate) use real_functions;
