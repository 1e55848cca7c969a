//! What this process holds on each open device. Closing a device can free it all without a destroy
//! for each.

use super::headroom::Headroom;
use qpguard_host::ledger::QpKind;
use qpguard_host::verbs::abi::DeviceAttr;
use qpguard_planner::driver::Driver;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

/// QPs on further devices go uncounted.
const MOST_OPEN: usize = 256;
// No context has these addresses.
const FREE: usize = 0;
const BEING_FILLED: usize = 1;

#[derive(Default)]
pub struct DeviceCounts {
    context: AtomicUsize,
    adapter_index: AtomicUsize,
    max_qp: AtomicU32,
    vendor: AtomicU32,
    part: AtomicU32,
    registered: AtomicU64,
    qps: [AtomicU64; QpKind::ALL.len()],
    devx_qps: AtomicU64,
    pub headroom: Headroom,
}

impl DeviceCounts {
    /// The adapter's number in the ledger.
    pub fn adapter_index(&self) -> usize {
        self.adapter_index.load(Relaxed)
    }

    /// 0 if the query failed.
    pub fn max_qp(&self) -> u32 {
        self.max_qp.load(Relaxed)
    }

    pub fn vendor(&self) -> u32 {
        self.vendor.load(Relaxed)
    }

    pub fn driver(&self) -> Option<Driver> {
        Driver::of_part(self.vendor(), Some(self.part.load(Relaxed)))
    }

    pub fn add_registered(&self, bytes: u64) {
        self.registered.fetch_add(bytes, Relaxed);
    }

    /// Returns how many bytes there were to take.
    pub fn take_registered(&self, most: u64) -> u64 {
        take(&self.registered, most)
    }

    pub fn add_qp(&self, kind: QpKind) {
        if let Some(count) = self.qps.get(kind as usize) {
            count.fetch_add(1, Relaxed);
        }
    }

    /// Returns how many QPs there were to take.
    pub fn take_qps(&self, kind: QpKind, most: u32) -> u32 {
        self.qps
            .get(kind as usize)
            .map_or(0, |count| take(count, most.into()) as u32)
    }

    pub fn add_devx_qp(&self) {
        self.devx_qps.fetch_add(1, Relaxed);
    }

    /// Returns how many there were to take.
    pub fn take_devx_qps(&self, most: i32) -> i32 {
        take(&self.devx_qps, most as u64) as i32
    }

    pub fn release(&self) {
        self.context.store(FREE, Release);
    }
}

fn take(counter: &AtomicU64, most: u64) -> u64 {
    let before = counter.update(Relaxed, Relaxed, |held| held.saturating_sub(most));
    before.min(most)
}

/// It takes no lock, since a provider may call us under its own.
pub struct DeviceList(Vec<DeviceCounts>);

impl DeviceList {
    pub fn new() -> Self {
        Self(
            std::iter::repeat_with(DeviceCounts::default)
                .take(MOST_OPEN)
                .collect(),
        )
    }

    /// Two threads that meet a context at once may each add an entry for it.
    pub fn entries(&self, context: usize) -> impl Iterator<Item = &DeviceCounts> {
        self.0
            .iter()
            .filter(move |entry| entry.context.load(Acquire) == context && context > BEING_FILLED)
    }

    pub fn add(
        &self,
        context: usize,
        adapter_index: usize,
        attributes: DeviceAttr,
    ) -> Option<&DeviceCounts> {
        for entry in &self.0 {
            if entry
                .context
                .compare_exchange(FREE, BEING_FILLED, AcqRel, Acquire)
                .is_err()
            {
                continue;
            }
            entry.adapter_index.store(adapter_index, Relaxed);
            entry
                .max_qp
                .store(attributes.max_qp.try_into().unwrap_or(0), Relaxed);
            entry.vendor.store(attributes.vendor_id, Relaxed);
            entry.part.store(attributes.vendor_part_id, Relaxed);
            entry.headroom.forget();
            entry.context.store(context, Release);
            return Some(entry);
        }
        log::debug!("more than {MOST_OPEN} devices are open, and the rest go uncounted");
        None
    }
}
