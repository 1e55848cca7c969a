//! The parked QPs of one process: which to keep, and which to hand out. The verbs behind that are
//! in `router::pooling`.

use super::table::Table;
use qpguard_host::sys::clock;
use qpguard_host::verbs::abi::QpCap;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// What no `ibv_modify_qp` can change, and so must match. Objects go by their addresses. Only RC is
/// pooled, so the type is left out.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Key {
    pub context: usize,
    pub pd: usize,
    pub send_cq: usize,
    pub recv_cq: usize,
    /// 0 for none.
    pub srq: usize,
    pub signals_all: bool,
    pub asked: QpCap,
}

impl Key {
    pub fn uses(&self, object: usize) -> bool {
        object != 0
            && [self.context, self.pd, self.send_cq, self.recv_cq, self.srq].contains(&object)
    }
}

/// A QP that we may park, or have parked.
#[derive(Clone, Copy, Default)]
pub struct Poolable {
    pub key: Key,
    pub granted: QpCap,
    /// Whether the provider clears a QP's completions at a reset, as it would at a destroy.
    pub purges_completions: bool,
    /// Once it has been connected: for how long a peer may still send to its number.
    pub quarantine: Option<Duration>,
}

#[derive(Clone, Copy)]
pub struct Parked {
    pub qp: usize,
    pub poolable: Poolable,
    /// By the coarse clock.
    quarantined_until_ms: u64,
    /// The CQ may hold the QP's completions until a poll that starts at this tick or later finds
    /// it empty. None once it cannot.
    send_cq_dirty_since: Option<u64>,
    recv_cq_dirty_since: Option<u64>,
}

impl Parked {
    /// When it may serve again, as far as is known now.
    fn reusable_from_ms(&self) -> u64 {
        if self.is_dirty() {
            return u64::MAX;
        }
        self.quarantined_until_ms
    }

    fn is_dirty(&self) -> bool {
        self.send_cq_dirty_since.is_some() || self.recv_cq_dirty_since.is_some()
    }
}

pub struct Pool {
    /// The QPs in the program's hands that we could park.
    pub in_use: Table<Poolable>,
    /// The CQs that `ibv_create_cq` made. Any other may be polled with no lock, and a parked QP can
    /// be destroyed by any thread, which makes the provider go through its CQs.
    pub locked_cqs: Table<()>,
    /// Oldest first. It never grows past its first capacity, so nothing is allocated under the
    /// lock.
    parked: Mutex<VecDeque<Parked>>,
    depth: usize,
    /// No parked QP is reusable before this. A pool that is too shallow is nearly always full of
    /// such QPs, and must then cost nothing. It changes only under the lock.
    none_reusable_before_ms: AtomicU64,
    /// Whether a poll may be what a parked QP is waiting for. Likewise.
    awaits_poll: AtomicBool,
    /// Orders parkings and polls.
    tick: AtomicU64,
    /// QPs that have left the queue and are not yet destroyed.
    being_destroyed: AtomicUsize,
}

impl Pool {
    pub fn new(depth: usize) -> Self {
        Self {
            in_use: Table::new(),
            locked_cqs: Table::new(),
            parked: Mutex::new(VecDeque::with_capacity(depth)),
            depth,
            none_reusable_before_ms: AtomicU64::new(u64::MAX),
            awaits_poll: AtomicBool::new(false),
            tick: AtomicU64::new(0),
            being_destroyed: AtomicUsize::new(0),
        }
    }

    fn parked(&self) -> MutexGuard<'_, VecDeque<Parked>> {
        self.parked.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_full(&self) -> bool {
        self.parked().len() >= self.depth
    }

    /// Whether it is full of QPs that can neither serve nor make way yet.
    pub fn is_clogged(&self) -> bool {
        self.now_if_any_is_reusable().is_none() && self.is_full()
    }

    /// Returns whether there was room.
    pub fn park(&self, qp: usize, poolable: Poolable) -> bool {
        let mut dirty_since = None;
        if poolable.quarantine.is_some() && !poolable.purges_completions {
            dirty_since = Some(self.tick.fetch_add(1, SeqCst) + 1);
        }
        let end_of = |time: Duration| {
            clock::coarse_milliseconds() + time.as_millis() as u64 + 1 + clock::TICK_MS
        };
        let entry = Parked {
            qp,
            poolable,
            quarantined_until_ms: poolable.quarantine.map_or(0, end_of),
            send_cq_dirty_since: dirty_since,
            recv_cq_dirty_since: dirty_since,
        };
        let mut parked = self.parked();
        if parked.len() >= self.depth {
            return false;
        }
        parked.push_back(entry);
        self.none_reusable_before_ms
            .fetch_min(entry.reusable_from_ms(), SeqCst);
        self.awaits_poll.fetch_or(entry.is_dirty(), SeqCst);
        true
    }

    pub fn take(&self, key: Key) -> Option<Parked> {
        let now = self.now_if_any_is_reusable()?;
        let mut parked = self.parked();
        let serves = |entry: &Parked| entry.reusable_from_ms() <= now && entry.poolable.key == key;
        if let Some(index) = parked.iter().position(serves) {
            return parked.remove(index);
        }
        let earliest = parked.iter().map(Parked::reusable_from_ms).min();
        self.none_reusable_before_ms
            .store(earliest.unwrap_or(u64::MAX), SeqCst);
        None
    }

