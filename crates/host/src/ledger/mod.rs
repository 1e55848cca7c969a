//! The ledger: what a job's processes on this node hold, in one file of shared memory.
//!
//! A process owns a slot for as long as it holds the lock on that slot's byte of the file. The
//! kernel drops the lock at exit, exec or SIGKILL, so nothing depends on a pid or on cleaning up.
//! Any bytes are a valid ledger: a damaged one gives wrong counts and nothing worse.

mod account;
pub mod ended;
mod files;
mod format;
mod gauge;
pub mod remarks;
mod report;

pub use account::{Account, Progress};
pub use files::live_jobs;
pub use format::{LedgerFile, QpKind};
pub use gauge::Level;
pub use report::{Holding, JobReport, PoolReport, ProcessReport};
