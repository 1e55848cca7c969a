//! From a job's logs to ranked causes, in one pass and constant memory.
//!
//! - `fold` makes text the same in any letter case and punctuation.
//! - `vocabulary` has the words in which libraries tell of a failed call, and `phrases` their
//!   other messages.
//! - `line` reads one line for its facts, and `scan` finds the lines that are worth reading.
//! - `weigh` ranks the causes by the shim's own rules, and `advice` picks each one's fix.

mod advice;
mod fold;
mod line;
mod phrases;
mod scan;
#[cfg(test)]
mod tests;
mod vocabulary;
mod weigh;

pub use scan::Scanner;
pub use weigh::{Explanation, Quote, weigh};
