//! The jobs as JSON and as CSV. Both are written job by job, since there may be millions.

use crate::record_files::Losses;
use qpguard_records::in_full::InFull;
use qpguard_records::jobs::Job;
use qpguard_records::record::{Ending, Outcome, Record};
use qpguard_records::totals::Totals;
use qpguard_records::usage::Limit;
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::io::{self, Write};

/// The three lists have one type in JSON and another in CSV.
#[derive(Default, Serialize)]
struct Entry<'a, Names, Settings> {
    id: &'a str,
    user: &'a str,
    program: &'a str,
    started: jiff::Timestamp,
    ranks: u64,
    nodes: u64,
    stack: Option<&'a str>,
    peak_qps_per_node: u64,
    limit_qps: Option<u64>,
    peak_memory_bytes_per_node: u64,
    limit_memory_bytes: Option<u64>,
    peak_memlock_bytes: u64,
    limit_memlock_bytes: Option<u64>,
    peak_contexts: u64,
    limit_contexts: Option<u64>,
    outcome: Outcome,
    ending: Ending,
    near_limits: Names,
    settings: Settings,
    causes: Names,
}

fn entry<'a, Names, Settings>(
    job: &Job<'a>,
    names: impl Fn(Vec<&'a str>) -> Names,
    settings: Settings,
) -> Entry<'a, Names, Settings> {
    let [qps, memory, memlock, contexts] = Limit::ALL.map(|limit| job.usage(limit));
    Entry {
        id: job.id,
        user: job.user,
        program: job.program,
        started: job.started,
        ranks: job.ranks,
        nodes: job.nodes,
        stack: Some(job.stack).filter(|stack| !stack.is_empty()),
        peak_qps_per_node: qps.peak,
        limit_qps: qps.limit,
        peak_memory_bytes_per_node: memory.peak,
        limit_memory_bytes: memory.limit,
        peak_memlock_bytes: memlock.peak,
        limit_memlock_bytes: memlock.limit,
        peak_contexts: contexts.peak,
        limit_contexts: contexts.limit,
        outcome: job.outcome,
        ending: job.ending,
        near_limits: names(job.near_limits().map(Limit::name).collect()),
        settings,
        causes: names(job.causes().collect()),
    }
}

/// `in_full` has the records of the jobs, if they were asked for by `--job`.
pub fn json<'a>(
    out: &mut impl Write,
    jobs: impl Iterator<Item = Job<'a>> + Clone,
    totals: &Totals,
    losses: &Losses,
    in_full: Option<&InFull>,
) -> io::Result<()> {
    write!(out, "{{\"jobs\": [")?;
    for (index, job) in jobs.clone().enumerate() {
        out.write_all(if index == 0 { b"\n" } else { b",\n" })?;
        let settings: BTreeMap<_, _> = job.settings().collect();
        serde_json::to_writer(&mut *out, &entry(&job, |names| names, settings))?;
    }
    write!(out, "\n],\n\"totals\": {},\n", totals_as_json(totals))?;
    if let Some(in_full) = in_full {
        let records: Vec<&Record> = jobs.flat_map(|job| in_full.of(&job)).collect();
        writeln!(out, "\"records\": {},", json!(records))?;
    }
    let skipped = json!({
        "damaged": losses.skipped.damaged,
        "newer": losses.skipped.newer,
        "other_lines": losses.skipped.other_lines,
        "unreadable_files": losses.unreadable_files,
    });
    writeln!(out, "\"skipped\": {skipped}}}")
}

fn totals_as_json(totals: &Totals) -> Value {
    let outcomes = Outcome::ALL.map(|outcome| (outcome.name(), totals.with(outcome)));
    let limits = totals.by_near_limit.iter();
    json!({
        "jobs": totals.jobs,
        "outcomes": Value::from_iter(outcomes),
        "causes": totals.by_cause,
        "near_a_limit": totals.near_a_limit,
        "near_limits": limits.map(|(limit, jobs)| (limit.name(), *jobs)).collect::<Value>(),
        "killed": totals.killed,
    })
}

pub fn csv<'a>(out: &mut impl Write, jobs: impl Iterator<Item = Job<'a>>) -> io::Result<()> {
    out.write_all(&csv_heading()?)?;
    let mut writer = csv::WriterBuilder::new()
        .has_headers(false)
        .from_writer(out);
    for job in jobs {
        let settings: Vec<String> = job
            .settings()
            .map(|(name, value)| [name, value].join("="))
            .collect();
        let [id, user, program, stack] = [job.id, job.user, job.program, job.stack].map(as_text);
        let lists = entry(
            &job,
            |names| as_text(&names.join(" ")),
            as_text(&settings.join(" ")),
        );
        writer.serialize(Entry {
            id: &id,
            user: &user,
            program: &program,
            stack: Some(&stack),
            ..lists
        })?;
    }
    writer.flush()
}

/// The library writes it only with a first row, and a report may have none.
fn csv_heading() -> io::Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.serialize(Entry::<String, String>::default())?;
    let mut both = writer.into_inner().map_err(|error| error.into_error())?;
    both.truncate(both.iter().take_while(|byte| **byte != b'\n').count() + 1);
    Ok(both)
}

/// A spreadsheet would run a cell that begins like a formula.
fn as_text(cell: &str) -> String {
    if cell.trim_start().starts_with(['=', '+', '-', '@']) {
        return format!("'{cell}");
    }
    cell.to_owned()
}
