//! Reads the records, and prints the jobs that were asked for.

use super::filter::{self, Filter};
use super::{detail, machine, table};
use crate::cli::ReportArguments;
use crate::record_files::{self, Losses};
use crate::{exit, input, output};
use qpguard_records::in_full::InFull;
use qpguard_records::jobs::{Collector, Jobs};
use qpguard_records::totals::Totals;
use std::io::{self, BufWriter, IsTerminal, Write};

/// What was read, before the filters.
struct Recorded {
    jobs: Jobs,
    /// Empty without `--job`.
    in_full: InFull,
    losses: Losses,
}

pub fn report(arguments: &ReportArguments) -> u8 {
    if arguments.paths.is_empty() && io::stdin().is_terminal() {
        output::warn(
            "name the folder of `--record DIR` or a system log, or run `journalctl -t qpguard | \
             qpguard report`",
        );
        return exit::USAGE;
    }
    let recorded = read(arguments);
    let has_unreadable_file = recorded.losses.unreadable_files > 0;
    if has_unreadable_file && recorded.jobs.number() == 0 {
        return exit::USAGE;
    }
    if let Err(error) = print(&recorded, arguments) {
        log::debug!("standard output cannot be written: {error}");
        return exit::USAGE;
    }
    if has_unreadable_file {
        return exit::USAGE;
    }
    exit::SUCCESS
}

fn read(arguments: &ReportArguments) -> Recorded {
    let paths = input::or_standard_input(&arguments.paths);
    let mut collector = Collector::default();
    let mut in_full = Vec::new();
    let losses = record_files::read(&paths, |record| {
        let Some(id) = &arguments.job else {
            return collector.add(record);
        };
        if filter::is_named(&record.id, id) {
            collector.add(record);
            in_full.push(record.clone());
        }
    });
    Recorded {
        jobs: collector.into_jobs(),
        in_full: InFull::new(in_full),
        losses,
    }
}

fn print(recorded: &Recorded, arguments: &ReportArguments) -> io::Result<()> {
    let Recorded {
        in_full, losses, ..
    } = recorded;
    let filter = Filter::of(arguments);
    let jobs = recorded.jobs.iter().filter(|job| filter.admits(job));
    let totals = Totals::of(jobs.clone());
    let out = &mut BufWriter::with_capacity(1 << 16, io::stdout().lock());
    if arguments.json {
        let in_full = arguments.job.is_some().then_some(in_full);
        machine::json(out, jobs, &totals, losses, in_full)?;
    } else if arguments.csv {
        warn_of(losses);
        machine::csv(out, jobs)?;
    } else if arguments.job.is_some() && totals.jobs > 0 {
        warn_of(losses);
        detail::jobs(out, jobs, in_full)?;
    } else {
        table::jobs(out, jobs)?;
        table::totals(out, &totals, losses, recorded.jobs.number())?;
    }
    out.flush()
}

/// For the formats that have no place for them.
fn warn_of(losses: &Losses) {
    if let Some(sentence) = losses.describe() {
        output::warn(&sentence);
    }
}
