//! A plugin for SPANK, Slurm's stack of plugins around a task's start. It does what the TaskProlog
//! does, and gives srun, sbatch and salloc a `--qpguard` option.
//!
//! Slurm runs a TaskProlog inside a task's container, and ends the task if it is not there. A plugin
//! is loaded before that, and can look whether the container sees qpguard.
//!
//! No callback may fail or panic, since that would end the job.
#![deny(unsafe_code)]
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]
#![deny(clippy::indexing_slicing, clippy::string_slice)]
#![deny(clippy::print_stdout, clippy::print_stderr)]

// A unit test has no Slurm to link to.
#[cfg(not(test))]
#[allow(unsafe_code)]
mod api;
#[cfg(not(test))]
#[allow(unsafe_code)]
mod callbacks;
#[cfg(not(test))]
mod installation;
mod release;
