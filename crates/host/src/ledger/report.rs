//! A ledger as plain data.

use super::format::{AdapterName, LedgerFile, MAGIC, QpKind, Slot, Tally};
use super::gauge::Level;
use crate::sys::lock::{self, Span};
use qpguard_planner::text;
use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use zerocopy::{FromZeros, IntoBytes};

/// The QPs of one kind on one adapter.
#[derive(Clone, Debug, PartialEq)]
pub struct Holding {
    pub adapter: String,
    pub kind: QpKind,
    pub qps: Level,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProcessReport {
    pub pid: u32,
    pub rank: Option<u32>,
    /// A process that has ended holds nothing, but keeps its peaks.
    pub is_live: bool,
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

#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobReport {
    pub job: String,
    pub batch_job: Option<u64>,
    /// Whether a process is still running, or was killed.
    pub has_unfinished_process: bool,
    /// When a process last exited, in milliseconds since 1970.
    pub last_exit: u64,
    pub qps: Level,
    pub registered: Level,
    pub holdings: Vec<Holding>,
    /// By the adapter's name: those of the QPs that the kernel does not count.
    pub devx_qps: BTreeMap<String, u64>,
    pub pool: PoolReport,
    pub processes: Vec<ProcessReport>,
}

impl PoolReport {
    /// None if the job has no pool.
    pub fn describe(self) -> Option<String> {
        if self == Self::default() {
            return None;
        }
        Some(format!(
            "pool: {}, {} missed",
            text::plural(self.hits, "hit"),
            text::count(self.misses)
        ))
    }
}

impl ProcessReport {
    fn of(slot: &Slot, is_live: bool, adapters: &[String]) -> Self {
        let mut process = Self {
            pid: slot.pid.load(Relaxed),
            rank: slot.rank_plus_one.load(Relaxed).checked_sub(1),
            is_live,
            qps: slot.tally.qps.level(),
            registered: slot.tally.registered.level(),
            holdings: holdings(&slot.tally, adapters),
        };
        if !is_live {
            process.qps.current = 0;
            process.registered.current = 0;
            for holding in &mut process.holdings {
                holding.qps.current = 0;
            }
        }
        process
    }

    pub fn qps_on(&self, adapter: &str) -> u64 {
        held_on(&self.holdings, adapter)
    }

    /// The most that it can have held at once on one adapter.
    pub fn peak_on_an_adapter(&self) -> u64 {
        peak_on_an_adapter(&self.holdings, self.qps.peak)
    }

    /// `rank 7 (pid 1234)`.
    pub fn label(&self) -> String {
        match self.rank {
            Some(rank) => format!("rank {rank} (pid {})", self.pid),
            None => format!("pid {}", self.pid),
        }
    }
}

impl JobReport {
    /// Reads a copy: a mapping of someone else's file could be truncated under us.
    pub fn read(file: &File, path: &Path) -> Option<Self> {
        let mut ledger = LedgerFile::new_box_zeroed().ok()?;
        file.read_exact_at(ledger.as_mut_bytes(), 0).ok()?;
        if ledger.magic.load(Relaxed) != MAGIC {
            return None;
        }
        Some(Self::of(&ledger, path, Some(file)))
    }

    /// The locks in `file` tell which processes live. Without it, all count as live.
    pub(super) fn of(ledger: &LedgerFile, path: &Path, file: Option<&File>) -> Self {
        let adapters: Vec<String> = ledger.adapters.iter().map(adapter_name).collect();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let mut report = Self {
            job: text::printable(name.split('.').next().unwrap_or_default()),
            batch_job: Some(ledger.batch_job.load(Relaxed)).filter(|number| *number != 0),
            has_unfinished_process: ledger.unfinished.load(Relaxed) != 0,
            last_exit: ledger.last_exit.load(Relaxed),
            qps: ledger.job.qps.level(),
            registered: ledger.job.registered.level(),
            holdings: holdings(&ledger.job, &adapters),
            pool: PoolReport {
                hits: ledger.pool_hits.load(Relaxed),
                misses: ledger.pool_misses.load(Relaxed),
                parked: 0,
            },
            devx_qps: BTreeMap::new(),
            processes: Vec::new(),
        };
        for (index, slot) in ledger.used_slots().iter().enumerate() {
            let is_live = file.is_none_or(|file| lock::is_locked(file, Span::Byte(index)));
            if is_live {
                report.pool.parked += slot.tally.parked.level().current;
                report.add_devx_qps(slot, &adapters);
            }
            report
                .processes
                .push(ProcessReport::of(slot, is_live, &adapters));
        }
        report.recount();
        report
    }

