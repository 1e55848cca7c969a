//! The work of the schedulers' prolog, whose output goes to the system log, and of their epilog.

use super::{cure, doctor, helper, record, task};
use crate::cli::Hook;
use crate::config::layer::Layer;
use crate::config::options::Mode;
use crate::config::setup::Setup;
use crate::config::site::Place;
use crate::node::{adapters, cache, child};
use crate::record::delivery;
use crate::{exit, output};
use qpguard_host::folder::{PREFIX, SHARED_MEMORY, own_uid};
use qpguard_host::sysfs::Sysfs;
use qpguard_host::{identity, notes};
use qpguard_planner::env::Env;
use qpguard_planner::text;
use std::os::unix::process::CommandExt;
use std::process::Command;

pub fn hook(hook: Hook) -> u8 {
    match hook {
        Hook::Helper(arguments) => helper::helper(arguments),
        Hook::Cure(arguments) => cure::cure(arguments),
        Hook::Record(arguments) => record::record(arguments),
        Hook::Task { mode } => task::task(mode.as_deref()),
        Hook::Prolog => {
            let printable = |line| text::printable(line) + "\n";
            output::print(
                &prolog().lines().map(printable).collect::<String>(),
                exit::SUCCESS,
            )
        }
        Hook::Epilog { job, user } if user == own_uid() => epilog(job),
        Hook::Epilog { job, user } => epilog_as(user, job),
    }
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

fn epilog(job: u64) -> u8 {
    if let Some(folder) = cache::folder() {
        record::without_waiting_long(|| {
            delivery::in_epilog(folder, job);
            notes::sweep(folder, Some(job));
            String::new()
        });
    }
    exit::SUCCESS
}

/// Root does not touch a user's files, so this runs again as the user.
fn epilog_as(user: u32, job: u64) -> u8 {
    const NO_GROUP: u32 = 65_534;
    if std::fs::symlink_metadata(format!("{SHARED_MEMORY}/{PREFIX}{user}")).is_err() {
        return exit::SUCCESS;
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
    if let Err(error) = child::output(&mut command) {
        log::debug!("the epilog failed as user {user}: {error}");
    }
    exit::SUCCESS
}
