//! Runs the executable for a prolog or an epilog, with its output going to the system log.

use crate::executable;
use std::io;
use std::process::{Command, Stdio};

/// This may run as root, so it takes nothing from the environment. It ignores any fault.
pub fn run(arguments: &[&str]) {
    let _ = try_to_run(arguments);
}

fn try_to_run(arguments: &[&str]) -> io::Result<()> {
    let executable = executable::find().ok_or(io::ErrorKind::NotFound)?;
    let mut qpguard = Command::new(executable)
        .args(arguments)
        .env_clear()
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let logged = Command::new("logger")
        .args(["--tag", "qpguard"])
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .stdin(qpguard.stdout.take().map_or(Stdio::null(), Stdio::from))
        .stderr(Stdio::null())
        .status();
    qpguard.wait()?;
    logged.map(drop)
}
