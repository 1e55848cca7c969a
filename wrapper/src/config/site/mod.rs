//! The site file: TOML with the command line's options as keys, and overrides by partition,
//! queue, account or user.
//!
//! Each entry becomes a command-line word, so the two cannot drift apart. A file with any fault
//! gives no entries: the faulty line may be the one that was meant to switch qpguard off.

mod place;
mod reader;
mod spelling;

pub use place::Place;
pub use reader::{Entry, parse};
