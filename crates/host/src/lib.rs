//! What a node can be asked, and the files that qpguard keeps on it. It decides nothing.
//!
//! - The node: [`sysfs`], [`cgroup`], [`limits`], [`memory`], [`netlink`], [`psm`], [`cores`] and [`process`].
//! - libibverbs, which we never link: [`verbs`], [`symbol`] and [`objects`].
//! - Our own files, in a user's [`folder`]: the [`ledger`], [`notes`] and [`counters`].
//! - The job: its [`launch`], and the [`preloads`], [`mark`] and [`helper`] by which the shim and
//!   the executable work together. A [`change`] to its variables may go through [`slurm`].
//!
//! The shim runs this code inside other people's ranks, so it must not panic.
#![deny(unsafe_code)]
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]
#![deny(clippy::indexing_slicing, clippy::string_slice)]
#![deny(clippy::print_stdout, clippy::print_stderr)]

pub mod cgroup;
pub mod change;
pub mod cores;
pub mod counters;
pub mod folder;
pub mod helper;
pub mod identity;
pub mod launch;
pub mod ledger;
pub mod limits;
pub mod mark;
pub mod memory;
pub mod netlink;
pub mod notes;
#[allow(unsafe_code)]
pub mod objects;
pub mod preloads;
pub mod process;
pub mod psm;
pub mod route;
pub mod slurm;
#[allow(unsafe_code)]
pub mod symbol;
pub mod sys;
pub mod sysfs;
pub mod user_folders;
pub mod variables;
#[allow(unsafe_code)]
pub mod verbs;

/// Where a site keeps its options.
pub const SITE_FILE: &str = "/etc/qpguard.toml";
