//! The wrapper.

use crate::cli::RunArguments;
use crate::config::options::Mode;
use crate::decide::commitment::Commitment;
use crate::rank::start::{Caller, Start};
use crate::rank::{above_ranks, exec, prepare};
use crate::{exit, output};
use qpguard_host::change::Change;
use qpguard_host::limits;
use qpguard_host::sys::stderr;
use qpguard_planner::text;

pub fn run(arguments: &RunArguments) -> u8 {
    let caller = if arguments.dry_run {
        Caller::DryRun
    } else {
        Caller::Wrapper
    };
    let start = Start::read(caller, &arguments.options, &arguments.command);
    let prepared = match prepare::prepare_safely(&start, &Commitment::of_the_rank_itself()) {
        Ok(prepared) => prepared,
        Err(stop) => {
            stop.report(start.launch.as_ref(), &start.env);
            return exit::WRAPPER_FAILED;
        }
    };
    stderr::write(&prepared.warnings);
    if arguments.dry_run {
        return output::print(&assignments(&prepared.variables), exit::SUCCESS);
    }
    if prepared.mode == Mode::Act {
        limits::raise_memlock();
    }

    let mut command = start.command.clone();
    let mut changes = prepared.all_changes();
    if start.wraps_a_launcher() {
        let rewritten = prepare::unnoticed(|| above_ranks::forward_to_ranks(&start, &prepared));
        command = rewritten.command;
        changes.extend(rewritten.environment.iter().map(Change::from));
    }
    exec::exec(&start.program.unwrap_or_default(), &command, &changes)
}

fn assignments(changes: &[Change]) -> String {
    let mut lines = String::new();
    for change in changes {
        if let Some(value) = &change.value {
            lines += &format!(
                "{}={}\n",
                change.name,
                text::printable(&value.to_string_lossy())
            );
        }
    }
    lines
}
