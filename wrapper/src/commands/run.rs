//! The wrapper.

use crate::cli::RunArguments;
use crate::config::options::Mode;
use crate::decide::outcome::Stop;
use crate::node::cache;
use crate::rank::changes::Change;
use crate::rank::start::{Caller, Start};
use crate::rank::{exec, prepare};
use crate::{exit, output};
use qpguard_host::identity::Identity;
use qpguard_host::notes::Notes;
use qpguard_host::sys::stderr;
use qpguard_host::{limits, pmi};
use qpguard_planner::text;

pub fn run(arguments: &RunArguments) -> u8 {
    run_as(
        if arguments.dry_run {
            Caller::DryRun
        } else {
            Caller::Wrapper
        },
        arguments,
    )
}

pub fn run_as(caller: Caller, arguments: &RunArguments) -> u8 {
    let start = Start::read(caller, &arguments.options, &arguments.command);
    let mut prepared = match prepare::prepare_safely(&start) {
        Ok(prepared) => prepared,
        Err(stop) => {
            report(&stop, &start);
            return exit::WRAPPER_FAILED;
        }
    };
    stderr::write(&prepared.warnings);
    if arguments.dry_run {
        prepared.hydra.iter_mut().for_each(pmi::Proxy::finalize);
        return output::print(&assignments(&prepared.variables), exit::SUCCESS);
    }
    if prepared.mode == Mode::Act {
        limits::raise_memlock();
    }
    exec::exec(
        &start.program.unwrap_or_default(),
        &arguments.command,
        &prepared.all_changes(),
    )
}

/// The first rank on each node to get here prints it, since the launcher may kill the others before
/// they do.
fn report(stop: &Stop, start: &Start) {
    let message = stop.to_string();
    if let Some(launch) = &start.launch
        && launch.placement.local_ranks != Some(1)
        && let Some(folder) = cache::folder()
    {
        let notes = Notes {
            folder,
            job: &Identity::of(&start.env).job,
        };
        if !notes.is_first(&format!("stop-{:x}", text::fingerprint(message.as_bytes()))) {
            return;
        }
    }
    stderr::write(&message);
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
