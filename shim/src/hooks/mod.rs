//! The functions that we export. `exports.txt` lists them all.
//!
//! The public `verbs`, and the `providers`' own, see a whole call and may retry it. Beneath them
//! are the `commands` that every provider sends to the kernel through libibverbs. Those see the
//! paths that skip the public symbols, but run under the provider's locks. `mpi` has the calls
//! that start MPI.

mod commands;
mod discovery;
pub mod mpi;
mod pool_guards;
mod providers;
mod verbs;
