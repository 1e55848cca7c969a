//! libqpguard.so: counts, routes and pools a rank's queue pairs, and names the cause when a verb
//! fails.
//!
//! A call goes one way through three layers. The exported [`hooks`] hand it to the [`router`],
//! which makes the [`real`] call and updates the process's [`state`]. The hooks on MPI's start
//! go to [`startup`] instead, which gets the rank its settings.
//!
//! Nothing here may panic, change errno, or hold a lock across a real verb. Hooks work before the
//! constructor has run and after the exit handler has.
#![deny(unsafe_code)]
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]
#![deny(clippy::indexing_slicing, clippy::string_slice)]
#![deny(clippy::print_stdout, clippy::print_stderr)]

#[allow(unsafe_code)]
mod allocator;
#[allow(unsafe_code)]
mod current;
#[allow(unsafe_code)]
mod device;
#[allow(unsafe_code)]
mod ffi;
#[allow(unsafe_code)]
mod hooks;
#[allow(unsafe_code)]
mod in_place;
#[allow(unsafe_code)]
mod load;
mod logger;
#[allow(unsafe_code)]
mod other_libc;
#[allow(unsafe_code)]
mod real;
mod rings;
#[allow(unsafe_code)]
mod router;
#[allow(unsafe_code)]
mod scheduler_client;
#[allow(unsafe_code)]
mod startup;
mod state;
#[allow(unsafe_code)]
mod weak_references;
