//! Which jobs a report is about. Pure.

use crate::cli::{OutcomeFilter, ReportArguments};
use jiff::Timestamp;
use qpguard_records::jobs::Job;
use qpguard_records::record::{Ending, Outcome};

pub struct Filter<'a> {
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    /// An empty list admits all.
    users: &'a [String],
    outcomes: &'a [OutcomeFilter],
}

impl<'a> Filter<'a> {
    pub fn of(arguments: &'a ReportArguments) -> Self {
        Self {
            since: arguments.since.map(|period| period.start),
            until: arguments.until.map(|period| period.end),
            users: &arguments.user,
            outcomes: &arguments.outcome,
        }
    }

    pub fn admits(&self, job: &Job) -> bool {
        self.since.is_none_or(|since| job.started >= since)
            && self.until.is_none_or(|until| job.started < until)
            && (self.users.is_empty() || self.users.iter().any(|user| user.trim() == job.user))
            && (self.outcomes.is_empty()
                || self.outcomes.iter().any(|wanted| has_outcome(job, *wanted)))
    }
}

fn has_outcome(job: &Job, wanted: OutcomeFilter) -> bool {
    match wanted {
        OutcomeFilter::Unchanged => job.outcome == Outcome::Unchanged,
        OutcomeFilter::Changed => job.outcome == Outcome::Changed,
        OutcomeFilter::WouldChange => job.outcome == Outcome::WouldChange,
        OutcomeFilter::Failed => job.outcome == Outcome::Failed,
        OutcomeFilter::NearLimit => job.near_limits().next().is_some(),
        OutcomeFilter::Killed => job.ending == Ending::Killed,
    }
}

/// A scheduler's job number names all the launches within that job.
pub fn is_named(id: &str, typed: &str) -> bool {
    let rest = id.strip_prefix(typed.trim());
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '-']))
}
