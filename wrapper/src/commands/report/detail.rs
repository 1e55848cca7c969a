//! One job in full.

use super::table;
use crate::gauge;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use qpguard_planner::text::{bytes, count, plural};
use qpguard_records::in_full::InFull;
use qpguard_records::jobs::Job;
use qpguard_records::record::Record;
use qpguard_records::usage::Limit;
use std::io::{self, Write};

pub fn jobs<'a>(
    out: &mut impl Write,
    jobs: impl Iterator<Item = Job<'a>>,
    records: &InFull,
) -> io::Result<()> {
    for job in jobs {
        writeln!(out, "{}", describe(&job, &records.of(&job)))?;
    }
    Ok(())
}

fn row(label: &str, content: &str) -> String {
    format!("  {label:<19}{content}\n")
}

fn describe(job: &Job, records: &[&Record]) -> String {
    let mut text = format!(
        "Job {} of user {}: {}\n",
        job.id,
        job.user,
        table::outcome(job)
    );
    let size = format!(
        "{} on {}",
        plural(job.ranks, "rank"),
        plural(job.nodes, "node")
    );
    text += &row("program", &format!("{}, {size}", job.program));
    text += &row("started", &local_time(job.started));
    if let Some(ended) = records.iter().filter_map(|record| record.ended).max() {
        text += &row(
            "ended",
            &format!("{} ({})", local_time(ended), job.ending.name()),
        );
    }
    if !job.stack.is_empty() {
        let transport = records.iter().find_map(|record| record.transport());
        let name = transport.map(|transport| format!(", on {}", transport.name));
        text += &row(
            "stack",
            &format!("{}{}", job.stack, name.unwrap_or_default()),
        );
    }
    let plans = records.iter().filter_map(|record| record.plan.as_ref());
    if let Some(plan) = plans.max_by_key(|plan| (!plan.fits, plan.qps)) {
        let (qps, memory) = (plural(plan.qps, "queue pair"), bytes(plan.memory_bytes));
        let verdict = if plan.fits { "fits" } else { "does not fit" };
        text += &row(
            "plan",
            &format!("at worst {qps} and {memory} on a node, which {verdict} as it is"),
        );
    }
    let was_observed = records.iter().any(|record| record.observed);
    let verb = if was_observed {
        "would have set"
    } else {
        "set"
    };
    for (name, value) in job.settings() {
        text += &row(verb, &format!("{name}={value}"));
    }
    if job.recorded_nodes < job.nodes {
        let missing = plural(job.nodes - job.recorded_nodes, "node");
        text += &row("note", &format!("{missing} left no record here"));
    }
    text.extend(records.iter().map(|record| describe_node(record)));
    text
}

fn describe_node(record: &Record) -> String {
    let mut text = format!(
        "\n  Node {}, with {}",
        record.node,
        plural(record.ranks_on_node, "rank")
    );
    if !record.adapters.is_empty() {
        text += &format!(" on {}", record.adapters.join(" and "));
    }
    text += "\n";
    for limit in Limit::ALL {
        let usage = record.usage(limit);
        if usage.peak == 0 && limit != Limit::Qps {
            continue;
        }
        let mut content = gauge::against(limit, usage, gauge::WIDE);
        if limit == Limit::Qps {
            for (kind, peak) in &record.qps_by_type {
                content += &format!(", {} {kind}", count(*peak));
            }
        } else if limit == Limit::Memlock {
            content += " in one rank";
        }
        text += &row(limit.noun(), &content);
    }
    for failure in &record.failures {
        text += &row("failure", &failure.message);
    }
    text
}

fn local_time(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system())
        .strftime("%F %T %Z")
        .to_string()
}
