//! The few system calls for which no safe wrapper exists.

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::FdFlags;
use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use std::fs::File;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::ptr;
use zerocopy::FromBytes;

/// Runs `work` without letting it raise any of `signals`, and leaves the signal state as it was.
pub fn shielded<T>(signals: &[libc::c_int], work: impl FnOnce() -> T) -> T {
    let _shield = Shield::raise(signals);
    work()
}

struct Shield<'a> {
    signals: &'a [libc::c_int],
    mask: libc::sigset_t,
    pending: libc::sigset_t,
}

fn signal_set(signals: &[libc::c_int]) -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: all zeroes is the empty set, and sigaddset only writes inside it.
    unsafe {
        for signal in signals {
            libc::sigaddset(set.as_mut_ptr(), *signal);
        }
        set.assume_init()
    }
}

impl<'a> Shield<'a> {
    fn raise(signals: &'a [libc::c_int]) -> Self {
        let mut shield = Self {
            signals,
            mask: signal_set(&[]),
            pending: signal_set(&[]),
        };
        // SAFETY: every pointer is to a live set.
        unsafe {
            libc::pthread_sigmask(libc::SIG_BLOCK, &signal_set(signals), &mut shield.mask);
            libc::sigpending(&mut shield.pending);
        }
        shield
    }
}

impl Drop for Shield<'_> {
    fn drop(&mut self) {
        let at_once = libc::timespec {
            tv_sec: 0,
            tv_nsec: 0,
        };
        // SAFETY: every pointer is to a live value, or null where the call allows that.
        unsafe {
            let mut now = signal_set(&[]);
            libc::sigpending(&mut now);
            for signal in self.signals.iter().filter(|signal| {
                libc::sigismember(&self.pending, **signal) < libc::sigismember(&now, **signal)
            }) {
                libc::sigtimedwait(&signal_set(&[*signal]), ptr::null_mut(), &at_once);
            }
            libc::pthread_sigmask(libc::SIG_SETMASK, &self.mask, ptr::null_mut());
        }
    }
}

/// Writes `message` to stderr in one call, unless that could stall, kill or corrupt the program.
pub fn say(message: &str) {
    if message.is_empty() {
        return;
    }
    let stderr = std::io::stderr();
    let stderr = stderr.as_fd();
    // An inherited stderr is never close-on-exec: this would be a file that took a closed one's number.
    if !rustix::io::fcntl_getfd(stderr).is_ok_and(|flags| !flags.contains(FdFlags::CLOEXEC)) {
        return;
    }
    let patience = Timespec {
        tv_sec: 1,
        tv_nsec: 0,
    };
    if rustix::event::poll(&mut [PollFd::new(&stderr, PollFlags::OUT)], Some(&patience)) != Ok(0) {
        let _ = shielded(&[libc::SIGPIPE, libc::SIGXFSZ], || {
            rustix::io::write(stderr, message.as_bytes())
        });
    }
}

/// Our own copy of a descriptor that we know only by number.
pub fn duplicate(number: RawFd) -> Option<OwnedFd> {
    // SAFETY: fcntl takes any number, and what it returns is a new descriptor that nothing else owns.
    unsafe {
        let copy = libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 3);
        (copy >= 0).then(|| OwnedFd::from_raw_fd(copy))
    }
}

/// 0 if the peer is outside our pid namespace, which rustix's type for this cannot hold.
pub fn peer_pid(socket: &OwnedFd) -> Option<u32> {
    let (mut peer, mut size) = (
        libc::ucred {
            pid: 0,
            uid: 0,
            gid: 0,
        },
        size_of::<libc::ucred>() as libc::socklen_t,
    );
    // SAFETY: the buffer has the size given.
    let status = unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &mut size,
        )
    };
    (status == 0).then_some(peer.pid as u32)
}

/// 0 if the group's leader is outside our pid namespace.
pub fn process_group() -> libc::pid_t {
    // SAFETY: takes no argument and cannot fail.
    unsafe { libc::getpgrp() }
}

/// A clock that costs no system call, and ticks every few milliseconds.
pub fn coarse_milliseconds() -> u64 {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::MonotonicCoarse);
    (now.tv_sec as u64)
        .wrapping_mul(1000)
        .wrapping_add(now.tv_nsec as u64 / 1_000_000)
}

