//! A map from a handle's address to what we know of it.
//!
//! It never allocates or frees under a lock: UCX hooks the allocator, and may call a verb from
//! there.

use rustc_hash::FxHashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// So that threads seldom meet. A prime, since addresses are multiples of a block's size.
const SHARDS: usize = 61;

type Shard<T> = FxHashMap<usize, T>;

pub struct Table<T>(Vec<Mutex<Shard<T>>>);

impl<T: Copy> Table<T> {
    pub fn new() -> Self {
        Self(
            std::iter::repeat_with(Mutex::default)
                .take(SHARDS)
                .collect(),
        )
    }

    fn shard(&self, key: usize) -> Option<MutexGuard<'_, Shard<T>>> {
        Some(
            self.0
                .get(key % SHARDS)?
                .lock()
                .unwrap_or_else(PoisonError::into_inner),
        )
    }

    /// Returns whether there was memory for it.
    pub fn insert(&self, key: usize, value: T) -> bool {
        // Declared before the lock, so that it is freed after the lock is released.
        let mut larger = Shard::default();
        loop {
            let Some(mut shard) = self.shard(key) else {
                return false;
            };
            if is_full(&shard) && shard.len() < larger.capacity() {
                move_into(&mut shard, &mut larger);
            }
            if !is_full(&shard) {
                shard.insert(key, value);
                return true;
            }
            // Allocate with the lock released, and try again.
            let capacity = 2 * shard.len() + 8;
            drop(shard);
            if larger.try_reserve(capacity).is_err() {
                return false;
            }
        }
    }

    /// How many entries it has.
    pub fn count(&self) -> usize {
        (0..SHARDS)
            .filter_map(|key| Some(self.shard(key)?.len()))
            .sum()
    }

    pub fn contains(&self, key: usize) -> bool {
        self.shard(key)
            .is_some_and(|shard| shard.contains_key(&key))
    }

    pub fn remove(&self, key: usize) -> Option<T> {
        self.shard(key)?.remove(&key)
    }
}

fn is_full<T>(shard: &Shard<T>) -> bool {
    shard.len() == shard.capacity()
}

/// Gives `shard` the memory of `larger`, and `larger` the old memory to free.
fn move_into<T>(shard: &mut Shard<T>, larger: &mut Shard<T>) {
    for (key, value) in shard.drain() {
        larger.insert(key, value);
    }
    std::mem::swap(shard, larger);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_lost_while_threads_make_it_grow() {
        let table = Table::new();
        let keys_of = |thread: usize| (0..20_000).map(move |index| (index * 4 + thread) * 16);
        std::thread::scope(|scope| {
            for thread in 0..4 {
                let table = &table;
                scope.spawn(move || {
                    keys_of(thread).for_each(|key| assert!(table.insert(key, key + 1)))
                });
            }
        });
        for key in (0..4).flat_map(keys_of) {
            assert_eq!(
                (table.remove(key), table.contains(key)),
                (Some(key + 1), false)
            );
        }
    }
}
