//! Finds the rules' phrases in a stream of any bytes.

use super::rules::{self, Meaning, Rule};
use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use memchr::memmem::Finder;
use once_cell::sync::Lazy;
use qpguard_node::causes::{Cause, Confidence};
use qpguard_node::text;
use std::io::Read;
use std::ops::Range;

const BLOCK: usize = 256 << 10;
/// How far from a phrase its line is read.
const REACH: usize = 400;
const OWN_MESSAGE: &str = "qpguard: [";

/// All the copies of one kind of line.
pub struct Sighting {
    pub meaning: Vec<(Cause, Confidence)>,
    pub rules_out: Option<Cause>,
    pub count: u64,
    pub first: String,
    /// The rule and its case; for one of our own messages, the cause.
    kind: (usize, usize),
}

struct Compiled {
    rule: &'static Rule,
    phrase: Finder<'static>,
    cases: Vec<(Finder<'static>, Meaning)>,
}

static INDEX: Lazy<Index> = Lazy::new(Index::new);

struct Index {
    rules: Vec<Compiled>,
    /// Each anchor's rules. An empty list marks one of our own messages.
    owners: Vec<Vec<usize>>,
    anchors: AhoCorasick,
}

struct Scanner {
    sightings: Vec<Sighting>,
    /// The rules that have counted the lines starting up to `counted_to`. A phrase has two halves to be found by.
    counted: Vec<usize>,
    counted_to: usize,
}

/// A mailer may break a long phrase at any space, but at most one of its halves.
fn anchors_of(phrase: &str) -> Vec<&str> {
    const SHORTEST: usize = 8;
    let spaces = phrase
        .match_indices(' ')
        .map(|(at, _)| at)
        .filter(|at| *at >= SHORTEST && phrase.len() - at > SHORTEST);
    spaces
        .min_by_key(|at| at.abs_diff(phrase.len() / 2))
        .map_or(vec![phrase], |at| vec![&phrase[..at], &phrase[at + 1..]])
}

pub fn scan(mut log: impl Read) -> std::io::Result<Vec<Sighting>> {
    let mut scanner = Scanner {
        sightings: Vec::new(),
        counted: Vec::new(),
        counted_to: 0,
    };
    // The end of each block is kept for the next, so that a phrase always has its surroundings.
    let (mut buffer, mut from) = (Vec::with_capacity(BLOCK + 4 * REACH), 0);
    loop {
        let is_last = log.by_ref().take(BLOCK as u64).read_to_end(&mut buffer)? < BLOCK;
        let to = if is_last {
            buffer.len()
        } else {
            buffer.len() - 2 * REACH
        };
        let resume = scanner.search(&buffer, from..to);
        if is_last {
            return Ok(scanner.sightings);
        }
        buffer.drain(..to - REACH);
        scanner.counted_to = scanner.counted_to.saturating_sub(to - REACH);
        from = resume - (to - REACH);
    }
}

fn line_around(text: &[u8], at: usize) -> Range<usize> {
    let (earliest, latest) = (at.saturating_sub(REACH), text.len().min(at + REACH));
    let start = memchr::memrchr2(b'\n', b'\r', &text[earliest..at])
        .map_or(earliest, |found| earliest + found + 1);
    start..memchr::memchr2(b'\n', b'\r', &text[at..latest]).map_or(latest, |found| at + found)
}

/// The line with its neighbours as one, without quote marks or runs of space.
fn unwrapped(text: &[u8], line: &Range<usize>) -> Vec<u8> {
    let is_break = |byte: &&u8| matches!(byte, b'\n' | b'\r');
    let before = line.start
        - text[..line.start]
            .iter()
            .rev()
            .take(2)
            .take_while(is_break)
            .count();
    let after = line.end + text[line.end..].iter().take(2).take_while(is_break).count();
    let words = text[line_around(text, before).start..line_around(text, after).end]
        .split(|byte| byte.is_ascii_whitespace() || *byte == b'>');
    words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(&b' ')
}

impl Index {
    fn new() -> Self {
        let all = rules::COMMON
            .iter()
            .chain(crate::stack::ALL.iter().flat_map(|stack| stack.errors));
        let compile = |rule: &'static Rule| Compiled {
            rule,
            phrase: Finder::new(rule.phrase),
            cases: rule
                .cases
                .iter()
                .map(|(text, meaning)| (Finder::new(text), *meaning))
                .collect(),
        };
        let rules: Vec<_> = all.map(compile).collect();
        let mut owners = std::collections::BTreeMap::from([(OWN_MESSAGE, Vec::new())]);
        for (index, compiled) in rules.iter().enumerate() {
            anchors_of(compiled.rule.phrase)
                .into_iter()
                .for_each(|anchor| owners.entry(anchor).or_default().push(index));
        }
        // The longest anchor at a place wins, so it also stands for those that it begins with.
        let inherited = |anchor: &&str| {
            owners
                .iter()
                .filter(|(other, _)| anchor.starts_with(**other))
                .flat_map(|(_, rules)| rules.clone())
                .collect()
        };
        let anchors = AhoCorasick::builder()
            .kind(Some(AhoCorasickKind::DFA))
            .match_kind(MatchKind::LeftmostLongest)
            .build(owners.keys());
        Self {
            owners: owners.keys().map(inherited).collect(),
            rules,
            anchors: anchors.expect("a hundred short patterns fit"),
        }
    }
}

