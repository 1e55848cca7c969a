//! Our messages on the program's stderr.

use super::signals;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::FdFlags;
use std::os::fd::AsFd;

/// Writes `message` in one call, unless that could stall, kill or corrupt the program.
pub fn write(message: &str) {
    if message.is_empty() {
        return;
    }
    let stderr = std::io::stderr();
    let stderr = stderr.as_fd();
    let Ok(flags) = rustix::io::fcntl_getfd(stderr) else {
        return;
    };
    // An inherited stderr is never close-on-exec, so this is a file that took a closed one's
    // number.
    if flags.contains(FdFlags::CLOEXEC) {
        return;
    }
    let patience = Timespec {
        tv_sec: 1,
        tv_nsec: 0,
    };
    let is_stalled = poll(&mut [PollFd::new(&stderr, PollFlags::OUT)], Some(&patience)) == Ok(0);
    if is_stalled {
        return;
    }
    let _ = signals::without_raising(&signals::FROM_WRITES, || {
        rustix::io::write(stderr, message.as_bytes())
    });
}
