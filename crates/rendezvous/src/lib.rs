//! How all the ranks of a job come to one verdict before MPI starts, through files.
//!
//! Each rank brings a *report*. Either every rank leaves with one *conclusion*, which rank 0 drew
//! from all the reports, or none does. Both are only text to this crate.
//!
//! - [`protocol`] has the steps that a rank takes. It does no input or output, so that
//!   `tests/model.rs` can try them in every order.
//! - [`meeting`] takes those steps in the real world, which is the `shared_folder` that all nodes
//!   see, and the `node_log` through which a node's ranks talk.
//! - [`terms`], [`board`], [`roll`] and [`reason`] hold the data.
#![forbid(unsafe_code)]

pub mod board;
pub mod meeting;
mod node_log;
mod patience;
pub mod protocol;
pub mod reason;
pub mod roll;
mod shared_folder;
pub mod terms;
