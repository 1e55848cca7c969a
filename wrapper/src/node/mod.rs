//! What the executable learns about this node, and the cache in which its ranks share that.

pub mod adapters;
pub mod cache;
pub mod child;
#[allow(unsafe_code)]
pub mod detached;
pub mod snapshot;
