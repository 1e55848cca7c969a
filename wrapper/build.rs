//! Builds the shim, so that the executable can carry a copy.
//!
//! `cargo install` installs nothing but executables, and Cargo cannot yet make one crate depend on
//! another's shared library. So this runs Cargo a second time, inside OUT_DIR. A package build has
//! the shim already, and names it in QPGUARD_PREBUILT_SHIM.

use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-env-changed=QPGUARD_PREBUILT_SHIM");
    // At a fixed address it has nothing to relocate, which shortens every rank's start.
    println!("cargo::rustc-link-arg-bins=-no-pie");
    let out = PathBuf::from(from_cargo("OUT_DIR"));
    let shim = match env::var("QPGUARD_PREBUILT_SHIM") {
        Ok(path) => {
            println!("cargo::rerun-if-changed={path}");
            PathBuf::from(path)
        }
        Err(_) => build_shim(&out.join("target")),
    };
    let bytes = fs::read(&shim).expect("the shim is readable");
    fs::write(out.join("libqpguard.so"), &bytes).expect("OUT_DIR is writable");

    // This names the unpacked copy, so that two builds never share one.
    let mut hasher = DefaultHasher::new();
    hasher.write(&bytes);
    println!("cargo::rustc-env=SHIM_FINGERPRINT={:016x}", hasher.finish());
}

fn build_shim(folder: &Path) -> PathBuf {
    for source in ["../shim", "../crates", "../Cargo.toml", "../Cargo.lock"] {
        println!("cargo::rerun-if-changed={source}");
    }
    let target = from_cargo("TARGET");
    let profile = from_cargo("PROFILE");
    let mut cargo = Command::new(from_cargo("CARGO"));
    cargo.args([
        "build",
        "--locked",
        "--package",
        "qpguard-shim",
        "--target",
        &target,
    ]);
    if profile == "release" {
        cargo.arg("--release");
    }
    cargo
        .env("CARGO_TARGET_DIR", folder)
        .env("CARGO_BUILD_BUILD_DIR", folder);
    // Under `cargo clippy` this names the linter.
    cargo.env_remove("RUSTC_WORKSPACE_WRAPPER");
    assert!(
        cargo.status().expect("cargo runs").success(),
        "the shim did not build"
    );
    folder.join(target).join(profile).join("libqpguard.so")
}

fn from_cargo(variable: &str) -> String {
    env::var(variable).expect("cargo sets this for a build script")
}
