//! The verbs with which a program finds and looks at its adapters.
//!
//! A program may call verbs only if their weak symbols exist, and our exports make it think that they do. With no
//! libibverbs behind us, it is told that there is no device. With one, its other weak symbols would be null, or
//! bound to the IBVERBS_1.0 functions, which misread our list. So all verbs of this kind pass through here.

use crate::lifecycle::with_rank;
use crate::real::quietly;
use qpguard_node::symbol::{LIBIBVERBS, Symbol};
use qpguard_node::verbs::Device;
use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::AtomicUsize;

mod real {
    use super::*;
    crate::real::real! { LIBIBVERBS, Some(c"IBVERBS_1.1");
        pub fn ibv_fork_init() -> c_int;
        pub fn ibv_get_device_list(count: *mut c_int) -> *mut *const Device;
        pub fn ibv_free_device_list(list: *mut *const Device) -> ();
    }
}

/// A list that holds only its closing null.
static NO_DEVICES: AtomicUsize = AtomicUsize::new(0);

fn no_devices() -> *mut *const Device {
    NO_DEVICES.as_ptr().cast()
}

fn is_missing(name: &'static std::ffi::CStr) -> bool {
    quietly(|| {
        Symbol {
            name,
            version: None,
            library: LIBIBVERBS,
        }
        .find()
        .is_none()
    }) == Some(true)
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
    // SAFETY: the argument is the program's own.
    let list = unsafe { real::ibv_get_device_list(count) };
    if !list.is_null() && quietly(|| std::env::var_os("QPGUARD_ROUTE").is_some()) == Some(true) {
        // SAFETY: the list is ours until we return it.
        with_rank(|rank| {
            rank.routed_adapter()
                .map(|wanted| unsafe { move_to_front(list, wanted) })
        });
    }
    list
}

/// `--route spread` for a plain verbs program, which takes the first device in the list.
///
/// # Safety
/// `list` must hold valid devices and end in null, and nothing else may be using it.
unsafe fn move_to_front(list: *mut *const Device, name: &str) {
    // SAFETY: no entry past the closing null is read, and those that are moved lie before it.
    unsafe {
        let mut devices = (0..).map_while(|index| (*list.add(index)).as_ref());
        if let Some(position) = devices.position(|device| device.name() == name) {
            std::slice::from_raw_parts_mut(list, position + 1).rotate_right(1);
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ibv_free_device_list(list: *mut *const Device) {
    if list != no_devices() {
        // SAFETY: the argument is the program's own, and came from the real library.
        unsafe { real::ibv_free_device_list(list) }
    }
}

/// Exports functions that only call the real ones.
macro_rules! pass_through {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
            crate::real::real! { LIBIBVERBS, Some(c"IBVERBS_1.1"); fn $name($($argument: $type),*) -> $result; }
            // SAFETY: the arguments are the program's own.
            unsafe { $name($($argument),*) }
        }
    )+};
}

pass_through! {
    fn ibv_get_device_name(device: *const Device) -> *mut c_char;
    fn ibv_get_device_guid(device: *const Device) -> u64;
    fn ibv_query_device(context: *mut c_void, found: *mut c_void) -> c_int;
    fn ibv_query_port(context: *mut c_void, port: u8, found: *mut c_void) -> c_int;
    fn ibv_query_gid(context: *mut c_void, port: u8, index: c_int, found: *mut c_void) -> c_int;
    fn ibv_query_pkey(context: *mut c_void, port: u8, index: c_int, found: *mut c_void) -> c_int;
}
