//! What the schedulers' hooks share. Each runs the `qpguard` executable, and goes on without it if
//! that fails, since a hook that fails would end a task, drain a node or put a queue in error.
//!
//! A scheduler runs most hooks in the job's environment, where the user's `LD_PRELOAD` or
//! `LD_LIBRARY_PATH` could stop any dynamically linked program, a shell too. So the programs in
//! `bin/` are linked statically, by `scripts/build-hooks`.
#![forbid(unsafe_code)]
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]
#![deny(clippy::indexing_slicing, clippy::string_slice)]
#![deny(clippy::print_stdout, clippy::print_stderr)]

pub mod executable;
pub mod job_shell;
pub mod logged;
pub mod task;
