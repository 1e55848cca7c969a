//! `qpguard plan`: whether a job will fit, before it is submitted.

mod answer;
mod command;
mod contexts;
mod findings;
mod heading;
mod measured;
mod nccl;
mod stack_report;
mod transports;

pub use command::plan;
