//! Slurm's TaskProlog: prints the changes to a task's environment. It runs as the job's user.
#![forbid(unsafe_code)]

use qpguard_hooks::task;
use qpguard_host::slurm;
use std::io::Write;

fn main() {
    let changes = task::ask_for_own_environment().for_slurm();
    let lines: String = changes.iter().filter_map(slurm::line).collect();
    let _ = std::io::stdout().write_all(lines.as_bytes());
}
