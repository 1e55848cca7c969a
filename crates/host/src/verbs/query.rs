//! Asks libibverbs what the adapters can do.

use super::abi::{Context, Device, DeviceAttr, LIBRARY, PUBLIC_VERSION};
use crate::symbol::{self, Address, Symbol};
use std::ffi::{CStr, c_int};
use std::mem::transmute;

type GetDeviceList = unsafe extern "C" fn(*mut c_int) -> *const *const Device;
type OpenDevice = unsafe extern "C" fn(*const Device) -> *mut Context;
type QueryDevice = unsafe extern "C" fn(*mut Context, *mut DeviceAttr) -> c_int;

fn find(name: &'static CStr) -> Option<Address> {
    Symbol {
        name,
        version: PUBLIC_VERSION,
        library: Some(LIBRARY),
    }
    .find()
}

/// # Safety
/// `context` must be an open device.
pub unsafe fn open_device(context: *mut Context) -> Option<DeviceAttr> {
    let mut attributes = DeviceAttr::default();
    // SAFETY: this is the function's signature, and DeviceAttr has the size of what it writes.
    let status = unsafe {
        transmute::<Address, QueryDevice>(find(c"ibv_query_device")?)(context, &mut attributes)
    };
    if status != 0 {
        return None;
    }
    Some(attributes)
}

/// Opens and queries one adapter. It frees nothing, so it belongs in a process that then exits.
pub fn adapter_named(name: &str) -> Option<DeviceAttr> {
    if !symbol::load(LIBRARY) {
        return None;
    }
    // SAFETY: these are the functions' signatures. The list has `count` devices, and is never
    // freed.
    unsafe {
        let get_device_list = transmute::<Address, GetDeviceList>(find(c"ibv_get_device_list")?);
        let open = transmute::<Address, OpenDevice>(find(c"ibv_open_device")?);
        let mut count = 0;
        let list = get_device_list(&mut count);
        if list.is_null() {
            return None;
        }
        let devices = std::slice::from_raw_parts(list, count.max(0) as usize);
        let device = devices
            .iter()
            .copied()
            .find(|device| (**device).name() == name)?;
        let context = open(device);
        if context.is_null() {
            return None;
        }
        open_device(context)
    }
}
