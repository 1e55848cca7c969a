//! Finds the records in a file of them, or among the lines of a system log.

use crate::record::{Record, VERSION};
use memchr::{memchr, memmem, memrchr};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Deserializer;
use std::io::{self, Read};

const BLOCK_BYTES: usize = 1 << 20;
/// A longer record is damaged.
const LONGEST_RECORD: usize = 64 << 10;
/// Enough of the first key to know even a record that was cut short.
const MARK: &[u8] = b"\"qpguard_";

/// The lines that gave no record.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Skipped {
    pub damaged: u64,
    /// Those in the format of a later release.
    pub newer: u64,
    /// Those that hold none, as most of a system log's do.
    pub other_lines: u64,
}

impl Skipped {
    pub fn add(&mut self, other: Self) {
        self.damaged += other.damaged;
        self.newer += other.newer;
        self.other_lines += other.other_lines;
    }
}

/// Cuts a text into blocks that can be searched apart from each other.
pub struct Blocks<R> {
    /// None after its end, or an error.
    text: Option<R>,
    rest: Vec<u8>,
    /// Comes after what was read before it.
    error: Option<io::Error>,
}

impl<R: Read> Blocks<R> {
    pub fn new(text: R) -> Self {
        Self {
            text: Some(text),
            rest: Vec::new(),
            error: None,
        }
    }
}

impl<R: Read> Iterator for Blocks<R> {
    type Item = io::Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        let Some(mut text) = self.text.take() else {
            return self.error.take().map(Err);
        };
        let mut block = std::mem::take(&mut self.rest);
        match text
            .by_ref()
            .take(BLOCK_BYTES as u64)
            .read_to_end(&mut block)
        {
            Ok(BLOCK_BYTES) => {
                let cut = last_fresh_line(&block).unwrap_or(block.len());
                self.rest = Vec::with_capacity(block.len() - cut + BLOCK_BYTES);
                self.rest.extend(block.drain(cut..));
                self.text = Some(text);
            }
            Ok(_) => {}
            Err(error) => self.error = Some(error),
        }
        Some(Ok(block))
    }
}

/// The start of the last line that is no later line of an indented record.
fn last_fresh_line(block: &[u8]) -> Option<usize> {
    let mut end = block.len();
    while block.len() - end <= LONGEST_RECORD {
        end = memrchr(b'\n', &block[..end])?;
        if block
            .get(end + 1)
            .is_some_and(|first| !b" \t}".contains(first))
        {
            return Some(end + 1);
        }
    }
    Some(memrchr(b'\n', block)? + 1)
}

/// Adds a block's records to `records`.
pub fn find_records(block: &[u8], records: &mut Vec<Record>) -> Skipped {
    let mark = memmem::Finder::new(MARK);
    let mut skipped = Skipped::default();
    let mut rest = block;
    while !rest.is_empty() {
        let line_end = memchr(b'\n', rest).map_or(rest.len(), |end| end + 1);
        let line = rest[..line_end].trim_ascii();
        let mut used = line_end;
        if line == b"{" {
            // So `jq` and editors lay a record out.
            match read_one(rest) {
                Ok((record, length)) => {
                    records.push(record);
                    used = length;
                }
                Err(fault) => skipped.add(fault),
            }
        } else if line.starts_with(b"{") || mark.find(line).is_some() {
            match read_line(line, records) {
                DAMAGED => skipped.add(read_other_json(line, records)),
                result => skipped.add(result),
            }
        } else if !line.is_empty() {
            skipped.other_lines += 1;
        }
        rest = &rest[used..];
    }
    skipped
}

const DAMAGED: Skipped = Skipped {
    damaged: 1,
    newer: 0,
    other_lines: 0,
};

/// What stands around a record is a log's own. A line has several if files without a last line end
/// were joined.
fn read_line(mut line: &[u8], records: &mut Vec<Record>) -> Skipped {
    let mut skipped = DAMAGED;
    while let Some(start) = memchr(b'{', line) {
        match read_one(&line[start..]) {
            Ok((record, length)) => {
                records.push(record);
                line = &line[start + length..];
                skipped = Skipped::default();
            }
            Err(fault) => return fault,
        }
    }
    skipped
}

