//! `qpguard status`: who holds what, against each limit.

mod prometheus;

use crate::cli::StatusArguments;
use crate::snapshot::{AdapterState, Snapshot};
use qpguard_node::causes::Cause;
use qpguard_node::causes::qp_limit::hoarder;
use qpguard_node::env::Env;
use qpguard_node::ledger::{Holding, Level, Report};
use qpguard_node::text::{bytes, count};
use serde_json::{Value, json};

pub fn status(arguments: &StatusArguments) -> u8 {
    let node = Snapshot::take(&Env::current());
    let text = match arguments {
        StatusArguments {
            prometheus: true, ..
        } => prometheus::metrics(&node),
        StatusArguments { json: true, .. } => format!("{}\n", as_json(&node)),
        _ => as_text(&node),
    };
    super::print(&text, 0)
}

/// Every cause, with the messages printed for it since the node booted.
fn failures(node: &Snapshot) -> [(Cause, u64); Cause::ALL.len()] {
    let all = || node.users.iter().flat_map(|user| &user.failures);
    Cause::ALL.map(|cause| {
        (
            cause,
            all()
                .filter(|found| found.0 == cause)
                .fold(0, |sum: u64, found| sum.saturating_add(found.1)),
        )
    })
}

fn as_text(node: &Snapshot) -> String {
    let known = |number: Option<u64>| number.map_or("?".into(), count);
    let mut text = if node.adapters.is_empty() {
        format!("{} has no RDMA adapter\n", node.host)
    } else {
        String::new()
    };
    for AdapterState {
        name,
        active_ports,
        qps,
        max_qp,
        contexts,
    } in &node.adapters
    {
        text += &format!("{name}: {} of {} queue pairs", known(*qps), known(*max_qp));
        text.extend(
            contexts
                .iter()
                .map(|unit| format!(", {} of {} contexts free", known(unit.free), unit.total)),
        );
        text += if *active_ports == 0 {
            ", no active port\n"
        } else {
            "\n"
        };
        for limit in node.cgroup.iter().filter(|limit| limit.adapter == *name) {
            text += &format!(
                "  {} of {} {} in {}\n",
                known(limit.current),
                count(limit.max),
                limit.resource.key(),
                limit.file
            );
        }
        let is_large = |qps: &u64| max_qp.is_some_and(|most| *qps > most / 10);
        text.extend(
            qps.filter(is_large)
                .and_then(|all| hoarder(node.jobs(), name, all))
                .map(|line| format!("  {line}\n")),
        );
    }

    let row = |cells: [&str; 7]| {
        format!(
            "{:<7} {:<24} {:>5} {:>9} {:>9} {:>11}  {}\n",
            cells[0], cells[1], cells[2], cells[3], cells[4], cells[5], cells[6]
        )
    };
    if node.jobs().next().is_some() {
        text += &format!(
            "\n{}",
            row(["UID", "JOB", "RANKS", "QPS", "PEAK", "REGISTERED", "HELD"])
        );
    }
    for (user, job) in node
        .users
        .iter()
        .flat_map(|user| user.jobs.iter().map(move |job| (user, job)))
    {
        let held = job.holdings.iter().map(|holding| {
            format!(
                "{} {} on {}",
                count(holding.qps.current),
                holding.kind.name(),
                holding.adapter
            )
        });
        let name = job
            .batch_job
            .map_or(job.job.clone(), |number| number.to_string());
        let ranks = job
            .processes
            .iter()
            .filter(|process| process.live)
            .count()
            .to_string();
        let held = held
            .chain(
                job.pool
                    .describe()
                    .map(|pool| format!("{pool}, {} parked", count(job.pool.parked))),
            )
            .collect::<Vec<_>>()
            .join(", ");
        text += &row([
            &user.uid.to_string(),
            &name,
            &ranks,
            &count(job.qps.current),
            &count(job.qps.peak),
            &bytes(job.registered.current),
            &held,
        ]);
    }
    let failed: Vec<_> = failures(node)
        .iter()
        .filter(|found| found.1 > 0)
        .map(|(cause, times)| format!("{} {}", count(*times), cause.id()))
        .collect();
    if failed.is_empty() {
        text
    } else {
        format!("{text}\nFailures since boot: {}\n", failed.join(", "))
    }
}

fn as_json(node: &Snapshot) -> Value {
    let level = |level: Level| json!({"current": level.current, "peak": level.peak});
    let holdings = |holdings: &[Holding]| -> Value {
        holdings
            .iter()
            .map(|holding| json!({"adapter": holding.adapter, "type": holding.kind.name(), "qps": level(holding.qps)}))
            .collect()
    };
    let job = |uid: u32, job: &Report| {
        let processes = job.processes.iter().filter(|process| process.live).map(|process| {
            let (qps, registered) = (level(process.qps), level(process.registered));
            json!({"pid": process.pid, "rank": process.rank, "qps": qps, "registered_bytes": registered, "held": holdings(&process.holdings)})
        });
        json!({
            "uid": uid,
            "job": job.job,
            "batch_job": job.batch_job,
            "qps": level(job.qps),
            "registered_bytes": level(job.registered),
            "held": holdings(&job.holdings),
            "pool": {"hits": job.pool.hits, "misses": job.pool.misses, "parked": job.pool.parked},
            "processes": processes.collect::<Value>(),
        })
    };
    let adapter = |adapter: &AdapterState| {
        let limits = node
            .cgroup
            .iter()
            .filter(|limit| limit.adapter == adapter.name);
        json!({
            "name": adapter.name,
            "active_ports": adapter.active_ports,
            "qps": adapter.qps,
            "max_qps": adapter.max_qp,
            "contexts": adapter.contexts.as_ref().map(|unit| json!({"total": unit.total, "free": unit.free})),
            "cgroup": limits.map(|limit| json!({"resource": limit.resource.key(), "current": limit.current, "max": limit.max, "file": limit.file})).collect::<Value>(),
        })
    };
    json!({
        "node": node.host,
        "adapters": node.adapters.iter().map(adapter).collect::<Value>(),
        "jobs": node.users.iter().flat_map(|user| user.jobs.iter().map(|report| job(user.uid, report))).collect::<Value>(),
        "failures": failures(node).into_iter().map(|(cause, times)| (cause.id(), times)).collect::<Value>(),
    })
}
