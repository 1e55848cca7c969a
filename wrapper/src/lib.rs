//! The `qpguard` executable: the wrapper that stands between mpirun and a program, and the
//! commands.
//!
//! Each module imports only from those below it:
//!
//! - `commands`: what each command reads and prints
//! - `cli`: the command line
//! - `cure`: the line with which a job that has failed would finish
//! - `record`: the making of a job's record
//! - `rank`: all that one rank is given, and the `exec` of its program
//! - `decide`: the settings for a rank, from the planner's answers and the state of its node
//! - `config`: the options and the site file
//! - `forward`: how a launcher is made to hand our variables on to its ranks
//! - `detect`: which MPI library a program uses
//! - `preload`: where the shim is, and how it gets into LD_PRELOAD
//! - `node`: this node's adapters, and its cache
//! - `record_files`: the reading of many records
//! - `exit`, `gauge`, `input`, `output` and `quote`
#![deny(unsafe_code)]
#![deny(clippy::print_stdout, clippy::print_stderr)]

pub mod cli;
mod commands;
pub mod config;
mod cure;
mod decide;
mod detect;
mod exit;
mod forward;
mod gauge;
mod input;
mod node;
mod output;
mod preload;
mod quote;
mod rank;
mod record;
mod record_files;

use qpguard_host::variables;
use std::fs::File;
use std::os::fd::AsRawFd;

/// Returns the exit status, unless the program has replaced us.
pub fn main() -> u8 {
    let _placeholders = fill_closed_standard_descriptors();
    if std::env::var_os(variables::LOG).is_some() {
        env_logger::Builder::from_env(variables::LOG).init();
    }
    match cli::parse(std::env::args_os().collect()) {
        Ok(command) => commands::dispatch(command),
        Err(status) => status,
    }
}

/// Our own files must not take the number of a closed stdin, stdout or stderr. These close at exec.
fn fill_closed_standard_descriptors() -> Vec<File> {
    let mut placeholders = Vec::new();
    while let Ok(file) = File::open("/dev/null")
        && file.as_raw_fd() <= libc::STDERR_FILENO
    {
        placeholders.push(file);
    }
    placeholders
}
