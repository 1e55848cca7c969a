//! Answers that one rank works out and the node's other ranks reuse.
//!
//! An entry is checked on every use, against its own checksum and against the files that it came from: a node
//! with a stale answer would disagree with the others. A failure is never stored, since it may be one job's alone.
//! Any fault here costs time only.

use crate::helper::PATIENCE;
use once_cell::sync::Lazy;
use qpguard_node::folder::Folder;
use qpguard_node::{sys, text};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const SUFFIX: &str = ".cache";
const PUBLISHED: &str = "/run/qpguard";
const MOST_ENTRIES: usize = 256;
/// Part of each key, so that two builds on one node never read each other's entries.
const BUILD: &str = concat!(env!("CARGO_PKG_VERSION"), " ", env!("BUILD_FINGERPRINT"));

pub static FOLDER: Lazy<Option<Folder>> = Lazy::new(Folder::open);

#[derive(Deserialize, Serialize)]
pub struct Answer<T> {
    pub value: T,
    /// The value is stale once any of these appears, changes or goes.
    pub sources: Vec<Source>,
}

#[derive(Deserialize, Serialize)]
pub struct Source(PathBuf, u64);

impl Source {
    /// Call this before reading the file, so that a change in between is noticed.
    pub fn watch(path: &Path) -> Self {
        let stamp = |found: fs::Metadata| {
            [
                found.ino(),
                found.size(),
                found.ctime() as u64,
                found.ctime_nsec() as u64,
            ]
        };
        let stamp = fs::metadata(path).map(stamp).unwrap_or_default();
        Self(
            path.to_owned(),
            text::fingerprint(stamp.map(u64::to_ne_bytes).as_flattened()),
        )
    }
}

/// The cached value for `key`. Of the ranks that miss it together, one computes and the others wait.
pub fn get<T: Serialize + DeserializeOwned, Failure>(
    topic: &str,
    key: &str,
    compute: impl FnOnce() -> Result<Answer<T>, Failure>,
) -> Result<T, Failure> {
    match &*FOLDER {
        Some(folder) => get_in(folder, &name(topic, key), compute),
        None => Ok(compute()?.value),
    }
}

/// Replaces an entry.
pub fn put<T: Serialize>(topic: &str, key: &str, answer: &Answer<T>) {
    if let Some(folder) = &*FOLDER {
        store(folder, &name(topic, key), answer);
    }
}

/// Lets one rank of the node go ahead with some work, and holds the others back until it drops the result.
pub fn wait_for_turn(work: &str) -> Option<File> {
    lock_or_wait(&FOLDER.as_ref()?.path(&name(work, "")))
}

fn name(topic: &str, key: &str) -> String {
    format!(
        "{topic}-{:016x}{SUFFIX}",
        text::fingerprint(format!("{BUILD} {key}").as_bytes())
    )
}

/// An entry that root has published for all users.
pub fn published<T: DeserializeOwned>(topic: &str, key: &str) -> Option<T> {
    load(&Path::new(PUBLISHED).join(name(topic, key)))
}

/// Copies our entry to where all users find it. Only root can.
pub fn publish(topic: &str, key: &str) -> Option<()> {
    let (folder, name) = (Path::new(PUBLISHED), name(topic, key));
    let draft = folder.join(format!("draft-{}", std::process::id()));
    fs::create_dir_all(folder)
        .and_then(|()| fs::set_permissions(folder, fs::Permissions::from_mode(0o755)))
        .ok()?;
    fs::write(&draft, text::read(FOLDER.as_ref()?.path(&name))?).ok()?;
    fs::set_permissions(&draft, fs::Permissions::from_mode(0o644))
        .and_then(|()| fs::rename(&draft, folder.join(name)))
        .ok()
}

fn get_in<T: Serialize + DeserializeOwned, Failure>(
    folder: &Folder,
    name: &str,
    compute: impl FnOnce() -> Result<Answer<T>, Failure>,
) -> Result<T, Failure> {
    let path = folder.path(name);
    if let Some(value) = load(&path) {
        return Ok(value);
    }
    let _turn = lock_or_wait(&path);
    if let Some(value) = load(&path) {
        return Ok(value);
    }
    let answer = compute()?;
    store(folder, name, &answer);
    Ok(answer.value)
}

/// Returns the lock if it was free. Otherwise waits for its holder and returns none: should the holder have
/// failed, the others then try side by side and not in a queue.
fn lock_or_wait(path: &Path) -> Option<File> {
    let file = File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)
        .ok()?;
    if sys::try_lock(&file, 0, 0) {
        return Some(file);
    }
    // Polled, since a holder that was stopped and not killed would block us for good.
    let started = Instant::now();
    let mut pause = Duration::from_millis(1);
    while sys::is_locked(&file, 0, 0) && started.elapsed() < PATIENCE {
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(64));
    }
    None
}

fn store<T: Serialize>(folder: &Folder, name: &str, answer: &Answer<T>) {
    let Ok(json) = serde_json::to_string(answer) else {
        return;
    };
    let _ = fs::write(
        folder.path(name),
        format!("{:x} {json}", text::fingerprint(json.as_bytes())),
    );
    folder.keep_newest(SUFFIX, MOST_ENTRIES);
}

fn load<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let content = text::read(path)?;
    let (checksum, json) = content.split_once(' ')?;
    let answer: Answer<T> = serde_json::from_str(json).ok()?;
    let is_whole = u64::from_str_radix(checksum, 16) == Ok(text::fingerprint(json.as_bytes()));
    let is_fresh = answer
        .sources
        .iter()
        .all(|source| Source::watch(&source.0).1 == source.1);
    (is_whole && is_fresh).then_some(answer.value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_serves_until_its_source_appears_or_it_is_damaged() {
        let parent = tempfile::tempdir().unwrap();
        let (folder, source) = (
            Folder::open_in(parent.path()).unwrap(),
            parent.path().join("ucx.conf"),
        );
        let get = |value: u32| {
            get_in(&folder, "test", || {
                Ok::<_, ()>(Answer {
                    value,
                    sources: vec![Source::watch(&source)],
                })
            })
            .unwrap()
        };
        assert_eq!((get(1), get(2)), (1, 1));
        fs::write(&source, "").unwrap();
        assert_eq!((get(3), get(4)), (3, 3));
        let entry = folder.path("test");
        fs::write(
            &entry,
            fs::read_to_string(&entry)
                .unwrap()
                .replace("\"value\":3", "\"value\":9"),
        )
        .unwrap();
        assert_eq!(get(5), 5);
    }

    #[test]
    fn a_failure_is_not_remembered() {
        let parent = tempfile::tempdir().unwrap();
        let folder = Folder::open_in(parent.path()).unwrap();
        assert_eq!(
            get_in::<u32, _>(&folder, "test", || Err("too many open files")),
            Err("too many open files")
        );
        assert_eq!(
            get_in::<_, ()>(&folder, "test", || Ok(Answer {
                value: 7,
                sources: Vec::new()
            })),
            Ok(7)
        );
    }
}
