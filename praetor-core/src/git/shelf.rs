//! Things that are slow to make, kept for whoever needs one next.

use std::ops::{Deref, DerefMut};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::Result;
use crate::runtime::locked;

/// How long a thing is reused. That bounds its caches, and how outdated they can be.
const SHELF_LIFE: Duration = Duration::from_secs(4);
const ROOM: usize = 8;

pub(crate) struct Shelf<T>(Mutex<Vec<(T, Instant)>>);

/// Goes back on its shelf when dropped.
pub(crate) struct Lent<'a, T> {
    /// Holds the one thing until then.
    thing: Vec<(T, Instant)>,
    shelf: &'a Shelf<T>,
}

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Shelf<T> {
    pub(super) fn lend(&self, make: impl FnOnce() -> Result<T>) -> Result<Lent<'_, T>> {
        let fresh = loop {
            let found = locked(&self.0).pop();
            if found.as_ref().is_none_or(|(_, made)| made.elapsed() < SHELF_LIFE) {
                break found;
            }
        };
        let thing = fresh.map_or_else(|| make().map(|new| (new, Instant::now())), Ok)?;
        Ok(Lent { thing: vec![thing], shelf: self })
    }

    pub(super) fn clear(&self) {
        locked(&self.0).clear();
    }
}

impl<T> Lent<'_, T> {
    /// For a thing that must not be used again.
    pub(super) fn discard(mut self) {
        self.thing.clear();
    }
}

impl<T> Deref for Lent<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.thing[0].0
    }
}

impl<T> DerefMut for Lent<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.thing[0].0
    }
}

impl<T> Drop for Lent<'_, T> {
    fn drop(&mut self) {
        let mut shelved = locked(&self.shelf.0);
        if shelved.len() < ROOM && !std::thread::panicking() {
            shelved.append(&mut self.thing);
        }
    }
}
