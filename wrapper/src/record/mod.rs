//! Makes a job's record on this node. It is *drafted* when the job starts, in the job's ledger. It
//! is completed from the ledger's counts when the job fails or ends, and is then delivered.

mod clock;
mod completion;
pub mod delivery;
pub mod draft;
mod for_epilog;
mod planned;
pub mod summary;
#[allow(unsafe_code)]
mod syslog;
