//! The decision for a rank at the moment when its MPI library starts.
//!
//! By then the program has loaded its libraries and set its own variables, so nothing is a guess.
//! The planner is not in the shim: we run the `qpguard` executable as a helper, and set the
//! variables that it sends back.

mod decision;
mod environment;
mod executable;
mod spawn;

pub use decision::decide_once;
