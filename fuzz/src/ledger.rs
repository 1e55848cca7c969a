//! Any bytes as the start of another user's ledger, with every slot's owner alive.
#![no_main]

use qpguard_node::ledger::{Book, Report};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file =
        File::from(rustix::fs::memfd_create("ledger", rustix::fs::MemfdFlags::empty()).unwrap());
    file.set_len(size_of::<Book>() as u64)
        .and_then(|()| file.write_all_at(&[b"qpguard1", bytes].concat(), 0))
        .unwrap();
    assert!(qpguard_node::sys::try_lock(&file, 0, 0));
    let reader = File::open(format!("/proc/self/fd/{}", file.as_raw_fd())).unwrap();
    let report = Report::read(&reader, "job".as_ref()).unwrap();
    assert!(report.qps.current <= report.qps.peak && !report.summary().contains(char::is_control));
    assert!(
        report
            .holdings
            .iter()
            .all(|held| !held.adapter.contains(char::is_control)
                && report.qps_on(&held.adapter) >= held.qps.current)
    );
});
