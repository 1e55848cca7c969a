//! Finds the phrases in a stream of any bytes.

use super::index::{INDEX, Matcher};
use crate::cause::{Cause, Confidence};
use qpguard_planner::text;
use std::io::{self, Read};
use std::ops::Range;

const BLOCK: usize = 256 << 10;
/// How far from a phrase its line is read.
const REACH: usize = 400;

/// What makes two lines copies of each other.
#[derive(Clone, Copy, PartialEq)]
enum LineKind {
    Phrase { matcher: usize, case: usize },
    OwnMessage(Cause, Confidence),
}

/// All the copies of one kind of line.
pub struct Sighting {
    kind: LineKind,
    pub count: u64,
    pub first_line: String,
}

impl Sighting {
    /// The causes that such a line allows.
    pub fn meaning(&self) -> Vec<(Cause, Confidence)> {
        match self.kind {
            LineKind::Phrase { matcher, case } => {
                let (_, meaning) = INDEX.matchers[matcher].phrase.cases[case];
                meaning.to_vec()
            }
            LineKind::OwnMessage(cause, confidence) => vec![(cause, confidence)],
        }
    }

    pub fn rules_out(&self) -> Option<Cause> {
        match self.kind {
            LineKind::Phrase { matcher, .. } => INDEX.matchers[matcher].phrase.rules_out,
            LineKind::OwnMessage(..) => None,
        }
    }
}

/// In the order of their first lines.
pub fn scan(mut log: impl Read) -> io::Result<Vec<Sighting>> {
    let mut scanner = Scanner::default();
    let mut buffer = Vec::with_capacity(BLOCK + 4 * REACH);
    let mut start = 0;
    loop {
        let length = log.by_ref().take(BLOCK as u64).read_to_end(&mut buffer)?;
        if length < BLOCK {
            scanner.search(&buffer, start..buffer.len());
            return Ok(scanner.sightings);
        }
        // The end of each block is kept for the next, so that a phrase has its surroundings.
        let end = buffer.len() - 2 * REACH;
        let resume_at = scanner.search(&buffer, start..end);
        let dropped = end - REACH;
        buffer.drain(..dropped);
        scanner.counted_to = scanner.counted_to.saturating_sub(dropped);
        start = resume_at - dropped;
    }
}

#[derive(Default)]
struct Scanner {
    sightings: Vec<Sighting>,
    /// The matchers that have counted the lines which start up to `counted_to`. A phrase has two
    /// halves to be found by, and must count once.
    counted: Vec<usize>,
    counted_to: usize,
}

impl Scanner {
    /// Handles the anchors that start in `range`, and returns where to go on.
    fn search(&mut self, text: &[u8], range: Range<usize>) -> usize {
        let mut at = range.start;
        while let Some(anchor) = INDEX
            .anchors
            .find(aho_corasick::Input::new(text).range(at..))
            && anchor.start() < range.end
        {
            let line = line_around(text, anchor.start());
            at = anchor.end();
            if line.start > self.counted_to {
                self.counted.clear();
            }
            let matchers = &INDEX.matchers_of_anchor[anchor.pattern()];
            if matchers.is_empty() {
                // The rest of our own message quotes the library's error, which it has weighed.
                let end = at.max(line.end);
                if let Some(kind) = own_message(&text[at..end]) {
                    self.add(kind, &text[line.clone()]);
                }
                at = end;
            }
            for &matcher in matchers {
                self.try_matcher(matcher, text, &line);
            }
        }
        at.max(range.end)
    }

    fn try_matcher(&mut self, number: usize, text: &[u8], line: &Range<usize>) {
        if self.counted.contains(&number) {
            return;
        }
        let matcher = &INDEX.matchers[number];
        let own_line = &text[line.clone()];
        let is_in_one_line = matcher.find(own_line).is_some();
        if is_in_one_line
            && let Some(case) = matcher.case_in(own_line)
            && matcher.is_conclusive(case)
        {
            self.add(
                LineKind::Phrase {
                    matcher: number,
                    case,
                },
                own_line,
            );
        } else {
            let joined = with_neighbours(text, line);
            let Some((case, quoted)) = match_wrapped(matcher, &joined, own_line) else {
                return;
            };
            self.add(
                LineKind::Phrase {
                    matcher: number,
                    case,
                },
                quoted,
            );
        }
        self.counted.push(number);
        // The other half of a wrapped phrase is in the next line, past up to two line-end bytes.
        self.counted_to = if is_in_one_line {
            line.start
        } else {
            line.end + 2
        };
    }

    fn add(&mut self, kind: LineKind, line: &[u8]) {
        if let Some(sighting) = self
            .sightings
            .iter_mut()
            .find(|sighting| sighting.kind == kind)
        {
            sighting.count += 1;
            return;
        }
        let line = String::from_utf8_lossy(line).replace('\t', " ");
        let first_line = text::printable(line.trim_matches([' ', '>']));
        self.sightings.push(Sighting {
            kind,
            count: 1,
            first_line,
        });
    }
}

/// For a message that a mailer may have wrapped: its case, and the text to quote.
fn match_wrapped<'a>(
    matcher: &Matcher,
    joined: &'a [u8],
    own_line: &'a [u8],
) -> Option<(usize, &'a [u8])> {
    let message = &joined[matcher.find(joined)?..];
    let case = matcher.case_in(message)?;
    // A neighbouring line with the same phrase is another message, not this one's end.
    let neighbours_add_nothing =
        matcher.find(&message[1..]).is_some() || !matcher.is_conclusive(case);
    if neighbours_add_nothing && matcher.find(own_line).is_some() {
        return Some((matcher.case_in(own_line)?, own_line));
    }
    Some((case, message))
}

/// `rest` is what follows the bracket before the cause's id.
fn own_message(rest: &[u8]) -> Option<LineKind> {
    let id = &rest[..memchr::memchr(b']', rest)?];
    let cause = *Cause::ALL
        .iter()
        .find(|cause| cause.id().as_bytes() == id)?;
    if cause == Cause::Unknown || memchr::memmem::find(rest, b" probably ").is_some() {
        return Some(LineKind::OwnMessage(cause, Confidence::Likely));
    }
    Some(LineKind::OwnMessage(cause, Confidence::Certain))
}

fn line_around(text: &[u8], at: usize) -> Range<usize> {
    let earliest = at.saturating_sub(REACH);
    let latest = text.len().min(at + REACH);
    let start = match memchr::memrchr2(b'\n', b'\r', &text[earliest..at]) {
        Some(line_end) => earliest + line_end + 1,
        None => earliest,
    };
    let end = match memchr::memchr2(b'\n', b'\r', &text[at..latest]) {
        Some(line_end) => at + line_end,
        None => latest,
    };
    start..end
}

/// The line and its two neighbours as one, without quote marks or runs of space.
fn with_neighbours(text: &[u8], line: &Range<usize>) -> Vec<u8> {
    let is_line_end = |byte: &&u8| matches!(byte, b'\n' | b'\r');
    let gap_before = text[..line.start]
        .iter()
        .rev()
        .take(2)
        .take_while(is_line_end)
        .count();
    let gap_after = text[line.end..]
        .iter()
        .take(2)
        .take_while(is_line_end)
        .count();
    let start = line_around(text, line.start - gap_before).start;
    let end = line_around(text, line.end + gap_after).end;
    let words = text[start..end].split(|byte| byte.is_ascii_whitespace() || *byte == b'>');
    let words: Vec<&[u8]> = words.filter(|word| !word.is_empty()).collect();
    words.join(&b' ')
}
