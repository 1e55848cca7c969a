//! `qpguard doctor`: checks this node, from inside a job or from a health check.

mod checks;

use crate::cli::DoctorArguments;
use crate::options::Options;
use crate::setup::{self, Setup};
use crate::snapshot::Snapshot;
use checks::{Check, Health};
use qpguard_node::env::Env;
use qpguard_node::limits::{Limits, Origin, Rlimit};
use qpguard_node::sysfs::Sysfs;
use qpguard_node::{process, text};
use serde_json::{Value, json};

pub const USAGE: u8 = 3;

pub fn doctor(arguments: &DoctorArguments) -> u8 {
    let env = Env::current();
    let (node, limits) = (Snapshot::take(&env), Limits::read(&env, &Sysfs::of(&env)));
    let mut checks = checks::adapters(&node);
    checks.extend(checks::process(&limits));
    checks.extend(daemons(&limits));
    checks.extend(installation(arguments, &env));
    if node.adapters.is_empty() {
        checks.iter_mut().for_each(|check| check.health = check.health.min(Health::Warning));
    }

    let word = |health| ["ok", "warning", "fault"][health as usize];
    let worst = checks.iter().map(|check| check.health).max().unwrap_or(Health::Fine);
    let fix = |check: &Check| (check.health != Health::Fine).then(|| check.fix.clone());
    let report = if arguments.json {
        let as_json = |check: &Check| json!({"id": check.id, "status": word(check.health), "finding": check.finding, "fix": fix(check)});
        format!(
            "{}\n",
            json!({"node": node.host, "status": word(worst), "checks": checks.iter().map(as_json).collect::<Value>()})
        )
    } else {
        let line = |check: &Check| {
            let fix = fix(check).map(|fix| format!(". Fix: {fix}")).unwrap_or_default();
            text::printable(&format!("{} {:<7} {:<13} {}{fix}", node.host, word(check.health), check.id, check.finding))
                + "\n"
        };
        checks.iter().map(line).collect()
    };
    super::print(&report, worst as u8)
}

/// A health check does not inherit the scheduler's limits, as jobs will, so those are read from its daemon.
fn daemons(limits: &Limits) -> Vec<Check> {
    let check = |daemon: process::Process| {
        let origin = Origin::of_daemon(&daemon.name)
            .filter(|origin| *origin != limits.origin && ["slurmd", "pbs_mom"].contains(&daemon.name.as_str()))?;
        let table = text::read(format!("/proc/{}/limits", daemon.pid))?;
        let mut values = table
            .lines()
            .find_map(|line| line.strip_prefix("Max locked memory"))?
            .split_whitespace()
            .map(|value| value.parse().ok());
        let hard = values.nth(1)?;
        Some(checks::memlock(Rlimit { soft: hard, hard }, origin, &format!("for {}", daemon.name), limits.total_memory))
    };
    process::all().filter_map(process::Process::read).find_map(check).into_iter().collect()
}

fn installation(arguments: &DoctorArguments, env: &Env) -> Vec<Check> {
    let check = |id, fault: Option<String>, fine: &str, fix: &str| Check {
        id,
        health: if fault.is_some() { Health::Warning } else { Health::Fine },
        finding: fault.unwrap_or(fine.into()),
        fix: fix.into(),
    };
    let site = match Setup::load(Options { config: arguments.config.clone(), ..Options::default() }, setup::place(env))
    {
        Ok(setup) => Some(setup.warnings.join("; ")).filter(|faults| !faults.is_empty()),
        Err(faults) => Some(faults),
    };
    let room = crate::cache::FOLDER
        .as_ref()
        .and_then(|folder| rustix::fs::statvfs(folder.path("")).ok())
        .map(|found| found.f_bavail * found.f_frsize);
    let is_cramped = room.is_none_or(|room| room < size_of::<qpguard_node::ledger::Book>() as u64);
    vec![
        check("site-file", site, "the site file has no fault", "mend it; until then those lines are ignored"),
        check(
            "ledger",
            is_cramped.then(|| "there is no room for a ledger, so jobs go uncounted".into()),
            "there is room for a ledger",
            "free /dev/shm, and remove a qpguard-UID there that is not that user's",
        ),
    ]
}
