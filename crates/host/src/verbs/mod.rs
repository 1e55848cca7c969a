//! libibverbs, without linking it: a link would load it into every process.

pub mod abi;
pub mod query;
