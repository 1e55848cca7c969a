//! Lines of text at the end of a ledger's file, which hold what the job's record needs besides its
//! counts. An append needs no lock, and so they are there however the job ends.

use super::format::LedgerFile;
use crate::sys::file;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

const START: u64 = size_of::<LedgerFile>() as u64;
const MOST_BYTES: u64 = 1 << 20;

#[derive(Debug, PartialEq)]
pub enum Remark {
    /// The record as far as it is known at the job's start. The last one counts.
    Draft(String),
    /// A cause's id, and the first line of its message.
    Failure { cause: String, headline: String },
    /// A failure has been sent to the system log.
    Logged,
    /// The job's end has been counted and logged, and only its folder is left to try.
    Counted,
}

impl Remark {
    fn line(&self) -> String {
        match self {
            Self::Draft(record) => format!("draft {record}\n"),
            Self::Failure { cause, headline } => format!("failure {cause} {headline}\n"),
            Self::Logged => "logged \n".into(),
            Self::Counted => "counted \n".into(),
        }
    }

    fn parse(line: &str) -> Option<Self> {
        match line.split_once(' ')? {
            ("draft", record) => Some(Self::Draft(record.into())),
            ("failure", rest) => {
                let (cause, headline) = rest.split_once(' ')?;
                Some(Self::Failure {
                    cause: cause.into(),
                    headline: headline.into(),
                })
            }
            ("logged", _) => Some(Self::Logged),
            ("counted", _) => Some(Self::Counted),
            _ => None,
        }
    }

    pub fn add_to(&self, ledger: &Path) {
        // A file that this made would be no ledger.
        if let Err(error) = file::append_to_existing(ledger, &self.line()) {
            log::debug!("a remark is missing from the job's ledger: {error}");
        }
    }
}

pub fn read(mut ledger: &File) -> Vec<Remark> {
    let mut bytes = Vec::new();
    if ledger.seek(SeekFrom::Start(START)).is_ok() {
        let _ = ledger.take(MOST_BYTES).read_to_end(&mut bytes);
    }
    let text = String::from_utf8_lossy(&bytes);
    text.lines().filter_map(Remark::parse).collect()
}

pub(super) fn are_in(ledger: &File) -> bool {
    ledger.metadata().is_ok_and(|found| found.len() > START)
}
