//! Runs the helper once for the process, and carries out its reply.

use super::{environment, executable, spawn};
use crate::logger;
use qpguard_host::helper::{self, Item, Moment};
use qpguard_host::mark::{self, Stage};
use qpguard_host::sys::{self, stderr};
use qpguard_host::{launch, limits, variables};
use std::ffi::CString;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

/// A helper may be killed, as by the kernel when memory is short. Another takes up its work.
const MOST_HELPERS: usize = 4;

pub fn decide_once(moment: Moment) {
    static AT_MPI: Once = Once::new();
    static AT_PSM: Once = Once::new();
    if moment != Moment::Psm {
        AT_MPI.run(|| decide(moment));
    } else if !AT_MPI.is_done() {
        AT_PSM.run(|| decide(moment));
    }
}

/// Like the standard one, but a forked child does not wait for a thread that it does not have.
/// It holds the pid of the process that is at work.
struct Once(AtomicU32);

impl Once {
    const NOT_BEGUN: u32 = 0;
    const DONE: u32 = u32::MAX;

    const fn new() -> Self {
        Self(AtomicU32::new(Self::NOT_BEGUN))
    }

    fn is_done(&self) -> bool {
        self.0.load(Acquire) == Self::DONE
    }

    fn run(&self, work: impl FnOnce()) {
        let pid = std::process::id();
        loop {
            let worker = self.0.load(Acquire);
            if worker == Self::DONE {
                return;
            }
            if worker == pid {
                // MPI must not start in this thread before the other has set the variables.
                std::thread::sleep(Duration::from_millis(1));
                continue;
            }
            let taken = self.0.compare_exchange(worker, pid, Acquire, Acquire);
            if taken.is_ok() {
                break;
            }
        }
        crate::ffi::ffi_guard(work);
        self.0.store(Self::DONE, Release);
    }
}

fn decide(moment: Moment) {
    let env = variables::current();
    logger::start(&env);
    let Some(launch) = launch::read(&env) else {
        log::debug!("no launcher's variables describe a job, so nothing is planned");
        return;
    };
    if mark::stage_of(&launch, &env).is_some_and(|stage| stage != Stage::Deferred) {
        return;
    }
    match executable::find(&env) {
        Ok(path) => run_helpers(&path, moment),
        Err(reason) => log::debug!("this rank goes on unchanged: {reason}"),
    }
}

fn run_helpers(executable: &CString, moment: Moment) {
    // What a helper left for the next, while the rank is bound.
    let mut memory: Option<Vec<u8>> = None;
    for _ in 0..MOST_HELPERS {
        let arguments = arguments(executable, moment, memory.as_deref());
        let output = match spawn::output(&arguments, &environment::for_helper()) {
            Ok(output) => output,
            Err(error) => {
                log::debug!("the helper did not start: {}", sys::describe(&error));
                continue;
            }
        };
        let items = Item::read_all(&output.stdout);
        if items.contains(&Item::End) {
            return carry_out(&items);
        }
        for item in items {
            match item {
                Item::Bound(newer) => memory = Some(newer.to_vec()),
                Item::Free => memory = None,
                _ => {}
            }
        }
        log::debug!("the helper ended without a reply");
        if memory.is_none() && !output.was_killed {
            return;
        }
    }
    if memory.is_some() {
        let cause = "its helper was killed again and again";
        stderr::write(&format!("qpguard: {}: {cause}\n", helper::LOST));
        stop();
    }
}

fn arguments(executable: &CString, moment: Moment, memory: Option<&[u8]>) -> Vec<CString> {
    let mut options = vec![format!("--moment={}", moment.name()).into_bytes()];
    options.extend(memory.map(|memory| [b"--memory=", memory].concat()));
    executable::arguments(executable, helper::COMMAND, options)
}

fn carry_out(items: &[Item]) {
    if items.contains(&Item::Stop) {
        stop();
    }
    if items.contains(&Item::RaiseMemlock) {
        limits::raise_memlock();
    }
    environment::change(items);
}

/// With the wrapper's status. The program's exit handlers may call MPI, so they are not run.
pub fn stop() -> ! {
    // SAFETY: neither call takes a pointer of ours.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(helper::STOPPED.into())
    }
}
