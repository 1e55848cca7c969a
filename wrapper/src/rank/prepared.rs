//! All that a process is given.

use super::changes::Change;
use crate::config::options::Mode;

#[derive(Default)]
pub struct Prepared {
    /// What the user would set by hand to the same effect.
    pub variables: Vec<Change>,
    /// What only qpguard reads.
    pub bookkeeping: Vec<Change>,
    pub mode: Mode,
    /// Whole lines, for stderr.
    pub warnings: String,
    /// Whether the program will start with the shim.
    pub has_shim: bool,
}

impl Prepared {
    pub fn unchanged() -> Self {
        Self {
            mode: Mode::Off,
            ..Self::default()
        }
    }

    pub fn all_changes(&self) -> Vec<Change> {
        [&self.variables[..], &self.bookkeeping].concat()
    }
}
