//! Chooses the records from which a job of another size can be predicted, or says why none will do.

use crate::record::{Ending, Outcome, Record, Transport};
use qpguard_planner::text::{count, plural};
use std::collections::BTreeSet;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("there is no record there; `qpguard --record DIR` writes them")]
    NoRecords,
    #[error("no record is of {0}")]
    NoneOfProgram(String),
    #[error("the records are of several programs, such as {0} and {1}; name one after `--`")]
    SeveralPrograms(String, String),
    #[error("the runs used several stacks, {0} and {1}; choose with --stack")]
    SeveralStacks(String, String),
    #[error("growth shows only in runs of two or more sizes, and {0}")]
    TooFewSizes(String),
}

/// The runs of one program, on one stack and transport, at two or more sizes.
pub struct Runs {
    /// In order of their ranks.
    pub records: Vec<Record>,
    /// Those of runs that failed or were killed, and are left out.
    pub(crate) cut_short: Vec<Record>,
    /// What was left out or let in, as sentences.
    pub remarks: Vec<String>,
}

/// What is asked for.
#[derive(Clone, Copy, Default)]
pub struct Wanted<'a> {
    /// The caller has left out the records of any other.
    pub program: Option<&'a str>,
    pub stack: Option<&'a str>,
    pub ranks: u64,
}

impl Runs {
    pub fn choose(mut records: Vec<Record>, wanted: Wanted) -> Result<Self, Refusal> {
        if records.is_empty() {
            let of_program = wanted
                .program
                .map(|name| Refusal::NoneOfProgram(name.into()));
            return Err(of_program.unwrap_or(Refusal::NoRecords));
        }
        let programs = first_two(records.iter().map(|record| &record.program));
        if let (None, Some((one, other))) = (wanted.program, programs) {
            return Err(Refusal::SeveralPrograms(one, other));
        }
        keep_one_stack(&mut records, wanted.stack)?;
        records.sort_by(|one, other| {
            (one.ranks, &one.id, &one.node, one.started).cmp(&(
                other.ranks,
                &other.id,
                &other.node,
                other.started,
            ))
        });
        let mut runs = Self {
            records,
            cut_short: Vec::new(),
            remarks: Vec::new(),
        };
        runs.leave_out("made no queue pair", |record| record.qps.peak == 0);
        runs.keep_one_transport(wanted.ranks);
        runs.leave_out_failed();
        runs.leave_out_killed_if_others_do();
        runs.check_sizes()?;
        Ok(runs)
    }

    pub fn largest(&self) -> &Record {
        &self.records[self.records.len() - 1]
    }

    pub fn sizes(&self) -> BTreeSet<u64> {
        self.records.iter().map(|record| record.ranks).collect()
    }

    /// The planner's cost for their transport. None if a run took more than that allows, as does
    /// one that uses another library beside MPI.
    pub fn transport(&self) -> Option<&Transport> {
        let transport = self.largest().transport()?;
        let is_within = |record: &Record| {
            record.qps_of_rank <= transport.most_qps(record.ranks, record.ranks_on_node)
        };
        self.records.iter().all(is_within).then_some(transport)
    }

    /// The last node of a run may have had fewer.
    pub fn ranks_on_full_node(&self) -> u64 {
        let of_largest = self
            .records
            .iter()
            .filter(|record| record.ranks == self.largest().ranks);
        of_largest
            .map(|record| record.ranks_on_node)
            .max()
            .unwrap_or(1)
    }

    pub(crate) fn admit(&mut self, cut_short: Record) {
        let (ranks, qps) = (count(cut_short.ranks), count(cut_short.qps.peak));
        self.remarks.push(format!(
            "a run of {ranks} ranks was cut short at {qps} queue pairs, and counts all the same, since that is more \
             than the others predict"
        ));
        let place = self
            .records
            .partition_point(|record| record.ranks <= cut_short.ranks);
        self.records.insert(place, cut_short);
    }

    /// Returns them.
    fn leave_out(&mut self, reason: &str, is_unfit: impl Fn(&Record) -> bool) -> Vec<Record> {
        let before = self.number();
        let unfit = self
            .records
            .extract_if(.., |record| is_unfit(record))
            .collect();
        let lost = before - self.number();
        if lost > 0 {
            let verb = if lost == 1 { "is" } else { "are" };
            self.remarks.push(format!(
                "{} that {reason} {verb} left out",
                plural(lost, "run")
            ));
        }
        unfit
    }

