//! A launch's files on the storage that all nodes share.
//!
//! | Name | Is |
//! |---|---|
//! | `CALL.answers/` | The call. It holds a file for each answer. |
//! | `CALL.closed` | An empty file, which stands for the verdict "closed". |
//! | `CALL.verdict` | A link to that file, or to one that holds an agreement. |
//!
//! A file gets its name by `link` once it is whole. That is atomic and never replaces, on NFS too.
//! An NFS client remembers that a name was absent until the folder is opened again, so a look
//! always opens the folder.

use crate::protocol::CallStatus;
use crate::terms::{Answer, Call, Group, Verdict};
use qpguard_host::folder::{self, own_uid};
use rustix::fs::Access;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The number is that of the format.
const PREFIX: &str = ".qpguard-rendezvous-1-";
const ABANDONED_AFTER: Duration = Duration::from_hours(24);

#[derive(Clone)]
pub struct SharedFolder {
    /// The folder that the user or the default names.
    pub base: PathBuf,
    path: PathBuf,
}

impl SharedFolder {
    /// In the first of `places` to which we can write. The error is that of the first.
    pub fn find(places: &[PathBuf], launch: u64) -> io::Result<Self> {
        let mut first_error = None;
        for base in places {
            match make_writable(base) {
                Ok(()) => {
                    let name = format!("{PREFIX}{}-{launch:016x}", own_uid());
                    return Ok(Self {
                        base: base.clone(),
                        path: base.join(name),
                    });
                }
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(first_error.unwrap_or(ErrorKind::NotFound.into()))
    }

    fn file(&self, call: Call, kind: &str) -> PathBuf {
        self.path.join(format!("{call:x}.{kind}"))
    }

    fn answer_file(&self, call: Call, answer: Answer) -> PathBuf {
        self.file(call, "answers").join(format!("{answer:x}"))
    }

    pub fn open_calls(&self) -> io::Result<Vec<Call>> {
        File::open(&self.base)?;
        let names = match names_in(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            result => result?,
        };
        let mut calls = Vec::new();
        for name in &names {
            if let Some(call) = name.strip_suffix(".answers")
                && !names.contains(&format!("{call}.verdict"))
            {
                calls.extend(Call::from_str_radix(call, 16).ok());
            }
        }
        Ok(calls)
    }

    pub fn open_call(&self, call: Call) -> io::Result<()> {
        folder::create_private(&self.path)?;
        self.check_private()?;
        // A disk with no room for this has none for an answer.
        let opened = self.try_space(call).and_then(|()| {
            self.post(call, &self.file(call, "closed"), b"")?;
            fs::create_dir(self.file(call, "answers"))
        });
        if opened.is_err() {
            self.remove_call(call);
        }
        opened
    }

    fn try_space(&self, call: Call) -> io::Result<()> {
        let draft = self.file(call, "draft");
        let written = write_whole(&draft, b"\n");
        let _ = fs::remove_file(draft);
        written
    }

    /// Anyone who can write to the base may have made this name first.
    fn check_private(&self) -> io::Result<()> {
        if !folder::is_private(&fs::symlink_metadata(&self.path)?) {
            return Err(io::Error::other("our folder there is not ours alone"));
        }
        Ok(())
    }

    pub fn try_writing(&self, call: Call, unique: u64) -> io::Result<()> {
        self.check_private()?;
        let probe = self.file(unique, "draft");
        link(&self.file(call, "closed"), &probe)?;
        fs::remove_file(probe)
    }

    pub fn post_answer(&self, call: Call, answer: Answer, groups: &[Group]) -> io::Result<()> {
        self.post(
            answer,
            &self.answer_file(call, answer),
            &serde_json::to_vec(groups)?,
        )
    }

    /// None if the call has gone.
    pub fn answers(&self, call: Call) -> io::Result<Option<Vec<Answer>>> {
        let names = match names_in(&self.file(call, "answers")) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            result => result?,
        };
        Ok(Some(
            names
                .iter()
                .filter_map(|name| Answer::from_str_radix(name, 16).ok())
                .collect(),
        ))
    }

    pub fn read_answer(&self, call: Call, answer: Answer) -> io::Result<Vec<Group>> {
        Ok(serde_json::from_slice(&fs::read(
            self.answer_file(call, answer),
        )?)?)
    }

    /// For a call that has not gone.
    pub fn status(&self, call: Call) -> io::Result<CallStatus> {
        File::open(&self.path)?;
        match fs::read(self.file(call, "verdict")) {
            Ok(content) if content.is_empty() => Ok(CallStatus::Ended(Verdict::Closed)),
            Ok(content) => Ok(CallStatus::Ended(serde_json::from_slice(&content)?)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(CallStatus::Open),
            Err(error) => Err(error),
        }
    }

    pub fn post_verdict(&self, call: Call, verdict: &Verdict, unique: u64) -> io::Result<()> {
        let name = self.file(call, "verdict");
        if *verdict == Verdict::Closed {
            return link(&self.file(call, "closed"), &name);
        }
        self.post(unique, &name, &serde_json::to_vec(verdict)?)
    }

    pub fn remove_answer(&self, call: Call, answer: Answer) -> io::Result<()> {
        fs::remove_file(self.answer_file(call, answer))
    }

    /// Fails while the call has an answer.
    pub fn seal(&self, call: Call) -> io::Result<()> {
        fs::remove_dir(self.file(call, "answers"))
    }

    /// In this order, so that nobody can close the call again. The folder stays if it has another.
    pub fn remove_call(&self, call: Call) {
        let _ = fs::remove_file(self.file(call, "closed"));
        let _ = fs::remove_file(self.file(call, "verdict"));
        let _ = fs::remove_dir(&self.path);
    }

    /// Whether we are the first to claim the right to say that no call came.
    pub fn claim_report(&self) -> bool {
        folder::create_private(&self.path).is_ok()
            && fs::create_dir(self.path.join("reported")).is_ok()
    }

    /// Whether the folder is on a kind of file system that a node usually has to itself.
    pub fn seems_local(&self) -> bool {
        const EXT: u64 = 0xef53;
        const XFS: u64 = 0x5846_5342;
        const BTRFS: u64 = 0x9123_683e;
        const TMPFS: u64 = 0x0102_1994;
        const OVERLAY: u64 = 0x794c_7630;
        let kind = rustix::fs::statfs(&self.base).map(|found| found.f_type as u64);
        kind.is_ok_and(|kind| [EXT, XFS, BTRFS, TMPFS, OVERLAY].contains(&kind))
    }

    /// Removes what this user's launches left behind when they were killed.
    pub fn sweep(&self) -> io::Result<()> {
        let prefix = format!("{PREFIX}{}-", own_uid());
        for name in names_in(&self.base)? {
            let path = self.base.join(&name);
            if name.starts_with(&prefix) && is_abandoned(&path) {
                let _ = fs::remove_dir_all(path);
            }
        }
        Ok(())
    }

    fn post(&self, unique: u64, name: &Path, content: &[u8]) -> io::Result<()> {
        let draft = self.file(unique, "draft");
        let posted = write_whole(&draft, content).and_then(|()| link(&draft, name));
        let _ = fs::remove_file(draft);
        posted
    }
}

fn make_writable(base: &Path) -> io::Result<()> {
    match rustix::fs::access(base, Access::READ_OK | Access::WRITE_OK | Access::EXEC_OK) {
        Err(rustix::io::Errno::NOENT) => {}
        result => return Ok(result?),
    }
    // Root must not make a folder in a user's home, as it would under `sudo`.
    let existing = base.ancestors().find_map(|folder| folder.metadata().ok());
    if own_uid() == 0 && existing.is_some_and(|found| found.uid() != 0) {
        return Err(ErrorKind::PermissionDenied.into());
    }
    DirBuilder::new().recursive(true).mode(0o700).create(base)
}

fn is_abandoned(path: &Path) -> bool {
    let Ok(found) = fs::symlink_metadata(path) else {
        return false;
    };
    let age = found.modified().ok().and_then(|time| time.elapsed().ok());
    found.is_dir() && found.uid() == own_uid() && age.is_some_and(|age| age > ABANDONED_AFTER)
}

fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in folder.read_dir()? {
        names.push(entry?.file_name().to_string_lossy().into_owned());
    }
    Ok(names)
}

fn write_whole(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut file = File::create_new(path)?;
    file.write_all(content)?;
    // NFS reports a full disk only here.
    file.sync_data()
}

/// That the name is taken is no failure. NFS may say so of our own link, if it had to ask twice.
fn link(file: &Path, name: &Path) -> io::Result<()> {
    match fs::hard_link(file, name) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        result => result,
    }
}
