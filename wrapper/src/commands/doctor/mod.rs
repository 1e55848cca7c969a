//! `qpguard doctor`: checks this node, from inside a job or from a health check.

mod checks;

use crate::cli::DoctorArguments;
use crate::options::Options;
use crate::setup::{self, Setup, SetupError};
use crate::shim_file;
use crate::snapshot::Snapshot;
use checks::{Check, Health};
use qpguard_node::env::Env;
use qpguard_node::limits::{Limits, Origin, Rlimit};
use qpguard_node::sysfs::Sysfs;
use qpguard_node::{identity, process, text};
use serde_json::{Value, json};
use std::path::PathBuf;

pub const USAGE: u8 = 3;

fn examine(env: &Env, config: Option<PathBuf>) -> Vec<Check> {
    let (node, limits) = (Snapshot::take(env), Limits::read(env, &Sysfs::of(env)));
    let mut checks = checks::adapters(&node);
    checks.extend(checks::process(&limits));
    if limits.may_lock_any {
        checks.extend(daemons(&limits));
    }
    checks.extend(installation(config, env));
    if node.adapters.is_empty() {
        checks
            .iter_mut()
            .for_each(|check| check.health = check.health.min(Health::Warning));
    }
    checks
}

fn word(health: Health) -> &'static str {
    ["ok", "warning", "fault"][health as usize]
}

fn fix(check: &Check) -> Option<&str> {
    (check.health != Health::Fine).then_some(&check.fix)
}

fn line(check: &Check) -> String {
    let fix = fix(check)
        .map(|fix| format!(". Fix: {fix}"))
        .unwrap_or_default();
    text::printable(&format!(
        "{} {:<7} {:<13} {}{fix}",
        identity::host_name(),
        word(check.health),
        check.id,
        check.finding
    )) + "\n"
}

/// The lines that are not fine. A cluster may well have nodes with no adapter.
pub fn complaints(env: &Env) -> String {
    examine(env, None)
        .iter()
        .filter(|check| check.health != Health::Fine && check.id != "adapter")
        .map(line)
        .collect()
}

pub fn doctor(arguments: &DoctorArguments) -> u8 {
    let checks = examine(&Env::current(), arguments.config.clone());
    let worst = checks
        .iter()
        .map(|check| check.health)
        .max()
        .unwrap_or(Health::Fine);
    let report = if arguments.json {
        let as_json = |check: &Check| json!({"id": check.id, "status": word(check.health), "finding": check.finding, "fix": fix(check)});
        format!(
            "{}\n",
            json!({"node": identity::host_name(), "status": word(worst), "checks": checks.iter().map(as_json).collect::<Value>()})
        )
    } else {
        checks.iter().map(line).collect()
    };
    super::print(&report, worst as u8)
}

/// Root's own limit says nothing about a job's, so that is read from the scheduler's daemon.
fn daemons(limits: &Limits) -> Vec<Check> {
    let check = |daemon: process::Process| {
        let origin = Origin::of_daemon(&daemon.name)
            .filter(|_| ["slurmd", "pbs_mom"].contains(&daemon.name.as_str()))?;
        let table = text::read(format!("/proc/{}/limits", daemon.pid))?;
        let mut values = table
            .lines()
            .find_map(|line| line.strip_prefix("Max locked memory"))?
            .split_whitespace()
            .map(|value| value.parse().ok());
        let hard = values.nth(1)?;
        Some(checks::memlock(
            Rlimit { soft: hard, hard },
            origin,
            &format!("for {}", daemon.name),
            limits.total_memory,
        ))
    };
    process::all()
        .filter_map(process::Process::read)
        .find_map(check)
        .into_iter()
        .collect()
}

fn installation(config: Option<PathBuf>, env: &Env) -> Vec<Check> {
    let check = |id, fault: Option<String>, fine: &str, fix: &str| Check {
        id,
        health: if fault.is_some() {
            Health::Warning
        } else {
            Health::Fine
        },
        finding: fault.unwrap_or(fine.into()),
        fix: fix.into(),
    };
    let site = match Setup::load(
        Options {
            config,
            ..Options::default()
        },
        setup::place(env),
    ) {
        Ok(_) => None,
        Err(SetupError::Users(fault) | SetupError::Sites(fault)) => Some(fault),
    };
    let shim = shim_file::installed()
        .err()
        .map(|reason| format!("the installed shim is not used: {reason}"));
    let room = crate::cache::FOLDER
        .as_ref()
        .and_then(|folder| rustix::fs::statvfs(folder.path("")).ok())
        .map(|found| found.f_bavail * found.f_frsize);
    let is_cramped = room.is_none_or(|room| room < size_of::<qpguard_node::ledger::Book>() as u64);
    vec![
        check(
            "site-file",
            site,
            "the site file has no fault",
            "mend it; until then qpguard changes nothing",
        ),
        check(
            "shim",
            shim,
            "nothing bars the use of an installed shim",
            "install qpguard under a plain path to which only its owner can write",
        ),
        check(
            "ledger",
            is_cramped.then(|| "there is no room for a ledger, so jobs go uncounted".into()),
            "there is room for a ledger",
            "free /dev/shm, and remove a qpguard-UID there that is not that user's",
        ),
    ]
}
