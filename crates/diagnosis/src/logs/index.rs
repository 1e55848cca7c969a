//! The phrases, prepared for a fast search.
//!
//! The search is for anchors. An anchor is a short phrase or half of a long one: a mailer may break
//! a long phrase at any space, but in at most one of its halves.

use super::phrases::{self, ALWAYS, FAILED, Phrase};
use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use memchr::memmem::Finder;
use once_cell::sync::Lazy;
use std::collections::BTreeMap;

/// How one of the shim's own messages starts. The cause's id follows.
const OWN_MESSAGE: &str = "qpguard: [";

pub static INDEX: Lazy<Index> = Lazy::new(Index::new);

pub struct Index {
    pub matchers: Vec<Matcher>,
    pub anchors: AhoCorasick,
    /// For each anchor, the matchers to try. There are none for one of our own messages.
    pub matchers_of_anchor: Vec<Vec<usize>>,
}

/// Finds one phrase and its cases.
pub struct Matcher {
    pub phrase: &'static Phrase,
    finder: Finder<'static>,
    case_finders: Vec<Finder<'static>>,
}

impl Matcher {
    fn new(phrase: &'static Phrase) -> Self {
        let case_finders = phrase
            .cases
            .iter()
            .map(|(text, _)| Finder::new(text))
            .collect();
        Self {
            phrase,
            finder: Finder::new(phrase.text),
            case_finders,
        }
    }

    /// Where the phrase starts.
    pub fn find(&self, text: &[u8]) -> Option<usize> {
        self.finder.find(text)
    }

    /// The number of the first case that the text matches.
    pub fn case_in(&self, text: &[u8]) -> Option<usize> {
        self.case_finders
            .iter()
            .position(|finder| finder.find(text).is_some())
    }

    /// Whether more of the message could not lead to a better case than this one.
    pub fn is_conclusive(&self, case: usize) -> bool {
        let (text, _) = self.phrase.cases[case];
        self.phrase.cases.len() == 1 || (text != ALWAYS && text != FAILED)
    }
}

impl Index {
    fn new() -> Self {
        let matchers: Vec<Matcher> = phrases::GROUPS
            .iter()
            .copied()
            .flatten()
            .map(Matcher::new)
            .collect();
        let mut matchers_by_anchor = BTreeMap::from([(OWN_MESSAGE, Vec::new())]);
        for (number, matcher) in matchers.iter().enumerate() {
            for anchor in anchors_of(matcher.phrase.text) {
                matchers_by_anchor.entry(anchor).or_default().push(number);
            }
        }
        // The search numbers the anchors in the order of the map's keys, and so does this list.
        // The longest anchor at a place wins, so it also stands for those that it begins with.
        let mut matchers_of_anchor = Vec::new();
        for anchor in matchers_by_anchor.keys() {
            let beginnings = matchers_by_anchor
                .iter()
                .filter(|(other, _)| anchor.starts_with(**other));
            matchers_of_anchor.push(
                beginnings
                    .flat_map(|(_, numbers)| numbers.clone())
                    .collect(),
            );
        }
        let anchors = AhoCorasick::builder()
            .kind(Some(AhoCorasickKind::DFA))
            .match_kind(MatchKind::LeftmostLongest)
            .build(matchers_by_anchor.keys())
            .expect("a hundred short patterns fit");
        Self {
            matchers,
            anchors,
            matchers_of_anchor,
        }
    }
}

fn anchors_of(phrase: &str) -> Vec<&str> {
    const SHORTEST: usize = 8;
    let spaces = phrase.match_indices(' ').map(|(at, _)| at);
    let usable = spaces.filter(|at| *at >= SHORTEST && phrase.len() - at > SHORTEST);
    match usable.min_by_key(|at| at.abs_diff(phrase.len() / 2)) {
        Some(middle) => vec![&phrase[..middle], &phrase[middle + 1..]],
        None => vec![phrase],
    }
}
