//! A preload that stands where the qib and hfi1 drivers would, for the real PSM and PSM2 libraries.
//!
//! It keeps the drivers' accounts across processes. A rank that gets a context prints it, holds it
//! while the file `$PSM_HOLD` exists, and exits: there is no data path to go on to. With
//! `$PSM_ASK_ONLY` set, every valid request is granted and no account is kept.
#![allow(
    missing_abi,
    unsafe_op_in_unsafe_fn,
    clippy::missing_safety_doc,
    clippy::missing_transmute_annotations
)] // redhook's expansion

mod accounts;

use accounts::{Accounts, Driver, Request};
use libc::{c_char, c_int, c_ulong, c_void};
use redhook::{hook, real};
use std::ffi::CStr;

/// What follows `prefix` in the path that `fd` was opened by.
fn device(fd: c_int, prefix: &str) -> Option<String> {
    Some(
        std::fs::read_link(format!("/proc/self/fd/{fd}"))
            .ok()?
            .to_str()?
            .strip_prefix(prefix)?
            .to_owned(),
    )
}

fn word(bytes: &[u8], at: usize) -> u16 {
    u16::from_ne_bytes([bytes[at], bytes[at + 1]])
}

/// Returns only to refuse.
fn assign(request: Request) -> c_int {
    let granted = match std::env::var_os("PSM_ASK_ONLY") {
        Some(_) => request.validate().map(|()| (0, 0)),
        None => request
            .validate()
            .and_then(|()| Accounts::open().assign(&request)),
    };
    match granted {
        Ok((unit, number)) => {
            println!(
                "granted context={number} unit={unit} count={} id={}",
                request.count, request.id
            )
        }
        Err(errno) => {
            // SAFETY: the location is valid for the life of the thread.
            unsafe { *libc::__errno_location() = errno };
            return -1;
        }
    }
    while std::env::var_os("PSM_HOLD").is_some_and(|file| std::path::Path::new(&file).exists()) {
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    // SAFETY: ends the process.
    unsafe { libc::_exit(0) }
}

hook! {
    unsafe fn write(fd: c_int, bytes: *const c_void, size: usize) -> isize => qib_command {
        const ASSIGN: u16 = 23;
        const PACKED: u16 = 1;
        let command = if size >= 40 { std::slice::from_raw_parts(bytes.cast(), 40) } else { &[0; 40] };
        match (word(command, 0) == ASSIGN).then(|| device(fd, "/dev/ipath")).flatten() {
            Some(unit) => {
                let driver = Driver::Qib { packed: word(command, 20) == PACKED };
                assign(Request { driver, unit: unit.parse().ok(), count: word(command, 24), id: word(command, 26) }) as isize
            }
            None => real!(write)(fd, bytes, size),
        }
    }
}

hook! {
    unsafe fn ioctl(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int => hfi1_command {
        const ASSIGN: c_ulong = 0x1be1;
        const VERSION: c_ulong = 0x1bee;
        match ((request >> 8) & 0xff == 0x1b).then(|| device(fd, "/dev/hfi1_")).flatten().zip(Some(request & 0xffff)) {
            Some((_, VERSION)) => {
                *argument.cast::<c_int>() = (6 << 16) | 3;
                0
            }
            Some((unit, ASSIGN)) => {
                let command = std::slice::from_raw_parts(argument.cast::<u8>(), 28);
                let driver = Driver::Hfi1 { job: command[12..].iter().map(|byte| format!("{byte:02x}")).collect() };
                assign(Request { driver, unit: unit.parse().ok(), count: word(command, 8), id: word(command, 10) })
            }
            _ => real!(ioctl)(fd, request, argument),
        }
    }
}

hook! {
    // The real attribute is worked out on each read, so that is when exited ranks give their
    // contexts back.
    unsafe fn open64(path: *const c_char, flags: c_int, mode: c_int) -> c_int => read_attribute {
        if flags & libc::O_ACCMODE == libc::O_RDONLY && CStr::from_ptr(path).to_bytes().ends_with(b"/nfreectxts") {
            drop(Accounts::open());
        }
        real!(open64)(path, flags, mode)
    }
}
