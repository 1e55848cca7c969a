//! The functions that our hooks stand in front of, and the fence around our own work.

use qpguard_node::symbol::Symbol;
use std::ffi::{c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

pub struct Real {
    symbol: Symbol,
    address: AtomicPtr<c_void>,
}

impl Real {
    pub const fn new(symbol: Symbol) -> Self {
        Self {
            symbol,
            address: AtomicPtr::new(std::ptr::null_mut()),
        }
    }

    /// A failed look-up is not remembered: the library may be loaded later.
    pub fn address(&self) -> Option<NonNull<c_void>> {
        NonNull::new(self.address.load(Relaxed)).or_else(|| {
            let found = quietly(|| self.symbol.find())??;
            self.address.store(found.as_ptr(), Relaxed);
            Some(found)
        })
    }
}

/// What a hook returns when the real function cannot be found.
pub trait Refusal {
    fn refuse(errno: c_int) -> Self;
}

impl<T> Refusal for *mut T {
    fn refuse(errno: c_int) -> Self {
        set_errno(errno);
        std::ptr::null_mut()
    }
}

impl Refusal for () {
    fn refuse(_: c_int) {}
}

impl Refusal for u64 {
    fn refuse(_: c_int) -> Self {
        0
    }
}

impl Refusal for c_int {
    fn refuse(errno: c_int) -> Self {
        set_errno(errno);
        errno
    }
}

/// Defines an unsafe function that calls the real one of the same name.
macro_rules! real {
    ($library:expr, $version:expr; $($visibility:vis fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)+) => {$(
        #[allow(clippy::too_many_arguments)]
        $visibility unsafe fn $name($($argument: $type),*) -> $result {
            static REAL: $crate::real::Real = $crate::real::Real::new(qpguard_node::symbol::Symbol {
                // SAFETY: an identifier holds no NUL, and one is appended.
                name: unsafe { std::ffi::CStr::from_bytes_with_nul_unchecked(concat!(stringify!($name), "\0").as_bytes()) },
                version: $version,
                library: $library,
            });
            let Some(address) = REAL.address() else { return $crate::real::Refusal::refuse(libc::ENOSYS) };
            // SAFETY: the declaration is the C function's signature, and the caller keeps that function's rules.
            unsafe {
                std::mem::transmute::<*mut std::ffi::c_void, unsafe extern "C-unwind" fn($($type),*) -> $result>(address.as_ptr())($($argument),*)
            }
        }
    )+};
}
pub(crate) use real;

pub fn errno() -> c_int {
    // SAFETY: the location is valid for the life of the thread.
    unsafe { *libc::__errno_location() }
}

pub fn set_errno(value: c_int) {
    // SAFETY: the location is valid for the life of the thread.
    unsafe { *libc::__errno_location() = value }
}

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, old: *mut c_int) -> c_int;
}

/// Runs our own work so that the program cannot tell: errno is kept, a cancellation of the thread waits
/// until we are done, and a panic, which the lints should make impossible, ends here.
pub fn quietly<T>(work: impl FnOnce() -> T) -> Option<T> {
    const PTHREAD_CANCEL_DISABLE: c_int = 1;
    let (saved, mut cancellation) = (errno(), 0);
    // SAFETY: the pointer is to a live integer.
    unsafe { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut cancellation) };
    let result = catch_unwind(AssertUnwindSafe(work)).ok();
    // SAFETY: as above.
    unsafe { pthread_setcancelstate(cancellation, &mut cancellation) };
    set_errno(saved);
    result
}
