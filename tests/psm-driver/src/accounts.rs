//! The drivers' rules for grouping requests into contexts, over a file that all processes share.

use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::path::PathBuf;

const BOOK: &str = "/sys/class/psm-accounts";

pub enum Driver {
    Qib { packed: bool },
    Hfi1 { job: String },
}

pub struct Request {
    pub driver: Driver,
    pub unit: Option<usize>,
    /// How many ranks will share the context; 0 for a private one.
    pub count: u16,
    pub id: u16,
}

impl Request {
    pub fn validate(&self) -> Result<(), i32> {
        let most = if matches!(self.driver, Driver::Qib { .. }) {
            4
        } else {
            8
        };
        if self.count > most {
            Err(libc::EINVAL)
        } else {
            Ok(())
        }
    }
}

#[derive(Deserialize, Serialize)]
struct Context {
    number: usize,
    unit: usize,
    job: String,
    count: u16,
    id: u16,
    /// Everyone who ever joined: a place in a group is not handed out twice.
    members: Vec<u32>,
}

#[derive(Default, Deserialize, Serialize)]
struct Book {
    opened: usize,
    contexts: Vec<Context>,
}

pub struct Accounts {
    _lock: File,
    book: Book,
    units: Vec<PathBuf>,
}

fn lives(pid: &u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

impl Accounts {
    pub fn open() -> Self {
        let lock = File::open("/sys/class").unwrap();
        lock.lock().unwrap();
        let mut book: Book =
            fs::read(BOOK).map_or_default(|json| serde_json::from_slice(&json).unwrap());
        book.contexts
            .retain(|context| context.members.iter().any(lives));
        let mut units: Vec<_> = fs::read_dir("/sys/class/infiniband")
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect();
        units.sort();
        Self {
            _lock: lock,
            book,
            units,
        }
    }

    fn attribute(&self, unit: usize, name: &str) -> String {
        fs::read_to_string(self.units[unit].join(name)).unwrap()
    }

    fn free(&self, unit: usize) -> usize {
        let taken = self
            .book
            .contexts
            .iter()
            .filter(|context| context.unit == unit)
            .count();
        self.attribute(unit, "nctxts")
            .trim()
            .parse::<usize>()
            .unwrap()
            - taken
    }

    /// The unit and the context's number, or the real driver's errno.
    pub fn assign(&mut self, request: &Request) -> Result<(usize, usize), i32> {
        let (job, when_full) = match &request.driver {
            // Only the "packed" choice tells a busy adapter from one that is down.
            Driver::Qib { packed } => (
                "",
                if *packed || request.unit.is_some() {
                    libc::EBUSY
                } else {
                    libc::ENETDOWN
                },
            ),
            Driver::Hfi1 { job } => (job.as_str(), libc::EBUSY),
        };

        // qib goes by the id alone, over all units. hfi1 also needs the same unit, job and count.
        let matches = |context: &&mut Context| {
            let same_group = (Some(context.unit), context.job.as_str(), context.count)
                == (request.unit, job, request.count);
            request.count > 0
                && context.count > 0
                && context.id == request.id
                && (job.is_empty() || same_group)
        };
        if let Some(context) = self.book.contexts.iter_mut().find(matches) {
            if context.count == request.count && context.members.len() < context.count.into() {
                context.members.push(std::process::id());
                return Ok((context.unit, context.number));
            } else if !job.is_empty() {
                return Err(libc::EBUSY);
            }
        }
        let is_usable = |unit: &usize| {
            request.unit.is_none_or(|wanted| wanted == *unit)
                && self.attribute(*unit, "ports/1/state").contains("ACTIVE")
        };
        let unit = (0..self.units.len())
            .rev()
            .filter(is_usable)
            .max_by_key(|unit| self.free(*unit))
            .ok_or(libc::ENETDOWN)?;
        if self.free(unit) == 0 {
            return Err(when_full);
        }
        self.book.opened += 1;
        let (number, members) = (self.book.opened, vec![std::process::id()]);
        self.book.contexts.push(Context {
            number,
            unit,
            job: job.into(),
            count: request.count,
            id: request.id,
            members,
        });
        Ok((unit, number))
    }
}

impl Drop for Accounts {
    fn drop(&mut self) {
        let replace = |path: PathBuf, content: String| {
            fs::write("/sys/class/next", content).unwrap();
            fs::rename("/sys/class/next", path).unwrap();
        };
        replace(BOOK.into(), serde_json::to_string(&self.book).unwrap());
        for (unit, folder) in self
            .units
            .iter()
            .enumerate()
            .filter(|(_, folder)| folder.join("nfreectxts").exists())
        {
            replace(folder.join("nfreectxts"), format!("{}\n", self.free(unit)));
        }
    }
}
