//! The status as JSON.

use crate::node::snapshot::{AdapterState, RunningJob, Snapshot};
use qpguard_host::cgroup::RdmaLimit;
use qpguard_host::ledger::{Holding, Level, ProcessReport};
use serde_json::{Value, json};

pub fn node(node: &Snapshot) -> Value {
    let failures = node
        .failures
        .iter()
        .map(|failure| (failure.cause.id(), failure.times));
    json!({
        "node": node.host,
        "adapters": node.adapters.iter().map(|state| adapter(state, node)).collect::<Value>(),
        "jobs": node.jobs.iter().map(job).collect::<Value>(),
        "failures": failures.collect::<Value>(),
    })
}

fn adapter(adapter: &AdapterState, node: &Snapshot) -> Value {
    let limits = node
        .cgroup
        .iter()
        .filter(|limit| limit.adapter == adapter.name);
    let unit = adapter.contexts.as_ref();
    json!({
        "name": adapter.name,
        "active_ports": adapter.active_ports,
        "qps": adapter.qps,
        "max_qps": adapter.max_qp,
        "contexts": unit.map(|unit| json!({"total": unit.total, "free": unit.free})),
        "cgroup": limits.map(cgroup_limit).collect::<Value>(),
    })
}

fn cgroup_limit(limit: &RdmaLimit) -> Value {
    json!({
        "resource": limit.resource.key(),
        "current": limit.current,
        "max": limit.max,
        "file": limit.file,
    })
}

fn job(job: &RunningJob) -> Value {
    let report = &job.report;
    let pool = report.pool;
    let live = report.processes.iter().filter(|process| process.is_live);
    json!({
        "uid": job.uid,
        "job": report.job,
        "batch_job": report.batch_job,
        "qps": level(report.qps),
        "registered_bytes": level(report.registered),
        "held": report.holdings.iter().map(holding).collect::<Value>(),
        "pool": {"hits": pool.hits, "misses": pool.misses, "parked": pool.parked},
        "processes": live.map(process).collect::<Value>(),
    })
}

fn process(process: &ProcessReport) -> Value {
    json!({
        "pid": process.pid,
        "rank": process.rank,
        "qps": level(process.qps),
        "registered_bytes": level(process.registered),
        "held": process.holdings.iter().map(holding).collect::<Value>(),
    })
}

fn holding(holding: &Holding) -> Value {
    json!({"adapter": holding.adapter, "type": holding.kind.name(), "qps": level(holding.qps)})
}

fn level(level: Level) -> Value {
    json!({"current": level.current, "peak": level.peak})
}
