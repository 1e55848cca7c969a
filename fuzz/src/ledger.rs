//! Any bytes as the start of another user's ledger, with every slot's owner alive.
#![no_main]

use qpguard_host::ledger::{JobReport, LedgerFile};
use qpguard_host::sys::lock::{self, Span};
use rustix::fs::{MemfdFlags, memfd_create};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| check(bytes));

fn check(bytes: &[u8]) {
    let file = File::from(memfd_create("ledger", MemfdFlags::empty()).unwrap());
    file.set_len(size_of::<LedgerFile>() as u64).unwrap();
    file.write_all_at(&[b"qpguard3", bytes].concat(), 0)
        .unwrap();
    assert!(lock::try_lock(&file, Span::WholeFile));

    let reader = File::open(format!("/proc/self/fd/{}", file.as_raw_fd())).unwrap();
    let report = JobReport::read(&reader, "job".as_ref()).unwrap();
    assert!(report.qps.current <= report.qps.peak);
    assert!(!report.summary().contains(char::is_control));
    for held in &report.holdings {
        assert!(!held.adapter.contains(char::is_control));
        assert!(report.qps_on(&held.adapter) >= held.qps.current);
    }
}
