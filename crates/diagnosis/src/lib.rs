//! From a failure to its causes and their fixes.
//!
//! - Live: [`rules`] weighs a [`failure`] against the [`evidence`] on the node, and gives
//!   [`finding`]s. The shim runs this inside other people's ranks, so it must not panic.
//! - Before a job starts: [`contexts`] has the findings about PSM's hardware contexts, and
//!   [`shortages`] those about locked memory and doorbell pages.
//! - Afterwards: [`logs`] finds the libraries' error lines in a job's output, and ranks their
//!   causes by the same rules.
//!
//! Each [`cause`] is declared once, with its id and its usual fix.
#![forbid(unsafe_code)]
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]
#![deny(clippy::indexing_slicing, clippy::string_slice)]

pub mod cause;
pub mod contexts;
pub mod evidence;
pub mod failure;
pub mod finding;
// Only the executable reads logs.
#[allow(clippy::expect_used, clippy::indexing_slicing, clippy::string_slice)]
pub mod logs;
pub mod rules;
pub mod shortages;
