//! Waits for QPs that a neighbouring job holds.

use crate::diagnose;
use crate::rank::Rank;
use qpguard_node::causes::{self, Cause, qp_limit};
use qpguard_node::evidence::{Evidence, Failure};
use qpguard_node::ledger::Account;
use qpguard_node::{identity, sys};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// One create's waiting.
#[derive(Default)]
pub struct Wait(Option<(Instant, Duration)>);

impl Wait {
    /// How long to sleep before the next try. None to give up.
    pub fn next_pause(
        &mut self,
        rank: &Rank,
        failure: impl FnOnce() -> Failure,
    ) -> Option<Duration> {
        // A library that retries by itself must not multiply the wait.
        let patience = rank
            .options
            .wait
            .filter(|_| !rank.has_waited_in_vain.load(Relaxed))?;
        let (deadline, pause) = match self.0 {
            Some((deadline, pause)) => (deadline, (pause * 2).min(LONGEST_PAUSE)),
            None => (
                Instant::now()
                    .checked_add(patience)
                    .filter(|_| announce(rank, &failure(), patience))?,
                FIRST_PAUSE,
            ),
        };
        self.0 = Some((deadline, pause));
        let left = deadline.checked_duration_since(Instant::now());
        rank.has_waited_in_vain.store(left.is_none(), Relaxed);
        Some(pause.min(left?))
    }
}

/// Returns whether waiting can help, and if so says once what for.
fn announce(rank: &Rank, failure: &Failure, patience: Duration) -> bool {
    let evidence = Evidence::gather(&rank.env, || rank.account().map(Account::report));
    let findings = causes::causes(failure, &evidence);
    let is_held_by_others = |finding: &&causes::Finding| match finding.cause {
        Cause::QpLimit => {
            qp_limit::Use::of(failure, &evidence).is_some_and(|qps| qps.has_neighbours())
        }
        cause => cause == Cause::CgroupLimit,
    };
    let Some(finding) = findings.first().filter(is_held_by_others) else {
        return false;
    };
    if !rank.has_said_it_waits.swap(true, Relaxed) && diagnose::is_first(rank, "waiting-for-qps") {
        let in_use = finding
            .evidence
            .first()
            .map(|line| line.1.as_str())
            .unwrap_or_default();
        let (host, seconds) = (identity::host_name(), patience.as_secs());
        sys::say(&format!(
            "qpguard: node {host} waits up to {seconds} s for queue pairs on {}; in use: {in_use}\n",
            failure.adapter
        ));
    }
    true
}
