//! Processes, from /proc.

use crate::sys::file;
use qpguard_planner::{launcher, text};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

#[derive(Clone, Debug, PartialEq)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    pub name: String,
    /// Clock ticks since boot.
    pub started: u64,
}

impl Process {
    pub fn read(pid: u32) -> Option<Self> {
        Self::parse(&file::read(format!("/proc/{pid}/stat"))?)
    }

    /// Names this one process, even after its pid is reused.
    pub fn id(&self) -> String {
        format!("{}-{}", self.pid, self.started)
    }

    fn parse(stat: &str) -> Option<Self> {
        // Counted from the field after the name.
        const PARENT: usize = 1;
        const STARTED: usize = 19;
        let (pid, rest) = stat.split_once(" (")?;
        let (name, rest) = rest.rsplit_once(") ")?;
        Some(Self {
            pid: pid.parse().ok()?,
            name: text::printable(name),
            parent: rest.split(' ').nth(PARENT)?.parse().ok()?,
            started: rest.split(' ').nth(STARTED)?.parse().ok()?,
        })
    }
}

/// A process's program and arguments.
pub fn command_line(pid: u32) -> Vec<OsString> {
    let line = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let words = line.trim_suffix(b"\0").split(|byte| *byte == 0);
    words.map(|word| OsStr::from_bytes(word).into()).collect()
}

/// The pids that we can see.
pub fn all_pids() -> Vec<u32> {
    let Ok(entries) = std::fs::read_dir("/proc") else {
        return Vec::new();
    };
    entries
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}

/// This process's parent, its parent, and so on.
pub fn ancestors() -> impl Iterator<Item = Process> {
    const DEEPEST: usize = 32;
    let parent = Process::read(std::os::unix::process::parent_id());
    std::iter::successors(parent, |child| Process::read(child.parent)).take(DEEPEST)
}

/// The launcher's process that started this node's ranks, even if a script stands in between.
pub fn known_daemon() -> Option<Process> {
    ancestors().find(|process| launcher::is_daemon(&process.name))
}

/// That, or the parent if we know none of our ancestors.
pub fn daemon() -> Option<Process> {
    known_daemon().or_else(|| ancestors().next())
}

/// 0 if the group's leader is outside our pid namespace, which rustix's type for this cannot hold.
#[allow(unsafe_code)]
pub fn group() -> libc::pid_t {
    // SAFETY: takes no argument and cannot fail.
    unsafe { libc::getpgrp() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_hold_spaces_and_brackets() {
        let stat = "7 (a) b) S 3 7 7 0 -1 4194304 1 0 0 0 0 0 0 0 20 0 1 0 4242 5 6";
        assert_eq!(
            Process::parse(stat),
            Some(Process {
                pid: 7,
                parent: 3,
                name: "a) b".into(),
                started: 4242
            })
        );
    }
}
