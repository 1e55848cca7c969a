//! The status in Prometheus' text format.

use crate::node::snapshot::{AdapterState, RunningJob, Snapshot};
use qpguard_host::ledger::JobReport;
use std::collections::BTreeMap;

pub fn metrics(node: &Snapshot) -> String {
    let families = [
        Family::new("adapter_queue_pairs", "Queue pairs in use, by anyone.")
            .of_adapters(node, |adapter| adapter.qps),
        Family::new(
            "adapter_queue_pairs_limit",
            "The max_qp that the adapter reports.",
        )
        .of_adapters(node, |adapter| adapter.max_qp),
        Family::new("adapter_active_ports", "Ports that are up.")
            .of_adapters(node, |adapter| Some(adapter.active_ports)),
        Family::new("adapter_contexts_free", "Free PSM hardware contexts.")
            .of_adapters(node, |adapter| adapter.contexts.as_ref()?.free),
        Family::new("adapter_contexts_limit", "All PSM hardware contexts.")
            .of_adapters(node, |adapter| Some(adapter.contexts.as_ref()?.total)),
        holdings(node),
        Family::new("job_queue_pairs_peak", "The most that it has held at once.")
            .of_jobs(node, |job| job.qps.peak),
        Family::new(
            "job_registered_bytes",
            "Memory that a job has registered on this node.",
        )
        .of_jobs(node, |job| job.registered.current),
        Family::new("job_pool_hits_total", "Creates that a job's pools served.")
            .of_jobs(node, |job| job.pool.hits),
        Family::new("job_pool_misses_total", "Creates that they could not.")
            .of_jobs(node, |job| job.pool.misses),
        failures(node),
        ended_jobs(node),
        jobs_near_limit(node),
    ];
    families.iter().map(Family::as_text).collect()
}

fn holdings(node: &Snapshot) -> Family {
    let mut family = Family::new(
        "job_queue_pairs",
        "Queue pairs that a job holds on this node.",
    );
    for job in &node.jobs {
        for held in &job.report.holdings {
            let labels = [
                job_labels(job),
                label("adapter", &held.adapter),
                label("type", held.kind.name()),
            ];
            family.add(labels.join(","), held.qps.current);
        }
    }
    family
}

fn failures(node: &Snapshot) -> Family {
    let mut family = Family::new("failures_total", "Failures named since boot.");
    for failure in &node.failures {
        family.add(label("cause", failure.cause.id()), failure.times);
    }
    family
}

fn ended_jobs(node: &Snapshot) -> Family {
    let mut family = Family::new("jobs_total", "Recorded jobs that have ended since boot.");
    for (outcome, jobs) in node.ended_jobs {
        family.add(label("outcome", outcome.name()), jobs);
    }
    family
}

fn jobs_near_limit(node: &Snapshot) -> Family {
    let mut family = Family::new(
        "jobs_near_limit_total",
        "Those of them that came to 80% of a limit.",
    );
    for (limit, jobs) in node.jobs_near_limit {
        family.add(label("limit", limit.name()), jobs);
    }
    family
}

/// Prometheus keeps the label `job` for itself.
fn job_labels(job: &RunningJob) -> String {
    let batch_job = job.report.batch_job.map(|number| number.to_string());
    let labels = [
        label("uid", &job.uid.to_string()),
        label("launch", &job.report.job),
        label("batch_job", &batch_job.unwrap_or_default()),
    ];
    labels.join(",")
}

fn label(name: &str, value: &str) -> String {
    let escaped = value
        .replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('\n', r"\n");
    format!("{name}=\"{escaped}\"")
}

/// The samples of one metric.
struct Family {
    name: &'static str,
    help: &'static str,
    by_labels: BTreeMap<String, u64>,
}

impl Family {
    fn new(name: &'static str, help: &'static str) -> Self {
        Self {
            name,
            help,
            by_labels: BTreeMap::new(),
        }
    }

    /// Samples with equal labels are added up. One duplicate, from a damaged ledger, would void the
    /// whole scrape.
    fn add(&mut self, labels: String, value: u64) {
        let sum = self.by_labels.entry(labels).or_default();
        *sum = sum.saturating_add(value);
    }

    fn of_adapters(mut self, node: &Snapshot, read: fn(&AdapterState) -> Option<u64>) -> Self {
        for adapter in &node.adapters {
            if let Some(value) = read(adapter) {
                self.add(label("adapter", &adapter.name), value);
            }
        }
        self
    }

    fn of_jobs(mut self, node: &Snapshot, read: fn(&JobReport) -> u64) -> Self {
        for job in &node.jobs {
            self.add(job_labels(job), read(&job.report));
        }
        self
    }

    fn as_text(&self) -> String {
        if self.by_labels.is_empty() {
            return String::new();
        }
        let name = format!("qpguard_{}", self.name);
        let kind = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        let mut text = format!("# HELP {name} {}\n# TYPE {name} {kind}\n", self.help);
        for (labels, value) in &self.by_labels {
            text += &format!("{name}{{{labels}}} {value}\n");
        }
        text
    }
}
