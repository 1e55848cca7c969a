//! What passes between the shim and the *helper*: the run of the `qpguard` executable that decides
//! for a rank when its MPI library starts.
//!
//! The helper prints items. Each is a letter, some bytes, and a NUL.

/// The helper's first arguments. The number is that of this format, so that an executable of
/// another release refuses them.
pub const COMMAND: [&str; 2] = ["hook", "start-1"];
/// Those with which a scheduler's hook asks what to give a task. The reply has the same format.
pub const TASK_COMMAND: [&str; 2] = ["hook", "task-1"];
/// Those with which the shim asks for the cure of a failure. The reply is one line, or nothing.
pub const CURE_COMMAND: [&str; 2] = ["hook", "cure-1"];
/// The helper gives up on that after so long.
pub const LONGEST_SEARCH: std::time::Duration = std::time::Duration::from_secs(2);

/// Those with which the shim tells of an `Event` in a job that it records. The reply is what to add
/// to the job's summary.
pub const RECORD_COMMAND: [&str; 2] = ["hook", "record-1"];

/// The status of a rank that qpguard stops. It is that of `env` for a failure of its own.
pub const STOPPED: u8 = 125;
/// What a rank says that may be part of an agreement. The cause follows.
pub const LOST: &str = "this rank stops, since it cannot learn what the job's ranks agreed";

/// What the program is starting.
#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    Mpi,
    /// The tools interface, after which Open MPI no longer reads its parameters.
    MpiTools,
    /// PSM's own start, which a library may call before MPI's, or without it.
    Psm,
}

impl Moment {
    pub fn name(self) -> &'static str {
        match self {
            Self::Mpi => "mpi",
            Self::MpiTools => "mpi-tools",
            Self::Psm => "psm",
        }
    }
}

impl std::str::FromStr for Moment {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let mut all = [Self::Mpi, Self::MpiTools, Self::Psm].into_iter();
        all.find(|moment| moment.name() == name)
            .ok_or("no such moment")
    }
}

/// What has happened to a job on this node.
#[derive(Clone, Copy, PartialEq)]
pub enum Event {
    /// It has started MPI, or has first used an adapter.
    Start,
    Failure,
    /// Its last process is exiting.
    End,
}

impl Event {
    pub fn name(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Failure => "failure",
            Self::End => "end",
        }
    }
}

impl std::str::FromStr for Event {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let mut all = [Self::Start, Self::Failure, Self::End].into_iter();
        all.find(|event| event.name() == name)
            .ok_or("no such event")
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Item<'a> {
    /// The rank must not go on without a whole reply. Another helper can resume from this memory.
    Bound(&'a [u8]),
    /// It is no longer bound.
    Free,
    /// As `NAME=VALUE`.
    Set(&'a [u8]),
    Unset(&'a [u8]),
    RaiseMemlock,
    /// The job must not start, and the helper has said why.
    Stop,
    /// The reply is whole.
    End,
}

impl<'a> Item<'a> {
    pub fn write(self, output: &mut Vec<u8>) {
        let (letter, content): (u8, &[u8]) = match self {
            Self::Bound(memory) => (b'B', memory),
            Self::Free => (b'F', b""),
            Self::Set(assignment) => (b'S', assignment),
            Self::Unset(name) => (b'U', name),
            Self::RaiseMemlock => (b'M', b""),
            Self::Stop => (b'X', b""),
            Self::End => (b'E', b""),
        };
        output.push(letter);
        output.extend_from_slice(content);
        output.push(0);
    }

    /// Leaves out an item that was cut short.
    pub fn read_all(output: &'a [u8]) -> Vec<Self> {
        output
            .split_inclusive(|byte| *byte == 0)
            .filter_map(Self::read)
            .collect()
    }

    fn read(bytes: &'a [u8]) -> Option<Self> {
        let (letter, content) = bytes.strip_suffix(b"\0")?.split_first()?;
        match letter {
            b'B' => Some(Self::Bound(content)),
            b'F' => Some(Self::Free),
            b'S' => Some(Self::Set(content)),
            b'U' => Some(Self::Unset(content)),
            b'M' => Some(Self::RaiseMemlock),
            b'X' => Some(Self::Stop),
            b'E' => Some(Self::End),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_that_is_cut_short_gives_only_its_whole_items() {
        let items = [
            Item::Bound(b"{}"),
            Item::Set(b"A=1\n2"),
            Item::Unset(b"B"),
            Item::End,
        ];
        let mut output = Vec::new();
        for item in items {
            item.write(&mut output);
        }
        assert_eq!(Item::read_all(&output), items);
        assert_eq!(Item::read_all(output.split_at(8).0), [Item::Bound(b"{}")]);
    }
}