impl Scanner {
    /// Handles the anchors that start in `range`, and returns where to go on.
    fn search(&mut self, text: &[u8], range: Range<usize>) -> usize {
        let mut at = range.start;
        while let Some(found) = INDEX
            .anchors
            .find(aho_corasick::Input::new(text).range(at..))
            .filter(|found| found.start() < range.end)
        {
            let line = line_around(text, found.start());
            at = found.end();
            if line.start > self.counted_to {
                self.counted.clear();
            }
            if INDEX.owners[found.pattern()].is_empty() {
                // The rest of our own message quotes the library's error, which it has already weighed.
                self.own_message(&text[at..line.end.max(at)], &text[line.clone()]);
                at = at.max(line.end);
            }
            for &index in &INDEX.owners[found.pattern()] {
                if !self.counted.contains(&index)
                    && let Some(is_wrapped) = self.apply(index, text, &line)
                {
                    self.counted.push(index);
                    self.counted_to = if is_wrapped { line.end + 2 } else { line.start };
                }
            }
        }
        at.max(range.end)
    }

    /// If the rule's phrase is here, returns whether it was wrapped.
    fn apply(&mut self, index: usize, text: &[u8], line: &Range<usize>) -> Option<bool> {
        let Compiled {
            rule,
            phrase,
            cases,
        } = &INDEX.rules[index];
        let case_in = |text: &[u8]| {
            cases
                .iter()
                .position(|(finder, _)| finder.find(text).is_some())
        };
        let is_specific = |case: &usize| {
            !cases[*case].0.needle().is_empty() && cases[*case].0.needle() != b"failed"
                || cases.len() == 1
        };
        let own = &text[line.clone()];
        let is_whole = phrase.find(own).is_some();
        let joined;
        let (case, shown) = match case_in(own).filter(|case| is_whole && is_specific(case)) {
            Some(case) => (case, own),
            None => {
                joined = unwrapped(text, line);
                let start = phrase.find(&joined)?;
                let case = case_in(&joined[start..])?;
                // A neighbouring line with the same phrase is another message, not this one's end.
                match is_whole
                    && (phrase.find(&joined[start + 1..]).is_some() || !is_specific(&case))
                {
                    true => (case_in(own)?, own),
                    false => (case, &joined[start..]),
                }
            }
        };
        note(
            &mut self.sightings,
            (index, case),
            cases[case].1,
            rule.rules_out,
            shown,
        );
        Some(!is_whole)
    }

    fn own_message(&mut self, rest: &[u8], line: &[u8]) {
        if let Some(cause) = Cause::ALL.into_iter().find(|cause| {
            rest.strip_prefix(cause.id().as_bytes())
                .is_some_and(|rest| rest.starts_with(b"]"))
        }) {
            let is_doubtful =
                cause == Cause::Unknown || memchr::memmem::find(rest, b" probably ").is_some();
            let confidence = if is_doubtful {
                Confidence::Likely
            } else {
                Confidence::Certain
            };
            note(
                &mut self.sightings,
                (usize::MAX - usize::from(is_doubtful), cause as usize),
                &[(cause, confidence)],
                None,
                line,
            );
        }
    }
}

fn note(
    sightings: &mut Vec<Sighting>,
    kind: (usize, usize),
    meaning: &[(Cause, Confidence)],
    rules_out: Option<Cause>,
    line: &[u8],
) {
    match sightings.iter_mut().find(|sighting| sighting.kind == kind) {
        Some(sighting) => sighting.count += 1,
        None => {
            let first = text::printable(
                String::from_utf8_lossy(line)
                    .replace('\t', " ")
                    .trim_matches([' ', '>']),
            );
            sightings.push(Sighting {
                meaning: meaning.to_vec(),
                rules_out,
                count: 1,
                first,
                kind,
            });
        }
    }
}
