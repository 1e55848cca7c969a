//! A user's private, node-local folder for ledgers, caches and notes. All of it is disposable.

use crate::causes::Cause;
use crate::identity::{self, Identity};
use crate::process::Process;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::{self, DirBuilder};
use std::io::{ErrorKind, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub const SHARED_MEMORY: &str = "/dev/shm";
pub const PREFIX: &str = "qpguard-";
const NOTE: &str = ".v1.note";
const RECORD: &str = ".v1.record";
const JOB_FILE: &str = "file";
/// A note outlives its daemon this long, in case we cannot see that daemon from our pid namespace.
const GRACE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

pub enum Note {
    Ours,
    /// Another rank was first, and wrote this.
    Theirs(String),
    Unwritable,
}

impl Folder {
    pub fn open() -> Option<Self> {
        Self::open_in(Path::new(SHARED_MEMORY))
    }

    /// None unless the folder is a real one that we alone can enter: anyone may have made this name first.
    pub fn open_in(parent: &Path) -> Option<Self> {
        let user = rustix::process::geteuid().as_raw();
        let path = parent.join(format!("{PREFIX}{user}"));
        let found = fs::symlink_metadata(&path).or_else(|_| {
            let _ = DirBuilder::new().mode(0o700).create(&path);
            fs::symlink_metadata(&path)
        });
        found
            .is_ok_and(|found| found.is_dir() && found.uid() == user && found.mode() & 0o077 == 0)
            .then_some(Self(path))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn files_ending(&self, suffix: &str) -> Vec<PathBuf> {
        let entries = self.0.read_dir().into_iter().flatten().flatten();
        entries
            .filter(|entry| {
                entry
                    .file_name()
                    .as_encoded_bytes()
                    .ends_with(suffix.as_bytes())
            })
            .map(|entry| entry.path())
            .collect()
    }

    fn note_path(&self, job: &str, topic: &str) -> PathBuf {
        self.path(&format!("{job}.{topic}{NOTE}"))
    }

    pub fn note(&self, job: &str, topic: &str) -> Option<String> {
        read_note(&self.note_path(job, topic)).map(|(_, _, content)| content)
    }

    /// The first rank of a job to write on a topic wins. A note is a symbolic link: that is made whole in
    /// one step, needs no lock and no descriptor, and takes no room on a full tmpfs.
    pub fn write_note(&self, job: &str, topic: &str, content: &str) -> Note {
        if let Some(theirs) = self.note(job, topic) {
            return Note::Theirs(theirs);
        }
        // Before the write: its winner may be killed as soon as another rank sees the note.
        self.sweep_notes(None);
        let (pid, started) =
            identity::daemon().map_or((0, 0), |daemon| (daemon.pid, daemon.started));
        match std::os::unix::fs::symlink(
            format!("{pid} {started} {content}"),
            self.note_path(job, topic),
        ) {
            Ok(()) => Note::Ours,
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                self.note(job, topic).map_or(Note::Unwritable, Note::Theirs)
            }
            Err(_) => Note::Unwritable,
        }
    }

    /// Whether we are the job's first process on this node to get to a topic. If it cannot be noted, we are.
    pub fn is_first(&self, job: &str, topic: &str) -> bool {
        !matches!(self.write_note(job, topic, ""), Note::Theirs(_))
    }

    /// A name for a file of the job's own, which goes when its notes do.
    pub fn job_file(&self, job: &str, topic: &str) -> PathBuf {
        self.write_note(job, topic, "");
        self.note_path(job, topic).with_extension(JOB_FILE)
    }

    /// 0 for the first caller in a job's queue, 1 for the next, and so on.
    pub fn ticket(&self, job: &str, queue: &str) -> Option<u64> {
        append(&self.note_path(job, queue), ".")?
            .stream_position()
            .ok()?
            .checked_sub(1)
    }

    /// Counts a failure whose message was printed. A counter is a file with a byte for each, since an append
    /// needs no lock.
    pub fn count_failure(&self, identity: &Identity, cause: Cause, message: &str) {
        append(&self.path(&failures_name(cause)), ".");
        if let Some(batch_job) = identity.batch_job.filter(|_| identity.is_recorded) {
            self.record(
                batch_job,
                message
                    .lines()
                    .next()
                    .unwrap_or_default()
                    .trim_start_matches("qpguard: "),
            );
            self.trim_records();
        }
    }

    /// Keeps a line for a batch job's epilog. Call `trim_records` after the last.
    pub fn record(&self, batch_job: u64, line: &str) {
        append(
            &self.path(&format!("{batch_job}{RECORD}")),
            &format!("{line}\n"),
        );
    }

    /// In case no epilog ever comes.
    pub fn trim_records(&self) {
        const MOST_RECORDS: usize = 256;
        self.keep_newest(RECORD, MOST_RECORDS);
    }

    /// Returns a batch job's record, and removes it and the notes of the job's ended launches.
    pub fn close_batch_job(&self, batch_job: u64) -> String {
        let path = self.path(&format!("{batch_job}{RECORD}"));
        let record = crate::text::read(&path).unwrap_or_default();
        let _ = fs::remove_file(path);
        self.sweep_notes(Some(&format!("{batch_job}-")));
        record
    }

    pub fn keep_newest(&self, suffix: &str, most: usize) {
        let files = self.files_ending(suffix);
        if files.len() <= most {
            return;
        }
        let last_use =
            |path: &PathBuf| fs::metadata(path).map_or(0, |found| found.atime().max(found.mtime()));
        // A heap, since sorting would add 5 KiB of code to the shim.
        let mut oldest_first: BinaryHeap<_> = files
            .into_iter()
            .map(|path| Reverse((last_use(&path), path)))
            .collect();
        while oldest_first.len() > most
            && let Some(Reverse((_, oldest))) = oldest_first.pop()
        {
            let _ = fs::remove_file(oldest);
        }
    }

    /// Removes the notes of jobs whose daemon has ended: after a grace, or at once if their name has this prefix.
    fn sweep_notes(&self, ended: Option<&str>) {
        for path in self.files_ending(NOTE) {
            let age = fs::symlink_metadata(&path)
                .and_then(|found| found.modified())
                .ok()
                .and_then(|time| time.elapsed().ok());
            let lives = |(pid, started, _)| {
                Process::read(pid).is_some_and(|daemon| daemon.started == started)
            };
            let is_ours = ended.zip(path.file_name()).is_some_and(|(prefix, name)| {
                name.as_encoded_bytes().starts_with(prefix.as_bytes())
            });
            if (is_ours || age.is_some_and(|age| age > GRACE))
                && !read_note(&path).is_some_and(lives)
            {
                let _ = fs::remove_file(path.with_extension(JOB_FILE));
                let _ = fs::remove_file(path);
            }
        }
    }
}

fn append(path: &Path, text: &str) -> Option<fs::File> {
    let mut file = fs::File::options()
        .append(true)
        .create(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOFOLLOW)
        .open(path)
        .ok()?;
    crate::sys::shielded(&[libc::SIGXFSZ, libc::SIGPIPE], || {
        file.write_all(text.as_bytes())
    })
    .ok()?;
    Some(file)
}

pub fn failures_name(cause: Cause) -> String {
    format!("{}.v1.failures", cause.id())
}

fn read_note(path: &Path) -> Option<(u32, u64, String)> {
    let target = fs::read_link(path).ok()?;
    let mut fields = target.to_str()?.splitn(3, ' ');
    Some((
        fields.next()?.parse().ok()?,
        fields.next()?.parse().ok()?,
        fields.next()?.to_owned(),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};
    use std::os::unix::fs::{PermissionsExt, symlink};

    #[test]
    fn a_folder_that_others_can_enter_or_a_link_is_refused() {
        let parent = tempfile::tempdir().unwrap();
        let path = Folder::open_in(parent.path()).unwrap().0;
        fs::set_permissions(&path, fs::Permissions::from_mode(0o777)).unwrap();
        assert!(Folder::open_in(parent.path()).is_none());
        fs::set_permissions(&path, fs::Permissions::from_mode(0o700)).unwrap();
        fs::rename(&path, parent.path().join("elsewhere")).unwrap();
        symlink("elsewhere", &path).unwrap();
        assert!(Folder::open_in(parent.path()).is_none());
    }

    #[test]
    fn the_first_note_wins_and_only_old_notes_of_ended_jobs_are_swept() {
        let parent = tempfile::tempdir().unwrap();
        let folder = Folder::open_in(parent.path()).unwrap();
        assert!(matches!(
            folder.write_note("live", "topic", "first one"),
            Note::Ours
        ));
        assert!(
            matches!(folder.write_note("live", "topic", "second"), Note::Theirs(text) if text == "first one")
        );
        for job in ["ended", "just-ended"] {
            symlink("1 99999999999 text", folder.note_path(job, "topic")).unwrap();
        }
        let long_ago = Timespec {
            tv_sec: 1,
            tv_nsec: 0,
        };
        let times = Timestamps {
            last_access: long_ago,
            last_modification: long_ago,
        };
        for job in ["live", "ended"] {
            rustix::fs::utimensat(
                CWD,
                folder.note_path(job, "topic"),
                &times,
                AtFlags::SYMLINK_NOFOLLOW,
            )
            .unwrap();
        }
        folder.sweep_notes(None);
        assert_eq!(
            ["live", "ended", "just-ended"].map(|job| folder.note(job, "topic").is_some()),
            [true, false, true]
        );
    }
}
