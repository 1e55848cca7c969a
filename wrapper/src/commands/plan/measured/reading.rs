//! Reads the runs that the command line asks for.

use crate::cli::PlanArguments;
use crate::commands::plan::answer::PlanError;
use crate::{detect, output, record_files};
use qpguard_planner::env::Env;
use qpguard_records::forecast;
use qpguard_records::record::{Record, Transport};
use qpguard_records::runs::{Runs, Wanted};
use std::path::Path;

pub fn read_runs(arguments: &PlanArguments, env: &Env) -> Result<Runs, PlanError> {
    let names = program_names(arguments, env);
    let mut records = Vec::new();
    let losses = record_files::read(&arguments.from, |record| {
        if names.is_empty() || names.contains(&record.program) {
            records.push(record.clone());
        }
    });
    if losses.unreadable_files > 0 && records.is_empty() {
        return Err(PlanError::UnreadableRecords);
    }
    if losses.skipped.damaged + losses.skipped.newer > 0 {
        output::warn(&losses.describe().unwrap_or_default());
    }
    let stack = arguments.options.options.stack;
    let wanted = Wanted {
        program: names.first().map(String::as_str),
        stack: stack.map(|named| named.family.name()),
        ranks: arguments.ranks,
    };
    let mut runs = Runs::choose(records, wanted)?;
    forecast::admit_lower_bounds(&mut runs);
    if let Some(wanted) = arguments.options.options.wanted_transport()
        && !ran_on(runs.largest(), wanted.name())
    {
        return Err(PlanError::OtherTransport(wanted.name()));
    }
    Ok(runs)
}

fn ran_on(record: &Record, name: &str) -> bool {
    let is_it = |transport: &Transport| transport.name.eq_ignore_ascii_case(name);
    record.asked_for() == Some(name) || record.transport().is_some_and(is_it)
}

/// A record has the name of the file, which the user may know by that of a link.
fn program_names(arguments: &PlanArguments, env: &Env) -> Vec<String> {
    let Some(typed) = arguments.command.first() else {
        return Vec::new();
    };
    let file = detect::find_executable(typed, env).and_then(|path| path.canonicalize().ok());
    let paths = [Some(Path::new(typed)), file.as_deref()]
        .into_iter()
        .flatten();
    let name = |path: &Path| Some(path.file_name()?.to_string_lossy().into_owned());
    paths.filter_map(name).collect()
}
