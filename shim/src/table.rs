//! A map from a handle's address to what we know of it.
//!
//! It never allocates or frees under a lock: UCX hooks the allocator, and may call a verb from there.

use std::sync::{Mutex, MutexGuard, PoisonError};

const BUCKETS: usize = 1021;

struct Entry<T> {
    key: usize,
    value: T,
    next: Chain<T>,
}

type Chain<T> = Option<Box<Entry<T>>>;

pub struct Table<T>(Vec<Mutex<Chain<T>>>);

impl<T: Copy> Table<T> {
    pub fn new() -> Self {
        Self(std::iter::repeat_with(|| Mutex::new(None)).take(BUCKETS).collect())
    }

    fn chain(&self, key: usize) -> Option<MutexGuard<'_, Chain<T>>> {
        Some(self.0.get(key % BUCKETS)?.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn insert(&self, key: usize, value: T) {
        let mut entry = Box::new(Entry { key, value, next: None });
        if let Some(mut chain) = self.chain(key) {
            entry.next = chain.take();
            *chain = Some(entry);
        }
    }

    pub fn remove(&self, key: usize) -> Option<T> {
        let mut chain = self.chain(key)?;
        let mut link = &mut *chain;
        while link.as_ref()?.key != key {
            link = &mut link.as_mut()?.next;
        }
        let mut entry = link.take()?;
        *link = entry.next.take();
        drop(chain);
        Some(entry.value)
    }
}
