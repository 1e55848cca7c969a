//! One call that creates something, and the report if it fails.

use super::nesting::{self, Nested};
use super::pooling;
use crate::current::with_rank;
use crate::device::OpenDevice;
use crate::ffi::errno;
use qpguard_diagnosis::failure::{Attempt, Failure, FirmwareError};
use std::ffi::c_int;

/// How the library or the adapter refused a call.
#[derive(Clone, Copy)]
pub struct VerbError {
    pub errno: c_int,
    pub firmware: Option<FirmwareError>,
}

impl VerbError {
    pub fn new(errno: c_int) -> Self {
        Self {
            errno,
            firmware: None,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Call<'hook> {
    pub verb: &'static str,
    pub attempt: Attempt,
    pub device: Option<OpenDevice<'hook>>,
}

impl<'hook> Call<'hook> {
    pub fn new(verb: &'static str, attempt: Attempt, device: Option<OpenDevice<'hook>>) -> Self {
        Self {
            verb,
            attempt,
            device,
        }
    }

    /// None if the program passed no device.
    pub fn failure(self, error: VerbError) -> Option<Failure> {
        let device = self.device?;
        Some(Failure {
            verb: self.verb,
            errno: error.errno,
            attempt: self.attempt,
            firmware: error.firmware,
            adapter: device.name(),
            device: device.attributes(),
        })
    }

    pub fn failed(self, error: VerbError) {
        report(|| self.failure(error));
    }

    /// Takes note of how a command ended: `status` is 0 or an errno.
    pub fn ended_with(self, status: c_int) {
        if status != 0 {
            self.failed(VerbError::new(status));
        } else if matches!(self.attempt, Attempt::Cq { .. } | Attempt::Srq(_)) {
            with_rank(|rank| rank.reporter.queue_created());
        }
    }

    /// Makes the real call of a public function that creates something other than a QP.
    pub fn make<T>(self, create: impl Fn() -> *mut T) -> Nested<*mut T> {
        let mut made = nesting::call_nested(&create);
        // A cgroup counts parked QPs with everything else, so they may have been in the way.
        let is_out_of_room =
            made.result.is_null() && matches!(errno(), libc::ENOMEM | libc::EAGAIN);
        if is_out_of_room && nesting::is_outermost() && pooling::give_back_all() {
            made = nesting::call_nested(&create);
        }
        self.ended_with(if made.result.is_null() { errno() } else { 0 });
        made
    }
}

/// Diagnoses a failure, unless a hook above us will.
pub fn report(describe: impl FnOnce() -> Option<Failure>) {
    if !nesting::is_outermost() {
        return;
    }
    with_rank(|rank| {
        if let Some(failure) = describe() {
            rank.reporter
                .failed(&rank.member, rank.holdings.account(), &failure);
        }
    });
}
