//! The work of the schedulers' prolog and epilog, whose output goes to the system log, and of the fork agent.

use crate::cli::{Hook, Run};
use crate::options::{Mode, Options};
use crate::prepare::Purpose;
use crate::setup::Setup;
use crate::site::Place;
use crate::{helper, node};
use qpguard_node::env::Env;
use qpguard_node::folder::{Folder, PREFIX, SHARED_MEMORY};
use qpguard_node::sysfs::Sysfs;
use qpguard_node::{identity, ledger, text};
use std::os::unix::process::CommandExt;

pub fn hook(hook: Hook) -> u8 {
    let lines = match hook {
        Hook::Rank { command } => {
            return super::run::run(
                &Run {
                    command,
                    ..Run::default()
                },
                Purpose::ForkAgent,
            );
        }
        Hook::Prolog => prolog(),
        Hook::Epilog { job, user } if user == rustix::process::geteuid().as_raw() => epilog(job),
        Hook::Epilog { job, user } => epilog_as(user, job),
    };
    super::print(
        &lines
            .lines()
            .map(|line| text::printable(line) + "\n")
            .collect::<String>(),
        0,
    )
}

fn prolog() -> String {
    match Setup::load(Options::default(), Place::default()) {
        Err(fault) => format!("{} {fault}", identity::host_name()),
        Ok(setup) if setup.options.mode == Some(Mode::Off) => String::new(),
        Ok(_) => {
            let env = Env::default();
            node::publish(&Sysfs::of(&env).adapters().unwrap_or_default());
            super::doctor::complaints(&env)
        }
    }
}

fn epilog(job: u64) -> String {
    let Some(folder) = Folder::open() else {
        return String::new();
    };
    ledger::sweep(&folder);
    folder
        .close_batch_job(job)
        .lines()
        .map(|line| format!("job {job}: {line}\n"))
        .collect()
}

/// Root does not touch a user's files: the user does, and root only passes the text on.
fn epilog_as(user: u32, job: u64) -> String {
    const NO_GROUP: u32 = 65_534;
    let has_files = std::fs::symlink_metadata(format!("{SHARED_MEMORY}/{PREFIX}{user}")).is_ok();
    let mut command = std::process::Command::new("/proc/self/exe");
    command
        .args([
            "hook",
            "epilog",
            "--job",
            &job.to_string(),
            "--user",
            &user.to_string(),
        ])
        .env_clear()
        .current_dir("/")
        .uid(user)
        .gid(NO_GROUP);
    let output = has_files
        .then(|| helper::output(&mut command))
        .flatten()
        .unwrap_or_default();
    output
        .lines()
        .filter(|line| line.starts_with(&format!("job {job}: ")))
        .map(|line| format!("{line}\n"))
        .collect()
}
