//! The ledger: what a job's processes on this node hold, in one file of shared memory.
//!
//! A process owns a slot for as long as it holds the lock on that slot's byte of the file. The kernel drops
//! the lock at exit, exec or SIGKILL, so nothing depends on a pid or on cleaning up. Any bytes are a valid
//! ledger: a damaged one gives wrong counts and nothing worse.

mod account;
mod report;
mod survey;

pub use account::{Account, sweep};
pub use report::{Holding, Level, PoolReport, ProcessReport, Report};
pub use survey::{User, survey};

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};
use zerocopy::{FromBytes, IntoBytes};

/// A new layout takes a new suffix and magic, so that two releases never open each other's files.
pub const SUFFIX: &str = ".v1.ledger";
const MAGIC: u64 = u64::from_ne_bytes(*b"qpguard1");
const SLOTS: usize = 1024;
const ADAPTERS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Rc,
    Ud,
    Xrc,
    Dc,
    Other,
}

impl Kind {
    pub const ALL: [Self; 5] = [Self::Rc, Self::Ud, Self::Xrc, Self::Dc, Self::Other];

    pub fn name(self) -> &'static str {
        match self {
            Self::Rc => "rc",
            Self::Ud => "ud",
            Self::Xrc => "xrc",
            Self::Dc => "dc",
            Self::Other => "other",
        }
    }
}

macro_rules! gauge {
    ($name:ident, $atomic:ty, $number:ty) => {
        #[derive(FromBytes, IntoBytes)]
        #[repr(C)]
        struct $name {
            current: $atomic,
            peak: $atomic,
        }

        impl $name {
            /// Returns the new level if it is above the recorded peak.
            fn raise(&self, amount: $number) -> Option<$number> {
                let level = self.current.fetch_add(amount, Relaxed).wrapping_add(amount);
                (level > self.peak.load(Relaxed)).then_some(level)
            }

            fn record_peak(&self) {
                self.peak.fetch_max(self.current.load(Relaxed), Relaxed);
            }

            fn add(&self, amount: $number) {
                if let Some(level) = self.raise(amount) {
                    self.peak.fetch_max(level, Relaxed);
                }
            }

            /// Returns how much there was to take.
            #[inline]
            fn take(&self, amount: $number) -> $number {
                let before = self
                    .current
                    .fetch_update(Relaxed, Relaxed, |level| Some(level.saturating_sub(amount)));
                before.unwrap_or_default().min(amount)
            }

            fn level(&self) -> Level {
                Level {
                    current: self.current.load(Relaxed).into(),
                    peak: self.peak.load(Relaxed).into(),
                }
            }
        }
    };
}
gauge!(Count, AtomicU32, u32);
gauge!(Bytes, AtomicU64, u64);

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Tally {
    registered: Bytes,
    qps: Count,
    /// Those of the QPs that lie in a pool.
    parked: Count,
    by_adapter: [[Count; Kind::ALL.len()]; ADAPTERS],
}

impl Tally {
    fn count(&self, adapter: usize, kind: Kind) -> Option<&Count> {
        self.by_adapter.get(adapter)?.get(kind as usize)
    }
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Slot {
    pid: AtomicU32,
    /// 0 for a process that has no rank.
    rank_plus_one: AtomicU32,
    /// Under a quota: its QPs, and those that it is making.
    claims: AtomicU32,
    _padding: AtomicU32,
    tally: Tally,
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct AdapterName {
    /// Claims the entry in one step; the text follows.
    fingerprint: AtomicU64,
    text: [AtomicU8; 64],
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct Book {
    magic: AtomicU64,
    /// 0 outside a scheduler.
    batch_job: AtomicU64,
    is_recorded: AtomicU64,
    /// Slots are handed out in turn, so that an ended rank's peak stays readable.
    slots_claimed: AtomicU64,
    pool_hits: AtomicU64,
    pool_misses: AtomicU64,
    adapters: [AdapterName; ADAPTERS],
    /// The sum of the slots, kept as they change so that a peak costs the same for any number of ranks.
    job: Tally,
    slots: [Slot; SLOTS],
}

impl Book {
    fn used_slots(&self) -> impl Iterator<Item = (usize, &Slot)> {
        self.slots
            .iter()
            .enumerate()
            .take(self.slots_claimed.load(Relaxed).try_into().unwrap_or(SLOTS))
    }

    /// Takes what a departed process held out of the job's sum. The caller holds the slot's lock.
    fn settle(&self, slot: &Slot) {
        self.job
            .registered
            .take(slot.tally.registered.take(u64::MAX));
        self.job.qps.take(slot.tally.qps.take(u32::MAX));
        self.job.parked.take(slot.tally.parked.take(u32::MAX));
        slot.claims.store(0, Relaxed);
        for (job, own) in self
            .job
            .by_adapter
            .as_flattened()
            .iter()
            .zip(slot.tally.by_adapter.as_flattened())
        {
            job.take(own.take(u32::MAX));
        }
    }
}
