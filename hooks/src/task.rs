//! Asks the executable what a task is to be given.

use crate::executable;
use qpguard_host::change::Change;
use qpguard_host::helper::{self, Item};
use qpguard_host::sys::signals;
use qpguard_host::{preloads, slurm, variables};
use std::ffi::OsString;
use std::io::{self, Read};
use std::path::Path;
use std::process::{Command, Stdio};

#[derive(Default)]
pub struct Reply {
    pub changes: Vec<Change>,
    pub raises_memlock: bool,
}

impl Reply {
    pub fn for_slurm(mut self) -> Vec<Change> {
        if self.raises_memlock {
            self.changes.push(slurm::raised_memlock());
        }
        self.changes
    }
}

/// For a hook that runs in the task's environment. After any fault the reply is empty.
pub fn ask_for_own_environment() -> Reply {
    let environment: Vec<_> = std::env::vars_os().collect();
    executable::find()
        .and_then(|executable| ask(&executable, &environment, None))
        .unwrap_or_default()
}

/// `mode` is one that the user has asked for. None unless a whole reply comes.
pub fn ask(
    executable: &Path,
    environment: &[(OsString, OsString)],
    mode: Option<&str>,
) -> Option<Reply> {
    let mut command = Command::new(executable);
    command.args(helper::TASK_COMMAND).args(mode);
    command.env_clear().stderr(Stdio::null());
    for (name, value) in environment {
        if name == preloads::VARIABLE {
            command.env(variables::PRELOADS, value);
        } else if !name.as_encoded_bytes().starts_with(b"LD_") {
            command.env(name, value);
        }
        if name == variables::LOG {
            command.stderr(Stdio::inherit());
        }
    }
    // The task may be this very process, and must not start with a signal pending.
    let output = signals::without_raising(&[libc::SIGCHLD], || stdout_of(&mut command)).ok()?;

    let mut reply = Reply::default();
    for item in Item::read_all(&output) {
        match item {
            Item::End => return Some(reply),
            Item::RaiseMemlock => reply.raises_memlock = true,
            _ => reply.changes.extend(Change::read(item)),
        }
    }
    None
}

/// `Command::output` would lose it where SIGCHLD is ignored.
fn stdout_of(command: &mut Command) -> io::Result<Vec<u8>> {
    let mut child = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()?;
    let mut output = Vec::new();
    if let Some(mut pipe) = child.stdout.take() {
        pipe.read_to_end(&mut output)?;
    }
    let _ = child.wait();
    Ok(output)
}
