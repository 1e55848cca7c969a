//! Completes a record, and takes it to its folder, the system log and the node's counters.
//!
//! A folder or the log may never answer, so the job's own processes call this only through
//! `node::detached`.

pub use super::completion::When;

use super::draft::Draft;
use super::{clock, completion, for_epilog, syslog};
use crate::output::warning_line;
use qpguard_diagnosis::cause::Cause;
use qpguard_host::counters::Counter;
use qpguard_host::folder::Folder;
use qpguard_host::ledger::remarks::{self, Remark};
use qpguard_host::ledger::{JobReport, ended};
use qpguard_host::notes::Notes;
use qpguard_host::{identity, sys};
use qpguard_records::record::{Ending, Record};
use qpguard_records::usage::Limit;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// A record, and where it is to go.
pub struct Completed {
    pub draft: Draft,
    pub report: JobReport,
    remarks: Vec<Remark>,
}

impl Completed {
    /// None if the ledger has no draft.
    pub fn read(ours: &Folder, ledger: &File, path: &Path, when: When) -> Option<Self> {
        let report = JobReport::read(ledger, path)?;
        let mut remarks = remarks::read(ledger);
        remarks.extend(failures_at_start(ours, &report.job));
        let mut draft = Draft::last_in(&remarks)?;
        draft.record = completion::complete(draft.record, &report, &remarks, when, clock::now());
        Some(Self {
            draft,
            report,
            remarks,
        })
    }

    fn log(&self, ours: &Folder) {
        let record = &self.draft.record;
        // A job that has died of a failure which is logged already needs no second line.
        let is_news = record.ending != Ending::Killed || !self.remarks.contains(&Remark::Logged);
        if self.draft.is_for_syslog
            && is_news
            && !syslog::send(&record.line())
            && let Some(batch_job) = self.report.batch_job
        {
            for_epilog::add(ours, batch_job, &record.line());
        }
    }

    /// Returns a warning, or nothing.
    fn save(&self) -> String {
        let Some(folder) = &self.draft.folder else {
            return String::new();
        };
        match write(&self.draft.record, folder) {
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
    let read = |file: File| Completed::read(ours, &file, ledger, When::AtFailure);
    let Some(completed) = File::open(ledger).ok().and_then(read) else {
        return String::new();
    };
    completed.log(ours);
    Remark::Logged.add_to(ledger);
    completed.save()
}

/// For a ledger that was put aside. Returns a warning, or nothing. The ledger goes last, so that
/// another can take up the work if we are killed.
pub fn at_end(ours: &Folder, ledger: &Path, when: When) -> String {
    let Some(file) = ended::claim(ledger) else {
        return String::new();
    };
    let mut warning = String::new();
    if let Some(completed) = Completed::read(ours, &file, ledger, when)
        && completed.draft.is_delivered()
    {
        if !completed.remarks.contains(&Remark::Counted) {
            count(&completed.draft.record, ours);
            completed.log(ours);
            Remark::Counted.add_to(ledger);
        }
        warning = completed.save();
    }
    // The epilog lacks the user's groups, so their next job may reach a folder that it cannot.
    if warning.is_empty() || when != When::InEpilog {
        let _ = fs::remove_file(ledger);
    }
    warning
}

/// For the jobs that were killed with nobody left to see it.
pub fn leftovers(ours: &Folder) {
    for ledger in ended::all(ours) {
        at_end(ours, &ledger, When::Afterwards);
    }
}

/// For all that a batch job has left.
pub fn in_epilog(ours: &Folder, batch_job: u64) {
    for line in for_epilog::take(ours, batch_job).lines() {
        syslog::send(line);
    }
    ended::sweep(ours);
    let prefix = identity::batch_job_prefix(batch_job);
    for ledger in ended::all(ours) {
        let name = ledger.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with(&prefix) {
            at_end(ours, &ledger, When::InEpilog);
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
fn write(record: &Record, folder: &Path) -> io::Result<()> {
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
