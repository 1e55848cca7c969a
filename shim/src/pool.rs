//! The parked QPs of one process: which to keep, and which to hand out. The verbs are in `hooks::pooling`.

use crate::table::Table;
use qpguard_node::verbs::QpCap;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// What no `ibv_modify_qp` can change, and so must match. Only RC is pooled, so the type is left out.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Key {
    /// The context, PD, send CQ, receive CQ and SRQ.
    pub uses: [usize; 5],
    pub signals_all: bool,
    pub asked: QpCap,
}

/// A QP in the program's hands that we could park.
#[derive(Clone, Copy, Default)]
pub struct Lent {
    pub key: Key,
    pub granted: QpCap,
    /// Whether the provider clears a QP's completions at a reset, as it would at a destroy.
    pub purges: bool,
    /// Once it has been connected: for how long a peer may still send to its number.
    pub quarantine: Option<Duration>,
}

#[derive(Clone, Copy)]
pub struct Parked {
    pub qp: usize,
    pub lent: Lent,
    ripe_at: Option<Instant>,
    /// For its send and receive CQ: until a poll that starts at this tick or later finds the CQ empty, the CQ may
    /// hold its completions.
    unswept: [Option<u64>; 2],
}

impl Parked {
    fn is_ripe(&self, now: Instant) -> bool {
        self.unswept == [None; 2] && self.ripe_at.is_none_or(|time| now >= time)
    }
}

pub struct Pool {
    pub lent: Table<Lent>,
    /// The CQs that `ibv_create_cq` made. Any other may be polled with no lock, and a parked QP can be destroyed by
    /// any thread, which makes the provider go through its CQs.
    pub locked_cqs: Table<()>,
    /// Oldest first. It never grows past its first capacity, so nothing is allocated under the lock.
    parked: Mutex<VecDeque<Parked>>,
    depth: usize,
    tick: AtomicU64,
    /// QPs that have left the queue and are not yet destroyed.
    leaving: AtomicUsize,
}

impl Pool {
    pub fn new(depth: usize) -> Self {
        Self {
            lent: Table::new(),
            locked_cqs: Table::new(),
            parked: Mutex::new(VecDeque::with_capacity(depth)),
            depth,
            tick: AtomicU64::new(0),
            leaving: AtomicUsize::new(0),
        }
    }

    fn parked(&self) -> MutexGuard<'_, VecDeque<Parked>> {
        self.parked.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_full(&self) -> bool {
        self.parked().len() >= self.depth
    }

    /// Returns whether there was room.
    pub fn park(&self, qp: usize, lent: Lent) -> bool {
        let unswept =
            (lent.quarantine.is_some() && !lent.purges).then(|| self.tick.fetch_add(1, SeqCst) + 1);
        let entry = Parked {
            qp,
            lent,
            ripe_at: lent
                .quarantine
                .and_then(|wait| Instant::now().checked_add(wait)),
            unswept: [unswept; 2],
        };
        let mut parked = self.parked();
        (parked.len() < self.depth)
            .then(|| parked.push_back(entry))
            .is_some()
    }

    pub fn take(&self, key: Key) -> Option<Parked> {
        let (now, mut parked) = (Instant::now(), self.parked());
        let index = parked
            .iter()
            .position(|entry| entry.is_ripe(now) && entry.lent.key == key)?;
        parked.remove(index)
    }

    /// Destroys the first parked QP that `is_chosen`. Returns whether there was one.
    pub fn evict(&self, is_chosen: impl Fn(&Parked) -> bool, destroy: impl FnOnce(usize)) -> bool {
        let mut parked = self.parked();
        let Some(entry) = parked
            .iter()
            .position(is_chosen)
            .and_then(|index| parked.remove(index))
        else {
            return false;
        };
        self.leaving.fetch_add(1, SeqCst);
        drop(parked);
        destroy(entry.qp);
        self.leaving.fetch_sub(1, SeqCst);
        true
    }

    /// One that has sat out its quarantine and still not been asked for is the one to lose.
    pub fn evict_idle(&self, destroy: impl FnOnce(usize)) -> bool {
        let now = Instant::now();
        self.evict(|entry| entry.is_ripe(now), destroy)
    }

    /// Another thread may be destroying a QP that pins what our caller is about to free.
    pub fn wait_for_leavers(&self) {
        while self.leaving.load(SeqCst) > 0 {
            std::thread::sleep(Duration::from_micros(100));
        }
    }

    pub fn tick(&self) -> u64 {
        self.tick.load(SeqCst)
    }

    /// A poll that started at `tick` has left `cq` empty.
    pub fn swept(&self, cq: usize, tick: u64) {
        // Those parked since the last sweep are at the back. One that lies further on is just never reused.
        const MOST_SWEPT: usize = 64;
        for entry in self.parked().iter_mut().rev().take(MOST_SWEPT) {
            let [_, _, send, receive, _] = entry.lent.key.uses;
            for (own, unswept) in [send, receive].into_iter().zip(&mut entry.unswept) {
                *unswept = unswept.filter(|since| own != cq || tick < *since);
            }
        }
    }
}

/// A peer with the same settings retransmits for this long. None if it never gives up.
pub fn quarantine(timeout: u8, retries: u8) -> Option<Duration> {
    const PACKET_LIFE: Duration = Duration::from_millis(10);
    (1..32)
        .contains(&timeout)
        .then(|| Duration::from_nanos(4096 << timeout) * (u32::from(retries) + 1) + PACKET_LIFE)
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: Key = Key {
        uses: [1, 2, 3, 4, 0],
        signals_all: false,
        asked: QpCap {
            max_send_wr: 1,
            max_recv_wr: 1,
            max_send_sge: 1,
            max_recv_sge: 1,
            max_inline_data: 0,
        },
    };

    #[test]
    fn a_connected_qp_waits_out_its_packets() {
        let pool = Pool::new(2);
        assert!(pool.park(
            7,
            Lent {
                key: KEY,
                purges: true,
                quarantine: quarantine(20, 7),
                ..Lent::default()
            }
        ));
        assert!(
            pool.park(
                8,
                Lent {
                    key: KEY,
                    ..Lent::default()
                }
            ) && !pool.park(9, Lent::default())
        );
        assert!(
            pool.take(Key {
                signals_all: true,
                ..KEY
            })
            .is_none()
        );
        assert_eq!(
            [pool.take(KEY), pool.take(KEY)].map(|taken| taken.map(|entry| entry.qp)),
            [Some(8), None]
        );
        assert_eq!(
            (quarantine(14, 7).unwrap().as_millis(), quarantine(0, 7)),
            (546, None)
        );
    }

    #[test]
    fn without_a_purge_both_cqs_must_be_seen_empty_after_the_park() {
        let pool = Pool::new(1);
        let before = pool.tick();
        pool.park(
            7,
            Lent {
                key: KEY,
                quarantine: Some(Duration::ZERO),
                ..Lent::default()
            },
        );
        pool.swept(3, before);
        pool.swept(4, pool.tick());
        assert!(pool.take(KEY).is_none());
        pool.swept(3, pool.tick());
        assert!(pool.take(KEY).is_some());
    }
}
