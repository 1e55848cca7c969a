//! One grant of contexts for each job and node, though the free count falls as its ranks start.
//!
//! The first rank to get here writes its grant in a note, and the others take that.

use super::rank_facts::{LocalRanks, ThisNode};
use crate::node::cache;
use crate::output;
use qpguard_diagnosis::contexts as findings;
use qpguard_diagnosis::finding::Finding;
use qpguard_host::counters::Counter;
use qpguard_host::notes::Author;
use qpguard_host::{identity, psm};
use qpguard_planner::psm::claim::{Claim, Grant};
use qpguard_planner::psm::supply::Supply;
use qpguard_planner::text::{self, plural};
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(200);

pub struct Negotiation<'a> {
    pub neighbours: LocalRanks,
    pub node: &'a ThisNode,
    /// The job's ranks on this node.
    pub ranks: u64,
    /// A job that may stay in shared memory is not warned of a shortage.
    pub surely_takes_contexts: bool,
    /// How long to wait for contexts that other jobs hold.
    pub patience: Duration,
    /// The message for this rank to print, if the job cannot start here.
    pub failure: Option<String>,
}

impl Negotiation<'_> {
    /// None if the job would not fit even on an empty node.
    pub fn settle(&mut self, claim: &Claim, supply: &Supply) -> Option<Grant> {
        // Only this grant is the same in every rank without a note.
        let on_empty_node = match claim.grant(&supply.ignoring_other_jobs()) {
            Ok(grant) => grant,
            Err(shortfall) => {
                self.fail(&findings::too_many_ranks(supply, &shortfall));
                return None;
            }
        };
        let question = format!("{} {on_empty_node:?}", self.ranks);
        let topic = format!("contexts-{:x}", text::fingerprint(question.as_bytes()));
        Some(
            self.noted_grant(&topic, claim, supply.clone())
                .unwrap_or(on_empty_node),
        )
    }

    /// None if no note can be read or written.
    fn noted_grant(&mut self, topic: &str, claim: &Claim, mut supply: Supply) -> Option<Grant> {
        let deadline = Instant::now() + self.patience;
        loop {
            let notes = self.neighbours.notes()?;
            if let Some(content) = notes.read(topic) {
                return parse_grant(&content);
            }
            let grant = claim.grant(&supply).ok()?;
            let is_short = supply.free.is_some_and(|free| free < grant.contexts);
            if is_short && Instant::now() < deadline {
                supply = self.wait_and_look_again(claim, &grant, supply);
                continue;
            }
            let content = serde_json::to_string(&grant).ok()?;
            if let Author::AnotherRank { content } = notes.write(topic, &content).ok()? {
                return parse_grant(&content);
            }
            if is_short {
                self.fail(&findings::used_up(&supply, grant.contexts, &psm::holders()));
            }
            return Some(grant);
        }
    }

    fn wait_and_look_again(&self, claim: &Claim, grant: &Grant, supply: Supply) -> Supply {
        if self.neighbours.is_first_at("waiting") {
            output::warn(&format!(
                "node {} waits for {}; {} are free",
                identity::host_name(),
                plural(grant.contexts, "hardware context"),
                supply.free.unwrap_or(0)
            ));
        }
        std::thread::sleep(POLL);
        let units = psm::units(&self.node.listed);
        Supply::of(claim.library, &units, claim.facts.settings).unwrap_or(supply)
    }

    pub fn fail(&mut self, finding: &Finding) {
        let cause = finding.cause.id();
        if !self.surely_takes_contexts || !self.neighbours.is_first_at(cause) {
            return;
        }
        let circumstance = format!("{} of this job", plural(self.ranks, "rank"));
        let message = finding.message(&identity::host_name(), &circumstance);
        if let Some(folder) = cache::folder() {
            Counter::Failures(cause).add_one(folder);
        }
        self.failure = Some(message);
    }
}

fn parse_grant(note: &str) -> Option<Grant> {
    match serde_json::from_str::<Grant>(note) {
        Ok(grant) if grant.groups != Some(0) => Some(grant),
        _ => {
            log::debug!("another rank's note on contexts makes no sense: {note}");
            None
        }
    }
}
