//! The real functions that our hooks stand in front of.

pub mod lookup;
pub mod providers;
pub mod verbs;
