//! The work of the schedulers' prolog and epilog, whose output goes to the system log.

use super::{cure, doctor, helper, task};
use crate::cli::Hook;
use crate::config::layer::Layer;
use crate::config::options::Mode;
use crate::config::setup::Setup;
use crate::config::site::Place;
use crate::node::{adapters, cache, child};
use crate::{exit, output};
use qpguard_host::folder::{PREFIX, SHARED_MEMORY, own_uid};
use qpguard_host::sysfs::Sysfs;
use qpguard_host::{identity, ledger, notes, records};
use qpguard_planner::env::Env;
use qpguard_planner::text;
use std::os::unix::process::CommandExt;
use std::process::Command;

pub fn hook(hook: Hook) -> u8 {
    let lines = match hook {
        Hook::Helper(arguments) => return helper::helper(arguments),
        Hook::Cure(arguments) => return cure::cure(arguments),
        Hook::Task { mode } => return task::task(mode.as_deref()),
        Hook::Prolog => prolog(),
        Hook::Epilog { job, user } if user == own_uid() => epilog(job),
        Hook::Epilog { job, user } => epilog_as(user, job),
    };
    let printable: String = lines
        .lines()
        .map(|line| text::printable(line) + "\n")
        .collect();
    output::print(&printable, exit::SUCCESS)
}

fn prolog() -> String {
    match Setup::load(&Layer::default(), Place::default()) {
        Err(fault) => format!("{} {fault}", identity::host_name()),
        Ok(setup) if setup.mode() == Mode::Off => String::new(),
        Ok(_) => {
            let env = Env::default();
            adapters::publish(&Sysfs::of(&env).adapters().unwrap_or_default());
            doctor::complaints(&env)
        }
    }
}

fn epilog(job: u64) -> String {
    let Some(folder) = cache::folder() else {
        return String::new();
    };
    ledger::sweep(folder);
    let record = records::take(folder, job);
    notes::sweep(folder, Some(job));
    record
        .lines()
        .map(|line| format!("job {job}: {line}\n"))
        .collect()
}

/// Root does not touch a user's files: the user does, and root only passes the text on.
fn epilog_as(user: u32, job: u64) -> String {
    const NO_GROUP: u32 = 65_534;
    if std::fs::symlink_metadata(format!("{SHARED_MEMORY}/{PREFIX}{user}")).is_err() {
        return String::new();
    }
    let mut command = Command::new("/proc/self/exe");
    command.args([
        "hook",
        "epilog",
        "--job",
        &job.to_string(),
        "--user",
        &user.to_string(),
    ]);
    command.env_clear().current_dir("/").uid(user).gid(NO_GROUP);
    let output = child::output(&mut command).unwrap_or_else(|error| {
        log::debug!("the epilog failed as user {user}: {error}");
        String::new()
    });
    let prefix = format!("job {job}: ");
    output
        .lines()
        .filter(|line| line.starts_with(&prefix))
        .map(|line| format!("{line}\n"))
        .collect()
}
