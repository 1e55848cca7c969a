//! The whole records of the few jobs that are shown in detail. A `Job` keeps only a part of each.

use crate::jobs::Job;
use crate::record::{Ending, Record};
use jiff::Timestamp;

/// In the order in which `jobs` joins them, so that each job's lie together.
pub struct InFull(Vec<Record>);

impl InFull {
    /// Drops copies, and those that a later one has replaced.
    pub fn new(mut records: Vec<Record>) -> Self {
        fn precedence(record: &Record) -> ((&str, &str, Timestamp), &str, bool) {
            (
                start(record),
                &record.node,
                record.ending == Ending::Unknown,
            )
        }
        records.sort_by(|one, other| precedence(one).cmp(&precedence(other)));
        records.dedup_by(|one, other| start(one) == start(other) && one.node == other.node);
        Self(records)
    }

    /// By node, with `n9` before `n10`. The job must have been joined from these same records.
    pub fn of(&self, job: &Job) -> Vec<&Record> {
        let jobs_start = (job.id, job.user, job.started);
        let first = self.0.partition_point(|record| start(record) < jobs_start);
        let from_first = self.0.iter().skip(first);
        let mut own: Vec<&Record> = from_first.take(job.recorded_nodes as usize).collect();
        own.sort_by_key(|record| (record.node.len(), &record.node));
        own
    }
}

fn start(record: &Record) -> (&str, &str, Timestamp) {
    (&record.id, &record.user, record.started)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::jobs::Collector;
    use crate::testing::record;
    use jiff::SignedDuration;

    #[test]
    fn two_jobs_with_one_id_each_get_the_last_record_of_their_own_nodes() {
        let on = |node, seconds, ending| {
            let mut record = record("7", node);
            record.started += SignedDuration::from_secs(seconds);
            Record { ending, ..record }
        };
        let first = [on("n9", 1, Ending::Killed), on("n10", 0, Ending::Killed)];
        let second = on("n10", 30, Ending::Exited);
        let mut records = vec![second.clone(), on("n9", 1, Ending::Unknown), second.clone()];
        records.extend(first.clone());

        let mut collector = Collector::default();
        records.iter().for_each(|record| collector.add(record));
        let (jobs, in_full) = (collector.into_jobs(), InFull::new(records));
        let found = Vec::from_iter(jobs.iter().map(|job| in_full.of(&job)));
        assert_eq!(found, [vec![&first[0], &first[1]], vec![&second]]);
    }
}
