//! Prometheus' text format.

use crate::snapshot::{AdapterState, Snapshot};
use qpguard_node::ledger::Report;
use std::collections::BTreeMap;

type Labels = Vec<(&'static str, String)>;

/// Samples with equal labels are added up: one duplicate, from a damaged ledger, would void the whole scrape.
fn family(name: &str, help: &str, samples: impl Iterator<Item = (Labels, u64)>) -> String {
    let escaped = |(label, value): (&str, String)| {
        format!(
            "{label}=\"{}\"",
            value
                .replace('\\', r"\\")
                .replace('"', "\\\"")
                .replace('\n', r"\n")
        )
    };
    let mut merged = BTreeMap::<String, u64>::new();
    for (labels, value) in samples {
        let sum = merged
            .entry(
                labels
                    .into_iter()
                    .map(escaped)
                    .collect::<Vec<_>>()
                    .join(","),
            )
            .or_default();
        *sum = sum.saturating_add(value);
    }
    if merged.is_empty() {
        return String::new();
    }
    let kind = if name.ends_with("_total") {
        "counter"
    } else {
        "gauge"
    };
    let lines: String = merged
        .iter()
        .map(|(labels, value)| format!("qpguard_{name}{{{labels}}} {value}\n"))
        .collect();
    format!("# HELP qpguard_{name} {help}\n# TYPE qpguard_{name} {kind}\n{lines}")
}

pub fn metrics(node: &Snapshot) -> String {
    let of_adapters = |name, help, value: fn(&AdapterState) -> Option<u64>| {
        family(
            name,
            help,
            node.adapters.iter().filter_map(|adapter| {
                Some((vec![("adapter", adapter.name.clone())], value(adapter)?))
            }),
        )
    };
    // Prometheus keeps the label `job` for itself.
    let labels = |uid: u32, job: &Report| {
        vec![
            ("uid", uid.to_string()),
            ("launch", job.job.clone()),
            (
                "batch_job",
                job.batch_job
                    .map(|number| number.to_string())
                    .unwrap_or_default(),
            ),
        ]
    };
    let jobs = || {
        node.users
            .iter()
            .flat_map(|user| user.jobs.iter().map(|job| (labels(user.uid, job), job)))
    };
    let of_jobs = |name, help, value: fn(&Report) -> u64| {
        family(name, help, jobs().map(|(labels, job)| (labels, value(job))))
    };
    let holdings = jobs().flat_map(|(labels, job)| {
        job.holdings.iter().map(move |held| {
            (
                [
                    labels.clone(),
                    vec![
                        ("adapter", held.adapter.clone()),
                        ("type", held.kind.name().into()),
                    ],
                ]
                .concat(),
                held.qps.current,
            )
        })
    });
    [
        of_adapters(
            "adapter_queue_pairs",
            "Queue pairs in use, by anyone.",
            |adapter| adapter.qps,
        ),
        of_adapters(
            "adapter_queue_pairs_limit",
            "The max_qp that the adapter reports.",
            |adapter| adapter.max_qp,
        ),
        of_adapters("adapter_active_ports", "Ports that are up.", |adapter| {
            Some(adapter.active_ports)
        }),
        of_adapters(
            "adapter_contexts_free",
            "Free PSM hardware contexts.",
            |adapter| adapter.contexts.as_ref()?.free,
        ),
        of_adapters(
            "adapter_contexts_limit",
            "All PSM hardware contexts.",
            |adapter| Some(adapter.contexts.as_ref()?.total),
        ),
        family(
            "job_queue_pairs",
            "Queue pairs that a job holds on this node.",
            holdings,
        ),
        of_jobs(
            "job_queue_pairs_peak",
            "The most that it has held at once.",
            |job| job.qps.peak,
        ),
        of_jobs(
            "job_registered_bytes",
            "Memory that a job has registered on this node.",
            |job| job.registered.current,
        ),
        of_jobs(
            "job_pool_hits_total",
            "Creates that a job's pools served.",
            |job| job.pool.hits,
        ),
        of_jobs(
            "job_pool_misses_total",
            "Creates that they could not.",
            |job| job.pool.misses,
        ),
        family(
            "failures_total",
            "Failures named since boot.",
            super::failures(node)
                .into_iter()
                .map(|(cause, times)| (vec![("cause", cause.id().into())], times)),
        ),
    ]
    .concat()
}
