//! A way to do something only now and then, which costs no system call.

use rustix::time::{ClockId, clock_gettime};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Default)]
pub struct Throttle {
    last_ms: AtomicU64,
}

impl Throttle {
    /// Returns true at most about once in each `period_ms`.
    pub fn is_due(&self, period_ms: u64) -> bool {
        let now_ms = coarse_milliseconds();
        if now_ms.wrapping_sub(self.last_ms.load(Relaxed)) < period_ms {
            return false;
        }
        self.last_ms.store(now_ms, Relaxed);
        true
    }

    pub fn reset(&self) {
        self.last_ms.store(0, Relaxed);
    }
}

/// The longest tick of that clock.
pub const TICK_MS: u64 = 10;

/// This clock reads no hardware, which in some virtual machines is as slow as a verb.
pub fn coarse_milliseconds() -> u64 {
    let now = clock_gettime(ClockId::MonotonicCoarse);
    (now.tv_sec as u64)
        .wrapping_mul(1000)
        .wrapping_add(now.tv_nsec as u64 / 1_000_000)
}
