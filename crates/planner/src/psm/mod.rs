//! How the jobs on a node share the hardware contexts of a TrueScale or Omni-Path adapter.
//!
//! A job makes a [`claim`] on the node's [`supply`], which is granted or falls short. Unlike a
//! transport, the grant is local to a node.

pub mod claim;
pub mod cores;
pub mod sharing;
pub mod supply;
pub mod usage;
