//! The file in node-local memory through which a node's ranks talk. Each appends lines of JSON, and
//! reads those of the others.
//!
//! If the file cannot be used, a rank keeps its news to itself and acts as a node of its own.

use crate::board::{Board, News};
use crate::terms::{Call, Group, Ticket, Tickets};
use qpguard_host::sys::lock::{self, Span};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

#[derive(Deserialize, Serialize)]
pub enum Line {
    News(Call, News),
    /// A rank's report. It comes before the rank checks in.
    Report(Ticket, String),
    /// The call now has this many answers, which shows that ranks are still arriving.
    Answers(Call, usize),
}

#[derive(Default)]
pub struct NodeLog {
    file: Option<File>,
    bytes_read: u64,
    pub board: Board,
    reports: BTreeMap<Ticket, String>,
    pub answer_counts: BTreeMap<Call, usize>,
    /// What has been read since `take_activity`.
    activity: Activity,
}

#[derive(Default)]
pub struct Activity {
    pub on_this_node: bool,
    pub on_others: bool,
}

impl NodeLog {
    pub fn open(path: Option<&Path>) -> Self {
        let mut log = Self::default();
        let Some(path) = path else { return log };
        match File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(path)
        {
            Ok(file) => log.file = Some(file),
            Err(error) => log.give_up(&error),
        }
        log
    }

    /// The first rank to ask keeps the turn until it leaves or is killed.
    pub fn take_turn(&self) -> bool {
        self.file
            .as_ref()
            .is_none_or(|file| lock::try_lock(file, Span::WholeFile))
    }

    pub fn is_private(&self) -> bool {
        self.file.is_none()
    }

    pub fn take_activity(&mut self) -> Activity {
        std::mem::take(&mut self.activity)
    }

    pub fn read(&mut self) {
        let Some(file) = &self.file else { return };
        if let Err(error) = file.metadata().and_then(|found| self.read_to(found.len())) {
            self.give_up(&error);
        }
    }

    /// Also reads up to this line, and no further.
    pub fn append(&mut self, line: Line) {
        if let Err(error) = self.try_append(&line) {
            self.give_up(&error);
        }
        if self.file.is_none() {
            self.take_in(line);
        }
    }

    /// The reports of these ranks, with equal ones given once.
    pub fn groups(&self, tickets: &Tickets) -> Vec<Group> {
        let report_of = |ticket: &Ticket| Some((*ticket, self.reports.get(ticket)?.as_str()));
        Group::gather(tickets.iter().filter_map(report_of))
    }

    fn try_append(&mut self, line: &Line) -> io::Result<()> {
        let Some(file) = &mut self.file else {
            return Ok(());
        };
        // One write, so that lines never mix. The first line end cuts off what a full disk left.
        let text = format!("\n{}\n", serde_json::to_string(line)?);
        if file.write(text.as_bytes())? < text.len() {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let end = file.stream_position()?;
        self.read_to(end)
    }

    fn read_to(&mut self, end: u64) -> io::Result<()> {
        let Some(file) = &self.file else {
            return Ok(());
        };
        let length = end
            .checked_sub(self.bytes_read)
            .ok_or(io::ErrorKind::UnexpectedEof)?;
        let mut bytes = vec![0; length as usize];
        file.read_exact_at(&mut bytes, self.bytes_read)?;
        for text in bytes.split_inclusive(|byte| *byte == b'\n') {
            // Another rank is still writing this one.
            if !text.ends_with(b"\n") {
                break;
            }
            self.bytes_read += text.len() as u64;
            if let Ok(line) = serde_json::from_slice(text) {
                self.take_in(line);
            }
        }
        Ok(())
    }

    fn take_in(&mut self, line: Line) {
        match line {
            Line::News(call, news) => {
                self.activity.on_this_node |= matches!(news, News::CheckedIn(_));
                self.board.add(call, news);
            }
            Line::Report(ticket, report) => {
                self.reports.insert(ticket, report);
            }
            Line::Answers(call, count) => {
                self.activity.on_others = true;
                self.answer_counts.insert(call, count);
            }
        }
    }

    fn give_up(&mut self, error: &io::Error) {
        log::debug!("this rank acts alone, since the node's log cannot be used: {error}");
        self.file = None;
    }
}
