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
/// A folder may have thousands of files that we may not read.
const MOST_WARNINGS: u64 = 5;

/// What did not give a record.
#[derive(Default)]
pub struct Losses {
    pub skipped: Skipped,
    pub unreadable_files: u64,
}

impl Losses {
    fn add_unreadable(&mut self, path: &Path, error: &io::Error) {
        self.unreadable_files += 1;
        if self.unreadable_files <= MOST_WARNINGS {
            output::warn(&format!("{}: {}", path.display(), sys::describe(error)));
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
    /// One in a folder, which as a rule holds one record.
    File(PathBuf),
    Unreadable(PathBuf, io::Error),
}

/// Hands each record to `take`, in no particular order.
pub fn read(paths: &[PathBuf], take: impl FnMut(&Record) + Send) -> Losses {
    let tasks = Mutex::new(paths.iter().flat_map(|path| tasks_in(path)));
    let results = Mutex::new((take, Losses::default()));
    let work = || {
        while let Some(task) = tasks.lock().ok().and_then(|mut tasks| tasks.next()) {
            carry_out(task, &results);
        }
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        for _ in 1..cores.min(MOST_THREADS) {
            // Without another thread, this one does all the work.
            let _ = std::thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    results
        .into_inner()
        .map(|(_, losses)| losses)
        .unwrap_or_default()
}

fn carry_out(task: Task, results: &Mutex<(impl FnMut(&Record), Losses)>) {
    match task {
        Task::File(path) => blocks_of(path).for_each(|task| carry_out(task, results)),
        Task::Block(block) => {
            let mut records = Vec::new();
            let skipped = lines::find_records(&block, &mut records);
            if let Ok(mut results) = results.lock() {
                records.iter().for_each(&mut results.0);
                results.1.skipped.add(skipped);
            }
        }
        Task::Unreadable(path, error) => {
            if let Ok(mut results) = results.lock() {
                results.1.add_unreadable(&path, &error);
            }
        }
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
    let entries = WalkDir::new(path).into_iter().filter_entry(is_shown);
    Box::new(entries.filter_map(|entry| match entry {
        Ok(entry) if entry.file_type().is_file() => Some(Task::File(entry.into_path())),
        Ok(entry) if entry.path_is_symlink() && entry.path().is_file() => {
            Some(Task::File(entry.into_path()))
        }
        Ok(_) => None,
        Err(error) => Some(Task::Unreadable(
            error.path()?.to_owned(),
            error.into_io_error()?,
        )),
    }))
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
