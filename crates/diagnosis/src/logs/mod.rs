//! From a job's log to ranked causes, in one pass and constant memory.
//!
//! `phrases` lists the libraries' error lines, `scan` finds them, and `weigh` ranks what they mean.

mod index;
mod phrases;
mod scan;
#[cfg(test)]
mod tests;
mod weigh;

pub use weigh::{Explanation, Quote, explain};
