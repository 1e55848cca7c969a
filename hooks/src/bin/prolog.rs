//! The prolog of Slurm and of Grid Engine: logs what `qpguard doctor` finds wrong, and queries the
//! adapters. Under Slurm it runs as root, and so does that for all users.
#![forbid(unsafe_code)]

fn main() {
    qpguard_hooks::logged::run(&["hook", "prolog"]);
}