    fn now_if_any_is_reusable(&self) -> Option<u64> {
        let now = clock::coarse_milliseconds();
        (now >= self.none_reusable_before_ms.load(SeqCst)).then_some(now)
    }

    /// Destroys the first parked QP that `is_chosen`. Returns whether there was one.
    pub fn evict(&self, is_chosen: impl Fn(&Parked) -> bool, destroy: impl FnOnce(usize)) -> bool {
        let mut parked = self.parked();
        let Some(index) = parked.iter().position(is_chosen) else {
            return false;
        };
        let Some(entry) = parked.remove(index) else {
            return false;
        };
        self.being_destroyed.fetch_add(1, SeqCst);
        drop(parked);
        destroy(entry.qp);
        self.being_destroyed.fetch_sub(1, SeqCst);
        true
    }

    /// One that has sat out its quarantine and still not been asked for is the one to lose.
    pub fn evict_idle(&self, destroy: impl FnOnce(usize)) -> bool {
        self.now_if_any_is_reusable()
            .is_some_and(|now| self.evict(|entry| entry.reusable_from_ms() <= now, destroy))
    }

    /// Another thread may be destroying a QP that uses what our caller is about to free.
    pub fn wait_for_evictions(&self) {
        while self.being_destroyed.load(SeqCst) > 0 {
            std::thread::sleep(Duration::from_micros(100));
        }
    }

    /// For a poll that is about to start. None if no QP is waiting for one.
    pub fn tick(&self) -> Option<u64> {
        self.awaits_poll
            .load(SeqCst)
            .then(|| self.tick.load(SeqCst))
    }

    /// A poll that started at `tick` has left `cq` empty.
    pub fn cq_drained(&self, cq: usize, tick: u64) {
        // Those parked since the last such poll are at the back. One further on is never reused.
        const MOST_CHECKED: usize = 64;
        let mut parked = self.parked();
        let mut is_any_dirty = false;
        for entry in parked.iter_mut().rev().take(MOST_CHECKED) {
            let key = entry.poolable.key;
            if key.send_cq == cq && entry.send_cq_dirty_since <= Some(tick) {
                entry.send_cq_dirty_since = None;
            }
            if key.recv_cq == cq && entry.recv_cq_dirty_since <= Some(tick) {
                entry.recv_cq_dirty_since = None;
            }
            is_any_dirty |= entry.is_dirty();
            self.none_reusable_before_ms
                .fetch_min(entry.reusable_from_ms(), SeqCst);
        }
        self.awaits_poll.store(is_any_dirty, SeqCst);
    }
}

/// A peer with the same settings retransmits for this long. None if it never gives up.
pub fn quarantine(timeout: u8, retries: u8) -> Option<Duration> {
    const PACKET_LIFE: Duration = Duration::from_millis(10);
    if !(1..32).contains(&timeout) {
        return None;
    }
    let one_try = Duration::from_nanos(4096 << timeout);
    Some(one_try * (u32::from(retries) + 1) + PACKET_LIFE)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key() -> Key {
        Key {
            context: 1,
            pd: 2,
            send_cq: 3,
            recv_cq: 4,
            ..Key::default()
        }
    }

    fn poolable(quarantine: Option<Duration>) -> Poolable {
        Poolable {
            key: key(),
            quarantine,
            ..Poolable::default()
        }
    }

    #[test]
    fn a_connected_qp_waits_out_its_packets() {
        let pool = Pool::new(2);
        assert!(pool.park(
            7,
            Poolable {
                purges_completions: true,
                ..poolable(quarantine(20, 7))
            }
        ));
        assert!(pool.park(8, poolable(None)));
        assert!(!pool.park(9, Poolable::default()));
        assert!(
            pool.take(Key {
                signals_all: true,
                ..key()
            })
            .is_none()
        );
        assert_eq!(pool.take(key()).unwrap().qp, 8);
        assert!(pool.take(key()).is_none());
        assert_eq!(quarantine(14, 7).unwrap().as_millis(), 546);
        assert_eq!(quarantine(0, 7), None);
    }

    #[test]
    fn only_a_full_pool_of_waiting_qps_is_clogged() {
        let waiting = Poolable {
            purges_completions: true,
            ..poolable(quarantine(20, 7))
        };
        let is_clogged_with = |entries: &[Poolable]| {
            let pool = Pool::new(2);
            entries.iter().for_each(|one| assert!(pool.park(7, *one)));
            pool.is_clogged()
        };
        assert!(is_clogged_with(&[waiting, waiting]));
        assert!(!is_clogged_with(&[waiting]));
        assert!(!is_clogged_with(&[waiting, poolable(None)]));
    }

    #[test]
    fn without_a_purge_both_cqs_must_be_seen_empty_after_the_park() {
        let pool = Pool::new(1);
        assert_eq!(pool.tick(), None);
        pool.park(7, poolable(Some(Duration::ZERO)));
        let after = pool.tick().unwrap();
        std::thread::sleep(Duration::from_millis(3 * clock::TICK_MS));
        pool.cq_drained(3, after - 1);
        pool.cq_drained(4, after);
        assert!(pool.take(key()).is_none());
        pool.cq_drained(3, after);
        assert_eq!(pool.tick(), None);
        assert!(pool.take(key()).is_some());
    }
}
