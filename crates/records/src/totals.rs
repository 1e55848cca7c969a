//! How many jobs were changed, came near a limit or failed, and of what.

use crate::jobs::Job;
use crate::record::{Ending, Outcome};
use crate::usage::Limit;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Totals<'a> {
    pub jobs: u64,
    pub by_outcome: BTreeMap<Outcome, u64>,
    /// The changed jobs, and those that would have been, by each variable's name.
    pub by_setting: BTreeMap<(Outcome, &'a str), u64>,
    pub by_cause: BTreeMap<&'a str, u64>,
    pub near_a_limit: u64,
    pub by_near_limit: BTreeMap<Limit, u64>,
    pub killed: u64,
}

impl<'a> Totals<'a> {
    pub fn of(jobs: impl Iterator<Item = Job<'a>>) -> Self {
        let mut totals = Self::default();
        jobs.for_each(|job| totals.add(job));
        totals
    }

    fn add(&mut self, job: Job<'a>) {
        self.jobs += 1;
        *self.by_outcome.entry(job.outcome).or_default() += 1;
        for (name, _) in job.settings() {
            *self.by_setting.entry((job.outcome, name)).or_default() += 1;
        }
        for cause in job.causes() {
            *self.by_cause.entry(cause).or_default() += 1;
        }
        for limit in job.near_limits() {
            *self.by_near_limit.entry(limit).or_default() += 1;
        }
        self.near_a_limit += u64::from(job.near_limits().next().is_some());
        self.killed += u64::from(job.ending == Ending::Killed);
    }

    pub fn with(&self, outcome: Outcome) -> u64 {
        self.by_outcome.get(&outcome).copied().unwrap_or(0)
    }
}
