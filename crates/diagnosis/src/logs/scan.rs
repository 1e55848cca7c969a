//! Finds the lines that are worth reading in streams of any bytes, and counts their kinds.

use super::fold;
use super::line::{self, Event, Facts, Setting};
use super::vocabulary::VOCABULARY;
use crate::cause::{Cause, Confidence};
use memchr::memmem;
use qpguard_planner::text;
use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;

const BLOCK: usize = 64 << 10;
/// How far from an anchor its line is read.
const REACH: usize = 400;
/// What is kept of the text around a block, for the lines that belong with one in it. No message is
/// read further back than the line before its own, or further on than eight lines or our own fix.
const BEHIND: usize = 2 * REACH;
const AHEAD: usize = 10 * REACH;
const REMEMBERED: usize = 8;
/// The most that a quote has of its line.
const QUOTED: usize = 180;

/// What makes two lines copies of each other.
#[derive(Clone, PartialEq)]
pub enum Kind {
    Event(Event),
    /// One of the shim's messages.
    Ours(Cause, Confidence),
}

/// All the copies of one kind of line.
pub struct Sighting {
    pub kind: Kind,
    pub count: u64,
    pub first_line: String,
    /// The fix that our own message gave.
    pub fix: Option<String>,
}

/// A line that was read lately. A library that retries prints the same few for ever.
struct Repeat {
    body: Vec<u8>,
    sighting: usize,
}

#[derive(Default)]
pub struct Scanner {
    repeats: VecDeque<Repeat>,
    /// In the order of their first lines.
    pub(super) sightings: Vec<Sighting>,
    /// The last word on each point, but the lowest limit.
    pub(super) setting: Setting,
    /// Whether the job ran under qpguard.
    pub was_wrapped: bool,
}

impl Scanner {
    /// What was read before an error still counts.
    pub fn read(&mut self, mut log: impl Read) -> io::Result<()> {
        // An anchor may need a space before it.
        let mut text = vec![b'\n'];
        let mut folded = Vec::new();
        let mut start = 0;
        loop {
            let outcome = log.by_ref().take(BLOCK as u64).read_to_end(&mut text);
            if !matches!(outcome, Ok(BLOCK)) {
                text.push(b'\n');
                fold::fold_into(&mut folded, &text);
                self.search(&text, &folded, start..text.len());
                return outcome.map(drop);
            }
            fold::fold_into(&mut folded, &text);
            let end = text.len() - AHEAD;
            let resume_at = self.search(&text, &folded, start..end);
            text.drain(..end - BEHIND);
            start = resume_at - (end - BEHIND);
        }
    }

    /// Handles the anchors that start in `range`, and returns where to go on.
    fn search(&mut self, text: &[u8], folded: &[u8], range: Range<usize>) -> usize {
        let mut at = range.start;
        while let Some(anchor) = VOCABULARY
            .anchors
            .find(aho_corasick::Input::new(folded).range(at..))
            && anchor.start() < range.end
        {
            // The anchor's first byte may be the end of the line before.
            let line = line_around(text, anchor.start() + 1);
            let is_ours = &folded[anchor.range()] == b"qpguard";
            let read_to = if is_ours {
                self.read_ours(text, anchor.end()..line.end.max(anchor.end()), &line)
            } else {
                self.read_message(text, &line, at)
            };
            at = read_to.max(anchor.start() + 1);
        }
        at.max(range.end)
    }

    /// Returns where the message ends. The lines before `unread_from` have been counted.
    fn read_message(&mut self, text: &[u8], line: &Range<usize>, unread_from: usize) -> usize {
        let body = without_stamps(&text[line.clone()]);
        if let Some(repeat) = self.repeats.iter().find(|repeat| repeat.body == body) {
            self.sightings[repeat.sighting].count += 1;
            return line.end;
        }
        let mut facts = line::read(&text[line.clone()]);
        self.note(facts.setting);
        let is_whole = is_whole(&facts);
        let mut message = line.clone();
        if !facts.is_harmless
            && !is_whole
            && let Some(joined) = read_joined(text, line, unread_from, &facts)
        {
            (facts, message) = joined;
        }
        let Some(mut event) = facts.event else {
            return line.end;
        };
        if let Event::Failed(failure) = &mut event
            && failure.errno.is_none()
        {
            failure.errno = errno_further_down(text, message.end);
        }
        let sighting = self.add(Kind::Event(event), &text[message.clone()], None);
        if is_whole && !body.is_empty() {
            self.repeats.truncate(REMEMBERED - 1);
            self.repeats.push_front(Repeat {
                body: body.to_vec(),
                sighting,
            });
        }
        message.end
    }

