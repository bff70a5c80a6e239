//! Changes a task's state: in the store, then through the outbox in the task's source.

use std::collections::HashSet;
use std::sync::Arc;

use praetor_graph::{Key, State};

use super::Board;
use crate::base::{Result, files};
use crate::model::{Entry, EventKind, Listed, Reason, Status, Task, TaskId};
use crate::sources::{Source, StatusUpdate};
use crate::store::{Durability, Edition, LockName};

/// Up to so many changes are quicker flushed one by one than with the whole file system.
const FEW: usize = 200;

/// The statuses that are on their way to the source. The records hold the same, so this may be lost.
#[derive(Default)]
pub(super) struct Outbox {
    /// While this is set, statuses are kept back, and their tasks are listed here.
    held: Option<Vec<Key>>,
    /// The tasks whose status has been written, until somebody asks.
    sent: HashSet<TaskId>,
}

impl Board<'_> {
    /// Brings the store and the source in line with each other and with the graph.
    pub(crate) fn reconcile(&mut self) -> Result<()> {
        self.shared.store.remove_dead_owners();
        for key in self.graph.keys() {
            if needs_writing(self.source, self.entry(key))
                || self.status(key) != self.entry(key).record.status
            {
                // After a power cut this is simply found again.
                self.update_as(key, Durability::Deferred, |_, _| ())?;
            }
        }
        Ok(())
    }

    /// Writes no status to the source until [`Board::flush_outbox`].
    pub(crate) fn hold_outbox(&mut self) {
        self.outbox.held.get_or_insert_default();
    }

    pub(crate) fn flush_outbox(&mut self) -> Result<()> {
        for key in self.outbox.held.take().unwrap_or_default() {
            if needs_writing(self.source, self.entry(key)) {
                self.update_as(key, Durability::Deferred, |_, _| ())?;
            }
        }
        Ok(())
    }

    /// The tasks whose status has been written to the source since the last call.
    pub(crate) fn take_sent(&mut self) -> HashSet<TaskId> {
        std::mem::take(&mut self.outbox.sent)
    }

    /// The one way in which a task's state changes.
    ///
    /// `change` sees the task as it is at this moment, whatever other processes and people have done
    /// to it. Its effect and its events are committed together, then shown in the task's source,
    /// and then the tasks that this blocks or unblocks follow.
    pub(crate) fn update<T>(
        &mut self,
        key: Key,
        change: impl FnOnce(&mut Entry, &mut Vec<EventKind>) -> T,
    ) -> Result<T> {
        let durability = if self.is_in_bulk { Durability::Deferred } else { Durability::Synced };
        self.update_as(key, durability, change)
    }

    /// Runs `work`, which changes about `count` tasks for a person. Beyond a few, the store reaches the
    /// disk once, at the end.
    pub(crate) fn in_bulk<T>(
        &mut self,
        count: usize,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.is_in_bulk = count > FEW;
        let outcome = work(self);
        if std::mem::take(&mut self.is_in_bulk) {
            files::sync_disk_of(&self.shared.store.path())?;
        }
        outcome
    }

    pub(crate) fn update_as<T>(
        &mut self,
        key: Key,
        durability: Durability,
        change: impl FnOnce(&mut Entry, &mut Vec<EventKind>) -> T,
    ) -> Result<T> {
        self.update_about((key, None), durability, change)
    }

    /// The same for a change whose events are those of one candidate.
    pub(crate) fn update_about<T>(
        &mut self,
        about @ (key, _): (Key, Option<u32>),
        durability: Durability,
        change: impl FnOnce(&mut Entry, &mut Vec<EventKind>) -> T,
    ) -> Result<T> {
        let _lock = self.shared.store.lock(LockName::Update(self.source.name()))?;
        let before = self.entry(key).state();
        let value = self.write(about, durability, change)?;
        let state = self.entry(key).state();
        let mut affected = if state == before { Vec::new() } else { self.graph.set(key, state) };
        affected.push(key);
        for key in affected {
            let status = self.status(key);
            if status != self.entry(key).record.status {
                let reason = (status == Status::Blocked).then_some(Reason::DependencyFailed);
                // Derived from the graph, so it can be derived again after a power cut.
                self.write((key, None), Durability::Deferred, |entry, _| {
                    if entry.state() == State::Pending {
                        entry.set(status, reason);
                    }
                })?;
            }
        }
        Ok(value)
    }

    fn write<T>(
        &mut self,
        (key, candidate): (Key, Option<u32>),
        durability: Durability,
        change: impl FnOnce(&mut Entry, &mut Vec<EventKind>) -> T,
    ) -> Result<T> {
        let (shared, source) = (self.shared, self.source.name());
        let entry = &mut self.entries[*self.graph.payload(key)];
        let id = entry.task.id.clone();
        let known = Listed::new(Arc::clone(&entry.task), entry.record.mirrored);
        let reread = self.source.reread(&entry.task);
        let unreadable = reread.as_ref().err().cloned();
        let listed = reread.ok().flatten().unwrap_or(known);
        if !is_placed_alike(&listed.task, &entry.task) {
            self.edition = None;
        }
        let stored = shared.store.record(source, id.as_str())?;
        let from = stored.as_ref().map_or(listed.status, |stored| stored.status);
        *entry = Entry { unreadable, ..Entry::new(listed, stored) };

        let (before, mut events) = (entry.record.clone(), Vec::new());
        let value = change(entry, &mut events);
        let to = entry.record.status;
        if to != from {
            // A claim comes before what it starts; an ending comes after what caused it.
            let at = if to == Status::Running { 0 } else { events.len() };
            let reason = entry.record.reason.as_ref().map(Reason::to_string);
            events.insert(at, EventKind::Status { from, to, reason });
        }
        if entry.outdated || entry.record != before || !events.is_empty() {
            shared.store.commit_about(
                source,
                (Some(id.as_str()), candidate),
                Some(&entry.record),
                events,
                durability,
            )?;
            entry.outdated = false;
            let has_no_new_tasks = entry.record.follow_ups == before.follow_ups;
            self.edition = self.edition.filter(|_| has_no_new_tasks).map(Edition::next);
        }
        if let Some(held) = &mut self.outbox.held {
            held.push(key);
        } else if needs_writing(self.source, entry) && entry.unreadable.is_none() {
            let update = StatusUpdate::of(entry, entry.record.mirrored);
            match self.source.tasks.write_status(&shared.project, &update) {
                Ok(false) => {}
                Ok(true) => {
                    entry.record.mirrored = to;
                    self.outbox.sent.insert(id.clone());
                    shared.store.commit(
                        source,
                        Some(id.as_str()),
                        Some(&entry.record),
                        Vec::new(),
                        Durability::Deferred,
                    )?;
                    self.edition = self.edition.map(Edition::next);
                }
                Err(error) => shared.store.notice(source, Some(id.as_str()), error.brief()),
            }
        }
        Ok(value)
    }
}

/// Whether two versions of a task have the same place in a graph.
fn is_placed_alike(one: &Task, other: &Task) -> bool {
    one.created == other.created && one.node(()) == other.node(())
}

/// Whether the store or the source lags behind the entry's record.
fn needs_writing(source: &Source, entry: &Entry) -> bool {
    entry.outdated
        || entry.record.mirrored != entry.record.status && source.tasks.shows_status(&entry.task)
}
