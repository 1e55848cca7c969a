//! Ranks the causes that a log's lines allow.

use super::scan::{self, Sighting};
use crate::cause::{Cause, Confidence};
use std::cmp::Reverse;
use std::io::{self, Read};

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
}

/// Best first.
pub fn explain(log: impl Read) -> io::Result<Vec<Explanation>> {
    Ok(weigh(&scan::scan(log)?))
}

fn weigh(sightings: &[Sighting]) -> Vec<Explanation> {
    let ruled_out: Vec<Cause> = sightings.iter().filter_map(Sighting::rules_out).collect();
    // The causes that some line makes more than possible.
    let mut established = Vec::new();
    for sighting in sightings {
        for (cause, confidence) in still_standing(sighting, &ruled_out) {
            if confidence != Confidence::Possible {
                established.push(cause);
            }
        }
    }

    let mut explanations = Vec::new();
    for sighting in sightings {
        for (cause, confidence) in in_light_of(&established, sighting, &ruled_out) {
            add_evidence(&mut explanations, cause, confidence, sighting);
        }
    }
    explanations
        .sort_by_key(|explanation| (explanation.confidence, Reverse(explanation.evidence.len())));
    explanations
}

/// What a line can mean, less what other lines rule out.
fn still_standing(sighting: &Sighting, ruled_out: &[Cause]) -> Vec<(Cause, Confidence)> {
    let mut meaning = sighting.meaning();
    meaning.retain(|(cause, confidence)| {
        *confidence == Confidence::Certain || !ruled_out.contains(cause)
    });
    meaning
}

/// A line that allows several causes is accounted for once another line has established one.
fn in_light_of(
    established: &[Cause],
    sighting: &Sighting,
    ruled_out: &[Cause],
) -> Vec<(Cause, Confidence)> {
    let mut meaning = still_standing(sighting, ruled_out);
    // qpguard has ruled out what this line suggests, and found nothing in its place.
    let lost_a_cause = meaning.len() < sighting.meaning().len();
    if lost_a_cause && established.contains(&Cause::Unknown) {
        return vec![(Cause::Unknown, Confidence::Possible)];
    }
    if meaning.iter().any(|(cause, _)| established.contains(cause)) {
        meaning.retain(|(cause, _)| established.contains(cause));
    }
    meaning
}

fn add_evidence(
    explanations: &mut Vec<Explanation>,
    cause: Cause,
    confidence: Confidence,
    sighting: &Sighting,
) {
    let quote = Quote {
        line: sighting.first_line.clone(),
        copies: sighting.count,
    };
    let Some(known) = explanations.iter_mut().find(|known| known.cause == cause) else {
        explanations.push(Explanation {
            cause,
            confidence,
            evidence: vec![quote],
        });
        return;
    };
    known.confidence = known.confidence.min(confidence);
    if known
        .evidence
        .iter()
        .all(|earlier| earlier.line != quote.line)
    {
        known.evidence.push(quote);
    }
}
