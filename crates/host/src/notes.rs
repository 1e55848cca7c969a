//! Notes, with which a job's ranks on one node agree on something, or say it only once.
//!
//! A note is a symbolic link. That is made whole in one step, needs no lock and no descriptor, and
//! takes no room on a full tmpfs. It names the job's daemon, and is swept once that has ended.

use crate::folder::Folder;
use crate::identity;
use crate::process::{self, Process};
use crate::sys::file;
use std::fs;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::time::Duration;

const SUFFIX: &str = ".v1.note";
/// The extension of a file that goes when the note of the same name does.
const JOB_FILE: &str = "file";
/// A note outlives its daemon this long, in case we cannot see that daemon from our pid namespace.
const GRACE: Duration = Duration::from_secs(60);

/// The notes of one job.
#[derive(Clone, Copy)]
pub struct Notes<'a> {
    pub folder: &'a Folder,
    pub job: &'a str,
}

/// Who wrote a topic's note.
#[derive(Debug)]
pub enum Author {
    Us,
    AnotherRank { content: String },
}

impl Notes<'_> {
    fn path(self, topic: &str) -> PathBuf {
        self.folder.path(&format!("{}.{topic}{SUFFIX}", self.job))
    }

    pub fn read(self, topic: &str) -> Option<String> {
        Some(Note::read(&self.path(topic))?.content)
    }

    /// The first rank to write on a topic wins.
    pub fn write(self, topic: &str, content: &str) -> io::Result<Author> {
        if let Some(content) = self.read(topic) {
            return Ok(Author::AnotherRank { content });
        }
        // Before the write: its winner may be killed as soon as another rank sees the note.
        sweep(self.folder, None);
        let (pid, started) =
            process::daemon().map_or((0, 0), |daemon| (daemon.pid, daemon.started));
        let target = format!("{pid} {started} {content}");
        let Err(error) = std::os::unix::fs::symlink(target, self.path(topic)) else {
            return Ok(Author::Us);
        };
        if let Some(content) = self.read(topic) {
            return Ok(Author::AnotherRank { content });
        }
        log::debug!("the note on {topic} cannot be written: {error}");
        Err(error)
    }

    /// Whether we are the job's first process here to get to a topic. If it cannot be noted, we
    /// are.
    pub fn is_first(self, topic: &str) -> bool {
        !matches!(self.write(topic, ""), Ok(Author::AnotherRank { .. }))
    }

    /// A name for a file of the job's own, which goes when its notes do.
    pub fn job_file(self, topic: &str) -> PathBuf {
        let _ = self.write(topic, "");
        self.path(topic).with_extension(JOB_FILE)
    }

    /// 0 for the first caller in a queue, 1 for the next, and so on.
    pub fn take_ticket(self, queue: &str) -> io::Result<u64> {
        let mut counter = file::append(&self.path(queue), ".")?;
        Ok(counter.stream_position()?.saturating_sub(1))
    }
}

struct Note {
    daemon_pid: u32,
    daemon_started: u64,
    content: String,
}

impl Note {
    fn read(path: &Path) -> Option<Self> {
        let target = fs::read_link(path).ok()?;
        let mut fields = target.to_str()?.splitn(3, ' ');
        Some(Self {
            daemon_pid: fields.next()?.parse().ok()?,
            daemon_started: fields.next()?.parse().ok()?,
            content: fields.next()?.to_owned(),
        })
    }

    fn daemon_lives(&self) -> bool {
        Process::read(self.daemon_pid).is_some_and(|daemon| daemon.started == self.daemon_started)
    }
}

/// Removes the notes of jobs whose daemon has ended: after a grace, or at once if they belong to a
/// batch job that has ended too.
pub fn sweep(folder: &Folder, ended_batch_job: Option<u64>) {
    let ended_prefix = ended_batch_job.map(identity::batch_job_prefix);
    for path in folder.files_ending(SUFFIX) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let has_ended = ended_prefix
            .as_ref()
            .is_some_and(|prefix| name.starts_with(prefix));
        if !has_ended && age(&path).is_none_or(|age| age <= GRACE) {
            continue;
        }
        if Note::read(&path).is_some_and(|note| note.daemon_lives()) {
            continue;
        }
        let _ = fs::remove_file(path.with_extension(JOB_FILE));
        let _ = fs::remove_file(path);
    }
}

fn age(path: &Path) -> Option<Duration> {
    fs::symlink_metadata(path)
        .ok()?
        .modified()
        .ok()?
        .elapsed()
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};
    use std::assert_matches;

    #[test]
    fn the_first_note_wins_and_only_old_notes_of_ended_jobs_are_swept() {
        let parent = tempfile::tempdir().unwrap();
        let folder = &Folder::open_in(parent.path()).unwrap();
        let notes = |job| Notes { folder, job };
        assert_matches!(notes("live").write("topic", "first one"), Ok(Author::Us));
        let second = notes("live").write("topic", "second");
        assert_matches!(second, Ok(Author::AnotherRank { content }) if content == "first one");

        for job in ["ended", "just-ended"] {
            std::os::unix::fs::symlink("1 99999999999 text", notes(job).path("topic")).unwrap();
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
                notes(job).path("topic"),
                &times,
                AtFlags::SYMLINK_NOFOLLOW,
            )
            .unwrap();
        }
        sweep(folder, None);
        let are_left =
            ["live", "ended", "just-ended"].map(|job| notes(job).read("topic").is_some());
        assert_eq!(are_left, [true, false, true]);
    }
}
