//! One call that creates something, and the report if it fails.

use super::nesting::{self, Nested};
use super::pooling;
use crate::current::with_rank;
use crate::device::OpenDevice;
use crate::ffi::errno;
use qpguard_diagnosis::failure::{Attempt, Depth, Failure, FirmwareError};
use qpguard_host::verbs::abi::{self, QpInitAttr};
use std::ffi::c_int;

/// How the library or the adapter refused a call.
#[derive(Clone, Copy)]
pub struct VerbError {
    pub errno: c_int,
    pub depth: Depth,
    pub firmware: Option<FirmwareError>,
}

impl VerbError {
    /// That of a command to the kernel.
    pub fn new(errno: c_int) -> Self {
        Self {
            errno,
            depth: Depth::Kernel,
            firmware: None,
        }
    }

    /// That of a public function which has just failed. It got as far as the kernel if the hook on a
    /// command ran beneath it.
    pub fn after<T>(call: &Nested<T>) -> Self {
        Self {
            depth: if call.is_counted {
                Depth::Kernel
            } else {
                Depth::Provider
            },
            ..Self::new(errno())
        }
    }
}

#[derive(Clone, Copy)]
pub struct Call<'hook> {
    pub verb: &'static str,
    pub attempt: Attempt,
    pub device: Option<OpenDevice<'hook>>,
    /// Whether it asks for a kind of QP that an adapter may lack.
    pub may_be_probe: bool,
}

impl<'hook> Call<'hook> {
    pub fn new(verb: &'static str, attempt: Attempt, device: Option<OpenDevice<'hook>>) -> Self {
        Self {
            verb,
            attempt,
            device,
            may_be_probe: false,
        }
    }

    /// `attributes` are None where they cannot be read.
    pub fn for_qp(
        verb: &'static str,
        attributes: Option<&QpInitAttr>,
        device: Option<OpenDevice<'hook>>,
    ) -> Self {
        let is_plain = |wanted: &QpInitAttr| matches!(wanted.qp_type, abi::QPT_RC | abi::QPT_UD);
        Self {
            may_be_probe: !attributes.is_some_and(is_plain),
            ..Self::new(
                verb,
                Attempt::Qp(attributes.map(|wanted| wanted.cap)),
                device,
            )
        }
    }

    pub fn for_memory(bytes: usize, access: u32, device: Option<OpenDevice<'hook>>) -> Self {
        let attempt = if access & abi::ACCESS_ON_DEMAND == 0 {
            Attempt::Memory {
                bytes: bytes as u64,
            }
        } else {
            Attempt::OnDemandMemory
        };
        Self::new("ibv_reg_mr", attempt, device)
    }

    /// None if the program passed no device.
    pub fn failure(self, error: VerbError) -> Option<Failure> {
        let device = self.device?;
        Some(Failure {
            verb: self.verb,
            errno: Some(error.errno),
            depth: error.depth,
            may_be_probe: self.may_be_probe,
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
        self.make_or(create, VerbError::after)
    }

    /// The same, for one that has its own way to tell why it failed.
    pub fn make_or<T>(
        self,
        create: impl Fn() -> *mut T,
        error_of: impl FnOnce(&Nested<*mut T>) -> VerbError,
    ) -> Nested<*mut T> {
        let mut made = nesting::call_nested(&create);
        // A cgroup counts parked QPs with everything else, so they may have been in the way.
        let is_out_of_room =
            made.result.is_null() && matches!(errno(), libc::ENOMEM | libc::EAGAIN);
        if is_out_of_room && nesting::is_outermost() && pooling::give_back_all() {
            made = nesting::call_nested(&create);
        }
        if made.result.is_null() {
            self.failed(error_of(&made));
        } else {
            self.ended_with(0);
        }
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
            rank.reporter.failed(&rank.member, &rank.holdings, &failure);
        }
    });
}