    /// A run goes with all its nodes, if one of them failed.
    fn leave_out_failed(&mut self) {
        let failed = self
            .records
            .iter()
            .filter(|record| record.outcome == Outcome::Failed);
        let ids: BTreeSet<String> = failed.map(|record| record.id.clone()).collect();
        self.cut_short = self.leave_out("failed", |record| ids.contains(&record.id));
    }

    pub fn number(&self) -> u64 {
        let ids: BTreeSet<&str> = self.records.iter().map(|record| &*record.id).collect();
        ids.len() as u64
    }

    /// Keeps those on the transport that the smallest run's library takes at the size asked for. If
    /// too few ran on that, it keeps those like the smallest run.
    fn keep_one_transport(&mut self, ranks: u64) {
        let Some(smallest) = self.records.first() else {
            return;
        };
        let mut names = vec![transport_name(smallest), transport_name(self.largest())];
        if let Some(next) = smallest.next_transport()
            && next.is_taken_at(ranks)
        {
            names.insert(0, &next.name);
        }
        let has_enough = |name: &&str| {
            has_several_sizes(
                self.records
                    .iter()
                    .filter(|record| transport_name(record) == *name),
            )
        };
        let chosen = names.into_iter().find(has_enough);
        let chosen = chosen.unwrap_or(transport_name(smallest)).to_owned();
        self.leave_out("used another transport", |record| {
            transport_name(record) != chosen
        });
    }

    fn leave_out_killed_if_others_do(&mut self) {
        let was_killed = |record: &Record| record.ending != Ending::Exited;
        if has_several_sizes(self.records.iter().filter(|record| !was_killed(record))) {
            let killed = self.leave_out("ended early", was_killed);
            self.cut_short.extend(killed);
        }
        if self.records.iter().any(was_killed) {
            let remark = "a run that was killed is taken to have reached its peak by then";
            self.remarks.push(remark.into());
        }
    }

    fn check_sizes(&self) -> Result<(), Refusal> {
        let sizes = self.sizes();
        let mut reason = match sizes.first() {
            None => "no run is of use".to_owned(),
            Some(ranks) if sizes.len() == 1 => format!("all have {}", plural(*ranks, "rank")),
            Some(_) if self.transport().is_some() && self.has_few_on_several_nodes() => {
                "a run on one node does not show what a rank takes for other nodes".into()
            }
            Some(_) => return Ok(()),
        };
        for remark in &self.remarks {
            reason += &format!("; {remark}");
        }
        Err(Refusal::TooFewSizes(reason))
    }

    /// Whether fewer than two sizes ran on more than one node.
    pub fn has_few_on_several_nodes(&self) -> bool {
        let is_on_several_nodes = |record: &&Record| record.ranks_on_node < record.ranks;
        let on_several = self.records.iter().filter(is_on_several_nodes);
        !has_several_sizes(on_several)
    }

    /// Such as `8, 16 and 24`.
    pub fn list_sizes(&self) -> String {
        let mut sizes: Vec<String> = self.sizes().into_iter().map(count).collect();
        let last = sizes.pop().unwrap_or_default();
        if sizes.len() > 6 {
            return format!("{} to {last}", sizes[0]);
        }
        format!("{} and {last}", sizes.join(", "))
    }
}

/// Empty if it is not known.
fn transport_name(record: &Record) -> &str {
    record.transport().map_or("", |transport| &transport.name)
}

fn has_several_sizes<'a>(mut records: impl Iterator<Item = &'a Record>) -> bool {
    let first = records.next();
    first.is_some_and(|first| records.any(|record| record.ranks != first.ranks))
}

/// `--stack` may also name an MPI, or a stack that the records do not know, and then chooses none.
fn keep_one_stack(records: &mut Vec<Record>, wanted: Option<&str>) -> Result<(), Refusal> {
    let is_wanted = |record: &Record| record.stack.as_deref() == wanted;
    if wanted.is_some() && records.iter().any(is_wanted) {
        records.retain(is_wanted);
    }
    match first_two(records.iter().filter_map(|record| record.stack.as_ref())) {
        Some((one, other)) => Err(Refusal::SeveralStacks(one, other)),
        None => Ok(()),
    }
}

/// None if all are the same.
fn first_two<'a>(names: impl Iterator<Item = &'a String>) -> Option<(String, String)> {
    let mut distinct = names.collect::<BTreeSet<_>>().into_iter().cloned();
    Some((distinct.next()?, distinct.next()?))
}
