//! Reads one line for its facts: the call that failed and how, the adapter, and a stated limit.

use super::fold;
use super::vocabulary::{Library, NUMBERED_ERRNOS, Term, VOCABULARY};
use crate::failure::{Attempt, Depth, Failure, FirmwareError};
use qpguard_host::limits::Rlimit;
use qpguard_planner::driver::Driver;
use std::cmp::Reverse;
use std::ops::Range;

/// How many bytes may lie between an object and the words that say what became of it.
const NEAR: usize = 48;

/// What a line reports.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Failed(Box<Failure>),
    /// By its place in `PHRASES`.
    Phrase(usize),
}

/// What a line tells of the job in passing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Setting {
    pub driver: Option<Driver>,
    pub library: Option<Library>,
    pub memlock: Option<Rlimit>,
}

#[derive(Default)]
pub struct Facts {
    pub event: Option<Event>,
    pub setting: Setting,
    pub is_harmless: bool,
}

struct Found {
    term: Term,
    place: Range<usize>,
}

impl Found {
    fn is_near(&self, other: &Self) -> bool {
        self.place.start <= other.place.end + NEAR && other.place.start <= self.place.end + NEAR
    }

    fn holds(&self, other: &Self) -> bool {
        self.place.start <= other.place.start + 1 && other.place.end <= self.place.end
    }
}

/// A line, and the terms in it.
struct Reading<'a> {
    line: &'a [u8],
    words: Vec<u8>,
    found: Vec<Found>,
}

pub fn read(line: &[u8]) -> Facts {
    let reading = Reading::of(line);
    let is_harmless = reading.has(Term::Harmless);
    let mut event = None;
    if !is_harmless {
        event = reading.event();
    }
    Facts {
        event,
        setting: reading.setting(),
        is_harmless,
    }
}

/// For a line that goes on from an earlier one.
pub fn errno_in(line: &[u8]) -> Option<i32> {
    Reading::of(line).errno()
}

impl<'a> Reading<'a> {
    fn of(line: &'a [u8]) -> Self {
        let words = fold::words(line);
        let mut found = Vec::with_capacity(16);
        for one in VOCABULARY.spellings.find_overlapping_iter(&words) {
            found.push(Found {
                term: VOCABULARY.terms[one.pattern()],
                place: one.range(),
            });
        }
        Self { line, words, found }
    }

    fn has(&self, term: Term) -> bool {
        self.found.iter().any(|found| found.term == term)
    }

    fn event(&self) -> Option<Event> {
        if let Some(failure) = self.failure() {
            return Some(Event::Failed(Box::new(failure)));
        }
        let phrases = self.found.iter().filter_map(|found| match found.term {
            Term::Phrase(place) => Some(place),
            _ => None,
        });
        phrases.min().map(Event::Phrase)
    }

    fn failure(&self) -> Option<Failure> {
        let (attempt, object) = self.attempt()?;
        let (errno, status) = (self.errno(), self.status());
        let is_failing = |found: &Found| found.term == Term::Failing && found.is_near(object);
        let has_failed = errno.is_some() || status.is_some() || self.found.iter().any(is_failing);
        if !has_failed || self.is_other_work() || self.is_probe_of_libfabric(errno) {
            return None;
        }
        let mut failure = Failure::new(attempt, errno);
        failure.firmware = status.map(|status| FirmwareError {
            status,
            syndrome: 0,
        });
        if self.has(Term::Firmware) {
            failure.depth = Depth::Firmware;
        }
        Some(failure)
    }

    /// The first that the line speaks of, under its longest name. An endpoint is made of the others,
    /// so it comes last.
    fn attempt(&self) -> Option<(Attempt, &Found)> {
        let attempts = self.found.iter().filter_map(|found| match found.term {
            Term::Call(attempt) => Some((attempt, found)),
            Term::Object(attempt) if self.is_being_made(found) => Some((attempt, found)),
            _ => None,
        });
        attempts.min_by_key(|(attempt, found)| {
            (
                *attempt == Attempt::Endpoint,
                found.place.start,
                Reverse(found.place.end),
            )
        })
    }

    fn is_being_made(&self, object: &Found) -> bool {
        // As is the `allocate` of "Cannot allocate memory".
        let is_part_of_errno = |word: &Found| {
            let mut errnos = self
                .found
                .iter()
                .filter(|found| matches!(found.term, Term::Errno(_)));
            errnos.any(|errno| errno.holds(word))
        };
        let mut words = self.found.iter().filter(|found| found.term == Term::Making);
        words.any(|word| word.is_near(object) && !is_part_of_errno(word))
    }

    /// As in `qp_create.c: failed to modify QP`.
    fn is_other_work(&self) -> bool {
        let stands_after = |word: &Found| {
            let mut objects = self
                .found
                .iter()
                .filter(|found| matches!(found.term, Term::Object(_)));
            objects
                .any(|object| (word.place.start..word.place.end + 4).contains(&object.place.start))
        };
        let mut words = self
            .found
            .iter()
            .filter(|found| found.term == Term::OtherWork);
        words.any(stands_after)
    }

    fn errno(&self) -> Option<i32> {
        let named = self.found.iter().find_map(|found| match found.term {
            Term::Errno(errno) => Some(errno),
            _ => None,
        });
        named.or_else(|| negative_errno(self.line))
    }

    fn status(&self) -> Option<u8> {
        self.found.iter().find_map(|found| match found.term {
            Term::Status(status) => Some(status),
            _ => None,
        })
    }

    /// It finds each adapter's limits by failing, and logs that under `fabric`.
    fn is_probe_of_libfabric(&self, errno: Option<i32>) -> bool {
        errno == Some(libc::EINVAL)
            && memchr::memmem::find(&self.words, b" verbs fabric ").is_some()
    }

    fn setting(&self) -> Setting {
        let mut setting = Setting::default();
        for found in &self.found {
            match found.term {
                Term::Driver(driver) => setting.driver = Some(driver),
                Term::Library(library) => setting.library = Some(library),
                Term::MemlockLimit(unit) => {
                    let stated = limit_at(&self.words[found.place.end..], unit);
                    setting.memlock = stated.or(setting.memlock);
                }
                _ => {}
            }
        }
        setting
    }
}

/// As in `status -12`, `[-12]` or `(-12)`.
fn negative_errno(line: &[u8]) -> Option<i32> {
    for at in memchr::memchr_iter(b'-', line) {
        if at > 0 && line[at - 1].is_ascii_alphanumeric() {
            continue;
        }
        let mut words = line[at + 1..].split(|byte| !byte.is_ascii_alphanumeric());
        let number = str::from_utf8(words.next()?).ok()?.parse().ok();
        if number.is_some_and(|number| NUMBERED_ERRNOS.contains(&number)) {
            return number;
        }
    }
    None
}

/// `words` begin with the limit's value, if they state one.
fn limit_at(words: &[u8], unit: u64) -> Option<Rlimit> {
    let word = str::from_utf8(words.split(|byte| *byte == b' ').next()?).ok()?;
    if word == "unlimited" {
        return Some(Rlimit::default());
    }
    let bytes = Some(word.parse::<u64>().ok()?.saturating_mul(unit));
    Some(Rlimit {
        soft: bytes,
        hard: bytes,
    })
}
