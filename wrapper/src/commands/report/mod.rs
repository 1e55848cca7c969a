//! `qpguard report`: what recorded jobs have used, and what became of them.

mod command;
mod detail;
mod filter;
mod machine;
mod table;

pub use command::report;
