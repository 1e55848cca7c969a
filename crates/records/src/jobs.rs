//! Joins the records of each job's nodes. A site has millions, so each is kept in a small row, with
//! numbers in place of its texts.

use crate::record::{Ending, MOST_ITEMS, Outcome, Record};
use crate::usage::{Limit, Usage};
use jiff::Timestamp;
use std::collections::BTreeSet;
use string_interner::{DefaultStringInterner, DefaultSymbol, Symbol};

/// A node that starts this much later belongs to another job, even if it has the same id.
const LATEST_NODE_MS: i64 = 3_600_000;

type Text = DefaultSymbol;

/// A record at first, and then a whole job.
#[derive(Clone, Copy)]
struct Row {
    /// In milliseconds since 1970.
    started: i64,
    id: Text,
    user: Text,
    node: Text,
    program: Text,
    stack: Text,
    /// These two have an item on each line.
    settings: Text,
    causes: Text,
    ranks: u32,
    /// 0 if the launcher does not tell.
    nodes: u32,
    recorded_nodes: u32,
    recorded_ranks: u32,
    outcome: Outcome,
    ending: Ending,
    /// For each `Limit`. A limit of 0 is none.
    peaks: [u64; 4],
    limits: [u64; 4],
}

impl Row {
    /// Those that left no record are taken to be as full as the others.
    fn nodes(&self) -> u64 {
        let recorded = u64::from(self.recorded_nodes);
        if self.nodes > 0 {
            return recorded.max(self.nodes.into());
        }
        recorded.max((recorded * u64::from(self.ranks)).div_ceil(self.recorded_ranks.into()))
    }

    fn usage(&self, limit: Limit) -> Usage {
        Usage {
            peak: self.peaks[limit as usize],
            limit: Some(self.limits[limit as usize]).filter(|limit| *limit > 0),
        }
    }

    fn set_usage(&mut self, limit: Limit, usage: Usage) {
        self.peaks[limit as usize] = usage.peak;
        self.limits[limit as usize] = usage.limit.unwrap_or(0);
    }

    /// Two with the same are of one job and node: the one from a failure and the last, or the same
    /// from two files.
    fn origin(&self) -> (Text, Text, i64, Text) {
        (self.id, self.user, self.started, self.node)
    }
}

#[derive(Default)]
pub struct Collector {
    texts: DefaultStringInterner,
    rows: Vec<Row>,
}

impl Collector {
    pub fn add(&mut self, record: &Record) {
        let settings = record.settings.iter();
        let settings: String = settings
            .flat_map(|(name, value)| [name, "=", value, "\n"])
            .collect();
        let causes = record.failures.iter().map(|failure| &*failure.cause);
        let causes = as_lines(causes.collect());
        let mut keep = |text: &str| self.texts.get_or_intern(text);
        let mut row = Row {
            started: record.started.as_millisecond(),
            id: keep(&record.id),
            user: keep(&record.user),
            node: keep(&record.node),
            program: keep(&record.program),
            stack: keep(record.stack.as_deref().unwrap_or_default()),
            settings: keep(&settings),
            causes: keep(&causes),
            ranks: record.ranks as u32,
            nodes: record.nodes.unwrap_or(0) as u32,
            recorded_nodes: 1,
            recorded_ranks: record.ranks_on_node as u32,
            outcome: record.outcome,
            ending: record.ending,
            peaks: [0; 4],
            limits: [0; 4],
        };
        for limit in Limit::ALL {
            row.set_usage(limit, record.usage(limit));
        }
        self.rows.push(row);
    }

    pub fn into_jobs(self) -> Jobs {
        let Self {
            mut texts,
            mut rows,
        } = self;
        rows.sort_unstable_by_key(|row| (row.origin(), row.ending == Ending::Unknown));
        rows.dedup_by_key(|row| row.origin());
        join_nodes(&mut rows, &mut texts);
        let name = |row: &Row| (texts.resolve(row.id), texts.resolve(row.user));
        rows.sort_unstable_by(|one, other| {
            let by_time = one.started.cmp(&other.started);
            by_time.then_with(|| name(one).cmp(&name(other)))
        });
        Jobs { texts, rows }
    }
}

