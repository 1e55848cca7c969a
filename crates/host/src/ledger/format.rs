//! The layout of a ledger's file.

use super::gauge::{ByteGauge, CountGauge};
use crate::sys::lock::Span;
use crate::sys::signals;
use rustix::fs::FallocateFlags;
use rustix::mm::{self, MapFlags, ProtFlags};
use std::fs::File;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};
use zerocopy::{FromBytes, IntoBytes};

/// A new layout takes a new suffix and magic, so that two releases never open each other's files.
pub const SUFFIX: &str = ".v3.ledger";
/// That of a ledger whose job has ended, and has yet to get its record.
pub const ENDED: &str = ".v3.ended";
pub const MAGIC: u64 = u64::from_ne_bytes(*b"qpguard3");
pub const SLOTS: usize = 1024;
const ADAPTERS: usize = 16;

// The locks. Each slot has the byte of its number, and every process shares these two.
/// Keeps the file from being swept, even before the process owns a slot.
pub const PRESENT: Span = Span::Byte(SLOTS);
/// Is for a watcher to wait on. Nothing else depends on it, so the watcher is in nobody's way.
pub const WATCHED: Span = Span::Byte(SLOTS + 1);
/// All the bytes whose locks show a live process.
pub const ANYONE: Span = Span::UpTo(SLOTS);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum QpKind {
    Rc,
    Ud,
    Xrc,
    Dc,
    Other,
}

impl QpKind {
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

/// What one process, or the whole job, holds.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub(super) struct Tally {
    pub registered: ByteGauge,
    pub qps: CountGauge,
    /// Those of the QPs that lie in a pool.
    pub parked: CountGauge,
    pub by_adapter: [[CountGauge; QpKind::ALL.len()]; ADAPTERS],
}

impl Tally {
    pub fn qps_of(&self, adapter: usize, kind: QpKind) -> Option<&CountGauge> {
        self.by_adapter.get(adapter)?.get(kind as usize)
    }

    pub fn forget_peaks(&self) {
        self.registered.forget_peak();
        self.qps.forget_peak();
        for gauge in self.by_adapter.as_flattened() {
            gauge.forget_peak();
        }
    }
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub(super) struct Slot {
    pub pid: AtomicU32,
    /// 0 for a process that has no rank.
    pub rank_plus_one: AtomicU32,
    /// Under a quota: its QPs, and those that it is making.
    pub claims: AtomicU32,
    _padding: AtomicU32,
    pub tally: Tally,
    /// On each adapter, those of its QPs that the kernel does not count.
    pub devx_qps: [AtomicU32; ADAPTERS],
}

impl Slot {
    pub fn holds_something(&self) -> bool {
        self.tally.qps.level().current > 0
            || self.tally.registered.level().current > 0
            || self.claims.load(Relaxed) > 0
    }
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub(super) struct AdapterName {
    /// Claims the entry in one step; the text follows.
    pub fingerprint: AtomicU64,
    pub text: [AtomicU8; 64],
}

/// Every byte of it lies in an atomic integer, so other processes may change it under us. In its
/// file, the job's remarks follow it.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct LedgerFile {
    pub(super) magic: AtomicU64,
    /// 0 outside a scheduler.
    pub(super) batch_job: AtomicU64,
    /// The furthest `Progress` that the job's record has been told of.
    pub(super) recorded_progress: AtomicU64,
    /// The processes that have joined, and have not left by an orderly exit.
    pub(super) unfinished: AtomicU64,
    /// When the last of them did so, in milliseconds since 1970.
    pub(super) last_exit: AtomicU64,
    /// Slots are handed out in turn, so that an ended rank's peak stays readable.
    pub(super) slots_claimed: AtomicU64,
    pub(super) pool_hits: AtomicU64,
    pub(super) pool_misses: AtomicU64,
    pub(super) adapters: [AdapterName; ADAPTERS],
    /// The sum of the slots, kept as they change, so that a peak costs the same for any job size.
    pub(super) job: Tally,
    pub(super) slots: [Slot; SLOTS],
}

impl LedgerFile {
    /// Reserves its room in `file`, so that a full disk cannot raise SIGBUS, and maps it for good.
    #[allow(unsafe_code)]
    pub(super) fn map(file: &File) -> io::Result<&'static Self> {
        let size = size_of::<Self>();
        signals::without_raising(&signals::FROM_WRITES, || {
            rustix::fs::fallocate(file, FallocateFlags::empty(), 0, size as u64)
        })?;
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the mapping is page-aligned, long enough and never unmapped. Any bytes are a
        // valid LedgerFile, and it holds nothing but atomics.
        unsafe {
            let address = mm::mmap(
                std::ptr::null_mut(),
                size,
                access,
                MapFlags::SHARED,
                file,
                0,
            )?;
            Ok(&*address.cast::<Self>())
        }
    }

    /// The slots that have ever had an owner.
    pub(super) fn used_slots(&self) -> &[Slot] {
        let claimed = self.slots_claimed.load(Relaxed) as usize;
        self.slots.get(..claimed).unwrap_or(&self.slots)
    }

    /// Takes what a departed process held out of the job's sum. The caller holds the slot's lock.
    pub(super) fn clear(&self, slot: &Slot) {
        self.job.registered.take(slot.tally.registered.take_all());
        self.job.qps.take(slot.tally.qps.take_all());
        self.job.parked.take(slot.tally.parked.take_all());
        slot.claims.store(0, Relaxed);
        for count in &slot.devx_qps {
            count.store(0, Relaxed);
        }
        let jobs_gauges = self.job.by_adapter.as_flattened();
        for (jobs, own) in jobs_gauges.iter().zip(slot.tally.by_adapter.as_flattened()) {
            jobs.take(own.take_all());
        }
    }
}
