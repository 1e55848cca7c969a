//! All that a process is given.

use crate::config::options::Mode;
use qpguard_host::change::Change;
use qpguard_host::helper::Item;
use qpguard_host::variables;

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

    /// Adds it to a reply for the shim or for a hook.
    pub fn write(&self, reply: &mut Vec<u8>) {
        for change in self.all_changes() {
            change.write(reply);
        }
        if self.mode == Mode::Act {
            Item::RaiseMemlock.write(reply);
        }
    }

    /// Has the job's record sent to the system log.
    pub fn ask_for_record(&mut self) {
        self.bookkeeping.push(Change::set(variables::SYSLOG, "1"));
    }

    /// A hook has no way to the task's stderr.
    pub fn leave_warnings_to_shim(&mut self) {
        if self.has_shim && !self.warnings.is_empty() {
            let warnings = std::mem::take(&mut self.warnings);
            self.bookkeeping
                .push(message_for_shim(variables::NOTICE, &warnings));
        }
    }
}

/// Slurm takes no line ends in a value.
pub fn message_for_shim(variable: &str, lines: &str) -> Change {
    Change::set(variable, lines.replace('\n', "\t"))
}
