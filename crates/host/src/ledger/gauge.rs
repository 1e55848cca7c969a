//! Counters with a peak, which several processes change at once.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use zerocopy::{FromBytes, IntoBytes};

/// A gauge's reading.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Level {
    pub current: u64,
    pub peak: u64,
}

/// Defines the same gauge for each width, since atomics cannot be generic.
macro_rules! gauge {
    ($name:ident, $atomic:ty, $number:ty) => {
        #[derive(FromBytes, IntoBytes)]
        #[repr(C)]
        pub struct $name {
            current: $atomic,
            peak: $atomic,
        }

        impl $name {
            /// Adds, and leaves the peak as it is. Returns the new level if it is above the peak.
            pub fn raise(&self, amount: $number) -> Option<$number> {
                let level = self.current.fetch_add(amount, Relaxed).wrapping_add(amount);
                if level <= self.peak.load(Relaxed) {
                    return None;
                }
                Some(level)
            }

            pub fn record_peak(&self) {
                self.peak.fetch_max(self.current.load(Relaxed), Relaxed);
            }

            pub fn forget_peak(&self) {
                self.peak.store(0, Relaxed);
            }

            pub fn add(&self, amount: $number) {
                if let Some(level) = self.raise(amount) {
                    self.peak.fetch_max(level, Relaxed);
                }
            }

            /// Subtracts, down to 0. Returns how much there was to take.
            #[inline]
            pub fn take(&self, amount: $number) -> $number {
                let lower = |level: $number| level.saturating_sub(amount);
                let before = self.current.update(Relaxed, Relaxed, lower);
                before.min(amount)
            }

            pub fn take_all(&self) -> $number {
                self.take(<$number>::MAX)
            }

            pub fn level(&self) -> Level {
                Level {
                    current: self.current.load(Relaxed).into(),
                    peak: self.peak.load(Relaxed).into(),
                }
            }
        }
    };
}

gauge!(CountGauge, AtomicU32, u32);
gauge!(ByteGauge, AtomicU64, u64);
