//! All that a process is given before its program or its MPI starts, and the `exec` of a program.

pub mod above_ranks;
#[allow(unsafe_code)]
pub mod exec;
mod for_rank;
mod for_task;
mod outer;
mod preloading;
pub mod prepare;
pub mod prepared;
pub mod start;
