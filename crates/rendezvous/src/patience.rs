//! The clocks of a rendezvous.
//!
//! They stand still while the process does. A scheduler may suspend a job for hours, and its ranks
//! must not then conclude that the others, or the storage, have failed them.

use crate::protocol::Patience;
use std::time::{Duration, Instant};

/// How long a bound rank goes on trying once it should have had a verdict.
const LAST_RESORT: Duration = Duration::from_secs(120);
/// How long a rank leaves it to the one that acts for its node to close a call.
const GRACE: Duration = Duration::from_secs(2);
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// A pause that lasts longer than this was cut into by a suspension.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

pub struct Clocks {
    pub timeout: Duration,
    counted_until: Instant,
    since_start: Duration,
    /// Of a rank, here or on another node.
    since_arrival: Duration,
    since_check_in: Duration,
}

impl Clocks {
    pub fn start(timeout: Duration) -> Self {
        Self {
            timeout,
            counted_until: Instant::now(),
            since_start: Duration::ZERO,
            since_arrival: Duration::ZERO,
            since_check_in: Duration::ZERO,
        }
    }

    pub fn note_arrival(&mut self) {
        self.count_work();
        self.since_arrival = Duration::ZERO;
    }

    pub fn note_check_in(&mut self) {
        self.note_arrival();
        self.since_check_in = Duration::ZERO;
    }

    pub fn patience(&self) -> Patience {
        if self.since_arrival < self.timeout {
            Patience::Left
        } else if self.since_arrival < self.timeout + LAST_RESORT {
            Patience::Spent
        } else {
            Patience::Exhausted
        }
    }

    pub fn is_overdue(&self) -> bool {
        self.since_arrival >= self.timeout + GRACE
    }

    /// Whether the node's ranks have stopped checking in. If we know that more should come we wait
    /// longer for them, since a second answer costs file operations.
    pub fn is_node_quiet(&self, expects_more: bool) -> bool {
        let mut long_enough = self.timeout / 4;
        if !expects_more {
            long_enough = long_enough.min(LONGEST_PAUSE * 2);
        }
        self.since_check_in >= long_enough
    }

    /// An eighth of the time so far, so that a quick rendezvous stays quick and a slow one cheap.
    pub fn pause(&mut self) {
        self.count_work();
        std::thread::sleep((self.since_start / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        self.count_at_most(LONGEST_SLEEP);
    }

    /// The storage gets no more than the time-out to answer, and no one gap may stop a rank.
    fn count_work(&mut self) {
        self.count_at_most(self.timeout.min(LAST_RESORT / 2));
    }

    fn count_at_most(&mut self, most: Duration) {
        let now = Instant::now();
        let passed = now.duration_since(self.counted_until).min(most);
        self.counted_until = now;
        self.since_start += passed;
        self.since_arrival += passed;
        self.since_check_in += passed;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pause_after(clocks: &mut Clocks, seconds: u64) {
        clocks.counted_until -= Duration::from_secs(seconds);
        clocks.pause();
    }

    #[test]
    fn one_long_gap_never_stops_a_rank_but_storage_that_keeps_timing_out_does() {
        let mut clocks = Clocks::start(Duration::from_secs(20));
        pause_after(&mut clocks, 3600);
        assert_eq!(clocks.patience(), Patience::Spent);
        for _ in 0..6 {
            pause_after(&mut clocks, 20);
        }
        assert_eq!(clocks.patience(), Patience::Exhausted);
    }
}