    /// `rest` is what follows our name in its line. Returns where the message ends: the rest of it
    /// quotes the library's error, which it has weighed.
    fn read_ours(&mut self, text: &[u8], rest: Range<usize>, line: &Range<usize>) -> usize {
        const FIX: &[u8] = b"  fix       ";
        let Some(message) = text[rest.clone()].strip_prefix(b": ") else {
            // It is part of a path or of a command.
            return rest.start;
        };
        self.was_wrapped = true;
        let Some(kind) = kind_of_ours(message) else {
            return whole_line_end(text, rest.start);
        };
        let following = &text[line.end..text.len().min(line.end + AHEAD / 2)];
        let before_next = memmem::find(following, b"qpguard: ").unwrap_or(following.len());
        let Some(found) = memmem::find(&following[..before_next], FIX) else {
            self.add(kind, &text[line.clone()], None);
            return line.end;
        };
        let start = line.end + found + FIX.len();
        let end = whole_line_end(text, start);
        self.add(kind, &text[line.clone()], Some(&text[start..end]));
        end
    }

    fn note(&mut self, setting: Setting) {
        let known = &mut self.setting;
        known.driver = setting.driver.or(known.driver);
        known.library = setting.library.or(known.library);
        let limits = known.memlock.into_iter().chain(setting.memlock);
        known.memlock = limits.min_by_key(|limit| limit.soft.unwrap_or(u64::MAX));
    }

    /// Returns the sighting's place.
    fn add(&mut self, kind: Kind, line: &[u8], fix: Option<&[u8]>) -> usize {
        if let Some(place) = self.sightings.iter().position(|known| known.kind == kind) {
            self.sightings[place].count += 1;
            return place;
        }
        self.sightings.push(Sighting {
            kind,
            count: 1,
            first_line: quote(line),
            fix: fix.map(|fix| text::printable(&String::from_utf8_lossy(fix))),
        });
        self.sightings.len() - 1
    }
}

/// Without the times and process ids that libraries put first, in square brackets.
fn without_stamps(mut line: &[u8]) -> &[u8] {
    while line.starts_with(b"[")
        && let Some(end) = memchr::memchr(b']', line)
    {
        line = line[end + 1..].trim_ascii_start();
    }
    line
}

/// Whether more of the message could tell nothing more.
fn is_whole(facts: &Facts) -> bool {
    match &facts.event {
        Some(Event::Failed(failure)) => failure.errno.is_some() || failure.firmware.is_some(),
        Some(Event::Phrase(_)) => true,
        None => false,
    }
}

/// `message` is what follows `qpguard: `. None for a notice.
fn kind_of_ours(message: &[u8]) -> Option<Kind> {
    let rest = message.strip_prefix(b"[")?;
    let cause = Cause::with_id(str::from_utf8(&rest[..memchr::memchr(b']', rest)?]).ok()?)?;
    if cause == Cause::Unknown || memmem::find(rest, b" probably ").is_some() {
        return Some(Kind::Ours(cause, Confidence::Likely));
    }
    Some(Kind::Ours(cause, Confidence::Certain))
}

