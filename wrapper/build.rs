//! Builds the shim, which the executable carries: `cargo install` installs nothing but executables.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-env-changed=QPGUARD_PREBUILT_SHIM");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let shim = match env::var("QPGUARD_PREBUILT_SHIM") {
        Ok(path) => {
            println!("cargo::rerun-if-changed={path}");
            path.into()
        }
        Err(_) => build(&out),
    };
    let bytes = fs::read(&shim).expect("the shim is readable");
    fs::write(out.join("libqpguard.so"), &bytes).expect("OUT_DIR is writable");

    // Names this build's files on a node: the unpacked shim, and the caches that `detect` and `node` fill.
    let mut hasher = DefaultHasher::new();
    hasher.write(&bytes);
    println!("cargo::rerun-if-changed=src");
    hash_sources(Path::new("src"), &mut hasher);
    println!(
        "cargo::rustc-env=BUILD_FINGERPRINT={:016x}",
        hasher.finish()
    );
}

fn hash_sources(path: &Path, hasher: &mut DefaultHasher) {
    match fs::read_dir(path) {
        Ok(entries) => {
            let sorted: BTreeSet<_> = entries.flatten().map(|entry| entry.path()).collect();
            sorted.iter().for_each(|entry| hash_sources(entry, hasher));
        }
        Err(_) => hasher.write(&fs::read(path).unwrap_or_default()),
    }
}

fn build(out: &Path) -> PathBuf {
    for source in ["../shim", "../node", "../Cargo.toml", "../Cargo.lock"] {
        println!("cargo::rerun-if-changed={source}");
    }
    let target = env::var("TARGET").expect("cargo sets TARGET");
    // OUT_DIR is PROFILE/build/PACKAGE/out. A folder beside the profiles serves them all with one build.
    let folder = out
        .ancestors()
        .nth(4)
        .expect("OUT_DIR is inside the target folder")
        .join("carried-shim");
    let status = Command::new(env::var_os("CARGO").expect("cargo sets CARGO"))
        .args([
            "build",
            "--release",
            "--locked",
            "--package",
            "qpguard-shim",
            "--target",
            &target,
            "--target-dir",
        ])
        .arg(&folder)
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        .env_remove("RUSTC_WORKSPACE_WRAPPER") // clippy
        .status();
    assert!(
        status.expect("cargo runs").success(),
        "the shim did not build"
    );
    folder.join(target).join("release/libqpguard.so")
}
