//! Work in a process of its own, which the job neither waits for nor can notice.

use super::child;
use std::fs::{self, File};
use std::io::Write;
use std::os::fd::{AsRawFd, RawFd};
use std::time::Duration;

/// Returns what `work` returns, or None if that takes longer than `patience`. It goes on even so.
///
/// The caller must have only one thread.
pub fn run(patience: Duration, work: impl FnOnce() -> String) -> Option<String> {
    let (reader, mut writer) = std::io::pipe().ok()?;
    // SAFETY: with only one thread, the child can do all that its parent could.
    if unsafe { libc::fork() } != 0 {
        drop(writer);
        let reply = child::read_in_time(reader, patience).ok()?;
        return String::from_utf8(reply).ok();
    }
    leave_the_job(writer.as_raw_fd());
    // A panic must not take the child on into its parent's code.
    let reply = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
    let _ = writer.write_all(reply.unwrap_or_default().as_bytes());
    // SAFETY: takes no pointer.
    unsafe { libc::_exit(0) }
}

/// The same, for work that nobody waits for.
pub fn start(work: impl FnOnce()) {
    run(Duration::ZERO, || {
        work();
        String::new()
    });
}

/// A launcher kills its ranks' process groups, and waits until their pipes and sockets are closed.
fn leave_the_job(kept: RawFd) {
    let _ = rustix::process::setsid();
    let _ = std::env::set_current_dir("/");
    let entries = fs::read_dir("/proc/self/fd")
        .into_iter()
        .flatten()
        .flatten();
    let number = |entry: fs::DirEntry| entry.file_name().to_str()?.parse().ok();
    let inherited: Vec<RawFd> = entries.filter_map(number).collect();
    let Ok(null) = File::options().read(true).write(true).open("/dev/null") else {
        return;
    };
    let null = std::mem::ManuallyDrop::new(null);
    for descriptor in inherited.into_iter().filter(|number| *number != kept) {
        // SAFETY: each number stays open, so no owner of one can come to close another's file.
        unsafe { libc::dup2(null.as_raw_fd(), descriptor) };
    }
}

/// Has the kernel end this process after so many whole seconds, even if it is then waiting for a
/// file server.
pub fn end_within(time: Duration) {
    let seconds = time.as_secs().try_into().unwrap_or(u32::MAX);
    // SAFETY: the set is filled in by one call before the next reads it.
    unsafe {
        let mut alarm = std::mem::zeroed();
        libc::sigemptyset(&mut alarm);
        libc::sigaddset(&mut alarm, libc::SIGALRM);
        libc::sigprocmask(libc::SIG_UNBLOCK, &alarm, std::ptr::null_mut());
        libc::signal(libc::SIGALRM, libc::SIG_DFL);
        libc::alarm(seconds);
    }
}
