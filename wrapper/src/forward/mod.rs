//! `qpguard mpirun ...`: makes a launcher hand our variables on to every rank.
//!
//! Each launcher has its own way, and a user's own options may have changed it.

mod command;
mod hydra;
mod launchers;
mod open_mpi;
mod srun;

pub use command::{Forwarded, Rewritten};
pub use launchers::{is_launcher, rewrite};
