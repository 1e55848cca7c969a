//! One process's slot in its job's ledger.

use super::{Book, Kind, MAGIC, Report, SLOTS, SUFFIX, Slot};
use crate::folder::Folder;
use crate::identity::Identity;
use crate::sys::{self, Anchor};
use crate::text;
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

/// A new peak may include the QPs of a killed rank, so we look for those first, but no more often than this.
const REAP_EVERY_MS: u64 = 100;

pub struct Account {
    book: &'static Book,
    slot: &'static Slot,
    path: PathBuf,
    anchor: Mutex<Option<Anchor>>,
    reaped_at_ms: AtomicU64,
}

fn open(path: &Path, create: bool) -> Option<File> {
    let mut options = File::options();
    options
        .read(true)
        .write(true)
        .create(create)
        .mode(0o600)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    options.open(path).ok()
}

fn is_linked(file: &File) -> bool {
    file.metadata().is_ok_and(|found| found.nlink() > 0)
}

/// If no process is left in the ledger, removes it and returns what it recorded, if anything.
fn retire(folder: &Folder, path: &Path) -> Option<Report> {
    let file = open(path, false).filter(|file| sys::try_lock(file, 0, 0) && is_linked(file))?;
    let report = Report::read(&file, path);
    let _ = fs::remove_file(path);
    let report = report.filter(|report| report.qps.peak.max(report.registered.peak) > 0)?;
    if let Some(batch_job) = report.batch_job.filter(|_| report.is_recorded) {
        folder.record(batch_job, &format!("held {}", report.summary()));
    }
    Some(report)
}

/// Removes the ledgers of jobs that were killed before they could.
pub fn sweep(folder: &Folder) {
    for path in folder.files_ending(SUFFIX) {
        retire(folder, &path);
    }
    folder.trim_records();
}

impl Account {
    pub fn open(folder: &Folder, identity: &Identity) -> Option<Self> {
        const ATTEMPTS: u32 = 8;
        let path = folder.path(&format!("{}{SUFFIX}", identity.job));
        if !open(&path, false).is_some_and(|file| sys::is_locked(&file, 0, 0)) {
            sweep(folder);
        }
        for attempt in 0..ATTEMPTS {
            // Sharing the byte past the slots' keeps the file from being swept before we own a slot.
            let (lock, data) = (open(&path, true)?, open(&path, true)?);
            let same_file = lock.metadata().ok()?.ino() == data.metadata().ok()?.ino();
            if same_file && sys::try_share(&lock, SLOTS) && is_linked(&lock) {
                return Self::claim(lock, &data, path, identity);
            }
            std::thread::sleep(Duration::from_micros(200 << attempt));
        }
        None
    }

    fn claim(lock: File, data: &File, path: PathBuf, identity: &Identity) -> Option<Self> {
        let book: &Book = sys::map_shared(data)?;
        if book
            .magic
            .compare_exchange(0, MAGIC, Relaxed, Relaxed)
            .is_err_and(|found| found != MAGIC)
        {
            return None;
        }
        book.batch_job
            .store(identity.batch_job.unwrap_or(0), Relaxed);
        book.is_recorded
            .fetch_or(identity.is_recorded.into(), Relaxed);
        let mut turns =
            (0..SLOTS).map(|_| (book.slots_claimed.fetch_add(1, Relaxed) % SLOTS as u64) as usize);
        let slot = book
            .slots
            .get(turns.find(|index| sys::try_lock(&lock, *index, 1))?)?;
        book.settle(slot);
        slot.tally.registered.peak.store(0, Relaxed);
        for count in slot
            .tally
            .by_adapter
            .as_flattened()
            .iter()
            .chain([&slot.tally.qps])
        {
            count.peak.store(0, Relaxed);
        }
        slot.pid.store(std::process::id(), Relaxed);
        slot.rank_plus_one.store(
            identity.rank.map_or(0, |rank| rank.wrapping_add(1)),
            Relaxed,
        );
        Some(Self {
            book,
            slot,
            path,
            anchor: Mutex::new(Some(Anchor::new(lock)?)),
            reaped_at_ms: AtomicU64::new(0),
        })
    }

