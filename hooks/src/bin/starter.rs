//! Grid Engine's starter method: changes the job's environment, and then starts the job as Grid
//! Engine would have.
#![forbid(unsafe_code)]

use qpguard_hooks::job_shell::Job;
use qpguard_hooks::task;
use qpguard_host::sys::{self, stderr};
use qpguard_host::{limits, process};
use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::{CommandExt, parent_id};
use std::path::Path;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let start = read_job().start();
    let mut command = Command::new(&start.program);
    if let Some((name, arguments)) = start.words.split_first() {
        command.arg0(name).args(arguments);
    }

    let reply = task::ask_for_own_environment();
    for change in &reply.changes {
        match &change.value {
            Some(value) => command.env(&change.name, value),
            None => command.env_remove(&change.name),
        };
    }
    if reply.raises_memlock {
        limits::raise_memlock();
    }

    let error = command.exec();
    let program = start.program.display();
    stderr::write(&format!("{program}: {}\n", sys::describe(&error)));
    // These are a shell's statuses.
    if error.kind() == ErrorKind::NotFound {
        ExitCode::from(127)
    } else {
        ExitCode::from(126)
    }
}

fn read_job() -> Job {
    let shell = variable("SGE_STARTER_SHELL_PATH").or(variable("SHELL"));
    Job {
        arguments: std::env::args_os().skip(1).collect(),
        id: variable("JOB_ID").unwrap_or_default(),
        shell: shell.unwrap_or("/bin/sh".into()),
        is_login_shell: variable("SGE_STARTER_USE_LOGIN_SHELL") == Some("true".into()),
        start_mode: variable("SGE_STARTER_SHELL_START_MODE").unwrap_or_default(),
        refuses_shell: refuses_shell(),
    }
}

/// No variable says so. It stands in a batch job's configuration, and for qrsh among the arguments
/// of our parent.
fn refuses_shell() -> bool {
    let spool = variable("SGE_JOB_SPOOL_DIR").unwrap_or_default();
    let configuration = sys::file::read(Path::new(&spool).join("config")).unwrap_or_default();
    configuration.lines().any(|line| line == "no_shell=1")
        || process::command_line(parent_id()).contains(&"noshell".into())
}

/// None if it is empty, as the shell's path is for qrsh.
fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}