/// The rows are in order of id, user and start. A launcher may use an id again, and a launch may
/// run several programs in turn. So a node that comes a second time begins the next job.
fn join_nodes(rows: &mut Vec<Row>, texts: &mut DefaultStringInterner) {
    // The jobs take the place of the first rows. For each node, this holds how many there were
    // when it last came.
    let mut jobs_at_last_visit = vec![0; texts.len()];
    let mut jobs = 0;
    for index in 0..rows.len() {
        let row = rows[index];
        let node = row.node.to_usize();
        let is_new_to_last_job = jobs_at_last_visit[node] < jobs as u32;
        if is_new_to_last_job && may_belong_to(&row, &rows[jobs - 1]) {
            add_node(&mut rows[jobs - 1], &row, texts);
        } else {
            rows[jobs] = row;
            jobs += 1;
        }
        jobs_at_last_visit[node] = jobs as u32;
    }
    rows.truncate(jobs);
}

fn may_belong_to(node: &Row, job: &Row) -> bool {
    (node.id, node.user, node.ranks) == (job.id, job.user, job.ranks)
        && node.started - job.started < LATEST_NODE_MS
}

fn add_node(job: &mut Row, node: &Row, texts: &mut DefaultStringInterner) {
    job.recorded_nodes += 1;
    job.recorded_ranks = job.recorded_ranks.saturating_add(node.recorded_ranks);
    job.outcome = job.outcome.max(node.outcome);
    job.ending = job.ending.max(node.ending);
    for limit in Limit::ALL {
        job.set_usage(limit, job.usage(limit).tighter(node.usage(limit)));
    }
    job.settings = union(job.settings, node.settings, texts);
    job.causes = union(job.causes, node.causes, texts);
}

/// A job keeps one value for each setting, though its nodes may differ in one.
fn union(one: Text, other: Text, texts: &mut DefaultStringInterner) -> Text {
    if one == other {
        return one;
    }
    let lines = |text| texts.resolve(text).unwrap_or_default().lines();
    let name = |line: &str| line.split('=').next().unwrap_or_default().to_owned();
    let mut items: Vec<&str> = lines(one).chain(lines(other)).collect();
    items.sort_unstable();
    items.dedup_by_key(|line| name(line));
    let joined = as_lines(items.into_iter().take(MOST_ITEMS).collect());
    texts.get_or_intern(joined)
}

fn as_lines(items: BTreeSet<&str>) -> String {
    items.into_iter().flat_map(|item| [item, "\n"]).collect()
}

pub struct Jobs {
    texts: DefaultStringInterner,
    rows: Vec<Row>,
}

impl Jobs {
    pub fn number(&self) -> u64 {
        self.rows.len() as u64
    }

    /// The oldest first.
    pub fn iter(&self) -> impl Iterator<Item = Job<'_>> + Clone {
        self.rows.iter().map(|row| {
            let text = |text| self.texts.resolve(text).unwrap_or_default();
            Job {
                id: text(row.id),
                user: text(row.user),
                program: text(row.program),
                stack: text(row.stack),
                started: Timestamp::from_millisecond(row.started).unwrap_or_default(),
                ranks: row.ranks.into(),
                nodes: row.nodes(),
                recorded_nodes: row.recorded_nodes.into(),
                outcome: row.outcome,
                ending: row.ending,
                settings: text(row.settings),
                causes: text(row.causes),
                row,
            }
        })
    }
}