    /// The number under which this ledger files an adapter. None once it has no room for another.
    pub fn adapter(&self, name: &str) -> Option<usize> {
        let fingerprint = text::fingerprint(name.as_bytes()) | 1;
        let (index, entry) = self.book.adapters.iter().enumerate().find(|(_, entry)| {
            entry
                .fingerprint
                .compare_exchange(0, fingerprint, Relaxed, Relaxed)
                .err()
                .is_none_or(|found| found == fingerprint)
        })?;
        entry
            .text
            .iter()
            .zip(name.bytes())
            .for_each(|(place, byte)| place.store(byte, Relaxed));
        Some(index)
    }

    /// Returns the job's count on this node if that is a new peak.
    pub fn add_qp(&self, adapter: usize, kind: Kind) -> Option<u32> {
        let (own, job) = (
            self.slot.tally.count(adapter, kind)?,
            self.book.job.count(adapter, kind)?,
        );
        own.add(1);
        self.slot.tally.qps.add(1);
        let (of_kind, of_all) = (job.raise(1), self.book.job.qps.raise(1));
        if of_kind.or(of_all).is_some() {
            self.reap_now_and_then();
            job.record_peak();
            self.book.job.qps.record_peak();
        }
        of_all
    }

    /// What the whole job holds on an adapter, at no cost. It may include a rank that was just killed.
    pub fn job_qps_on(&self, adapter: &str) -> u64 {
        let counts = self
            .adapter(adapter)
            .and_then(|index| self.book.job.by_adapter.get(index));
        counts
            .into_iter()
            .flatten()
            .map(|count| count.level().current)
            .sum()
    }

    pub fn remove_qps(&self, adapter: usize, kind: Kind, count: u32) {
        if let (Some(own), Some(job)) = (
            self.slot.tally.count(adapter, kind),
            self.book.job.count(adapter, kind),
        ) {
            let count = own.take(count);
            job.take(count);
            self.release_claims(count);
            self.book.job.qps.take(self.slot.tally.qps.take(count));
        }
    }

    /// Claims one of the job's `quota` QPs, before it is made. Racers each claim first and count after, so two can
    /// never both get the last one; and whoever backs off last sees no other's claim, so someone does.
    pub fn claim_qp(&self, quota: u32) -> bool {
        const ATTEMPTS: u32 = 64;
        let claimed = || {
            self.book
                .used_slots()
                .map(|(_, slot)| u64::from(slot.claims.load(SeqCst)))
                .sum::<u64>()
        };
        for attempt in 0..ATTEMPTS {
            self.slot.claims.fetch_add(1, SeqCst);
            if claimed() <= quota.into() {
                return true;
            }
            self.release_claims(1);
            if attempt == 0 {
                self.reap();
            }
            if claimed() >= quota.into() {
                break;
            }
            std::thread::yield_now();
        }
        false
    }

    /// For a QP that exists already, and so cannot be refused.
    pub fn add_claim(&self) {
        self.slot.claims.fetch_add(1, SeqCst);
    }

    pub fn release_claims(&self, count: u32) {
        let _ = self.slot.claims.fetch_update(SeqCst, SeqCst, |claims| {
            (claims > 0).then(|| claims.saturating_sub(count))
        });
    }

    pub fn job_qps(&self) -> u64 {
        self.book.job.qps.level().current
    }

    pub fn job_parked(&self) -> u64 {
        self.book.job.parked.level().current
    }

    pub fn add_parked(&self) {
        self.slot.tally.parked.add(1);
        self.book.job.parked.add(1);
    }

    pub fn remove_parked(&self) {
        self.book.job.parked.take(self.slot.tally.parked.take(1));
    }

    pub fn count_pool_request(&self, is_hit: bool) {
        if is_hit {
            self.remove_parked();
        }
        if is_hit {
            &self.book.pool_hits
        } else {
            &self.book.pool_misses
        }
        .fetch_add(1, Relaxed);
    }

    pub fn add_registered(&self, bytes: u64) {
        self.slot.tally.registered.add(bytes);
        if self.book.job.registered.raise(bytes).is_some() {
            self.reap_now_and_then();
            self.book.job.registered.record_peak();
        }
    }

    pub fn remove_registered(&self, bytes: u64) {
        self.book
            .job
            .registered
            .take(self.slot.tally.registered.take(bytes));
    }

