//! The rules that name the cause of a failure, live or in a log. `suspects` lists what a failure can
//! mean, and each other rule holds one cause against the evidence. All are pure.

mod adapter_tables;
pub mod bad_attribute;
mod cgroup_limit;
mod memory;
pub mod qp_limit;
mod ranking;
pub mod rlimits;
pub mod suspects;
#[cfg(test)]
mod tests;
mod uar;

pub use ranking::{diagnose, rank};
