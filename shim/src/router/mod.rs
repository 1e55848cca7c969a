//! What is done around a real call: the quota, the pool, waiting, counting and diagnosis.

pub mod call;
pub mod counting;
pub mod create;
pub mod nesting;
mod patch;
pub mod pooling;
pub mod quota;