    fn add_devx_qps(&mut self, slot: &Slot, adapters: &[String]) {
        for (adapter, count) in adapters.iter().zip(&slot.devx_qps) {
            let count = u64::from(count.load(Relaxed));
            if count > 0 {
                *self.devx_qps.entry(adapter.clone()).or_default() += count;
            }
        }
    }

    pub fn devx_qps_on(&self, adapter: &str) -> u64 {
        self.devx_qps.get(adapter).copied().unwrap_or(0)
    }

    /// The most that it has held on an adapter, as far as its peak on the whole node tells.
    pub fn most_qps_on(&self, adapter: &str) -> u64 {
        if self
            .holdings
            .iter()
            .all(|holding| holding.adapter == adapter)
        {
            return self.qps.peak;
        }
        self.qps_on(adapter)
    }

    /// The most that it can have held at once on one adapter.
    pub fn peak_on_an_adapter(&self) -> u64 {
        peak_on_an_adapter(&self.holdings, self.qps.peak)
    }

    /// The job's own sums may still include killed ranks, so only their peaks are kept.
    fn recount(&mut self) {
        let processes = &self.processes;
        set_to_sum(&mut self.qps, processes.iter().map(|process| process.qps));
        set_to_sum(
            &mut self.registered,
            processes.iter().map(|process| process.registered),
        );
        for total in &mut self.holdings {
            let all = processes.iter().flat_map(|process| &process.holdings);
            let alike = all
                .filter(|holding| holding.kind == total.kind && holding.adapter == total.adapter);
            set_to_sum(&mut total.qps, alike.map(|holding| holding.qps));
        }
    }

    pub fn qps_on(&self, adapter: &str) -> u64 {
        held_on(&self.holdings, adapter)
    }

    /// The job's peaks on this node, and who held most.
    pub fn summary(&self) -> String {
        let mut summary = format!("at most {}", text::plural(self.qps.peak, "queue pair"));
        if let Some(top) = self.top_process(|process| process.qps.peak) {
            summary += &format!("; most by {}, {}", top.label(), text::count(top.qps.peak));
        }
        summary += &format!(". At most {} registered", text::bytes(self.registered.peak));
        if let Some(top) = self.top_process(|process| process.registered.peak) {
            summary += &format!(
                "; most by {}, {}",
                top.label(),
                text::bytes(top.registered.peak)
            );
        }
        if let Some(pool) = self.pool.describe() {
            summary += &format!("; {pool}");
        }
        summary
    }

    /// The first process with the highest `amount`. None if that is 0.
    fn top_process(&self, amount: fn(&ProcessReport) -> u64) -> Option<&ProcessReport> {
        let top = self
            .processes
            .iter()
            .rev()
            .max_by_key(|process| amount(process))?;
        if amount(top) == 0 {
            return None;
        }
        Some(top)
    }
}

fn set_to_sum(total: &mut Level, parts: impl Iterator<Item = Level>) {
    total.current = parts.map(|part| part.current).fold(0, u64::saturating_add);
    total.peak = total.peak.max(total.current);
}

fn held_on(holdings: &[Holding], adapter: &str) -> u64 {
    let on_adapter = holdings.iter().filter(|holding| holding.adapter == adapter);
    on_adapter
        .map(|holding| holding.qps.current)
        .fold(0, u64::saturating_add)
}

/// The kinds may have had their peaks at different times, so this is exact only for one adapter.
fn peak_on_an_adapter(holdings: &[Holding], peak_on_all: u64) -> u64 {
    let sum_of_peaks = |adapter: &str| {
        let on_adapter = holdings.iter().filter(|holding| holding.adapter == adapter);
        on_adapter.map(|holding| holding.qps.peak).sum::<u64>()
    };
    let sums = holdings
        .iter()
        .map(|holding| sum_of_peaks(&holding.adapter));
    sums.max().unwrap_or(0).min(peak_on_all)
}

fn adapter_name(entry: &AdapterName) -> String {
    let bytes = entry.text.iter().map(|byte| byte.load(Relaxed));
    let name: Vec<u8> = bytes.take_while(|byte| *byte != 0).collect();
    text::printable(&String::from_utf8_lossy(&name))
}

/// Leaves out what was never held.
fn holdings(tally: &Tally, adapters: &[String]) -> Vec<Holding> {
    let mut holdings = Vec::new();
    for (adapter, gauges) in adapters.iter().zip(&tally.by_adapter) {
        for (kind, gauge) in QpKind::ALL.into_iter().zip(gauges) {
            let qps = gauge.level();
            if qps != Level::default() {
                holdings.push(Holding {
                    adapter: adapter.clone(),
                    kind,
                    qps,
                });
            }
        }
    }
    holdings
}
