//! The verbs with which a program finds and looks at its adapters.
//!
//! A program may call verbs only if their weak symbols exist, and our exports make it think that
//! they do. With no libibverbs behind us, it is told that there is no device. With one, its other
//! weak symbols would be null, or bound to the IBVERBS_1.0 functions, which misread our list. So
//! all verbs of this kind pass through here.

use crate::current::with_rank;
use crate::ffi::{Handle, ffi_guard};
use crate::real::lookup::real_functions;
use crate::real::verbs as real;
use qpguard_host::symbol::Symbol;
use qpguard_host::variables;
use qpguard_host::verbs::abi::{Device, LIBRARY, PUBLIC_VERSION};
use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::AtomicUsize;

/// A list that holds only its closing null.
fn no_devices() -> *mut *const Device {
    static CLOSING_NULL: AtomicUsize = AtomicUsize::new(0);
    CLOSING_NULL.as_ptr().cast()
}

fn is_missing(name: &'static CStr) -> bool {
    let symbol = Symbol {
        name,
        version: None,
        library: Some(LIBRARY),
    };
    ffi_guard(|| symbol.find().is_none()) == Some(true)
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ibv_fork_init() -> c_int {
    if is_missing(c"ibv_fork_init") {
        return 0;
    }
    // SAFETY: it takes no argument.
    unsafe { real::ibv_fork_init() }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ibv_get_device_list(count: *mut c_int) -> *mut *const Device {
    if is_missing(c"ibv_get_device_list") {
        // SAFETY: the program passes null, or room for the count.
        if let Some(count) = unsafe { count.as_mut() } {
            *count = 0;
        }
        return no_devices();
    }
    // SAFETY: the real verb gets the program's argument unchanged.
    let list = unsafe { real::ibv_get_device_list(count) };
    let is_routed = ffi_guard(|| std::env::var_os(variables::ROUTE).is_some()) == Some(true);
    if !list.is_null() && is_routed {
        with_rank(|rank| {
            if let Some(adapter) = rank.routed_adapter() {
                // SAFETY: the list is the library's, and is ours alone until we return it.
                unsafe { move_to_front(list, adapter) };
            }
        });
    }
    list
}

/// `--route spread` for a plain verbs program, which takes the first device in the list.
///
/// # Safety
/// `list` must hold valid devices and end in null, and nothing else may be using it.
unsafe fn move_to_front(list: *mut *const Device, name: &str) {
    let mut index = 0;
    // SAFETY: no entry past the closing null is read, and those that are moved lie before it.
    unsafe {
        while let Some(device) = (*list.add(index)).as_ref() {
            if device.name() == name {
                std::slice::from_raw_parts_mut(list, index + 1).rotate_right(1);
                return;
            }
            index += 1;
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ibv_free_device_list(list: *mut *const Device) {
    if list != no_devices() {
        // SAFETY: any other list came from the real library.
        unsafe { real::ibv_free_device_list(list) }
    }
}

/// Exports functions that only call the real ones.
macro_rules! pass_through {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
            real_functions! { LIBRARY, PUBLIC_VERSION; fn $name($($argument: $type),*) -> $result; }
            // SAFETY: the real verb gets the program's arguments unchanged.
            unsafe { $name($($argument),*) }
        }
    )+};
}

pass_through! {
    fn ibv_get_device_name(device: *const Device) -> *mut c_char;
    fn ibv_get_device_guid(device: *const Device) -> u64;
    fn ibv_query_device(context: Handle, found: Handle) -> c_int;
    fn ibv_query_port(context: Handle, port: u8, found: Handle) -> c_int;
    fn ibv_query_gid(context: Handle, port: u8, index: c_int, found: Handle) -> c_int;
    fn ibv_query_pkey(context: Handle, port: u8, index: c_int, found: Handle) -> c_int;
}