/// What `strerror` says.
pub fn error_text(errno: i32) -> String {
    let text = std::io::Error::from_raw_os_error(errno).to_string();
    text.split(" (os error")
        .next()
        .unwrap_or_default()
        .to_owned()
}

fn lock_call(
    file: &File,
    command: libc::c_int,
    kind: libc::c_int,
    start: usize,
    length: usize,
) -> Option<libc::flock> {
    // SAFETY: all zeroes is a valid flock.
    let mut range: libc::flock = unsafe { std::mem::zeroed() };
    (range.l_type, range.l_start, range.l_len) = (kind as _, start as _, length as _);
    // SAFETY: the descriptor is open and the commands used here take a pointer to a flock.
    (unsafe { libc::fcntl(file.as_raw_fd(), command, &mut range) } == 0).then_some(range)
}

/// Locks bytes until the last descriptor or mapping of this open file is gone. Length 0 is "to the end".
pub fn try_lock(file: &File, start: usize, length: usize) -> bool {
    lock_call(file, libc::F_OFD_SETLK, libc::F_WRLCK, start, length).is_some()
}

/// Like `try_lock` on one byte, which others may share.
pub fn try_share(file: &File, byte: usize) -> bool {
    lock_call(file, libc::F_OFD_SETLK, libc::F_RDLCK, byte, 1).is_some()
}

pub fn is_locked(file: &File, start: usize, length: usize) -> bool {
    lock_call(file, libc::F_OFD_GETLK, libc::F_WRLCK, start, length)
        .is_some_and(|range| range.l_type != libc::F_UNLCK as libc::c_short)
}

/// Keeps a file's locks until this process releases it, execs or dies.
pub(crate) enum Anchor {
    /// Needs no descriptor, and a forked child does not inherit it.
    Mapping(usize),
    /// On a stacked file system, such as a container's overlay, a mapping does not keep the locks.
    Descriptor { _open: File },
}

impl Anchor {
    pub fn new(file: File) -> Option<Self> {
        if rustix::fs::fstatfs(&file).ok()?.f_type != libc::TMPFS_MAGIC {
            return Some(Self::Descriptor { _open: file });
        }
        // SAFETY: a new mapping at an address of the kernel's choice, never read or written.
        unsafe {
            let address = mm::mmap(
                ptr::null_mut(),
                1,
                ProtFlags::empty(),
                MapFlags::SHARED,
                &file,
                0,
            )
            .ok()?;
            let _ = mm::madvise(address, 1, Advice::LinuxDontFork);
            Some(Self::Mapping(address as usize))
        }
    }

    /// Must be called in the process that made the anchor.
    pub fn release(self) {
        if let Self::Mapping(address) = self {
            // SAFETY: the mapping is ours, nothing points into it, and `self` is consumed.
            let _ = unsafe { mm::munmap(address as _, 1) };
        }
    }
}

/// A type made of atomics alone, which other processes may therefore change under us.
///
/// # Safety
/// Every byte of the type must lie in an atomic integer.
pub unsafe trait Shared: FromBytes + Sync {}

// SAFETY: `Book` and all that it holds consist of AtomicU8, AtomicU32 and AtomicU64, with no padding.
unsafe impl Shared for crate::ledger::Book {}

/// Reserves room for a `T` in `file`, so that a full disk cannot raise SIGBUS, and maps it for good.
pub fn map_shared<T: Shared>(file: &File) -> Option<&'static T> {
    let size = size_of::<T>();
    shielded(&[libc::SIGXFSZ], || {
        rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, size as u64)
    })
    .ok()?;
    // SAFETY: the mapping is page-aligned, as long as a T and never unmapped; any bytes are a valid T.
    unsafe {
        let address = mm::mmap(
            ptr::null_mut(),
            size,
            ProtFlags::READ | ProtFlags::WRITE,
            MapFlags::SHARED,
            file,
            0,
        )
        .ok()?;
        address.cast::<T>().as_ref()
    }
}

// The unwinder is linked in, which spares every rank the loading of libgcc_s twice. Zig brings its own.
#[cfg(not(own_unwinder))]
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle,+whole-archive")]
unsafe extern "C" {}
