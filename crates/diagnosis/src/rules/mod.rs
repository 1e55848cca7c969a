//! The rules that name the cause of a live failure. Each is a pure function of the failure and the
//! evidence, and is listed in `ranking.rs`.

pub mod bad_attribute;
mod cgroup_limit;
mod memory;
pub mod qp_limit;
mod ranking;
pub mod rlimits;
#[cfg(test)]
mod tests;

pub use ranking::diagnose;
