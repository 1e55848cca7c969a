//! All that one rank is given before its program starts, and the `exec` of that program.

pub mod changes;
#[allow(unsafe_code)]
pub mod exec;
pub mod fork_agent;
mod outer;
pub mod prepare;
pub mod start;
