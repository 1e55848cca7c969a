//! Adds to a draft what the job has done since. Pure.

use jiff::Timestamp;
use qpguard_host::ledger::remarks::Remark;
use qpguard_host::ledger::{JobReport, ProcessReport};
use qpguard_records::record::{Ending, Failure, Outcome, Record};

/// When a record is completed.
#[derive(Clone, Copy, PartialEq)]
pub enum When {
    AtFailure,
    /// The job has just ended.
    AtEnd,
    /// Likewise, and its epilog runs.
    InEpilog,
    /// It ended at some earlier time.
    Afterwards,
}

/// `now` is in whole milliseconds.
pub fn complete(
    mut record: Record,
    report: &JobReport,
    remarks: &[Remark],
    when: When,
    now: Timestamp,
) -> Record {
    add_peaks(&mut record, report);
    for remark in remarks {
        if let Remark::Failure { cause, headline } = remark
            && !record.failures.iter().any(|known| known.cause == *cause)
        {
            record.outcome = Outcome::Failed;
            record.failures.push(Failure {
                cause: cause.clone(),
                message: headline.clone(),
            });
        }
    }
    (record.ending, record.ended) = match when {
        When::AtFailure => (Ending::Unknown, None),
        _ if !report.has_unfinished_process => {
            let last_exit = Timestamp::from_millisecond(report.last_exit as i64);
            (Ending::Exited, last_exit.ok())
        }
        When::AtEnd | When::InEpilog => (Ending::Killed, Some(now)),
        When::Afterwards => (Ending::Killed, None),
    };
    record
}

fn add_peaks(record: &mut Record, report: &JobReport) {
    let most_of_a_rank =
        |amount: fn(&ProcessReport) -> u64| report.processes.iter().map(amount).max();
    record.qps.peak = report.peak_on_an_adapter();
    record.qps_of_rank = most_of_a_rank(ProcessReport::peak_on_an_adapter).unwrap_or(0);
    record.memory_bytes.peak = report.registered.peak;
    record.memlock_bytes.peak = most_of_a_rank(|process| process.registered.peak).unwrap_or(0);
    if let Some(against_hard) = &mut record.hard_memlock_bytes {
        against_hard.peak = record.memlock_bytes.peak;
    }
    for holding in &report.holdings {
        let of_type = record
            .qps_by_type
            .entry(holding.kind.name().into())
            .or_default();
        *of_type = holding.qps.peak.max(*of_type);
        if !record.adapters.contains(&holding.adapter) {
            record.adapters.push(holding.adapter.clone());
        }
    }
}
