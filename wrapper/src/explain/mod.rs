//! From a job's log to ranked causes, in one pass and constant memory.

pub mod rules;
mod scan;

use qpguard_node::causes::{Cause, Confidence};
use scan::Sighting;
use std::io::Read;

#[derive(Debug, PartialEq)]
pub struct Explanation {
    pub cause: Cause,
    pub confidence: Confidence,
    /// (how many such lines, the first of them)
    pub evidence: Vec<(u64, String)>,
}

/// Best first.
pub fn explain(log: impl Read) -> std::io::Result<Vec<Explanation>> {
    Ok(weigh(&scan::scan(log)?))
}

fn weigh(sightings: &[Sighting]) -> Vec<Explanation> {
    let stands = |(cause, confidence): &&(Cause, Confidence)| {
        *confidence == Confidence::Certain
            || sightings
                .iter()
                .all(|other| other.rules_out != Some(*cause))
    };
    let meanings = |sighting: &Sighting| {
        sighting
            .meaning
            .iter()
            .filter(stands)
            .copied()
            .collect::<Vec<_>>()
    };
    let firm: Vec<_> = sightings
        .iter()
        .flat_map(meanings)
        .filter(|meaning| meaning.1 != Confidence::Possible)
        .map(|meaning| meaning.0)
        .collect();

    let mut found: Vec<Explanation> = Vec::new();
    for sighting in sightings {
        let mut allowed = meanings(sighting);
        // A line that allows several causes is accounted for once another line has pinned one of them down.
        let is_accounted_for = |allowed: &[(Cause, Confidence)]| {
            allowed.iter().any(|meaning| firm.contains(&meaning.0))
        };
        if allowed.len() < sighting.meaning.len() && firm.contains(&Cause::Unknown) {
            allowed = vec![(Cause::Unknown, Confidence::Possible)];
        } else if is_accounted_for(&allowed) {
            allowed.retain(|meaning| firm.contains(&meaning.0));
        }
        for (cause, confidence) in allowed {
            let index = found
                .iter()
                .position(|known| known.cause == cause)
                .unwrap_or_else(|| {
                    found.push(Explanation {
                        cause,
                        confidence,
                        evidence: Vec::new(),
                    });
                    found.len() - 1
                });
            let known = &mut found[index];
            known.confidence = known.confidence.min(confidence);
            if known
                .evidence
                .iter()
                .all(|(_, line)| *line != sighting.first)
            {
                known
                    .evidence
                    .push((sighting.count, sighting.first.clone()));
            }
        }
    }
    found.sort_by_key(|known| (known.confidence, std::cmp::Reverse(known.evidence.len())));
    found
}

#[cfg(test)]
mod tests;
