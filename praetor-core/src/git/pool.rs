//! A pool of values that are slow to make, such as git2 handles.

use std::ops::{Deref, DerefMut};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::base::{Result, locked};

/// How long a value is reused. This bounds the size and the age of its caches.
const REUSE_LIMIT: Duration = Duration::from_secs(4);
const CAPACITY: usize = 8;

pub(crate) struct Pool<T>(Mutex<Vec<(T, Instant)>>);

/// A value from a [`Pool`], which returns to the pool when dropped.
pub(crate) struct Pooled<'a, T> {
    /// Holds exactly one item, unless that is discarded.
    item: Vec<(T, Instant)>,
    pool: &'a Pool<T>,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Pool<T> {
    pub(super) fn take(&self, make: impl FnOnce() -> Result<T>) -> Result<Pooled<'_, T>> {
        let fresh = loop {
            let found = locked(&self.0).pop();
            if found.as_ref().is_none_or(|(_, made)| made.elapsed() < REUSE_LIMIT) {
                break found;
            }
        };
        let item = fresh.map_or_else(|| make().map(|new| (new, Instant::now())), Ok)?;
        Ok(Pooled { item: vec![item], pool: self })
    }

    pub(super) fn clear(&self) {
        locked(&self.0).clear();
    }
}

impl<T> Pooled<'_, T> {
    /// Drops the value instead of returning it to the pool.
    pub(super) fn discard(mut self) {
        self.item.clear();
    }
}

impl<T> Deref for Pooled<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.item[0].0
    }
}

impl<T> DerefMut for Pooled<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.item[0].0
    }
}

impl<T> Drop for Pooled<'_, T> {
    fn drop(&mut self) {
        let mut pooled = locked(&self.pool.0);
        if pooled.len() < CAPACITY && !std::thread::panicking() {
            pooled.append(&mut self.item);
        }
    }
}
