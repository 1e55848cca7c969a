//! `plan --from`: the plan for a program from its recorded runs, in place of its worst case.

mod prediction;
mod reading;
mod report;

pub use prediction::Prediction;
pub use reading::read_runs;
pub use report::answer;
