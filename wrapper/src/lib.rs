//! The `qpguard` executable.
#![deny(unsafe_code)]
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod cache;
pub mod cli;
mod commands;
pub mod contexts;
pub mod cost;
mod decision;
pub mod detect;
pub mod devinfo;
#[allow(unsafe_code)]
mod exec;
pub mod explain;
pub mod fabric;
mod fork_agent;
mod helper;
pub mod launcher;
pub mod layout;
mod node;
mod notice;
pub mod options;
pub mod plan;
mod preload;
mod prepare;
mod quote;
mod rewrap;
pub mod settings;
mod setup;
mod shim_file;
pub mod site;
mod snapshot;
mod spread;
pub mod stack;
mod trust;
mod typed;
pub mod version;

/// Returns the exit status, unless the program has replaced us.
pub fn main() -> u8 {
    // Our own files must not take the number of a closed stdin, stdout or stderr. These close at exec.
    let null = || {
        std::fs::File::open("/dev/null")
            .ok()
            .filter(|file| std::os::fd::AsRawFd::as_raw_fd(file) <= 2)
    };
    let _placeholders: Vec<_> = std::iter::from_fn(null).collect();
    if std::env::var_os("QPGUARD_LOG").is_some() {
        env_logger::Builder::from_env("QPGUARD_LOG").init();
    }
    match cli::parse(std::env::args_os().collect()) {
        Ok(command) => commands::dispatch(command),
        Err(status) => status,
    }
}

/// A notice or a warning, as it is printed.
fn spoken(text: &str) -> String {
    format!("qpguard: {}\n", qpguard_node::text::printable(text))
}

fn tell(text: &str) {
    qpguard_node::sys::say(&spoken(text));
}
