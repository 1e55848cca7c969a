//! The line with which a job that has just failed would finish.
//!
//! `search` lists what might help against each cause, cheapest first. `trial` has the planner try
//! each of those on this very job, and `line` writes the first that does help as a command.

mod line;
mod search;
mod trial;

pub use search::{Refusal, find};
