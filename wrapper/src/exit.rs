//! Exit statuses.

pub const SUCCESS: u8 = 0;
/// `plan`'s answer for a job that does not fit.
pub const DOES_NOT_FIT: u8 = 1;
pub const USAGE: u8 = 2;
/// `doctor` uses 1 and 2 for warnings and faults.
pub const DOCTOR_USAGE: u8 = 3;

// The wrapper's own, which are those of `env`.
pub const WRAPPER_FAILED: u8 = qpguard_host::helper::STOPPED;
pub const CANNOT_RUN: u8 = 126;
pub const NOT_FOUND: u8 = 127;
