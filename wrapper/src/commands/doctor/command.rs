//! Runs the checks, and prints them.

use super::check::{Check, Health};
use super::{adapters, installation, process};
use crate::cli::DoctorArguments;
use crate::node::snapshot::Snapshot;
use crate::output;
use qpguard_host::limits::{self, Limits};
use qpguard_host::sysfs::Sysfs;
use qpguard_host::{cores, identity, variables};
use qpguard_planner::env::Env;
use qpguard_planner::text;
use serde_json::{Value, json};
use std::path::Path;

pub fn doctor(arguments: &DoctorArguments) -> u8 {
    let checks = examine(&variables::current(), arguments.config.as_deref());
    let worst = checks
        .iter()
        .map(|check| check.health)
        .max()
        .unwrap_or(Health::Fine);
    let report = if arguments.json {
        let checks: Value = checks.iter().map(as_json).collect();
        let node = json!({"node": identity::host_name(), "status": worst.name(), "checks": checks});
        format!("{node}\n")
    } else {
        checks.iter().map(as_line).collect()
    };
    output::print(&report, worst as u8)
}

/// The lines that are not fine. A cluster may well have nodes with no adapter.
pub fn complaints(env: &Env) -> String {
    let mut checks = examine(env, None);
    checks.retain(|check| check.health != Health::Fine && check.id != adapters::NO_ADAPTER);
    checks.iter().map(as_line).collect()
}

fn examine(env: &Env, config: Option<&Path>) -> Vec<Check> {
    let node = Snapshot::take(env);
    let sysfs = Sysfs::of(env);
    let limits = Limits::read(env, &sysfs);
    let cores = cores::read(&sysfs, None).map(|cores| cores.all);
    let mut checks = adapters::checks(&node, cores);
    checks.extend(process::checks(&limits));
    // Root's own limit says nothing about a job's, so that is read from the scheduler's daemon.
    if limits.may_lock_any
        && let Some(found) = limits::of_scheduler_daemon()
    {
        checks.push(process::daemons_memlock(&found, &limits));
    }
    checks.extend(installation::checks(config, env));
    if node.adapters.is_empty() {
        for check in &mut checks {
            check.health = check.health.min(Health::Warning);
        }
    }
    checks
}

fn as_line(check: &Check) -> String {
    let host = identity::host_name();
    let mut line = format!(
        "{host} {:<7} {:<13} {}",
        check.health.name(),
        check.id,
        check.finding
    );
    if let Some(fix) = check.fix() {
        line += &format!(". Fix: {fix}");
    }
    text::printable(&line) + "\n"
}

fn as_json(check: &Check) -> Value {
    json!({
        "id": check.id,
        "status": check.health.name(),
        "finding": check.finding,
        "fix": check.fix(),
    })
}
