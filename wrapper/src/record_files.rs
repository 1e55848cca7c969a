//! Reads the records in files, folders and standard input, on several cores.

use crate::{input, output};
use qpguard_host::sys;
use qpguard_planner::text::plural;
use qpguard_records::lines::{self, Blocks, Skipped};
use qpguard_records::record::Record;
use std::io;
use std::iter;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use walkdir::WalkDir;

const MOST_THREADS: usize = 8;
/// So many at a time keep the threads from queueing for their two locks.
const FILES_IN_A_TASK: usize = 256;
/// A folder may have thousands of files that we may not read.
const MOST_WARNINGS: u64 = 5;

/// What did not give a record.
#[derive(Default)]
pub struct Losses {
    pub skipped: Skipped,
    pub unreadable_files: u64,
}

impl Losses {
    fn add(&mut self, batch: &Batch) {
        self.skipped.add(batch.skipped);
        for (path, error) in &batch.unreadable {
            self.unreadable_files += 1;
            if self.unreadable_files <= MOST_WARNINGS {
                output::warn(&format!("{}: {}", path.display(), sys::describe(error)));
            }
        }
    }

    /// A sentence. None if nothing was lost.
    pub fn describe(&self) -> Option<String> {
        let skipped = self.skipped;
        let kinds = [
            (skipped.damaged, "damaged record", ""),
            (skipped.newer, "record", " of a later release of qpguard"),
            (skipped.other_lines, "line", " with no record"),
            (self.unreadable_files, "file", " that could not be read"),
        ];
        let mut parts = Vec::new();
        for (number, noun, rest) in kinds {
            if number > 0 {
                parts.push(plural(number, noun) + rest);
            }
        }
        (!parts.is_empty()).then(|| format!("Skipped: {}.", parts.join(", ")))
    }
}

/// What one thread takes at a time.
enum Task {
    /// A part of a file that was named, which may be a system log of many gigabytes.
    Block(Vec<u8>),
    /// Some of a folder's, which as a rule hold one record each.
    Files(Vec<PathBuf>),
    Unreadable(PathBuf, io::Error),
}

/// What has come of a task so far.
#[derive(Default)]
struct Batch {
    records: Vec<Record>,
    skipped: Skipped,
    unreadable: Vec<(PathBuf, io::Error)>,
}

/// Hands each record to `take`, in no particular order.
pub fn read(paths: &[PathBuf], take: impl FnMut(&Record) + Send) -> Losses {
    let tasks = Mutex::new(paths.iter().flat_map(|path| tasks_in(path)));
    let results = Mutex::new((take, Losses::default()));
    let hand_over = |batch: &mut Batch| {
        let batch = std::mem::take(batch);
        if let Ok(mut results) = results.lock() {
            let (take, losses) = &mut *results;
            batch.records.iter().for_each(take);
            losses.add(&batch);
        }
    };
    let work = || {
        let mut batch = Batch::default();
        while let Some(task) = tasks.lock().ok().and_then(|mut tasks| tasks.next()) {
            carry_out(task, &mut batch, &hand_over);
        }
        hand_over(&mut batch);
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        for _ in 1..cores.min(MOST_THREADS) {
            // Without another thread, this one does all the work.
            let _ = std::thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    results.into_inner().map_or_default(|(_, losses)| losses)
}

fn carry_out(task: Task, batch: &mut Batch, hand_over: &impl Fn(&mut Batch)) {
    match task {
        Task::Block(block) => batch
            .skipped
            .add(lines::find_records(&block, &mut batch.records)),
        Task::Unreadable(path, error) => batch.unreadable.push((path, error)),
        Task::Files(paths) => {
            for part in paths.into_iter().flat_map(blocks_of) {
                carry_out(part, batch, hand_over);
            }
        }
    }
    if batch.records.len() + batch.unreadable.len() >= FILES_IN_A_TASK {
        hand_over(batch);
    }
}

type Tasks = Box<dyn Iterator<Item = Task> + Send>;

fn tasks_in(path: &Path) -> Tasks {
    if !path.is_dir() {
        return blocks_of(path.to_owned());
    }
    // A record is written under a hidden name, and gets its own once it is whole.
    let is_shown = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let mut entries = WalkDir::new(path).into_iter().filter_entry(is_shown);
    let next_tasks = move || {
        let (mut tasks, mut files) = (Vec::new(), Vec::new());
        let mut some = entries.by_ref().take(FILES_IN_A_TASK).peekable();
        some.peek()?;
        for entry in some {
            match entry {
                Ok(entry) if is_file(&entry) => files.push(entry.into_path()),
                Ok(_) => {}
                Err(error) => tasks.extend(unreadable(error)),
            }
        }
        tasks.push(Task::Files(files));
        Some(tasks)
    };
    Box::new(iter::from_fn(next_tasks).flatten())
}

/// Anything else, such as a pipe, might never end.
fn is_file(entry: &walkdir::DirEntry) -> bool {
    entry.file_type().is_file() || (entry.path_is_symlink() && entry.path().is_file())
}

fn unreadable(error: walkdir::Error) -> Option<Task> {
    let path = error.path()?.to_owned();
    Some(Task::Unreadable(path, error.into_io_error()?))
}

fn blocks_of(path: PathBuf) -> Tasks {
    match input::open(&path, "report") {
        Ok(text) => Box::new(Blocks::new(text).map(move |block| match block {
            Ok(block) => Task::Block(block),
            Err(error) => Task::Unreadable(path.clone(), error),
        })),
        Err(error) => Box::new(iter::once(Task::Unreadable(path, error))),
    }
}
