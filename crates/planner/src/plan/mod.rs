//! The job-wide choice: for each stack that a job may use, the least intrusive configuration that
//! fits. [`plan`] takes a [`Request`] and returns a [`Plan`].

mod choice;
mod estimate;
pub mod largest;
mod outcome;
mod request;
pub mod succession;
#[cfg(test)]
mod tests;

pub use choice::plan;
pub use outcome::{Estimate, Plan, Restraint, StackPlan};
pub use request::Request;
