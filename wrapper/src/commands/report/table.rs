//! The jobs as a table, and their totals.

use crate::gauge;
use crate::record_files::Losses;
use jiff::tz::TimeZone;
use qpguard_planner::text::{bytes, count, plural};
use qpguard_records::jobs::Job;
use qpguard_records::record::{Ending, Outcome};
use qpguard_records::totals::Totals;
use qpguard_records::usage::{Limit, NEAR_PERCENT};
use std::io::{self, Write};

/// A longer name is cut, so that one job cannot widen every line.
const WIDEST_NAME: usize = 24;
const BAR_WIDTH: usize = 10;
const MOST_REASONS: usize = 6;

pub fn jobs<'a>(
    out: &mut impl Write,
    jobs: impl Iterator<Item = Job<'a>> + Clone,
) -> io::Result<()> {
    let (mut id, mut user, mut program) = (0, "USER".len(), "PROGRAM".len());
    for job in jobs.clone() {
        id = id.max(job.id.len()).max("JOB".len());
        user = user.max(job.user.len()).min(WIDEST_NAME);
        program = program.max(job.program.len()).min(WIDEST_NAME);
    }
    if id == 0 {
        return Ok(());
    }
    id = id.min(WIDEST_NAME);
    let mut line = |[started, a, b, c, ranks, nodes, qps, pinned, outcome]: [&str; 9]| {
        writeln!(
            out,
            "{started:<16}  {a:<id$.id$}  {b:<user$.user$}  {c:<program$.program$}  {ranks:>7} {nodes:>5}  \
             {qps:<38} {pinned:>10}  {outcome}"
        )
    };
    line([
        "STARTED",
        "JOB",
        "USER",
        "PROGRAM",
        "RANKS",
        "NODES",
        "QUEUE PAIRS ON AN ADAPTER",
        "PINNED",
        "OUTCOME",
    ])?;
    let zone = TimeZone::system();
    for job in jobs {
        line([
            &zone.to_datetime(job.started).strftime("%F %R").to_string(),
            job.id,
            job.user,
            job.program,
            &count(job.ranks),
            &count(job.nodes),
            &gauge::against(Limit::Qps, job.usage(Limit::Qps), BAR_WIDTH),
            &bytes(job.usage(Limit::Memory).peak),
            &outcome(&job),
        ])?;
    }
    writeln!(out)
}

/// Such as `failed [qp-limit], killed`.
pub fn outcome(job: &Job) -> String {
    let mut text = job.outcome.name().to_owned();
    for cause in job.causes() {
        text += &format!(" [{cause}]");
    }
    for limit in job.near_limits() {
        text += &format!(", near its limit on {}", limit.noun());
    }
    if job.ending == Ending::Killed {
        text += ", killed";
    }
    text
}

/// `recorded` jobs were read, of which the totals are for those that passed the filters.
pub fn totals(
    out: &mut impl Write,
    totals: &Totals,
    losses: &Losses,
    recorded: usize,
) -> io::Result<()> {
    if recorded == 0 {
        writeln!(out, "No record of such a job was found.")?;
    } else if totals.jobs == 0 {
        writeln!(
            out,
            "No job matches, of the {} recorded.",
            count(recorded as u64)
        )?;
    } else {
        writeln!(out, "{}", plural(totals.jobs, "job"))?;
        let near = format!("came to {NEAR_PERCENT}% of a limit");
        let by_limit = totals
            .by_near_limit
            .iter()
            .map(|(limit, jobs)| (limit.noun(), *jobs));
        let by_cause = totals.by_cause.iter().map(|(cause, jobs)| (*cause, *jobs));
        let by_setting = |outcome| {
            let settings = totals
                .by_setting
                .iter()
                .filter(|((of, _), _)| *of == outcome);
            reasons(settings.map(|((_, name), jobs)| (*name, *jobs)))
        };
        let rows = [
            ("unchanged", totals.with(Outcome::Unchanged), String::new()),
            (
                "changed",
                totals.with(Outcome::Changed),
                by_setting(Outcome::Changed),
            ),
            (
                "would have been changed",
                totals.with(Outcome::WouldChange),
                by_setting(Outcome::WouldChange),
            ),
            ("failed", totals.with(Outcome::Failed), reasons(by_cause)),
            (&near, totals.near_a_limit, reasons(by_limit)),
            ("were killed or crashed", totals.killed, String::new()),
        ];
        for (label, jobs, reasons) in rows {
            let line = format!("  {label:<24}{:>9}   {reasons}", count(jobs));
            writeln!(out, "{}", line.trim_end())?;
        }
    }
    match losses.describe() {
        Some(sentence) => writeln!(out, "{sentence}"),
        None => Ok(()),
    }
}

/// The commonest, each with its number of jobs.
fn reasons<'a>(all: impl Iterator<Item = (&'a str, u64)>) -> String {
    let mut all: Vec<_> = all.collect();
    all.sort_by_key(|(_, jobs)| std::cmp::Reverse(*jobs));
    let describe = |(reason, jobs): &(&str, u64)| format!("{reason} ({})", count(*jobs));
    let mut parts: Vec<String> = all.iter().take(MOST_REASONS).map(describe).collect();
    if all.len() > MOST_REASONS {
        parts.push(format!("and {} more", all.len() - MOST_REASONS));
    }
    parts.join(", ")
}
