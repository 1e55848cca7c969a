//! Hydra kills a job if a rank that has spoken to it exits without a farewell. MPI_Finalize says
//! that farewell; this says it for a program that ends before MPI_Init, after the wrapper asked for
//! the process map.

use qpguard_host::pmi;
use std::ffi::{c_int, c_void};

pub fn pmi_finalize() {
    let asked_by_us =
        std::env::var(pmi::ASKED_BY).is_ok_and(|pid| pid.parse() == Ok(std::process::id()));
    if asked_by_us
        && !mpi_started()
        && let Some(mut proxy) = pmi::Proxy::of(&qpguard_host::variables::current())
    {
        proxy.finalize();
    }
}

/// True when in doubt: a rank that started MPI and exits without finalizing has failed, and Hydra
/// must see that.
fn mpi_started() -> bool {
    let mut started: c_int = 1;
    // SAFETY: this is MPI_Initialized's signature, and MPI allows the call at any time.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, c"MPI_Initialized".as_ptr());
        if !address.is_null() {
            std::mem::transmute::<*mut c_void, unsafe extern "C" fn(*mut c_int) -> c_int>(address)(
                &mut started,
            );
        }
    }
    started != 0
}
