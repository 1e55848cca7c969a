//! Ranks the causes that a log's lines allow.

use super::advice;
use super::line::{Event, Setting};
use super::phrases::{Nearness, PHRASES};
use super::scan::{Kind, Scanner, Sighting};
use crate::cause::{Cause, Confidence};
use crate::evidence::Evidence;
use crate::failure::{Attempt, Failure};
use crate::rules::{self, rlimits, suspects::Suspect};
use std::cmp::Reverse;

#[derive(Debug, PartialEq)]
pub struct Quote {
    pub line: String,
    /// How many lines of the log are like it.
    pub copies: u64,
}

#[derive(Debug, PartialEq)]
pub struct Explanation {
    pub cause: Cause,
    pub confidence: Confidence,
    pub evidence: Vec<Quote>,
    pub fix: String,
    /// Among equally confident causes: how many kinds of line speak for it, and how strongly.
    weight: usize,
}

/// One kind of line, and what it can mean.
struct Clue<'a> {
    sighting: &'a Sighting,
    suspects: Vec<Suspect>,
    nearness: Nearness,
}

/// Best first.
pub fn weigh(log: &Scanner) -> Vec<Explanation> {
    let mut clues = clues(log);
    let nearest = clues.iter().map(|clue| clue.nearness).min();
    let is_established = |cause: Cause| {
        let mut suspects = clues.iter().flat_map(|clue| &clue.suspects);
        suspects.any(|&(other, confidence)| other == cause && confidence != Confidence::Possible)
    };
    let established: Vec<Cause> = Cause::ALL
        .iter()
        .copied()
        .filter(|cause| is_established(*cause))
        .collect();

    let mut explanations = Vec::new();
    for clue in &mut clues {
        // A line that allows several causes is accounted for once one of them is established.
        if clue
            .suspects
            .iter()
            .any(|(cause, _)| established.contains(cause))
        {
            clue.suspects
                .retain(|(cause, _)| established.contains(cause));
        } else if Some(clue.nearness) != nearest {
            continue;
        }
        for (place, &suspect) in clue.suspects.iter().enumerate() {
            add_evidence(&mut explanations, suspect, place, clue.sighting, log);
        }
    }
    explanations.sort_by_key(|found| (found.confidence, Reverse(found.weight)));
    explanations
}

fn clues(log: &Scanner) -> Vec<Clue<'_>> {
    let evidence = evidence_in(log.setting);
    let mut ruled_out = Vec::new();
    if log
        .setting
        .memlock
        .is_some_and(|limit| limit.soft.is_none())
    {
        ruled_out.push(Cause::Memlock);
    }
    let mut clues = Vec::new();
    for sighting in &log.sightings {
        let (suspects, nearness) = match &sighting.kind {
            Kind::Ours(cause, confidence) => (vec![(*cause, *confidence)], Nearness::Direct),
            Kind::Event(Event::Phrase(place)) => {
                let phrase = &PHRASES[*place];
                ruled_out.extend(phrase.rules_out);
                (
                    with_stated_memlock(phrase.meaning, log.setting),
                    phrase.nearness,
                )
            }
            Kind::Event(Event::Failed(failure)) if is_told_better(failure, log) => continue,
            Kind::Event(Event::Failed(failure)) => {
                let findings = rules::rank(failure, &evidence);
                let suspects = findings.iter().map(|found| (found.cause, found.confidence));
                (suspects.collect(), nearness_of(failure))
            }
        };
        clues.push(Clue {
            sighting,
            suspects,
            nearness,
        });
    }
    for clue in &mut clues {
        clue.suspects.retain(|(cause, confidence)| {
            *confidence == Confidence::Certain || !ruled_out.contains(cause)
        });
    }
    clues.retain(|clue| !clue.suspects.is_empty());
    clues
}

fn with_stated_memlock(meaning: &[Suspect], setting: Setting) -> Vec<Suspect> {
    let mut suspects = meaning.to_vec();
    for (cause, confidence) in &mut suspects {
        if let (Cause::Memlock, Some(limit)) = (cause, setting.memlock.and_then(|limit| limit.soft))
        {
            *confidence = rlimits::by_stated_limit(limit).confidence.min(*confidence);
        }
    }
    suspects
}

fn evidence_in(setting: Setting) -> Evidence {
    let mut evidence = Evidence {
        is_memlock_known: setting.memlock.is_some(),
        ..Evidence::default()
    };
    evidence.limits.memlock = setting.memlock.unwrap_or_default();
    // A failure in a log has no adapter's name.
    evidence
        .drivers
        .extend(setting.driver.map(|driver| (String::new(), driver)));
    evidence
}

fn nearness_of(failure: &Failure) -> Nearness {
    if failure.attempt == Attempt::Endpoint {
        return Nearness::SecondEcho;
    }
    Nearness::Direct
}

/// Whether this line gives no error, and another gives one for the same call.
fn is_told_better(failure: &Failure, log: &Scanner) -> bool {
    let has_error = |failure: &Failure| failure.errno.is_some() || failure.firmware.is_some();
    let tells_more = |other: &Sighting| match &other.kind {
        Kind::Event(Event::Failed(other)) => other.attempt == failure.attempt && has_error(other),
        _ => false,
    };
    !has_error(failure) && log.sightings.iter().any(tells_more)
}

/// `place` is the suspect's among those of its line.
fn add_evidence(
    explanations: &mut Vec<Explanation>,
    (cause, confidence): Suspect,
    place: usize,
    sighting: &Sighting,
    log: &Scanner,
) {
    const FIRST_PLACE: usize = 60;
    if explanations.iter().all(|known| known.cause != cause) {
        explanations.push(Explanation {
            cause,
            confidence,
            evidence: Vec::new(),
            fix: advice::fix(cause, log.setting.library, log.was_wrapped),
            weight: 0,
        });
    }
    let Some(known) = explanations.iter_mut().find(|known| known.cause == cause) else {
        return;
    };
    known.confidence = known.confidence.min(confidence);
    known.weight += FIRST_PLACE / (place + 1);
    let quote = Quote {
        line: sighting.first_line.clone(),
        copies: sighting.count,
    };
    if !matches!(sighting.kind, Kind::Ours(..)) {
        known.evidence.push(quote);
        return;
    }
    // The shim saw the node, and planned its fix for this very job.
    known.weight += 100 * FIRST_PLACE;
    known.evidence.insert(0, quote);
    if let Some(fix) = &sighting.fix {
        known.fix.clone_from(fix);
    }
}
