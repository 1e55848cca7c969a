//! libqpguard.so: counts, routes and pools a rank's queue pairs, and names the cause when a verb fails.
//!
//! Nothing here may panic, change errno, or hold a lock across a real verb. Hooks work before the
//! constructor has run and after the exit handler has.
#![deny(unsafe_code)]
#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::string_slice
)]
#![deny(clippy::print_stdout, clippy::print_stderr)]

#[allow(unsafe_code)]
mod allocator;
mod contexts;
mod diagnose;
mod headroom;
#[allow(unsafe_code)]
mod hooks;
#[allow(unsafe_code)]
mod hydra;
#[allow(unsafe_code)]
mod lifecycle;
mod logger;
mod options;
mod pool;
mod rank;
#[allow(unsafe_code)]
mod real;
mod rings;
mod table;
mod wait;