/// In one line, and short. A long one loses its start, which is mostly times and process ids.
fn quote(line: &[u8]) -> String {
    let line = fold::without_colours(line);
    let line = String::from_utf8_lossy(&line).replace('\0', " ");
    let words = line
        .split_whitespace()
        .filter(|word| !word.trim_matches('>').is_empty());
    let line = text::printable(&words.collect::<Vec<_>>().join(" "));
    let length = line.chars().count();
    if length <= QUOTED {
        return line;
    }
    let mut folded = Vec::new();
    fold::fold_into(&mut folded, line.as_bytes());
    let anchor = VOCABULARY
        .anchors
        .find(&folded)
        .map_or(0, |found| found.start());
    let anchor = line
        .char_indices()
        .take_while(|(at, _)| *at < anchor)
        .count();
    let skipped = anchor.saturating_sub(QUOTED / 4).min(length - QUOTED);
    let kept: String = line.chars().skip(skipped).take(QUOTED).collect();
    let dots = |is_cut| if is_cut { "..." } else { "" };
    format!(
        "{}{kept}{}",
        dots(skipped > 0),
        dots(skipped + QUOTED < length)
    )
}

fn line_around(text: &[u8], at: usize) -> Range<usize> {
    let at = at.min(text.len());
    let earliest = at.saturating_sub(REACH);
    let start = match memchr::memrchr2(b'\n', b'\r', &text[earliest..at]) {
        Some(line_end) => earliest + line_end + 1,
        None => earliest,
    };
    start..line_end(text, at, REACH)
}

fn line_end(text: &[u8], at: usize, reach: usize) -> usize {
    let latest = text.len().min(at + reach);
    memchr::memchr2(b'\n', b'\r', &text[at..latest]).map_or(latest, |found| at + found)
}

/// Our own lines are longer than a library's.
fn whole_line_end(text: &[u8], at: usize) -> usize {
    line_end(text, at, 3 * REACH)
}

fn line_after(text: &[u8], end: usize) -> Range<usize> {
    let gap = if text[end..].starts_with(b"\r\n") {
        2
    } else {
        1
    };
    let start = text.len().min(end + gap);
    start..line_end(text, start, REACH)
}

fn line_before(text: &[u8], start: usize) -> Range<usize> {
    let gap = if text[..start].ends_with(b"\r\n") {
        2
    } else {
        1
    };
    line_around(text, start.saturating_sub(gap))
}

/// A NUL goes too, since Open MPI 5 prints one after each help text.
fn without_quote_marks(line: &[u8]) -> &[u8] {
    let marks = line
        .iter()
        .take_while(|byte| matches!(byte, b'>' | b' ' | b'\t' | b'\0'));
    &line[marks.count()..]
}

/// Reads a line together with those neighbours that may be parts of it, as when a mailer has wrapped
/// it. None if they add nothing to its own facts.
fn read_joined(
    text: &[u8],
    line: &Range<usize>,
    unread_from: usize,
    own: &Facts,
) -> Option<(Facts, Range<usize>)> {
    let starts_a_record =
        |line: &Range<usize>| without_quote_marks(&text[line.clone()]).starts_with(b"[");
    let (before, after) = (line_before(text, line.start), line_after(text, line.end));
    let mut neighbours = [
        Some(before).filter(|before| before.start >= unread_from && !starts_a_record(line)),
        Some(after).filter(|after| !starts_a_record(after)),
    ];
    let read_with = |[before, after]: &[Option<Range<usize>>; 2]| {
        let joined = before.as_ref().unwrap_or(line).start..after.as_ref().unwrap_or(line).end;
        if joined == *line {
            return None;
        }
        let facts = line::read(&text[joined.clone()]);
        (facts.event.is_some() && facts.event != own.event).then_some((facts, joined))
    };
    // Most lines end here, at the cost of one more reading.
    read_with(&neighbours)?;
    for neighbour in &mut neighbours {
        neighbour.take_if(|other| line::read(&text[other.clone()]).event.is_some());
    }
    read_with(&neighbours)
}

/// Open MPI's help texts give the error in a field of its own, some lines down.
fn errno_further_down(text: &[u8], mut end: usize) -> Option<i32> {
    const MOST_LINES: usize = 8;
    for _ in 0..MOST_LINES {
        let next = line_after(text, end);
        end = next.end;
        let line = without_quote_marks(&text[next]);
        if line.starts_with(b"Error:") {
            return line::errno_in(line);
        }
        if line.starts_with(b"---") {
            break;
        }
    }
    None
}
