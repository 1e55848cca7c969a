//! What this process holds on each open device. Closing a device can free it all without a destroy for each.

use crate::headroom::Headroom;
use qpguard_node::ledger::Kind;
use qpguard_node::verbs::DeviceAttr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

/// QPs on further devices go uncounted.
const MOST_OPEN: usize = 256;
const FREE: usize = 0;
const BEING_FILLED: usize = 1;

#[derive(Default)]
pub struct OpenDevice {
    context: AtomicUsize,
    adapter: AtomicUsize,
    max_qp: AtomicU32,
    vendor: AtomicU32,
    pub headroom: Headroom,
    registered: AtomicU64,
    qps: [AtomicU32; Kind::ALL.len()],
}

impl OpenDevice {
    /// The adapter's number in the ledger.
    pub fn adapter(&self) -> usize {
        self.adapter.load(Relaxed)
    }

    /// 0 if the query failed.
    pub fn max_qp(&self) -> u32 {
        self.max_qp.load(Relaxed)
    }

    pub fn vendor(&self) -> u32 {
        self.vendor.load(Relaxed)
    }

    pub fn add_registered(&self, bytes: u64) {
        self.registered.fetch_add(bytes, Relaxed);
    }

    /// Returns how many of them there were to take.
    pub fn take_registered(&self, most: u64) -> u64 {
        self.registered
            .fetch_update(Relaxed, Relaxed, |held| Some(held.saturating_sub(most)))
            .map_or(0, |held| held.min(most))
    }

    pub fn add_qp(&self, kind: Kind) {
        if let Some(count) = self.qps.get(kind as usize) {
            count.fetch_add(1, Relaxed);
        }
    }

    /// Returns how many of them there were to take.
    pub fn take_qps(&self, kind: Kind, most: u32) -> u32 {
        let take = |count: &AtomicU32| {
            count
                .fetch_update(Relaxed, Relaxed, |held| Some(held.saturating_sub(most)))
                .ok()
        };
        self.qps
            .get(kind as usize)
            .and_then(take)
            .map_or(0, |held| held.min(most))
    }

    pub fn release(&self) {
        self.context.store(FREE, Release);
    }
}

pub struct Contexts(Vec<OpenDevice>);

impl Contexts {
    pub fn new() -> Self {
        Self(
            std::iter::repeat_with(OpenDevice::default)
                .take(MOST_OPEN)
                .collect(),
        )
    }

    /// Two threads that meet a context at once may each add an entry for it.
    pub fn entries(&self, context: usize) -> impl Iterator<Item = &OpenDevice> {
        self.0
            .iter()
            .filter(move |entry| entry.context.load(Acquire) == context && context > BEING_FILLED)
    }

    pub fn add(
        &self,
        context: usize,
        adapter: usize,
        attributes: DeviceAttr,
    ) -> Option<&OpenDevice> {
        let entry = self.0.iter().find(|entry| {
            entry
                .context
                .compare_exchange(FREE, BEING_FILLED, AcqRel, Acquire)
                .is_ok()
        })?;
        entry.adapter.store(adapter, Relaxed);
        entry
            .max_qp
            .store(attributes.max_qp.try_into().unwrap_or(0), Relaxed);
        entry.vendor.store(attributes.vendor_id, Relaxed);
        entry.headroom.forget();
        entry.context.store(context, Release);
        Some(entry)
    }
}
