//! Answers that one rank works out and the node's other ranks reuse.
//!
//! An entry is checked on every use, against its own checksum and against the files that it came
//! from, since a node with a stale answer would disagree with the others. A failure is never
//! stored, since it may be one job's alone. Any fault here costs time only.

use super::child::PATIENCE;
use qpguard_host::folder::Folder;
use qpguard_host::sys::file;
use qpguard_host::sys::lock::{self, Span};
use qpguard_planner::text;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

const SUFFIX: &str = ".cache";
const PUBLISHED: &str = "/run/qpguard";
const MOST_ENTRIES: usize = 256;

/// Part of each key, so that two builds on one node never read each other's entries.
static BUILD: LazyLock<u64> = LazyLock::new(|| stamp(Path::new("/proc/self/exe")));

/// The user's folder on this node.
pub fn folder() -> Option<&'static Folder> {
    static FOLDER: LazyLock<Option<Folder>> = LazyLock::new(Folder::open);
    FOLDER.as_ref()
}

#[derive(Deserialize, Serialize)]
pub struct Answer<T> {
    pub value: T,
    /// The value is stale once any of these appears, changes or goes.
    pub sources: Vec<Source>,
}

#[derive(Deserialize, Serialize)]
pub struct Source {
    path: PathBuf,
    stamp: u64,
}

impl Source {
    /// Call this before reading the file, so that a change in between is noticed.
    pub fn watch(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            stamp: stamp(path),
        }
    }
}

/// A number that changes whenever the file does.
fn stamp(path: &Path) -> u64 {
    let Ok(found) = rustix::fs::stat(path) else {
        return 0;
    };
    let facts = [
        found.st_ino,
        found.st_size as u64,
        found.st_ctime as u64,
        found.st_ctime_nsec as u64,
    ];
    text::fingerprint(facts.map(u64::to_ne_bytes).as_flattened())
}

/// The cached value for `key`. Of the ranks that miss it together, one computes and the others
/// wait.
pub fn get<T: Serialize + DeserializeOwned, Failure>(
    topic: &str,
    key: &str,
    compute: impl FnOnce() -> Result<Answer<T>, Failure>,
) -> Result<T, Failure> {
    match folder() {
        Some(folder) => get_in(folder, &entry_name(topic, key), compute),
        None => Ok(compute()?.value),
    }
}

/// Replaces an entry.
pub fn put<T: Serialize>(topic: &str, key: &str, answer: &Answer<T>) {
    if let Some(folder) = folder() {
        store(folder, &entry_name(topic, key), answer);
    }
}

/// Lets one rank of the node go ahead with some work, and holds the others back until it drops the
/// result.
pub fn wait_for_turn(work: &str) -> Option<File> {
    lock_or_wait(&folder()?.path(&entry_name(work, "")))
}

/// An entry that root has published for all users.
pub fn published<T: DeserializeOwned>(topic: &str, key: &str) -> Option<T> {
    load(&Path::new(PUBLISHED).join(entry_name(topic, key)))
}

/// Copies our entry to where all users find it. Only root can.
pub fn publish(topic: &str, key: &str) -> io::Result<()> {
    let name = entry_name(topic, key);
    let ours = folder().ok_or(io::ErrorKind::NotFound)?.path(&name);
    let public = Path::new(PUBLISHED);
    fs::create_dir_all(public)?;
    fs::set_permissions(public, Permissions::from_mode(0o755))?;

    let draft = public.join(format!("draft-{}", std::process::id()));
    fs::write(&draft, fs::read(ours)?)?;
    fs::set_permissions(&draft, Permissions::from_mode(0o644))?;
    fs::rename(&draft, public.join(name))
}

fn entry_name(topic: &str, key: &str) -> String {
    let fingerprint = text::fingerprint(format!("{} {key}", *BUILD).as_bytes());
    format!("{topic}-{fingerprint:016x}{SUFFIX}")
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

/// Returns the lock if it was free. Otherwise waits for its holder and returns none: should the
/// holder have failed, the others then try side by side and not in a queue.
fn lock_or_wait(path: &Path) -> Option<File> {
    let file = match lock::open(path) {
        Ok(file) => file,
        Err(error) => {
            log::debug!("{} cannot be locked: {error}", path.display());
            return None;
        }
    };
    if lock::try_lock(&file, Span::WholeFile) {
        return Some(file);
    }
    // Polled, since a holder that was stopped and not killed would block us for good.
    let started = Instant::now();
    let mut pause = Duration::from_millis(1);
    while lock::is_locked(&file, Span::WholeFile) && started.elapsed() < PATIENCE {
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(64));
    }
    None
}

fn store<T: Serialize>(folder: &Folder, name: &str, answer: &Answer<T>) {
    let written = serde_json::to_string(answer)
        .map_err(io::Error::from)
        .and_then(|json| {
            let checksum = text::fingerprint(json.as_bytes());
            fs::write(folder.path(name), format!("{checksum:x} {json}"))
        });
    if let Err(error) = written {
        log::debug!("{name} is not cached: {error}");
    }
    folder.keep_newest(SUFFIX, MOST_ENTRIES);
}

/// None if the entry is absent, damaged or stale.
fn load<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let content = file::read(path)?;
    let (checksum, json) = content.split_once(' ')?;
    if u64::from_str_radix(checksum, 16) != Ok(text::fingerprint(json.as_bytes())) {
        return None;
    }
    let answer: Answer<T> = serde_json::from_str(json).ok()?;
    if answer
        .sources
        .iter()
        .any(|source| stamp(&source.path) != source.stamp)
    {
        return None;
    }
    Some(answer.value)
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
