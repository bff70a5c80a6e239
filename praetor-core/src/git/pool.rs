//! Things that are slow to make, kept for whoever needs one next.

use std::ops::{Deref, DerefMut};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::base::{Result, locked};

/// How long a thing is reused. That bounds its caches, and how outdated they can be.
const REUSE_LIMIT: Duration = Duration::from_secs(4);
const ROOM: usize = 8;

pub(crate) struct Pool<T>(Mutex<Vec<(T, Instant)>>);

/// Goes back into its pool when dropped.
pub(crate) struct Pooled<'a, T> {
    /// Holds exactly one item, unless that is discarded.
    thing: Vec<(T, Instant)>,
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
        let thing = fresh.map_or_else(|| make().map(|new| (new, Instant::now())), Ok)?;
        Ok(Pooled { thing: vec![thing], pool: self })
    }

    pub(super) fn clear(&self) {
        locked(&self.0).clear();
    }
}

impl<T> Pooled<'_, T> {
    /// For a thing that must not be used again.
    pub(super) fn discard(mut self) {
        self.thing.clear();
    }
}

impl<T> Deref for Pooled<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.thing[0].0
    }
}

impl<T> DerefMut for Pooled<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.thing[0].0
    }
}

impl<T> Drop for Pooled<'_, T> {
    fn drop(&mut self) {
        let mut pooled = locked(&self.pool.0);
        if pooled.len() < ROOM && !std::thread::panicking() {
            pooled.append(&mut self.thing);
        }
    }
}