#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub id: &'a str,
    pub user: &'a str,
    pub program: &'a str,
    /// Empty if it is not known.
    pub stack: &'a str,
    pub started: Timestamp,
    pub ranks: u64,
    pub nodes: u64,
    /// Those of them that have left a record.
    pub recorded_nodes: u64,
    pub outcome: Outcome,
    pub ending: Ending,
    settings: &'a str,
    causes: &'a str,
    row: &'a Row,
}

impl<'a> Job<'a> {
    /// On the node that came nearest to the limit.
    pub fn usage(&self, limit: Limit) -> Usage {
        self.row.usage(limit)
    }

    pub fn near_limits(&self) -> impl Iterator<Item = Limit> {
        let is_near = |limit: &Limit| self.usage(*limit).is_near_limit();
        Limit::ALL.into_iter().filter(is_near)
    }

    /// Each as its name and its value.
    pub fn settings(&self) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        self.settings
            .lines()
            .filter_map(|line| line.split_once('='))
    }

    pub fn causes(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.causes.lines()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Failure;
    use crate::testing::record;
    use jiff::SignedDuration;

    fn join(records: &[Record]) -> Jobs {
        let mut collector = Collector::default();
        records.iter().for_each(|record| collector.add(record));
        collector.into_jobs()
    }

    fn later(mut record: Record, seconds: i64) -> Record {
        record.started += SignedDuration::from_secs(seconds);
        record
    }

    #[test]
    fn a_job_has_the_worst_of_its_nodes() {
        let (mut first, mut second) = (record("7.0", "n1"), later(record("7.0", "n2"), 2));
        first.outcome = Outcome::Changed;
        first.settings.insert("A".into(), "1".into());
        second.settings.insert("B".into(), "x=y".into());
        second.qps.peak = 90;
        second.outcome = Outcome::Failed;
        second.ending = Ending::Killed;
        second.failures.push(Failure {
            cause: "qp-limit".into(),
            message: String::new(),
        });
        let jobs = join(&[second, record("8.0", "n1"), first]);
        assert_eq!(
            Vec::from_iter(jobs.iter().map(|job| job.id)),
            ["7.0", "8.0"]
        );
        let job = jobs.iter().next().unwrap();
        assert_eq!(
            (job.nodes, job.outcome, job.ending),
            (2, Outcome::Failed, Ending::Killed)
        );
        assert_eq!(job.usage(Limit::Qps).peak, 90);
        assert_eq!(Vec::from_iter(job.near_limits()), [Limit::Qps]);
        assert_eq!(Vec::from_iter(job.settings()), [("A", "1"), ("B", "x=y")]);
        assert_eq!(Vec::from_iter(job.causes()), ["qp-limit"]);
    }

    #[test]
    fn a_nodes_last_record_replaces_that_of_its_failure_and_a_copy_adds_nothing() {
        let last = record("7.0", "n1");
        let at_failure = Record {
            ending: Ending::Unknown,
            ..last.clone()
        };
        let jobs = join(&[last.clone(), at_failure, last]);
        let found = jobs.iter().map(|job| (job.recorded_nodes, job.ending));
        assert_eq!(Vec::from_iter(found), [(1, Ending::Exited)]);
    }

    #[test]
    fn nodes_without_a_record_are_inferred_from_the_ranks() {
        let jobs = join(&[record("7.0", "n1")]);
        let job = jobs.iter().next().unwrap();
        assert_eq!((job.nodes, job.recorded_nodes), (2, 1));
    }

    #[test]
    fn an_id_that_is_used_again_is_another_job() {
        let on = |node, seconds| later(record("same", node), seconds);
        let of_another_user = Record {
            user: "other".into(),
            ..on("n5", 1)
        };
        let records = [
            on("n1", 0),
            on("n2", 1),
            on("n2", 30),
            on("n1", 31),
            on("n3", 9000),
            of_another_user,
        ];
        assert_eq!(
            Vec::from_iter(join(&records).iter().map(|job| job.recorded_nodes)),
            [2, 1, 2, 1]
        );
    }
}
