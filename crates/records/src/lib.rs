//! A *record* says what one job used on one node. This crate has no input or output of its own.
//!
//! - [`record`] is the stored format, and [`lines`] finds records in a file or a system log.
//! - [`jobs`] joins the records of a job's nodes, [`in_full`] finds them again, and [`totals`]
//!   counts jobs.
//! - [`forecast`] predicts a larger run of a program, by a [`growth`] that fits its recorded
//!   [`runs`].
#![forbid(unsafe_code)]

pub mod forecast;
pub mod growth;
pub mod in_full;
pub mod jobs;
pub mod lines;
pub mod record;
pub mod runs;
#[cfg(test)]
mod stored;
#[cfg(test)]
mod testing;
pub mod totals;
pub mod usage;
