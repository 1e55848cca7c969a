//! What the shim knows in one process. [`rank::Rank`] holds one of each part.
#![forbid(unsafe_code)]

mod device_counts;
mod headroom;
pub mod holdings;
mod member;
mod options;
pub mod pool;
pub mod rank;
mod reporter;
mod table;
pub mod waiting;