    fn reap_now_and_then(&self) {
        let now_ms = sys::coarse_milliseconds();
        if now_ms.wrapping_sub(self.reaped_at_ms.load(Relaxed)) >= REAP_EVERY_MS {
            self.reaped_at_ms.store(now_ms, Relaxed);
            self.reap();
        }
    }

    /// Settles the slots of processes that were killed.
    fn reap(&self) {
        let holds_something = |slot: &Slot| {
            slot.tally.qps.level().current > 0
                || slot.claims.load(Relaxed) > 0
                || slot.tally.registered.level().current > 0
        };
        let mut others = self
            .book
            .used_slots()
            .filter(|(_, slot)| !std::ptr::eq(*slot, self.slot) && holds_something(slot))
            .peekable();
        if let Some(file) = others.peek().and_then(|_| self.reopen()) {
            others
                .filter(|(index, _)| sys::try_lock(&file, *index, 1))
                .for_each(|(_, slot)| self.book.settle(slot));
        }
    }

    /// None if the file was removed, or replaced by one whose locks say nothing about our slots.
    fn reopen(&self) -> Option<File> {
        let index = self
            .book
            .slots
            .iter()
            .position(|slot| std::ptr::eq(slot, self.slot))?;
        open(&self.path, false).filter(|file| sys::is_locked(file, index, 1))
    }

    /// The job's ledger now. With no descriptor to spare, killed ranks count as live.
    pub fn report(&self) -> Report {
        let file = self.reopen();
        Report::of(self.book, &self.path, |index| {
            file.as_ref()
                .is_none_or(|file| sys::is_locked(file, index, 1))
        })
    }

    /// Leaves the ledger. The last process out removes the file and gets the job's final report.
    pub fn close(&self, folder: &Folder) -> Option<Report> {
        let anchor = self.anchor.try_lock().ok()?.take()?;
        self.book.settle(self.slot);
        anchor.release();
        retire(folder, &self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ledger::Level;

    fn join(folder: &Folder, job: &str, rank: u32) -> Account {
        Account::open(
            folder,
            &Identity {
                job: job.into(),
                rank: Some(rank),
                ..Identity::default()
            },
        )
        .unwrap()
    }

    fn add(account: &Account, qps: u32) {
        let adapter = account.adapter("mlx5_0").unwrap();
        (0..qps).for_each(|_| _ = account.add_qp(adapter, Kind::Rc));
    }

    fn kill(account: Account) {
        account.anchor.lock().unwrap().take().unwrap().release();
    }

    #[test]
    fn a_killed_rank_counts_neither_now_nor_towards_a_later_peak() {
        let parent = tempfile::tempdir().unwrap();
        let folder = Folder::open_in(parent.path()).unwrap();
        let (first, second) = (join(&folder, "job", 0), join(&folder, "job", 1));
        add(&first, 10);
        kill(first);
        assert_eq!(
            second.report().qps,
            Level {
                current: 0,
                peak: 10
            }
        );
        add(&second, 7);
        assert_eq!(
            second.report().qps,
            Level {
                current: 7,
                peak: 10
            }
        );
    }

    #[test]
    fn the_last_one_out_gets_the_peaks_and_removes_the_file() {
        let parent = tempfile::tempdir().unwrap();
        let folder = Folder::open_in(parent.path()).unwrap();
        let (first, second) = (join(&folder, "job", 0), join(&folder, "job", 1));
        add(&first, 3);
        add(&second, 4);
        assert!(first.close(&folder).is_none());
        assert_eq!(
            second.close(&folder).unwrap().qps,
            Level {
                current: 0,
                peak: 7
            }
        );
        assert!(folder.files_ending(SUFFIX).is_empty());
    }

    #[test]
    fn a_new_job_sweeps_killed_jobs_and_spares_live_ones() {
        let parent = tempfile::tempdir().unwrap();
        let folder = Folder::open_in(parent.path()).unwrap();
        let _live = join(&folder, "live", 0);
        kill(join(&folder, "killed", 0));
        let _new = join(&folder, "new", 0);
        let mut left = folder.files_ending(SUFFIX);
        left.sort();
        assert_eq!(
            left,
            ["live", "new"].map(|job| folder.path(&format!("{job}{SUFFIX}")))
        );
    }
}
