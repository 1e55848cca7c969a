//! Asks libibverbs what the adapters can do.

use super::abi::{self, Context, Device, DeviceAttr, LIBRARY, PUBLIC_VERSION, PortAttr};
use crate::symbol::{self, Address, Symbol};
use crate::sys::file;
use qpguard_planner::adapter::Capabilities;
use qpguard_planner::driver::Driver;
use std::ffi::{CStr, c_int};
use std::mem::transmute;

type GetDeviceList = unsafe extern "C" fn(*mut c_int) -> *const *const Device;
type OpenDevice = unsafe extern "C" fn(*const Device) -> *mut Context;
type QueryDevice = unsafe extern "C" fn(*mut Context, *mut DeviceAttr) -> c_int;
type QueryPort = unsafe extern "C" fn(*mut Context, u8, *mut PortAttr) -> c_int;
type FirmwareCommand =
    unsafe extern "C" fn(*mut Context, *const u8, usize, *mut u8, usize) -> c_int;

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
pub fn adapter_named(name: &str) -> Option<Capabilities> {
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
        let pages_before = mapped_doorbell_pages();
        let context = open(device);
        if context.is_null() {
            return None;
        }
        Some(Capabilities {
            takes_uars_at_open: mapped_doorbell_pages() > pages_before + 1,
            ..capabilities(context)?
        })
    }
}

/// Vendors backport so much that a kernel's release does not tell how it hands these out.
fn mapped_doorbell_pages() -> usize {
    const SHARED_AND_WRITE_ONLY: &str = " -w-s ";
    let mappings = file::read("/proc/self/maps").unwrap_or_default();
    mappings.matches(SHARED_AND_WRITE_ONLY).count()
}

/// # Safety
/// `context` must be an open device.
unsafe fn capabilities(context: *mut Context) -> Option<Capabilities> {
    // SAFETY: the context is open.
    let found = unsafe { open_device(context) }?;
    let mut has_dc = None;
    if found.driver() == Some(Driver::Mlx5) {
        // SAFETY: the context is open, and is an mlx5 adapter's.
        has_dc = unsafe { firmware_has_dc(context) };
    }
    Some(Capabilities {
        max_qp: found.max_qp.try_into().unwrap_or(0),
        vendor: Some(found.vendor_id),
        part: Some(found.vendor_part_id),
        has_xrc: Some(found.device_cap_flags & abi::DEVICE_XRC != 0),
        has_dc,
        // SAFETY: the context is open.
        is_ndr: (1..=found.phys_port_cnt).any(|port| unsafe { is_ndr(context, port) }),
        takes_uars_at_open: false,
    })
}

/// # Safety
/// `context` must be an open device.
unsafe fn is_ndr(context: *mut Context, port: u8) -> bool {
    let Some(query) = find(c"ibv_query_port") else {
        return false;
    };
    let mut found = PortAttr::default();
    // SAFETY: this is the function's signature, and PortAttr has room for what it writes.
    let status = unsafe { transmute::<Address, QueryPort>(query)(context, port, &mut found) };
    status == 0 && found.state == abi::PORT_ACTIVE && found.active_speed & abi::SPEED_NDR != 0
}

/// No verb tells, so this asks the firmware as UCX does. None where DEVX is not allowed.
///
/// # Safety
/// `context` must be an open mlx5 device.
unsafe fn firmware_has_dc(context: *mut Context) -> Option<bool> {
    /// QUERY_HCA_CAP, for the general capabilities that are in force.
    const COMMAND: [u8; 16] = [0x01, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0];
    const HEADER_BYTES: usize = 16;
    /// Counted from the highest bit of the first byte after the header.
    const DCT_BIT: usize = 0x21a;
    let run = Symbol {
        name: c"mlx5dv_devx_general_cmd",
        version: None,
        library: Some(c"libmlx5.so.1"),
    }
    .find()?;
    let mut reply = [0; HEADER_BYTES + 4096];
    // SAFETY: this is the function's signature, and each buffer has the size that is given.
    let status = unsafe {
        let run = transmute::<Address, FirmwareCommand>(run);
        run(
            context,
            COMMAND.as_ptr(),
            COMMAND.len(),
            reply.as_mut_ptr(),
            reply.len(),
        )
    };
    if status != 0 {
        return None;
    }
    Some(reply.get(HEADER_BYTES + DCT_BIT / 8)? & (0x80 >> (DCT_BIT % 8)) != 0)
}
