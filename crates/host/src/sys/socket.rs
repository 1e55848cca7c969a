//! A socket that we know only by its number.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};

/// Our own copy of a descriptor.
pub fn duplicate(number: RawFd) -> Option<OwnedFd> {
    // SAFETY: fcntl takes any number, and what it returns is a new descriptor that nothing else
    // owns.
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
