//! Runs the shell files of `tests/scenarios` against the built product: in the lab's sandbox, or in
//! its guest.
#![forbid(unsafe_code)]

pub mod guest;
pub mod needs;
pub mod sandbox;
pub mod scenario;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The target folder, once the product and the lab in it are up to date.
pub static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let build =
        |command: &mut Command| assert!(command.current_dir(root()).status().unwrap().success());
    let test_crates = [
        "--package",
        "qpguard-psm-driver",
        "--package",
        "qpguard-verbs-client",
    ];
    build(Command::new(env!("CARGO")).args(["build", "--locked", "--quiet", "--release"]));
    build(
        Command::new(env!("CARGO"))
            .args(["build", "--locked", "--quiet"])
            .args(test_crates),
    );
    build(Command::new(root().join("scripts/build-hooks")).stdout(Stdio::null()));
    build(Command::new(root().join("tests/lab/build")).arg("all"));
    std::env::var_os("CARGO_TARGET_DIR").map_or_else(|| root().join("target"), PathBuf::from)
});

/// What a scenario printed on stdout, or if it failed all that it printed.
pub type Outcome = Result<String, String>;

fn outcome(status: Option<i32>, stdout: &Path, stderr: &Path) -> Outcome {
    let read = |file: &Path| String::from_utf8_lossy_owned(std::fs::read(file).unwrap());
    match status {
        Some(0) => Ok(read(stdout)),
        Some(status) => Err(format!(
            "{}{}--- the scenario exited with {status}",
            read(stdout),
            read(stderr)
        )),
        None => Err(format!(
            "{}{}--- the scenario ran out of time",
            read(stdout),
            read(stderr)
        )),
    }
}
