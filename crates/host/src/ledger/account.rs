//! One process's slot in its job's ledger.

use super::ended::{self, Ended};
use super::files;
use super::format::{ANYONE, LedgerFile, MAGIC, PRESENT, QpKind, SLOTS, SUFFIX, Slot, WATCHED};
use super::report::JobReport;
use crate::folder::Folder;
use crate::identity::Identity;
use crate::sys::cancellation;
use crate::sys::clock::Throttle;
use crate::sys::lock::{self, Anchor, Span};
use qpguard_planner::text;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, UNIX_EPOCH};

/// A new peak may include the QPs of a killed rank, so we look for those first, but at most so
/// often.
const REAP_EVERY_MS: u64 = 100;

pub struct Account {
    ledger: &'static LedgerFile,
    slot: &'static Slot,
    slot_index: usize,
    path: PathBuf,
    anchor: Mutex<Option<Anchor>>,
    reaping: Throttle,
}

/// How far a job has got. More is known of it at each step.
#[derive(Clone, Copy)]
pub enum Progress {
    UsesAdapter = 1,
    StartsMpi = 2,
}

#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    #[error("it is being removed again and again")]
    Contended,
    #[error("it is in another format")]
    OtherFormat,
    #[error("it has no free slot")]
    Full,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Account {
    pub fn open(folder: &Folder, identity: &Identity) -> Result<Self, JoinError> {
        const ATTEMPTS: u32 = 8;
        let path = folder.path(&format!("{}{SUFFIX}", identity.job));
        let job_is_here_already =
            files::open(&path).is_ok_and(|file| lock::is_locked(&file, ANYONE));
        if !job_is_here_already {
            ended::sweep(folder);
            ended::trim(folder);
        }
        for attempt in 0..ATTEMPTS {
            // The mapping must not keep our lock alive, so it gets an open file of its own.
            let for_locks = files::open_or_create(&path)?;
            let for_mapping = files::open_or_create(&path)?;
            let is_same_file = for_locks.metadata()?.ino() == for_mapping.metadata()?.ino();
            if is_same_file
                && lock::try_share(&for_locks, PRESENT)
                && lock::try_share(&for_locks, WATCHED)
                && files::is_at(&for_locks, &path)
            {
                return Self::join(LedgerFile::map(&for_mapping)?, for_locks, path, identity);
            }
            std::thread::sleep(Duration::from_micros(200 << attempt));
        }
        Err(JoinError::Contended)
    }

    fn join(
        ledger: &'static LedgerFile,
        file: File,
        path: PathBuf,
        identity: &Identity,
    ) -> Result<Self, JoinError> {
        if let Err(found) = ledger.magic.compare_exchange(0, MAGIC, Relaxed, Relaxed)
            && found != MAGIC
        {
            return Err(JoinError::OtherFormat);
        }
        ledger
            .batch_job
            .store(identity.batch_job.unwrap_or(0), Relaxed);

        let slot_index = lock_a_slot(ledger, &file)?;
        let slot = ledger.slots.get(slot_index).ok_or(JoinError::Full)?;
        ledger.clear(slot);
        slot.tally.forget_peaks();
        slot.pid.store(std::process::id(), Relaxed);
        slot.rank_plus_one.store(
            identity.rank.map_or(0, |rank| rank.wrapping_add(1)),
            Relaxed,
        );
        let anchor = Mutex::new(Some(Anchor::new(file)?));
        ledger.unfinished.fetch_add(1, Relaxed);
        Ok(Self {
            ledger,
            slot,
            slot_index,
            path,
            anchor,
            reaping: Throttle::default(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether we are the job's first process on this node to get so far.
    pub fn is_first_at(&self, progress: Progress) -> bool {
        let progress = progress as u64;
        self.ledger.recorded_progress.fetch_max(progress, Relaxed) < progress
    }

    /// The number under which this ledger files an adapter. None once it has no room for another.
    pub fn adapter_index(&self, name: &str) -> Option<usize> {
        // Never 0, which marks a free entry.
        let fingerprint = text::fingerprint(name.as_bytes()) | 1;
        for (index, entry) in self.ledger.adapters.iter().enumerate() {
            if let Err(found) = entry
                .fingerprint
                .compare_exchange(0, fingerprint, Relaxed, Relaxed)
                && found != fingerprint
            {
                continue;
            }
            for (place, byte) in entry.text.iter().zip(name.bytes()) {
                place.store(byte, Relaxed);
            }
            return Some(index);
        }
        None
    }

    /// Returns the job's count on this node if that is a new peak.
    pub fn add_qp(&self, adapter: usize, kind: QpKind) -> Option<u32> {
        let job = &self.ledger.job;
        let jobs_of_kind = job.qps_of(adapter, kind)?;
        self.slot.tally.qps_of(adapter, kind)?.add(1);
        self.slot.tally.qps.add(1);
        let peak_of_kind = jobs_of_kind.raise(1);
        let peak_of_all = job.qps.raise(1);
        if peak_of_kind.is_some() || peak_of_all.is_some() {
            self.reap_now_and_then();
            jobs_of_kind.record_peak();
            job.qps.record_peak();
        }
        peak_of_all
    }

    pub fn remove_qps(&self, adapter: usize, kind: QpKind, count: u32) {
        let Some(own_of_kind) = self.slot.tally.qps_of(adapter, kind) else {
            return;
        };
        let Some(jobs_of_kind) = self.ledger.job.qps_of(adapter, kind) else {
            return;
        };
        let count = own_of_kind.take(count);
        jobs_of_kind.take(count);
        self.release_claims(count);
        self.ledger.job.qps.take(self.slot.tally.qps.take(count));
    }

    /// Notes how many of our QPs on an adapter were made through DEVX, as a change in that number.
    pub fn count_devx_qps(&self, adapter: usize, change: i32) {
        if let Some(count) = self.slot.devx_qps.get(adapter) {
            count.update(Relaxed, Relaxed, |held| held.saturating_add_signed(change));
        }
    }

    /// What the whole job holds on this node, at no cost. It may include a rank just killed.
    pub fn job_qps(&self) -> u64 {
        self.ledger.job.qps.level().current
    }

    /// Claims one of the job's `quota` QPs, before it is made. Racers each claim first and count
    /// after, so two can never both get the last one. Whoever backs off last sees no other's claim,
    /// so one of them does get it.
    pub fn claim_qp(&self, quota: u32) -> bool {
        const ATTEMPTS: u32 = 64;
        for attempt in 0..ATTEMPTS {
            self.add_claim();
            if self.job_claims() <= quota.into() {
                return true;
            }
            self.release_claims(1);
            if attempt == 0 {
                self.reap();
            }
            if self.job_claims() >= quota.into() {
                break;
            }
            std::thread::yield_now();
        }
        false
    }

    fn job_claims(&self) -> u64 {
        self.ledger
            .used_slots()
            .iter()
            .map(|slot| u64::from(slot.claims.load(SeqCst)))
            .sum()
    }

    /// For a QP that exists already, and so cannot be refused.
    pub fn add_claim(&self) {
        self.slot.claims.fetch_add(1, SeqCst);
    }

    pub fn release_claims(&self, count: u32) {
        // Without a quota there are no claims, and then nothing is written.
        let lower = |claims: u32| {
            if claims == 0 {
                None
            } else {
                Some(claims.saturating_sub(count))
            }
        };
        let _ = self.slot.claims.try_update(SeqCst, SeqCst, lower);
    }

    pub fn job_parked(&self) -> u64 {
        self.ledger.job.parked.level().current
    }

    pub fn add_parked(&self) {
        self.slot.tally.parked.add(1);
        self.ledger.job.parked.add(1);
    }

    pub fn remove_parked(&self) {
        self.ledger.job.parked.take(self.slot.tally.parked.take(1));
    }

    pub fn count_pool_request(&self, is_hit: bool) {
        if is_hit {
            self.remove_parked();
            self.ledger.pool_hits.fetch_add(1, Relaxed);
        } else {
            self.ledger.pool_misses.fetch_add(1, Relaxed);
        }
    }

    pub fn add_registered(&self, bytes: u64) {
        self.slot.tally.registered.add(bytes);
        if self.ledger.job.registered.raise(bytes).is_some() {
            self.reap_now_and_then();
            self.ledger.job.registered.record_peak();
        }
    }

    pub fn remove_registered(&self, bytes: u64) {
        self.ledger
            .job
            .registered
            .take(self.slot.tally.registered.take(bytes));
    }

    fn reap_now_and_then(&self) {
        if self.reaping.is_due(REAP_EVERY_MS) {
            cancellation::deferred(|| self.reap());
        }
    }

    /// Clears the slots of processes that were killed.
    fn reap(&self) {
        let slots = self.ledger.used_slots().iter().enumerate();
        let mut others = slots
            .filter(|(index, slot)| *index != self.slot_index && slot.holds_something())
            .peekable();
        if others.peek().is_none() {
            return;
        }
        let Some(file) = self.reopen() else { return };
        for (index, slot) in others {
            if lock::try_lock(&file, Span::Byte(index)) {
                self.ledger.clear(slot);
            }
        }
    }

    /// None if the file was removed, or replaced by one whose locks say nothing about our slots.
    fn reopen(&self) -> Option<File> {
        let file = files::open(&self.path).ok()?;
        if !lock::is_locked(&file, Span::Byte(self.slot_index)) {
            return None;
        }
        Some(file)
    }

    /// The job's ledger now. With no descriptor to spare, killed ranks count as live.
    pub fn report(&self) -> JobReport {
        JobReport::of(self.ledger, &self.path, self.reopen().as_ref())
    }

    /// Leaves the ledger. The last process out gets it, and may say that it `must_stay`.
    pub fn close(&self, must_stay: bool) -> Option<Ended> {
        let anchor = self.anchor.try_lock().ok()?.take()?;
        let now = UNIX_EPOCH.elapsed().unwrap_or_default();
        self.ledger.clear(self.slot);
        self.ledger.last_exit.store(now.as_millis() as u64, Relaxed);
        self.ledger.unfinished.fetch_sub(1, SeqCst);
        anchor.release();
        ended::retire(&self.path, must_stay)
    }
}

fn lock_a_slot(ledger: &LedgerFile, file: &File) -> Result<usize, JoinError> {
    for _ in 0..SLOTS {
        let index = ledger.slots_claimed.fetch_add(1, Relaxed) as usize % SLOTS;
        if lock::try_lock(file, Span::Byte(index)) {
            return Ok(index);
        }
    }
    Err(JoinError::Full)
}

#[cfg(test)]
mod tests {
    use super::super::gauge::Level;
    use super::super::remarks::{self, Remark};
    use super::*;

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
        let adapter = account.adapter_index("mlx5_0").unwrap();
        for _ in 0..qps {
            account.add_qp(adapter, QpKind::Rc);
        }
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
        assert!(first.close(false).is_none());
        assert_eq!(
            second.close(false).unwrap().report.qps,
            Level {
                current: 0,
                peak: 7
            }
        );
        assert!(folder.files_ending(SUFFIX).is_empty());
    }

    #[test]
    fn a_killed_jobs_remarks_outlast_a_sweep_and_a_new_ledger_of_its_name() {
        let parent = tempfile::tempdir().unwrap();
        let folder = Folder::open_in(parent.path()).unwrap();
        let killed = join(&folder, "job", 0);
        add(&killed, 5);
        Remark::Logged.add_to(killed.path());
        kill(killed);
        let again = join(&folder, "job", 0);
        assert_eq!(again.report().qps.peak, 0);

        let aside = ended::all(&folder).pop().unwrap();
        let file = ended::claim(&aside).unwrap();
        assert!(ended::claim(&aside).is_none());
        let report = JobReport::read(&file, &aside).unwrap();
        assert_eq!((report.job.as_str(), report.qps.peak), ("job", 5));
        assert!(report.has_unfinished_process);
        assert_eq!(remarks::read(&file), [Remark::Logged]);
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
