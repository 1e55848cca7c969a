//! Locks on a file's bytes. Each lasts until the last descriptor or mapping of its open file is
//! gone, so the kernel drops it when its process exits, execs or is killed.

use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use std::ffi::{c_int, c_short};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

#[derive(Clone, Copy)]
pub enum Span {
    WholeFile,
    Byte(usize),
    /// The bytes from the start up to this one, and with it.
    UpTo(usize),
}

/// Opens a file for locking. Makes it if need be, and keeps what it holds.
pub fn open(path: &std::path::Path) -> io::Result<File> {
    File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)
}

/// Returns whether we got the lock, which nobody may share.
pub fn try_lock(file: &File, span: Span) -> bool {
    fcntl(file, libc::F_OFD_SETLK, libc::F_WRLCK, span).is_some()
}

/// Like `try_lock`, but waits for as long as anyone has it.
pub fn wait_for(file: &File, span: Span) -> bool {
    fcntl(file, libc::F_OFD_SETLKW, libc::F_WRLCK, span).is_some()
}

/// Returns whether we got the lock, which others may share.
pub fn try_share(file: &File, span: Span) -> bool {
    fcntl(file, libc::F_OFD_SETLK, libc::F_RDLCK, span).is_some()
}

/// Whether another open file holds a lock on any of these bytes.
pub fn is_locked(file: &File, span: Span) -> bool {
    let found = fcntl(file, libc::F_OFD_GETLK, libc::F_WRLCK, span);
    found.is_some_and(|lock| lock.l_type != libc::F_UNLCK as c_short)
}

fn fcntl(file: &File, command: c_int, kind: c_int, span: Span) -> Option<libc::flock> {
    // SAFETY: all zeroes is a valid flock, and stands for the whole file.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    lock.l_type = kind as c_short;
    match span {
        Span::WholeFile => {}
        Span::Byte(offset) => (lock.l_start, lock.l_len) = (offset as libc::off_t, 1),
        Span::UpTo(last) => lock.l_len = last as libc::off_t + 1,
    }
    // SAFETY: the descriptor is open, and the commands used here take a pointer to a flock.
    if unsafe { libc::fcntl(file.as_raw_fd(), command, &mut lock) } != 0 {
        return None;
    }
    Some(lock)
}

/// Keeps a file's locks until this process releases it, execs or dies.
pub(crate) enum Anchor {
    /// Needs no descriptor, and a forked child does not inherit it.
    Mapping { address: usize },
    /// On a stacked file system, such as a container's overlay, a mapping does not keep the locks.
    Descriptor { _open: File },
}

impl Anchor {
    pub fn new(file: File) -> io::Result<Self> {
        if rustix::fs::fstatfs(&file)?.f_type != libc::TMPFS_MAGIC {
            return Ok(Self::Descriptor { _open: file });
        }
        let anywhere = std::ptr::null_mut();
        // SAFETY: a new mapping at an address of the kernel's choice, never read or written.
        unsafe {
            let address = mm::mmap(anywhere, 1, ProtFlags::empty(), MapFlags::SHARED, &file, 0)?;
            let _ = mm::madvise(address, 1, Advice::LinuxDontFork);
            Ok(Self::Mapping {
                address: address as usize,
            })
        }
    }

    /// Must be called in the process that made the anchor.
    pub fn release(self) {
        if let Self::Mapping { address } = self {
            // SAFETY: the mapping is ours, nothing points into it, and `self` is consumed.
            let _ = unsafe { mm::munmap(address as _, 1) };
        }
    }
}
