//! `qpguard doctor`: checks this node, from inside a job or from a health check.
//!
//! Most checks are the shim's diagnoses, made before anything has failed.

mod adapters;
mod check;
mod command;
mod doorbells;
mod installation;
mod process;

pub use command::{complaints, doctor};
