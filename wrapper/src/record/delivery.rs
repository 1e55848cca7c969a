//! Completes a record, and takes it to its folder, the system log and the node's counters.
//!
//! A folder or the log may never answer, so the job's own processes call this only through
//! `node::detached`.

pub use super::completion::Occasion;

use super::draft::Draft;
use super::{completion, for_epilog, syslog};
use crate::output::warning_line;
use jiff::Timestamp;
use qpguard_diagnosis::cause::Cause;
use qpguard_host::counters::Counter;
use qpguard_host::folder::Folder;
use qpguard_host::ledger::remarks::{self, Remark};
use qpguard_host::ledger::{JobReport, ended};
use qpguard_host::notes::Notes;
use qpguard_host::sys;
use qpguard_records::record::{Ending, Record};
use qpguard_records::usage::Limit;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// A record, and where it is to go.
pub struct Parcel {
    pub draft: Draft,
    pub report: JobReport,
    has_logged_failure: bool,
}

impl Parcel {
    /// None if the ledger has no draft.
    pub fn read(ours: &Folder, ledger: &File, path: &Path, occasion: Occasion) -> Option<Self> {
        let report = JobReport::read(ledger, path)?;
        let mut remarks = remarks::read(ledger);
        remarks.extend(failures_at_start(ours, &report.job));
        let mut draft = Draft::last_in(&remarks)?;
        draft.record =
            completion::complete(draft.record, &report, &remarks, occasion, Timestamp::now());
        Some(Self {
            draft,
            report,
            has_logged_failure: remarks.contains(&Remark::Logged),
        })
    }

    /// Returns a warning, or nothing.
    fn deliver(&self, ours: &Folder) -> String {
        let record = &self.draft.record;
        // A job that has died of a failure which is logged already needs no second line.
        let is_news = !self.has_logged_failure || record.ending != Ending::Killed;
        if self.draft.is_for_syslog
            && is_news
            && !syslog::send(&record.line())
            && let Some(batch_job) = self.report.batch_job
        {
            for_epilog::add(ours, batch_job, &record.line());
        }
        let Some(folder) = &self.draft.folder else {
            return String::new();
        };
        match save(record, folder) {
            Ok(()) => String::new(),
            Err(error) => warning_line(&format!(
                "this job's record cannot be written to {}: {}",
                folder.display(),
                sys::describe(&error)
            )),
        }
    }
}

/// Those for want of contexts are named before the job has a ledger, and leave only a note.
fn failures_at_start(folder: &Folder, job: &str) -> Vec<Remark> {
    let notes = Notes { folder, job };
    let mut failures = Vec::new();
    for cause in [Cause::PsmContexts, Cause::LinkDown] {
        if notes.read(cause.id()).is_some() {
            failures.push(Remark::Failure {
                cause: cause.id().into(),
                headline: cause.meaning().into(),
            });
        }
    }
    failures
}

/// For a job that still runs. Returns a warning, or nothing.
pub fn at_failure(ours: &Folder, ledger: &Path) -> String {
    let read = |file: File| Parcel::read(ours, &file, ledger, Occasion::Failure);
    let Some(parcel) = File::open(ledger).ok().and_then(read) else {
        return String::new();
    };
    Remark::Logged.add_to(ledger);
    parcel.deliver(ours)
}

/// For a ledger that was put aside, which this removes. Returns a warning, or nothing.
pub fn at_end(ours: &Folder, ledger: &Path, occasion: Occasion) -> String {
    let Some(file) = ended::claim(ledger) else {
        return String::new();
    };
    let parcel = Parcel::read(ours, &file, ledger, occasion);
    let _ = fs::remove_file(ledger);
    drop(file);
    let Some(parcel) = parcel.filter(|parcel| parcel.draft.is_delivered()) else {
        return String::new();
    };
    count(&parcel.draft.record, ours);
    parcel.deliver(ours)
}

/// For the jobs that were killed with nobody left to see it, of which `batch_job` has just ended.
pub fn leftovers(ours: &Folder, batch_job: Option<u64>) {
    let prefix = batch_job.map(qpguard_host::identity::batch_job_prefix);
    for ledger in ended::all(ours) {
        let name = ledger.file_name().unwrap_or_default().to_string_lossy();
        let has_just_ended = prefix
            .as_ref()
            .is_some_and(|prefix| name.starts_with(prefix));
        let occasion = if has_just_ended {
            Occasion::End
        } else {
            Occasion::Afterwards
        };
        at_end(ours, &ledger, occasion);
    }
    if let Some(batch_job) = batch_job {
        for line in for_epilog::take(ours, batch_job).lines() {
            syslog::send(line);
        }
    }
}

fn count(record: &Record, ours: &Folder) {
    Counter::Jobs(record.outcome.name()).add_one(ours);
    for limit in Limit::ALL {
        if record.usage(limit).is_near_limit() {
            Counter::JobsNear(limit.name()).add_one(ours);
        }
    }
}

/// The file appears whole, and replaces the one that was written at a failure.
fn save(record: &Record, folder: &Path) -> io::Result<()> {
    let started = record.started.strftime("%Y%m%dT%H%M%S%.3f");
    let name = format!("{started}-{}-{}.json", record.id, record.node).replace('/', "_");
    fs::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder)?;
    file.write_all((record.line() + "\n").as_bytes())?;
    file.persist(folder.join(name))?;
    Ok(())
}
