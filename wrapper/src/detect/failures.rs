//! Keeps track of whether every read in a survey succeeded. If one did not, the survey is no answer
//! to cache.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::path::Path;

#[derive(Default)]
pub struct Failures(Cell<bool>);

impl Failures {
    pub fn any(&self) -> bool {
        self.0.get()
    }

    pub fn add(&self, reason: impl std::fmt::Display) {
        log::debug!("the stack's detection is incomplete, and is not cached: {reason}");
        self.0.set(true);
    }

    /// That a file is absent, short or a folder is an answer. Any other error may be this launch's
    /// alone.
    pub fn check<T>(&self, result: io::Result<T>) -> Option<T> {
        use ErrorKind::{IsADirectory, NotADirectory, NotFound, UnexpectedEof};
        if let Err(error) = &result
            && !matches!(
                error.kind(),
                NotFound | NotADirectory | IsADirectory | UnexpectedEof
            )
        {
            self.add(error);
        }
        result.ok()
    }

    pub fn exists(&self, path: &Path) -> bool {
        self.check(path.metadata()).is_some()
    }
}
