//! The lab's guests. Each boots once, and serves one test at a time.

use crate::{BUILT, Output, root};
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Condvar, LazyLock, Mutex};

const MOST_GUESTS: usize = 2;

/// None for a guest that has not booted yet.
static IDLE: LazyLock<Mutex<Vec<Option<Machine>>>> =
    LazyLock::new(|| Mutex::new((0..MOST_GUESTS).map(|_| None).collect()));
static RETURNED: Condvar = Condvar::new();

/// Switches itself off when this process ends.
struct Machine {
    vm: Child,
    replies: BufReader<ChildStdout>,
    io: PathBuf,
}

impl Machine {
    fn boot() -> Self {
        let io = tempfile::tempdir().unwrap().keep();
        let mut command = Command::new(root().join("tests/lab/vm"));
        command.arg(root().join("tests/lab/serve")).env("LAB_IO", &io).env("TARGET", BUILT.join("release"));
        if let Some(checkout) = std::env::var_os("LAB_PRODUCT") {
            command.env("TARGET", PathBuf::from(checkout).join("target/release"));
        }
        let mut vm = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut machine = Self { replies: BufReader::new(vm.stdout.take().unwrap()), vm, io };
        assert_eq!(machine.reply(), "ready", "the lab did not start");
        machine
    }

    fn reply(&mut self) -> String {
        let mut line = String::new();
        self.replies.read_line(&mut line).unwrap();
        line.trim().to_owned()
    }
}

pub struct Guest(Option<Machine>);

impl Guest {
    /// A guest with no job running and no limit set.
    pub fn fresh() -> Self {
        let mut guest = Self(RETURNED.wait_while(IDLE.lock().unwrap(), |idle| idle.is_empty()).unwrap().pop().unwrap());
        guest.0.get_or_insert_with(Machine::boot);
        guest.run("reset_lab").ok();
        guest
    }

    /// Runs a bash script, with what `tests/lab/guest.sh` defines.
    pub fn run(&mut self, script: &str) -> Output {
        let machine = self.0.as_mut().unwrap();
        std::fs::write(machine.io.join("script"), script).unwrap();
        writeln!(machine.vm.stdin.as_mut().unwrap()).unwrap();
        let status = machine.reply().parse().expect("the guest died");
        let read = |name| String::from_utf8_lossy(&std::fs::read(machine.io.join(name)).unwrap()).into_owned();
        Output { script: script.into(), status, stdout: read("stdout"), stderr: read("stderr") }
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        let machine = self
            .0
            .take()
            .and_then(|mut machine| machine.vm.try_wait().is_ok_and(|exit| exit.is_none()).then_some(machine));
        IDLE.lock().unwrap().push(machine);
        RETURNED.notify_one();
    }
}

/// Runs a scenario's function. Returns its stdout, or if it fails all that it printed.
pub fn run(file: &std::path::Path, function: &str) -> Result<String, String> {
    let script = format!("source $ROOT/tests/lab/checks.sh; start_checking; source {}; {function}", file.display());
    let output = Guest::fresh().run(&script);
    if output.status == 0 { Ok(output.stdout) } else { Err(output.stdout + &output.stderr) }
}
