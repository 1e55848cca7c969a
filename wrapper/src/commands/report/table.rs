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

/// Those of the three columns that hold names.
struct Widths {
    id: usize,
    user: usize,
    program: usize,
}

impl Widths {
    fn of<'a>(jobs: impl Iterator<Item = Job<'a>>) -> Self {
        let mut widths = Self {
            id: HEADING.id.len(),
            user: HEADING.user.len(),
            program: HEADING.program.len(),
        };
        let widened = |width: usize, name: &str| width.max(name.len()).min(WIDEST_NAME);
        for job in jobs {
            widths.id = widened(widths.id, job.id);
            widths.user = widened(widths.user, job.user);
            widths.program = widened(widths.program, job.program);
        }
        widths
    }
}

struct Line<'a> {
    started: &'a str,
    id: &'a str,
    user: &'a str,
    program: &'a str,
    ranks: &'a str,
    nodes: &'a str,
    qps: &'a str,
    pinned: &'a str,
    outcome: &'a str,
}

const HEADING: Line = Line {
    started: "STARTED",
    id: "JOB",
    user: "USER",
    program: "PROGRAM",
    ranks: "RANKS",
    nodes: "NODES",
    qps: "QUEUE PAIRS ON AN ADAPTER",
    pinned: "PINNED",
    outcome: "OUTCOME",
};

impl Line<'_> {
    fn write(&self, out: &mut impl Write, widths: &Widths) -> io::Result<()> {
        write!(out, "{:<16}  ", self.started)?;
        for (name, width) in [
            (self.id, widths.id),
            (self.user, widths.user),
            (self.program, widths.program),
        ] {
            write!(out, "{name:<width$.width$}  ")?;
        }
        write!(out, "{:>7} {:>5}  ", self.ranks, self.nodes)?;
        writeln!(
            out,
            "{:<38} {:>10}  {}",
            self.qps, self.pinned, self.outcome
        )
    }
}

pub fn jobs<'a>(
    out: &mut impl Write,
    jobs: impl Iterator<Item = Job<'a>> + Clone,
) -> io::Result<()> {
    if jobs.clone().next().is_none() {
        return Ok(());
    }
    let (widths, zone) = (Widths::of(jobs.clone()), TimeZone::system());
    HEADING.write(out, &widths)?;
    for job in jobs {
        let line = Line {
            started: &zone.to_datetime(job.started).strftime("%F %R").to_string(),
            id: job.id,
            user: job.user,
            program: job.program,
            ranks: &count(job.ranks),
            nodes: &count(job.nodes),
            qps: &gauge::against(Limit::Qps, job.usage(Limit::Qps), BAR_WIDTH),
            pinned: &bytes(job.usage(Limit::Memory).peak),
            outcome: &outcome(&job),
        };
        line.write(out, &widths)?;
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
    recorded: u64,
) -> io::Result<()> {
    if recorded == 0 {
        writeln!(out, "No record of such a job was found.")?;
    } else if totals.jobs == 0 {
        writeln!(out, "No job matches, of the {} recorded.", count(recorded))?;
    } else {
        writeln!(out, "{}", plural(totals.jobs, "job"))?;
        breakdown(out, totals)?;
    }
    match losses.describe() {
        Some(sentence) => writeln!(out, "{sentence}"),
        None => Ok(()),
    }
}

fn breakdown(out: &mut impl Write, totals: &Totals) -> io::Result<()> {
    let mut row = |label: &str, jobs: u64, reasons: &str| {
        let line = format!("  {label:<24}{:>9}   {reasons}", count(jobs));
        writeln!(out, "{}", line.trim_end())
    };
    row("unchanged", totals.with(Outcome::Unchanged), "")?;
    for (label, outcome) in [
        ("changed", Outcome::Changed),
        ("would have been changed", Outcome::WouldChange),
    ] {
        row(
            label,
            totals.with(outcome),
            &settings_behind(outcome, totals),
        )?;
    }

    let causes = totals.by_cause.iter().map(|(cause, jobs)| (*cause, *jobs));
    row("failed", totals.with(Outcome::Failed), &reasons(causes))?;

    let near = format!("came to {NEAR_PERCENT}% of a limit");
    let limits = totals.by_near_limit.iter();
    let limits = limits.map(|(limit, jobs)| (limit.noun(), *jobs));
    row(&near, totals.near_a_limit, &reasons(limits))?;
    row("were killed or crashed", totals.killed, "")
}

fn settings_behind(outcome: Outcome, totals: &Totals) -> String {
    let settings = totals.by_setting.iter();
    let of_outcome = settings.filter(|((of, _), _)| *of == outcome);
    reasons(of_outcome.map(|((_, name), jobs)| (*name, *jobs)))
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
