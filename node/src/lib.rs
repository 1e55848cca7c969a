//! What the wrapper and the shim both need: the node's limits, the ledger, and the causes of failure.
//!
//! This code runs inside other people's ranks, so it must not panic.
#![deny(unsafe_code)]
#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::string_slice
)]
#![deny(clippy::print_stdout, clippy::print_stderr)]

pub mod causes;
pub mod cgroup;
pub mod env;
pub mod evidence;
pub mod folder;
pub mod identity;
pub mod ledger;
pub mod limits;
pub mod netlink;
pub mod pmi;
pub mod process;
pub mod psm;
pub mod route;
#[allow(unsafe_code)]
pub mod symbol;
#[allow(unsafe_code)]
pub mod sys;
pub mod sysfs;
pub mod text;
#[allow(unsafe_code)]
pub mod verbs;
