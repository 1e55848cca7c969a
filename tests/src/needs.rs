//! What a scenario can need besides Debian's packages: whether this machine can give it, and
//! getting it.

use crate::root;
use std::process::{Command, Stdio};

/// The needs for which `scripts/fetch-tool` takes something from conda-forge.
const FROM_CONDA_FORGE: [&str; 6] = [
    "glibc-2.17",
    "glibc-2.28",
    "rdma-core",
    "openmpi",
    "mpich",
    "mvapich",
];

/// None if this machine can meet the need.
pub fn obstacle(need: &str) -> Option<&'static str> {
    if need == "root" && !rustix::process::geteuid().is_root() {
        return Some("they need root");
    }
    if FROM_CONDA_FORGE.contains(&need) && !succeeds("micromamba", &["--version"]) {
        return Some("micromamba is not on the PATH");
    }
    // Only trying tells whether rustup has a source for it. Once it is there, this does nothing.
    if need == "aarch64" && !succeeds("rustup", &["target", "add", "aarch64-unknown-linux-gnu"]) {
        return Some("rustup could not add Rust's standard library for Arm");
    }
    None
}

fn succeeds(program: &str, arguments: &[&str]) -> bool {
    let result = Command::new(program).args(arguments).output();
    result.is_ok_and(|output| output.status.success())
}

pub fn prepare(need: &str) {
    match need {
        "root" | "slow" | "alone" => {}
        "packages" => run("scripts/package", &[]),
        "aarch64" => run("scripts/package", &["aarch64"]),
        "portable" => run("scripts/build-portable", &[]),
        tool => {
            run("scripts/fetch-tool", &[tool]);
            if ["openmpi", "mpich", "mvapich", "intelmpi"].contains(&tool) {
                run(
                    "tests/lab/build",
                    &[&format!("{tool}/alltoall"), &format!("{tool}/settings")],
                );
            }
            if tool == "mpich" {
                run("tests/lab/build", &["mpich/fresh-buffers"]);
            }
            if tool == "openmpi" {
                run(
                    "tests/lab/build",
                    &[
                        "openmpi/ring",
                        "openmpi/workers",
                        "openmpi/one-sided",
                        "openmpi/alltoall-mpif",
                        "openmpi/alltoall-f08",
                    ],
                );
            }
        }
    }
}

/// Runs one of the project's scripts, which must succeed.
fn run(script: &str, arguments: &[&str]) {
    let status = Command::new(root().join(script))
        .args(arguments)
        .stdout(Stdio::null())
        .status()
        .unwrap();
    assert!(status.success(), "{script} failed");
}
