//! Runs shell scripts against the built product: on this machine, or in the lab's guest.
#![forbid(unsafe_code)]

pub mod guest;
pub mod needs;
mod output;
pub mod sandbox;
pub mod scenario;

pub use guest::Guest;
pub use output::Output;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The target folder, once the product and the lab in it are up to date.
pub static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let build = |command: &mut Command| assert!(command.current_dir(root()).status().unwrap().success());
    build(Command::new(env!("CARGO")).args(["build", "--release", "--locked", "--quiet"]));
    build(Command::new(env!("CARGO")).args([
        "build",
        "--locked",
        "--quiet",
        "--package",
        "qpguard-psm-driver",
        "--package",
        "qpguard-verbs-client",
    ]));
    build(Command::new(root().join("tests/lab/build")).arg("all"));
    std::env::var_os("CARGO_TARGET_DIR").map_or_else(|| root().join("target"), PathBuf::from)
});

/// The folder of freshly built packages.
pub static PACKAGES: LazyLock<String> = LazyLock::new(|| tool("package", &[]));

/// Runs one of the project's scripts that prepares something and prints its folder.
pub fn tool(script: &str, arguments: &[&str]) -> String {
    let done =
        Command::new(root().join("scripts").join(script)).args(arguments).stderr(Stdio::inherit()).output().unwrap();
    assert!(done.status.success(), "scripts/{script} failed");
    String::from_utf8_lossy(&done.stdout).trim().to_owned()
}

/// Runs a bash script through `tests/lab/host`: in an empty folder, with a /dev/shm of its own.
pub fn host(script: &str) -> Output {
    let mut command = Command::new("timeout");
    command.args(["-k", "5", "180"]).arg(root().join("tests/lab/host")).arg(script).stdin(Stdio::null());
    command.env_clear().env("PATH", "/usr/bin:/bin:/usr/sbin:/sbin").env("CARGO_TARGET_DIR", &*BUILT);
    let done = command.output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Output {
        script: script.into(),
        status: done.status.code().unwrap_or(-1),
        stdout: text(&done.stdout),
        stderr: text(&done.stderr),
    }
}
