//! Learns which MPI a program uses, and what its configuration files say, without running it.

mod config;
mod elf;
mod failures;
mod libraries;
mod mpich;
mod open_mpi;
mod own_code;
mod program;
mod search;
mod survey;
mod ucx;

pub use program::{Subject, program};
pub use search::find_executable;
