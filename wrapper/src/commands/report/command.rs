//! Reads the records, and prints the jobs that were asked for.

use super::filter::{self, Filter};
use super::{detail, machine, table};
use crate::cli::ReportArguments;
use crate::{exit, input, output, record_files};
use qpguard_records::jobs::Collector;
use qpguard_records::totals::Totals;
use std::io::{self, BufWriter, IsTerminal, Write};

pub fn report(arguments: &ReportArguments) -> u8 {
    if arguments.paths.is_empty() && io::stdin().is_terminal() {
        output::warn(
            "name the folder of `--record DIR` or a system log, or run `journalctl -t qpguard | \
             qpguard report`",
        );
        return exit::USAGE;
    }
    let mut collector = Collector::default();
    let mut in_full = Vec::new();
    let losses =
        record_files::read(
            &input::or_standard_input(&arguments.paths),
            |record| match &arguments.job {
                None => collector.add(record),
                Some(id) if filter::is_named(&record.id, id) => {
                    collector.add(record);
                    in_full.push(record.clone());
                }
                Some(_) => {}
            },
        );
    let all_jobs = collector.into_jobs();
    let filter = Filter::of(arguments);
    let jobs = all_jobs.iter().filter(|job| filter.admits(job));
    let totals = Totals::of(jobs.clone());
    let status = if losses.unreadable_files > 0 {
        exit::USAGE
    } else {
        exit::SUCCESS
    };
    if status != exit::SUCCESS && all_jobs.iter().next().is_none() {
        return status;
    }
    detail::keep_last_of_each_node(&mut in_full);
    in_full.retain(|_| totals.jobs > 0);

    let out = &mut BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let written = if arguments.json {
        let records = arguments.job.is_some().then_some(&in_full[..]);
        machine::json(out, jobs, &totals, &losses, records)
    } else if arguments.csv {
        losses.describe().inspect(|sentence| output::warn(sentence));
        machine::csv(out, jobs)
    } else if arguments.job.is_some() && totals.jobs > 0 {
        losses.describe().inspect(|sentence| output::warn(sentence));
        detail::jobs(out, jobs, &in_full)
    } else {
        table::jobs(out, jobs)
            .and_then(|()| table::totals(out, &totals, &losses, all_jobs.iter().count()))
    };
    match written.and_then(|()| out.flush()) {
        Ok(()) => status,
        Err(error) => {
            log::debug!("standard output cannot be written: {error}");
            exit::USAGE
        }
    }
}
