//! The status as text.

use crate::node::snapshot::{AdapterState, RunningJob, Snapshot};
use qpguard_planner::text::{bytes, count};

pub fn node(node: &Snapshot) -> String {
    let mut text = String::new();
    if node.adapters.is_empty() {
        text += &format!("{} has no RDMA adapter\n", node.host);
    }
    for adapter in &node.adapters {
        text += &adapter_lines(adapter, node);
    }
    if !node.jobs.is_empty() {
        text += "\n";
        text += &row(["UID", "JOB", "RANKS", "QPS", "PEAK", "REGISTERED", "HELD"]);
        text.extend(node.jobs.iter().map(job_row));
    }
    let mut failed = Vec::new();
    for failure in &node.failures {
        if failure.times > 0 {
            failed.push(format!("{} {}", count(failure.times), failure.cause.id()));
        }
    }
    if !failed.is_empty() {
        text += &format!("\nFailures since boot: {}\n", failed.join(", "));
    }
    text
}

fn if_known(number: Option<u64>) -> String {
    number.map_or("?".into(), count)
}

fn adapter_lines(adapter: &AdapterState, node: &Snapshot) -> String {
    let name = &adapter.name;
    let mut text = format!(
        "{name}: {} of {} queue pairs",
        if_known(adapter.qps),
        if_known(adapter.max_qp)
    );
    if let Some(unit) = &adapter.contexts {
        text += &format!(", {} of {} contexts free", if_known(unit.free), unit.total);
    }
    if adapter.active_ports == 0 {
        text += ", no active port";
    }
    text += "\n";
    for limit in node.cgroup.iter().filter(|limit| limit.adapter == *name) {
        let (used, most) = (if_known(limit.current), count(limit.max));
        text += &format!(
            "  {used} of {most} {} in {}\n",
            limit.resource.key(),
            limit.file
        );
    }
    if let (Some(used), Some(most)) = (adapter.qps, adapter.max_qp)
        && used > most / 10
        && let Some(consumer) = node.top_consumer(name, used)
    {
        text += &format!("  {consumer}\n");
    }
    text
}

fn job_row(job: &RunningJob) -> String {
    let report = &job.report;
    let mut held = Vec::new();
    for holding in &report.holdings {
        held.push(format!(
            "{} {} on {}",
            count(holding.qps.current),
            holding.kind.name(),
            holding.adapter
        ));
    }
    if let Some(pool) = report.pool.describe() {
        held.push(format!("{pool}, {} parked", count(report.pool.parked)));
    }
    let name = report
        .batch_job
        .map_or(report.job.clone(), |number| number.to_string());
    let ranks = report
        .processes
        .iter()
        .filter(|process| process.is_live)
        .count();
    row([
        &job.uid.to_string(),
        &name,
        &ranks.to_string(),
        &count(report.qps.current),
        &count(report.qps.peak),
        &bytes(report.registered.current),
        &held.join(", "),
    ])
}

fn row([uid, job, ranks, qps, peak, registered, held]: [&str; 7]) -> String {
    format!("{uid:<7} {job:<24} {ranks:>5} {qps:>9} {peak:>9} {registered:>11}  {held}\n")
}
