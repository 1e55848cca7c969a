//! Processes, from /proc.

use crate::text;

#[derive(Clone, Debug, PartialEq)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    pub name: String,
    /// Clock ticks since boot. With the pid, it names one process even after the pid is reused.
    pub started: u64,
}

impl Process {
    pub fn read(pid: u32) -> Option<Self> {
        Self::parse(&text::read(format!("/proc/{pid}/stat"))?)
    }

    fn parse(stat: &str) -> Option<Self> {
        let (pid, rest) = stat.split_once(" (")?;
        let (name, rest) = rest.rsplit_once(") ")?;
        let mut fields = rest.split(' ');
        Some(Self {
            pid: pid.parse().ok()?,
            name: text::printable(name),
            parent: fields.nth(1)?.parse().ok()?,
            started: fields.nth(17)?.parse().ok()?,
        })
    }
}

/// The pids that we can see.
pub fn all() -> impl Iterator<Item = u32> {
    std::fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// This process's parent, its parent, and so on.
pub fn ancestors() -> impl Iterator<Item = Process> {
    const DEEPEST: usize = 32;
    let parent = Process::read(std::os::unix::process::parent_id());
    std::iter::successors(parent, |child| Process::read(child.parent)).take(DEEPEST)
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
