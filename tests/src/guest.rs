//! Runs a shell function in one of the lab's guests. Each guest boots once, and serves one scenario
//! at a time.

use crate::{Outcome, outcome, root};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Condvar, LazyLock, Mutex};

/// A place for each of the two guests while it is not in use. None is one that has not booted.
static IDLE: LazyLock<Mutex<Vec<Option<Guest>>>> = LazyLock::new(|| Mutex::new(vec![None, None]));
static RETURNED: Condvar = Condvar::new();

pub fn run(file: &Path, function: &str) -> Outcome {
    let idle = RETURNED
        .wait_while(IDLE.lock().unwrap(), |idle| idle.is_empty())
        .unwrap()
        .pop()
        .unwrap();

    let mut guest = idle.or_else(Guest::boot);
    let result = guest.as_mut().and_then(|guest| guest.run(file, function));
    // One that has died gives its place to a new one.
    IDLE.lock()
        .unwrap()
        .push(if result.is_some() { guest } else { None });
    RETURNED.notify_one();
    result.unwrap_or(Err("the guest died, or did not start".into()))
}

/// Switches itself off when this process ends.
struct Guest {
    vm: Child,
    replies: BufReader<ChildStdout>,
    io: PathBuf,
}

impl Guest {
    fn boot() -> Option<Self> {
        let io = tempfile::tempdir().ok()?.keep();
        let mut command = Command::new(root().join("tests/lab/guest/vm"));
        command
            .arg(root().join("tests/lab/guest/serve"))
            .env("LAB_IO", &io);
        let mut vm = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .ok()?;
        let mut guest = Self {
            replies: BufReader::new(vm.stdout.take()?),
            vm,
            io,
        };
        (guest.reply()? == "ready").then_some(guest)
    }

    fn reply(&mut self) -> Option<String> {
        let mut line = String::new();
        self.replies.read_line(&mut line).ok()?;
        Some(line.trim().to_owned())
    }

    fn run(&mut self, file: &Path, function: &str) -> Option<Outcome> {
        writeln!(self.vm.stdin.as_mut()?, "{function} {}", file.display()).ok()?;
        let status = self.reply()?.parse().ok()?;
        Some(outcome(
            Some(status),
            &self.io.join("stdout"),
            &self.io.join("stderr"),
        ))
    }
}
