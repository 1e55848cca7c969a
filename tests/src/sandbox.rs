//! Runs a shell function in the lab's sandbox.

use crate::{BUILT, Outcome, outcome, root};
use std::path::Path;
use std::process::{Command, Stdio};

const TIME_LIMIT_SECONDS: &str = "900";

pub fn run(file: &Path, function: &str, arguments: &[String]) -> Outcome {
    // Files, since a daemon of the scenario's would keep a pipe open.
    let (stdout, stderr) = (
        tempfile::NamedTempFile::new().unwrap(),
        tempfile::NamedTempFile::new().unwrap(),
    );
    let mut command = Command::new("timeout");
    command.args(["--signal", "KILL", TIME_LIMIT_SECONDS]);
    command
        .arg(root().join("tests/lab/sandbox"))
        .arg(file)
        .arg(function)
        .args(arguments);
    command
        .env_clear()
        .env("PATH", "/usr/bin:/bin:/usr/sbin:/sbin")
        .env("CARGO_TARGET_DIR", &*BUILT);
    command.envs(std::env::vars_os().filter(|(name, _)| name == "LAB_PRODUCT"));
    command
        .stdin(Stdio::null())
        .stdout(stdout.reopen().unwrap())
        .stderr(stderr.reopen().unwrap());
    let status = command.status().unwrap();
    outcome(status.code(), stdout.path(), stderr.path())
}
