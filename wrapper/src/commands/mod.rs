//! The commands. Each reads its input, asks the modules below, prints, and returns an exit status.

mod cure;
mod doctor;
mod explain;
mod exports;
mod helper;
mod hook;
mod plan;
mod record;
mod report;
mod run;
mod status;
mod task;

use crate::cli::Command;
use crate::node::adapters;
use crate::{exit, output};

pub fn dispatch(command: Command) -> u8 {
    match command {
        Command::Run(arguments) => run::run(&arguments),
        Command::Plan(arguments) => plan::plan(&arguments),
        Command::Doctor(arguments) => doctor::doctor(&arguments),
        Command::Explain(arguments) => explain::explain(&arguments),
        Command::Report(arguments) => report::report(&arguments),
        Command::Status(arguments) => status::status(&arguments),
        Command::Exports(arguments) => exports::exports(&arguments),
        Command::Hook(arguments) => hook::hook(arguments),
        Command::QueryAdapters { names } => output::print(&adapters::query(&names), exit::SUCCESS),
    }
}
