//! Says why a verb failed, at the failure: ranks then die without running any handler.

use crate::rank::Rank;
use qpguard_node::causes::{self, Cause};
use qpguard_node::evidence::{Evidence, Failure};
use qpguard_node::folder::Note;
use qpguard_node::ledger::Account;
use qpguard_node::{identity, sys};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

#[derive(Default)]
pub struct Reporter {
    failures: AtomicU64,
    /// A bit for each cause that this process has dealt with.
    said: AtomicU32,
}

impl Reporter {
    /// Libraries retry in tight loops, and evidence is slow to gather, so later failures are only sampled.
    fn is_worth_a_look(&self) -> bool {
        const ALWAYS: u64 = 16;
        let earlier = self.failures.fetch_add(1, Relaxed);
        earlier < ALWAYS || earlier.is_power_of_two()
    }
}

pub fn failed(rank: &Rank, failure: &Failure) {
    log::debug!("{}", failure.circumstance(rank.identity.rank));
    if !failure.is_exhaustion() || !rank.reporter.is_worth_a_look() {
        return;
    }
    let evidence = Evidence::gather(&rank.env, rank.account().map(Account::report));
    if let Some(finding) = causes::causes(failure, &evidence).first() {
        say_once(
            rank,
            finding.cause,
            &finding.message(&identity::host_name(), &failure.circumstance(rank.identity.rank)),
        );
    }
}

/// Once for each job, node and cause. With nowhere to note it, once for each process.
fn say_once(rank: &Rank, cause: Cause, message: &str) {
    let bit = 1 << cause as u32;
    let said = rank.reporter.said.fetch_or(bit, Relaxed);
    let folder = rank.folder.as_ref().filter(|_| rank.identity.launched);
    // A job that is dying of a known cause frees what it held, so its later failures look unexplained.
    let is_aftermath = cause == Cause::Unknown
        && (said != 0 || folder.is_some_and(|folder| folder.note(&rank.identity.job, "failed").is_some()));
    if said & bit != 0 || is_aftermath {
        return;
    }
    let note = |topic| folder.map(|folder| folder.write_note(&rank.identity.job, topic, ""));
    if !matches!(note(cause.id()), Some(Note::Theirs(_))) {
        sys::say(message);
        note("failed");
    }
}
