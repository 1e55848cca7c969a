//! A ledger as plain data.

use super::{Book, Kind, MAGIC, SUFFIX, Tally};
use crate::{sys, text};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use zerocopy::{FromZeros, IntoBytes};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Level {
    pub current: u64,
    pub peak: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Holding {
    pub adapter: String,
    pub kind: Kind,
    pub qps: Level,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProcessReport {
    pub pid: u32,
    pub rank: Option<u32>,
    pub live: bool,
    pub qps: Level,
    pub registered: Level,
    pub holdings: Vec<Holding>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PoolReport {
    pub hits: u64,
    pub misses: u64,
    pub parked: u64,
}

impl PoolReport {
    /// None if the job has no pool.
    pub fn describe(self) -> Option<String> {
        (self != Self::default()).then(|| {
            format!(
                "pool: {}, {} missed",
                text::plural(self.hits, "hit"),
                text::count(self.misses)
            )
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    pub pool: PoolReport,
    pub job: String,
    pub batch_job: Option<u64>,
    pub is_recorded: bool,
    pub qps: Level,
    pub registered: Level,
    pub holdings: Vec<Holding>,
    pub processes: Vec<ProcessReport>,
}

impl ProcessReport {
    pub fn qps_on(&self, adapter: &str) -> u64 {
        held_on(&self.holdings, adapter)
    }

    /// `rank 7 (pid 1234)`.
    pub fn label(&self) -> String {
        self.rank.map_or_else(
            || format!("pid {}", self.pid),
            |rank| format!("rank {rank} (pid {})", self.pid),
        )
    }
}

/// The QPs that `holdings` has on one adapter now.
fn held_on(holdings: &[Holding], adapter: &str) -> u64 {
    holdings
        .iter()
        .filter(|holding| holding.adapter == adapter)
        .fold(0, |sum, holding| sum.saturating_add(holding.qps.current))
}

impl Report {
    pub fn qps_on(&self, adapter: &str) -> u64 {
        held_on(&self.holdings, adapter)
    }

    /// The job's peaks on this node, and who held most.
    pub fn summary(&self) -> String {
        let most = |peak: fn(&ProcessReport) -> u64, show: fn(u64) -> String| {
            let process = self
                .processes
                .iter()
                .rev()
                .max_by_key(|process| peak(process))
                .filter(|process| peak(process) > 0);
            process
                .map(|process| format!("; most by {}, {}", process.label(), show(peak(process))))
                .unwrap_or_default()
        };
        format!(
            "at most {}{}. At most {} registered{}{}",
            text::plural(self.qps.peak, "queue pair"),
            most(|process| process.qps.peak, text::count),
            text::bytes(self.registered.peak),
            most(|process| process.registered.peak, text::bytes),
            self.pool
                .describe()
                .map(|pool| format!("; {pool}"))
                .unwrap_or_default(),
        )
    }

    /// Reads a copy: a mapping of someone else's file could be truncated under us.
    pub fn read(file: &File, path: &Path) -> Option<Self> {
        let mut book = Book::new_box_zeroed().ok()?;
        file.read_exact_at(book.as_mut_bytes(), 0).ok()?;
        (book.magic.load(Relaxed) == MAGIC)
            .then(|| Self::of(&book, path, |index| sys::is_locked(file, index, 1)))
    }

    pub(super) fn of(book: &Book, path: &Path, is_live: impl Fn(usize) -> bool) -> Self {
        let adapters = book.adapters.each_ref().map(|adapter| {
            let bytes: Vec<_> = adapter
                .text
                .iter()
                .map(|byte| byte.load(Relaxed))
                .take_while(|byte| *byte != 0)
                .collect();
            text::printable(&String::from_utf8_lossy(&bytes))
        });
        let process = |(index, slot): (usize, &super::Slot)| {
            let live = is_live(index);
            let level = |level: Level| Level {
                current: if live { level.current } else { 0 },
                ..level
            };
            ProcessReport {
                pid: slot.pid.load(Relaxed),
                rank: slot.rank_plus_one.load(Relaxed).checked_sub(1),
                live,
                qps: level(slot.tally.qps.level()),
                registered: level(slot.tally.registered.level()),
                holdings: holdings(&slot.tally, &adapters, |_, _, own| level(own)),
            }
        };
        let processes: Vec<_> = book.used_slots().map(process).collect();

        // The job's own sums may still include killed ranks, so only their peaks are used.
        let live: Vec<_> = book
            .used_slots()
            .zip(&processes)
            .filter(|(_, process)| process.live)
            .map(|((_, slot), _)| &slot.tally)
            .collect();
        let sum = |peak, part: &dyn Fn(&Tally) -> Level| {
            let current = live
                .iter()
                .fold(0, |sum: u64, tally| sum.saturating_add(part(tally).current));
            Level {
                current,
                peak: current.max(peak),
            }
        };
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        Self {
            job: text::printable(name.trim_end_matches(SUFFIX)),
            pool: PoolReport {
                hits: book.pool_hits.load(Relaxed),
                misses: book.pool_misses.load(Relaxed),
                parked: sum(0, &|tally| tally.parked.level()).current,
            },
            is_recorded: book.is_recorded.load(Relaxed) != 0,
            batch_job: Some(book.batch_job.load(Relaxed)).filter(|number| *number != 0),
            qps: sum(book.job.qps.level().peak, &|tally| tally.qps.level()),
            registered: sum(book.job.registered.level().peak, &|tally| {
                tally.registered.level()
            }),
            holdings: holdings(&book.job, &adapters, |adapter, kind, job| {
                sum(job.peak, &|tally| {
                    tally
                        .count(adapter, kind)
                        .map(super::Count::level)
                        .unwrap_or_default()
                })
            }),
            processes,
        }
    }
}

fn holdings(
    tally: &Tally,
    adapters: &[String],
    level: impl Fn(usize, Kind, Level) -> Level,
) -> Vec<Holding> {
    let mut found = Vec::new();
    for (index, (adapter, counts)) in adapters.iter().zip(&tally.by_adapter).enumerate() {
        for (kind, count) in Kind::ALL
            .into_iter()
            .zip(counts)
            .filter(|(_, count)| count.level() != Level::default())
        {
            found.push(Holding {
                adapter: adapter.clone(),
                kind,
                qps: level(index, kind, count.level()),
            });
        }
    }
    found
}
