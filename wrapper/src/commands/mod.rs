//! The commands: where input and output meet the pure parts.

pub mod doctor;
mod explain;
mod exports;
mod hook;
mod plan;
mod run;
mod status;

use crate::cli::{Command, USAGE};
use crate::prepare::Purpose;
use std::io::Write;

pub fn dispatch(command: Command) -> u8 {
    match command {
        Command::Run(run) => run::run(&run, Purpose::Wrapper),
        Command::Plan(arguments) => plan::plan(&arguments),
        Command::Doctor(arguments) => doctor::doctor(&arguments),
        Command::Explain(arguments) => explain::explain(&arguments),
        Command::Status(arguments) => status::status(&arguments),
        Command::Exports(arguments) => exports::exports(arguments),
        Command::Hook(arguments) => hook::hook(arguments),
        Command::QueryAdapters { names } => print(
            &format!("\n{}\n", serde_json::json!(crate::node::query(&names))),
            0,
        ),
    }
}

/// Returns `status` if the text could be written.
fn print(text: &str, status: u8) -> u8 {
    let mut stdout = std::io::stdout();
    stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
        .map_or(USAGE, |()| status)
}
