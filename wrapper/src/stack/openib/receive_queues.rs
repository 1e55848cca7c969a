//! The grammar of openib's `receive_queues`, with the checks that the library makes at start-up.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Buffers for each peer.
    PerPeer,
    /// Buffers that all peers share.
    Shared,
    Xrc,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Queue {
    pub kind: Kind,
    pub size: u64,
    /// The most buffers that the queue posts. A per-peer queue's reserve is included.
    pub buffers: u64,
    /// The fields after the size, as written.
    tuning: String,
}

impl Queue {
    /// With the library's defaults for everything else.
    pub fn new(kind: Kind, size: u64, buffers: u64) -> Self {
        let reserve = if kind == Kind::PerPeer { 4 } else { 0 };
        Self {
            kind,
            size,
            buffers: buffers + reserve,
            tuning: buffers.to_string(),
        }
    }

    fn parse(entry: &str) -> Result<Self, String> {
        let fields: Vec<_> = entry.split(',').collect();
        let (kind, most_fields) = match fields[0] {
            "P" => (Kind::PerPeer, 6),
            "S" => (Kind::Shared, 7),
            "X" => (Kind::Xrc, 7),
            _ => return Err("it must start with `P,`, `S,` or `X,`".into()),
        };
        if !(3..=most_fields).contains(&fields.len()) {
            return Err(format!(
                "it must have from 2 to {} numbers",
                most_fields - 1
            ));
        }
        let field =
            |index: usize, default: i64| match fields.get(index).map_or("", |field| field.trim()) {
                "" => Ok(default),
                text => text
                    .parse::<i32>()
                    .map(i64::from)
                    .map_err(|_| format!("`{text}` is not a plain number")),
            };
        let require = |holds: bool, rule: &str| if holds { Ok(()) } else { Err(rule.to_owned()) };
        let (size, mut buffers) = (field(1, 0)?, field(2, 256)?);
        let low = field(3, buffers - buffers / 4)?;
        require(
            size > 0 && buffers > 0,
            "its size and number of buffers must be above 0",
        )?;
        require(
            buffers > low,
            "its number of buffers must be above its low mark",
        )?;
        if kind == Kind::PerPeer {
            let window = field(4, (buffers - low) * 2)?;
            require(window > 0, "its window must be above 0")?;
            buffers += field(5, buffers * 2 / window)?.max(0);
        } else {
            field(4, 0)?;
            require(
                field(5, 0)? <= buffers,
                "it starts with more buffers than it has",
            )?;
            require(
                field(6, 0)? <= buffers,
                "its refill mark is above its number of buffers",
            )?;
        }
        Ok(Self {
            kind,
            size: size as u64,
            buffers: buffers as u64,
            tuning: fields[2..].join(","),
        })
    }
}

impl fmt::Display for Queue {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let letter = match self.kind {
            Kind::PerPeer => 'P',
            Kind::Shared => 'S',
            Kind::Xrc => 'X',
        };
        write!(out, "{letter},{},{}", self.size, self.tuning)
    }
}

/// Never empty.
pub fn parse(text: &str) -> Result<Vec<Queue>, String> {
    const MOST_QUEUES: usize = 32;
    let entries = text
        .split(':')
        .filter(|entry| !entry.is_empty())
        .take(MOST_QUEUES + 1);
    let queues = entries
        .map(|entry| Queue::parse(entry).map_err(|why| format!("in `{entry}`, {why}")))
        .collect::<Result<Vec<_>, _>>()?;
    match queues
        .iter()
        .filter(|queue| queue.kind == Kind::Xrc)
        .count()
    {
        _ if queues.is_empty() => Err("it has no queue".into()),
        _ if queues.len() > MOST_QUEUES => Err(format!("it has more than {MOST_QUEUES} queues")),
        xrc if xrc > 0 && xrc < queues.len() => Err("X queues cannot be mixed with P or S".into()),
        _ => Ok(queues),
    }
}

pub fn join(queues: &[Queue]) -> String {
    queues
        .iter()
        .map(Queue::to_string)
        .collect::<Vec<_>>()
        .join(":")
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
            [Queue::new(Kind::PerPeer, 65536, 64)]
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
            assert!(parse(text).unwrap_err().contains(fault), "{text}");
        }
    }
}
