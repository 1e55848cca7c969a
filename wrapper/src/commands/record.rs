//! The shim's helper at the start, a failure and the end of a job that is recorded or summarised.

use crate::cli::RecordArguments;
use crate::node::{cache, detached};
use crate::rank::start::Start;
use crate::record::delivery::{self, Completed, When};
use crate::record::draft::Draft;
use crate::record::summary;
use crate::{exit, output};
use qpguard_host::folder::Folder;
use qpguard_host::helper::{Event, Moment};
use qpguard_host::ledger::{ended, remarks};
use qpguard_host::sys::stderr;
use std::fs::File;
use std::path::Path;
use std::time::Duration;

/// How long a rank waits for a folder or the system log.
const PATIENCE: Duration = Duration::from_secs(2);
/// The most that it waits for us, whatever else we are stuck in.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// A delivery that the job has stopped waiting for goes on for this long.
const LONGEST_DELIVERY: Duration = Duration::from_secs(60);

pub fn record(arguments: RecordArguments) -> u8 {
    detached::end_within(LONGEST_WAIT);
    let ledger = &arguments.ledger;
    let (Some(ours), Ok(file)) = (cache::folder(), File::open(ledger)) else {
        return exit::SUCCESS;
    };
    let earlier = Draft::last_in(&remarks::read(&file));
    let mut newer = None;
    if earlier.is_none() || arguments.event == Event::Start {
        let start = Start::of_running(Moment::Mpi, arguments.pid, arguments.libraries);
        newer = redraft(&start, earlier.as_ref(), ledger);
    }

    let has_folder = |draft: Option<Draft>| draft.is_some_and(|draft| draft.folder.is_some());
    let has_watcher = has_folder(earlier);
    match arguments.event {
        // What we start would become that rank's child, and it may wait for all its children.
        Event::Start if arguments.adopts_orphans => {}
        Event::Start => begin(ours, ledger, has_folder(newer) && !has_watcher),
        Event::Failure => drop(without_waiting_long(|| delivery::at_failure(ours, ledger))),
        Event::End => return end(ours, &file, ledger),
    }
    exit::SUCCESS
}

fn redraft(start: &Start, earlier: Option<&Draft>, ledger: &Path) -> Option<Draft> {
    let mut draft = Draft::of(start)?;
    // These two name the record, and one may have been delivered at a failure.
    if let Some(earlier) = earlier {
        draft.record.id.clone_from(&earlier.record.id);
        draft.record.started = earlier.record.started;
    }
    draft.as_remark()?.add_to(ledger);
    Some(draft)
}

/// A job that is killed runs no handler. Under the hooks its epilog delivers its record, and for a
/// folder we leave a *watcher* asleep to do so. Like us, that has all signals blocked, and so
/// outlasts the scheduler's SIGTERM.
fn begin(ours: &Folder, ledger: &Path, needs_watcher: bool) {
    if needs_watcher {
        detached::start(|| {
            if let Some(aside) = ended::wait_for_kill(ledger) {
                detached::end_within(LONGEST_DELIVERY);
                delivery::at_end(ours, &aside, When::AtEnd);
            }
        });
    }
    if !ended::all(ours).is_empty() {
        detached::start(|| {
            detached::end_within(LONGEST_DELIVERY);
            delivery::leftovers(ours);
        });
    }
}

fn end(ours: &Folder, file: &File, ledger: &Path) -> u8 {
    let completed = Completed::read(ours, file, ledger, When::AtEnd);
    let Some(completed) = completed else {
        let _ = std::fs::remove_file(ledger);
        return exit::SUCCESS;
    };
    let mut warning = String::new();
    if completed.draft.is_delivered() {
        warning = without_waiting_long(|| delivery::at_end(ours, ledger, When::AtEnd));
    } else {
        let _ = std::fs::remove_file(ledger);
    }
    // One node speaks for all, which most likely share the folder.
    let mut processes = completed.report.processes.iter();
    if processes.any(|process| process.rank.unwrap_or(0) == 0) {
        stderr::write(&(completed.draft.warning + &warning));
    }
    output::print(
        &summary::against_limits(&completed.draft.record),
        exit::SUCCESS,
    )
}

/// Returns a warning, or nothing.
pub fn without_waiting_long(delivery: impl FnOnce() -> String) -> String {
    let in_time = detached::run(PATIENCE, || {
        detached::end_within(LONGEST_DELIVERY);
        delivery()
    });
    in_time.unwrap_or_else(|| {
        output::warning_line(
            "this job's record may be late or lost, since its folder or the system log is slow",
        )
    })
}
