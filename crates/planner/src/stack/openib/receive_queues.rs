//! The grammar of openib's `receive_queues`, with the checks that the library makes at start-up.

use std::fmt;

const MOST_QUEUES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum QueueKind {
    /// Buffers for each peer.
    PerPeer,
    /// Buffers that all peers share.
    Shared,
    Xrc,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Queue {
    pub kind: QueueKind,
    /// Of one buffer, in bytes.
    pub size: u64,
    /// The most buffers that the queue posts. A per-peer queue's reserve is included.
    pub buffers: u64,
    /// The fields after the size, as written.
    tuning: String,
}

/// What is wrong with one queue.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadQueue {
    #[error("it must start with `P,`, `S,` or `X,`")]
    Kind,
    #[error("it must have from 2 to {0} numbers")]
    Length(usize),
    #[error("`{0}` is not a plain number")]
    Number(String),
    #[error("its size and number of buffers must be above 0")]
    Empty,
    #[error("its number of buffers must be above its low mark")]
    LowMark,
    #[error("its window must be above 0")]
    Window,
    #[error("it starts with more buffers than it has")]
    InitialBuffers,
    #[error("its refill mark is above its number of buffers")]
    RefillMark,
}

/// What is wrong with a whole value.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadQueues {
    #[error("in `{entry}`, {fault}")]
    Entry { entry: String, fault: BadQueue },
    #[error("it has no queue")]
    NoQueue,
    #[error("it has more than {MOST_QUEUES} queues")]
    TooMany,
    #[error("X queues cannot be mixed with P or S")]
    Mixed,
}

impl Queue {
    /// With the library's defaults for everything else.
    pub fn new(kind: QueueKind, size: u64, buffers: u64) -> Self {
        let reserve = if kind == QueueKind::PerPeer { 4 } else { 0 };
        Self {
            kind,
            size,
            buffers: buffers + reserve,
            tuning: buffers.to_string(),
        }
    }

    fn parse(entry: &str) -> Result<Self, BadQueue> {
        let fields: Vec<&str> = entry.split(',').collect();
        let (kind, most_numbers) = match fields[0] {
            "P" => (QueueKind::PerPeer, 5),
            "S" => (QueueKind::Shared, 6),
            "X" => (QueueKind::Xrc, 6),
            _ => return Err(BadQueue::Kind),
        };
        let numbers = &fields[1..];
        if !(2..=most_numbers).contains(&numbers.len()) {
            return Err(BadQueue::Length(most_numbers));
        }

        let size = number_at(numbers, 0)?.unwrap_or(0);
        let mut buffers = number_at(numbers, 1)?.unwrap_or(256);
        let low_mark = number_at(numbers, 2)?.unwrap_or(buffers - buffers / 4);
        if size <= 0 || buffers <= 0 {
            return Err(BadQueue::Empty);
        }
        if buffers <= low_mark {
            return Err(BadQueue::LowMark);
        }
        if kind == QueueKind::PerPeer {
            buffers += per_peer_reserve(numbers, buffers, low_mark)?;
        } else {
            check_shared_marks(numbers, buffers)?;
        }
        Ok(Self {
            kind,
            size: size as u64,
            buffers: buffers as u64,
            tuning: numbers[1..].join(","),
        })
    }
}

/// None if the field is absent or empty, which asks for its default.
fn number_at(numbers: &[&str], index: usize) -> Result<Option<i64>, BadQueue> {
    let text = numbers.get(index).map_or("", |field| field.trim());
    if text.is_empty() {
        return Ok(None);
    }
    match text.parse::<i32>() {
        Ok(number) => Ok(Some(number.into())),
        Err(_) => Err(BadQueue::Number(text.into())),
    }
}

/// The buffers that a per-peer queue keeps for credit messages.
fn per_peer_reserve(numbers: &[&str], buffers: i64, low_mark: i64) -> Result<i64, BadQueue> {
    let window = number_at(numbers, 3)?.unwrap_or((buffers - low_mark) * 2);
    if window <= 0 {
        return Err(BadQueue::Window);
    }
    Ok(number_at(numbers, 4)?
        .unwrap_or(buffers * 2 / window)
        .max(0))
}

fn check_shared_marks(numbers: &[&str], buffers: i64) -> Result<(), BadQueue> {
    let _most_pending_sends = number_at(numbers, 3)?;
    if number_at(numbers, 4)?.is_some_and(|initial| initial > buffers) {
        return Err(BadQueue::InitialBuffers);
    }
    if number_at(numbers, 5)?.is_some_and(|refill_mark| refill_mark > buffers) {
        return Err(BadQueue::RefillMark);
    }
    Ok(())
}

impl fmt::Display for Queue {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let letter = match self.kind {
            QueueKind::PerPeer => 'P',
            QueueKind::Shared => 'S',
            QueueKind::Xrc => 'X',
        };
        write!(out, "{letter},{},{}", self.size, self.tuning)
    }
}

/// The result is never empty.
pub fn parse(text: &str) -> Result<Vec<Queue>, BadQueues> {
    let mut queues = Vec::new();
    for entry in text.split(':').filter(|entry| !entry.is_empty()) {
        match Queue::parse(entry) {
            Ok(queue) => queues.push(queue),
            Err(fault) => {
                return Err(BadQueues::Entry {
                    entry: entry.into(),
                    fault,
                });
            }
        }
        if queues.len() > MOST_QUEUES {
            return Err(BadQueues::TooMany);
        }
    }
    if queues.is_empty() {
        return Err(BadQueues::NoQueue);
    }
    let is_xrc = |queue: &Queue| queue.kind == QueueKind::Xrc;
    if queues.iter().any(is_xrc) && !queues.iter().all(is_xrc) {
        return Err(BadQueues::Mixed);
    }
    Ok(queues)
}

pub fn join(queues: &[Queue]) -> String {
    let entries: Vec<String> = queues.iter().map(Queue::to_string).collect();
    entries.join(":")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn valid_strings_survive_a_round_trip() {
        for text in [
            "P,128,256,192,128:S,65536,1024,1008,64",
            "X,128,256,192,128:X,65536,256,128,32",
            "S,65536,,,",
            "P,65536,64",
        ] {
            assert_eq!(join(&parse(text).unwrap()), text);
        }
        assert_eq!(
            parse("P,65536,64").unwrap(),
            [Queue::new(QueueKind::PerPeer, 65536, 64)]
        );
        assert_eq!(parse("S,65536,").unwrap()[0].buffers, 256);
    }

    #[test]
    fn each_fault_is_named() {
        let faults = [
            ("s,65536,256", "must start with"),
            ("S,65536", "from 2 to 6 numbers"),
            ("P,1,2,1,1,1,1", "from 2 to 5 numbers"),
            ("S,64k,256", "`64k` is not a plain number"),
            ("S,65536,128,128", "above its low mark"),
            ("P,65536,128,64,0", "window"),
            ("S,65536,128,64,16,256", "starts with more"),
            ("P,128,256:X,65536,256", "cannot be mixed"),
            (":", "no queue"),
        ];
        for (text, fault) in faults {
            assert!(
                parse(text).unwrap_err().to_string().contains(fault),
                "{text}"
            );
        }
    }
}
