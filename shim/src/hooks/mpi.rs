//! The calls with which a program starts MPI or PSM. Each has the rank decided for, and then makes
//! the real call.
//!
//! A profiler's `MPI_Init` calls `PMPI_Init`, and so do Fortran bindings. Both are hooked, so we
//! are reached whether such a library comes before or after us.

use crate::current::with_rank;
use crate::ffi::ffi_guard;
use crate::startup::{self, recorder};
use qpguard_host::helper::Moment;
use qpguard_host::ledger::Progress;
use qpguard_host::objects;
use qpguard_host::symbol::{Address, Symbol};
use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// Each of these calls takes at most four arguments, and each argument is a pointer or an integer.
/// So all are passed in registers, and we hand them on without knowing which MPI's types they have.
type Start = unsafe extern "C-unwind" fn(usize, usize, usize, usize) -> c_int;

/// Defines a function that jumps to `$target`, with its own return address as a fifth argument.
/// Rust has no other way to learn who called.
macro_rules! with_caller {
    ($name:ident => $target:path) => {
        // SAFETY: the register is that of the fifth argument, which none of these calls has.
        #[cfg(target_arch = "x86_64")]
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!("mov r8, [rsp]", "jmp {}", sym $target)
        }

        #[cfg(target_arch = "aarch64")]
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!("mov x4, x30", "b {}", sym $target)
        }

        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name(a: usize, b: usize, c: usize, d: usize) -> c_int {
            // SAFETY: these are the arguments that the real function expects.
            unsafe { $target(a, b, c, d, None) }
        }
    };
}

macro_rules! start_hooks {
    ($($name:ident, $symbol:literal, $moment:ident;)+) => {
        pub const NAMES: &[&CStr] = &[$($symbol),+];
        $(
            const _: () = {
                unsafe extern "C-unwind" fn hook(a: usize, b: usize, c: usize, d: usize, caller: Option<Address>) -> c_int {
                    // SAFETY: these are the arguments that the real function expects.
                    unsafe { start($symbol, Moment::$moment, [a, b, c, d], caller) }
                }
                with_caller!($name => hook);
            };
        )+
    };
}

start_hooks! {
    MPI_Init, c"MPI_Init", Mpi;
    PMPI_Init, c"PMPI_Init", Mpi;
    MPI_Init_thread, c"MPI_Init_thread", Mpi;
    PMPI_Init_thread, c"PMPI_Init_thread", Mpi;
    MPI_Session_init, c"MPI_Session_init", Mpi;
    PMPI_Session_init, c"PMPI_Session_init", Mpi;
    MPI_T_init_thread, c"MPI_T_init_thread", MpiTools;
    PMPI_T_init_thread, c"PMPI_T_init_thread", MpiTools;
    psm_init, c"psm_init", Psm;
    psm2_init, c"psm2_init", Psm;
}

/// The function of this name that a call from `caller` would have reached without us.
pub fn real_function(name: &'static CStr, caller: Option<Address>) -> Option<Address> {
    Symbol {
        name,
        version: None,
        library: None,
    }
    .find_for(caller)
}

/// # Safety
/// `arguments` must be those of the function that is called `name`.
unsafe fn start(
    name: &'static CStr,
    moment: Moment,
    arguments: [usize; 4],
    caller: Option<Address>,
) -> c_int {
    /// An error in every MPI and in PSM.
    const NO_SUCH_FUNCTION: c_int = 16;
    let Some(real) = ffi_guard(|| real_function(name, true_caller(caller))).flatten() else {
        return NO_SUCH_FUNCTION;
    };
    ffi_guard(|| startup::before_start(moment));
    ffi_guard(|| record_start(moment));
    let [a, b, c, d] = arguments;
    // SAFETY: `Start` fits each of these functions, and our caller keeps its rules.
    unsafe { std::mem::transmute::<Address, Start>(real)(a, b, c, d) }
}

/// A job over PSM or TCP calls no verb, and has a record all the same.
fn record_start(moment: Moment) {
    if !recorder::is_wanted() {
        return;
    }
    let progress = match moment {
        Moment::Psm => Progress::UsesAdapter,
        Moment::Mpi | Moment::MpiTools => Progress::StartsMpi,
    };
    with_rank(|rank| {
        if let Some(account) = rank.holdings.account() {
            recorder::tell_of_start(account, progress);
        }
    });
}

/// A profiler that we called may have jumped to us, and then the return address is our own.
fn true_caller(caller: Option<Address>) -> Option<Address> {
    static OUTERMOST: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
    let caller = caller?;
    if objects::is_in_ours(caller) {
        return Address::new(OUTERMOST.load(Relaxed));
    }
    OUTERMOST.store(caller.as_ptr(), Relaxed);
    Some(caller)
}
