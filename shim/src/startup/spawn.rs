//! Runs a program for its output, so that the process we are in cannot tell.
//!
//! An ordinary child would send SIGCHLD, could be reaped by the program's own `wait`, and `fork`
//! would run its fork handlers and copy its memory. A child that is cloned with no exit signal has
//! none of those faults, but gets its signal back when it execs. So there are three steps:
//!
//!     a thread, with all signals blocked -> a silent child, which only waits -> the program
//!
//! The program's own thread just joins ours, and so still takes its signals. Both children share
//! our memory, as after `vfork`, so they must not allocate or take a lock.

use crate::ffi::errno;
use qpguard_host::sys::null_terminated;
use std::ffi::{CString, c_char, c_int, c_void};
use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr::{null, null_mut};

const STACK_BYTES: usize = 64 << 10;

pub struct Output {
    pub stdout: Vec<u8>,
    pub was_killed: bool,
}

/// What the thread and the two children need, and what they report.
struct Task {
    arguments: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    stdout: c_int,
    stacks: [Vec<u128>; 2],
    /// The pid that the next child should find to be its parent's.
    parent: libc::c_long,
    error: c_int,
    has_exited: bool,
}

/// The first of `arguments` is the path. The output must fit in a pipe, since it is read at the
/// end.
pub fn output(arguments: &[CString], environment: &[CString]) -> io::Result<Output> {
    let (mut reader, writer) = pipe()?;
    let stack = || vec![0; STACK_BYTES / size_of::<u128>()];
    let mut task = Task {
        arguments: null_terminated(arguments),
        environment: null_terminated(environment),
        stdout: writer.as_raw_fd(),
        stacks: [stack(), stack()],
        parent: std::process::id().into(),
        error: 0,
        has_exited: false,
    };
    run_in_thread(&mut task)?;
    if task.error != 0 {
        return Err(io::Error::from_raw_os_error(task.error));
    }
    let mut stdout = Vec::new();
    // This ends with "would block" and keeps what it read. We cannot wait for the pipe's end, since
    // another thread may have forked with it open.
    let _ = reader.read_to_end(&mut stdout);
    Ok(Output {
        stdout,
        was_killed: !task.has_exited,
    })
}

fn pipe() -> io::Result<(File, File)> {
    let mut ends = [0; 2];
    // SAFETY: the array has room for two descriptors, which then are ours alone.
    unsafe {
        if libc::pipe2(ends.as_mut_ptr(), libc::O_CLOEXEC | libc::O_NONBLOCK) != 0 {
            return Err(io::Error::last_os_error());
        }
        let [reader, writer] = ends;
        Ok((File::from_raw_fd(reader), File::from_raw_fd(writer)))
    }
}

fn run_in_thread(task: &mut Task) -> io::Result<()> {
    let mut all = MaybeUninit::uninit();
    let mut programs = MaybeUninit::uninit();
    let mut thread = MaybeUninit::uninit();
    // SAFETY: each value is filled in by one call before the next reads it, and the task outlives
    // the thread, which we join.
    unsafe {
        // A thread starts with its maker's mask.
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), programs.as_mut_ptr());
        let error = libc::pthread_create(
            thread.as_mut_ptr(),
            null(),
            in_thread,
            (&raw mut *task).cast(),
        );
        libc::pthread_sigmask(libc::SIG_SETMASK, programs.as_ptr(), null_mut());
        if error != 0 {
            return Err(io::Error::from_raw_os_error(error));
        }
        libc::pthread_join(thread.assume_init(), null_mut());
    }
    Ok(())
}

extern "C" fn in_thread(task: *mut c_void) -> *mut c_void {
    const NO_SIGNAL: c_int = 0;
    // SAFETY: `run_in_thread` passes a task, and leaves it alone until we end.
    unsafe { run_child(in_silent_child, task.cast(), 0, NO_SIGNAL) };
    null_mut()
}

extern "C" fn in_silent_child(task: *mut c_void) -> c_int {
    let task: *mut Task = task.cast();
    // SAFETY: the thread that made us is held until we end, so the task is ours. Our table of
    // signal handlers is a copy, and an ignored SIGCHLD would hide our child's status.
    unsafe {
        if !die_with_parent(task) {
            return 1;
        }
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        let status = run_child(in_program, task, 1, libc::SIGCHLD);
        (*task).has_exited = status.is_some_and(|status| libc::WIFEXITED(status));
    }
    0
}

extern "C" fn in_program(task: *mut c_void) -> c_int {
    let task: *mut Task = task.cast();
    // SAFETY: our parent is held until we exec or end, so the task is ours. Its lists end in null.
    // Our table of descriptors is a copy.
    unsafe {
        if !die_with_parent(task) {
            return 1;
        }
        libc::dup2((*task).stdout, libc::STDOUT_FILENO);
        // If the pipe had that number already, it would still close at exec.
        libc::fcntl(libc::STDOUT_FILENO, libc::F_SETFD, 0);
        let arguments = (*task).arguments.as_ptr();
        libc::execve(*arguments, arguments, (*task).environment.as_ptr());
        (*task).error = errno();
    }
    1
}

/// Returns the child's status, once it has ended.
///
/// # Safety
/// `task` must be valid, and nobody else may be using it or its stack number `stack`.
unsafe fn run_child(
    child: extern "C" fn(*mut c_void) -> c_int,
    task: *mut Task,
    stack: usize,
    signal: c_int,
) -> Option<c_int> {
    // SAFETY: CLONE_VFORK holds us for as long as the child uses the task and the stack.
    unsafe {
        let top = (*task).stacks.get_mut(stack)?.as_mut_ptr_range().end;
        let pid = libc::clone(
            child,
            top.cast(),
            libc::CLONE_VM | libc::CLONE_VFORK | signal,
            task.cast(),
        );
        if pid < 0 {
            (*task).error = errno();
            return None;
        }
        let mut status = 0;
        while libc::waitpid(pid, &mut status, libc::__WALL) < 0 {
            if errno() != libc::EINTR {
                return None;
            }
        }
        Some(status)
    }
}

/// Returns false if the parent has died already.
///
/// # Safety
/// `task` must be valid, and nobody else may be using it.
unsafe fn die_with_parent(task: *mut Task) -> bool {
    // SAFETY: none of these takes a pointer. Old glibc would answer `getpid` from the parent's
    // cache.
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        let has_parent = libc::syscall(libc::SYS_getppid) == (*task).parent;
        (*task).parent = libc::syscall(libc::SYS_getpid);
        has_parent
    }
}