/// `journalctl -o json` has a record in a string, and other programs' JSON is no damaged record.
fn read_other_json(line: &[u8], records: &mut Vec<Record>) -> Skipped {
    #[derive(Deserialize)]
    struct Entry {
        #[serde(rename = "MESSAGE")]
        message: Option<String>,
        qpguard_record: Option<IgnoredAny>,
    }
    match serde_json::from_slice::<Entry>(line) {
        Ok(entry) if entry.qpguard_record.is_none() => match entry.message {
            Some(text) if text.contains("qpguard_record") => read_line(text.as_bytes(), records),
            _ => Skipped {
                other_lines: 1,
                ..Skipped::default()
            },
        },
        _ => DAMAGED,
    }
}

/// The record with which `text` begins, and its length.
fn read_one(text: &[u8]) -> Result<(Record, usize), Skipped> {
    let text = &text[..text.len().min(LONGEST_RECORD)];
    let mut stream = Deserializer::from_slice(text).into_iter::<Record>();
    if let Some(Ok(mut record)) = stream.next()
        && record.version == VERSION
        && record.is_plausible()
    {
        record.clean();
        return Ok((record, stream.byte_offset()));
    }

    #[derive(Deserialize)]
    struct Versioned {
        qpguard_record: u32,
    }
    match Versioned::deserialize(&mut Deserializer::from_slice(text)) {
        Ok(found) if found.qpguard_record > VERSION => Err(Skipped {
            newer: 1,
            ..Skipped::default()
        }),
        _ => Err(DAMAGED),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::record;

    fn read(text: &str) -> (Vec<Record>, [u64; 3]) {
        let (mut records, mut skipped) = (Vec::new(), Skipped::default());
        for block in Blocks::new(text.as_bytes()) {
            skipped.add(find_records(&block.unwrap(), &mut records));
        }
        (
            records,
            [skipped.damaged, skipped.newer, skipped.other_lines],
        )
    }

    #[test]
    fn a_record_reads_alike_however_it_was_kept() {
        let one = record("7.0", "n1");
        let line = one.line();
        let sorted = serde_json::to_value(&one).unwrap();
        for text in [
            format!("{line}\n"),
            format!("\r\n  {line}  \r\n\r\n"),
            format!("Jan  2 10:00:00 n1 qpguard[77]: {line}"),
            format!("{sorted}"),
            serde_json::json!({"_PID": "7", "MESSAGE": line}).to_string(),
            format!("{sorted:#}\n").replace('\n', "\r\n"),
            line.replacen(',', ",\"added_later\":[{}],", 1),
        ] {
            assert_eq!(read(&text), (vec![one.clone()], [0; 3]), "{text}");
        }
        assert_eq!(read(&line.repeat(2)).0.len(), 2);
    }

    #[test]
    fn each_kind_of_bad_line_is_counted_and_costs_no_other() {
        let line = record("7.0", "n1").line();
        let text = [
            &line[..90],
            &line,
            &line.replace("\"ranks\":8", "\"ranks\":0"),
            &line.replace("\"ranks\":8", "\"ranks\":-8"),
            &line.replace("\"app\"", &format!("\"{}\"", "a".repeat(LONGEST_RECORD))),
            &format!("{{\"a\":{}", "[".repeat(10_000)),
            "{\"qpguard_record\":2,\"id\":7}",
            "{\"level\": \"another program's\"}",
            "Jan  2 10:00:00 n1 kernel: {not ours}",
            &line,
        ];
        let (records, skipped) = read(&text.join("\n"));
        assert_eq!((records.len(), skipped), (2, [5, 1, 2]));
    }

    #[test]
    fn no_record_is_lost_between_blocks() {
        let one = record("7.0", "n1");
        let both = format!("{}\n{:#}\n", one.line(), serde_json::json!(one));
        let copies = 5 * BLOCK_BYTES / both.len();
        let (records, skipped) = read(&both.repeat(copies));
        assert_eq!((records.len(), skipped), (2 * copies, [0; 3]));
    }

    #[test]
    fn a_records_texts_cannot_steer_a_terminal() {
        let mut hostile = record("7\n0", "n1");
        hostile.program = "\x1b[2J\u{202e}é".repeat(1000);
        hostile.settings.insert("A".into(), "1\r2".into());
        hostile.settings.insert("B\x07".into(), "1".into());
        let read = read(&hostile.line()).0.remove(0);
        assert_eq!(read.id, "7?0");
        assert!(read.program.starts_with("?[2J?é") && read.program.chars().count() == 1000);
        assert_eq!(Vec::from_iter(read.settings), [("A".into(), "1?2".into())]);
    }
}
