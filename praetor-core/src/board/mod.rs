//! A source's tasks with their state: what the source lists, what the store knows, and the graph.

mod faults;
pub(crate) mod follow_ups;
mod shared;

use std::collections::HashSet;
use std::sync::Arc;

use praetor_graph::{Graph, Invalid, Key, Node, State};

use self::faults::{NO_SUGGESTION, explain, unsound};
use crate::base::{Error, Result};
use crate::model::{Entry, EventKind, Listed, Priority, Status};
use crate::sources::{Source, queue};
use crate::store::{Durability, LockName};

pub(crate) use self::faults::complete;
pub(crate) use self::shared::Shared;

pub(crate) struct Board<'a> {
    pub(crate) shared: &'a Shared,
    pub(crate) source: &'a Source,
    /// Each task's payload is its place in `entries`.
    pub(crate) graph: Graph<usize>,
    entries: Vec<Entry>,
    /// While this is set, files are left to lag behind the store, and their tasks are listed here.
    lagging: Option<Vec<Key>>,
}

impl<'a> Board<'a> {
    /// Reads everything and writes nothing.
    pub(crate) fn load(shared: &'a Shared, source: &'a Source) -> Result<Self> {
        // Files first: a run beside us writes the store first, so the records are never the older.
        let (board, faults) = Self::of(shared, source, source.load(&shared.project)?)?;
        Error::gather(faults).map(|()| board)
    }

    /// The same, without the tasks that have a fault or depend on one that has, and those faults.
    pub(crate) fn load_sound(shared: &'a Shared, source: &'a Source) -> Result<(Self, Vec<Error>)> {
        let (listed, unreadable) = match source.task_folder(&shared.project) {
            Some(_) => queue::load_readable(&shared.project, |_| true)?,
            None => (source.load(&shared.project)?, Vec::new()),
        };
        let (board, faults) = Self::of(shared, source, listed)?;
        Ok((board, [unreadable, faults].concat()))
    }

    /// A board of those `listed` tasks that make a sound graph, and what is wrong with the others.
    pub(crate) fn of(
        shared: &'a Shared,
        source: &'a Source,
        listed: Vec<Listed>,
    ) -> Result<(Self, Vec<Error>)> {
        let mut records = shared.store.records(source.name(), &listed)?;
        let first_added = listed.len();
        let listed = follow_ups::with_added_tasks(shared, source, listed, &records)?;
        for id in listed.iter().skip(first_added).map(|added| added.task.id.as_str()) {
            records.extend(shared.store.record(source.name(), id)?.map(|it| (id.to_owned(), it)));
        }
        let entries = listed.into_iter().map(|listed| {
            let stored = records.remove(listed.task.id.as_str());
            Entry::new(listed, stored)
        });
        let (mut entries, mut faults) = (entries.collect::<Vec<_>>(), Vec::new());
        loop {
            let invalid = match Self::graph_of(&entries) {
                Ok(graph) => {
                    return Ok((Self { shared, source, graph, entries, lagging: None }, faults));
                }
                Err(invalid) => invalid,
            };
            let tasks: Vec<_> = entries.iter().map(|entry| Arc::clone(&entry.task)).collect();
            if faults.is_empty() {
                faults.extend(invalid.problems.iter().take(100).map(|it| explain(it, &tasks)));
            }
            let unsound = unsound(&invalid.problems, &tasks);
            if unsound.is_empty() {
                return Err(Error::invalid(invalid.to_string()));
            }
            entries.retain(|entry| !unsound.contains(entry.task.id.as_str()));
        }
    }

    fn graph_of(entries: &[Entry]) -> Result<Graph<usize>, Invalid> {
        Graph::new(entries.iter().enumerate().map(|(place, entry)| {
            let task = &entry.task;
            let priority = match task.priority {
                Priority::Low => -1,
                Priority::Normal => 0,
                Priority::High => 1,
            };
            let state = entry.state();
            let node = Node::new(task.id.as_str(), place).after(&task.depends_on);
            node.priority(priority).alone(!task.parallel_ok).state(state)
        }))
    }

    pub(crate) fn entry(&self, key: Key) -> &Entry {
        &self.entries[*self.graph.payload(key)]
    }

    /// The task with this id, or the only one whose id starts this way.
    pub(crate) fn find(&self, name: &str) -> Result<Key> {
        // A plan's id may hold what a task's cannot, and then the two differ.
        let mut labels = self.source.plan().into_iter().flat_map(|plan| plan.labels());
        let name = labels.find(|(_, label)| *label == name).map_or(name, |(id, _)| id.as_str());
        let id = complete(name, || self.graph.keys().map(|key| self.graph.id(key))).map_err(
            |error| match self.source.plan() {
                Some(plan) if error.hint() == Some(NO_SUGGESTION) => {
                    error.with_hint(format!("`praetor plan status {}` lists them", plan.slug()))
                }
                _ => error,
            },
        )?;
        self.graph.key(id).ok_or_else(|| Error::invalid(format!("there is no task `{name}`")))
    }

    /// The status to show, with `blocked` as the graph has it now.
    pub(crate) fn status(&self, key: Key) -> Status {
        match self.entry(key).state() {
            State::Pending if self.graph.is_blocked(key) => Status::Blocked,
            State::Pending => Status::Pending,
            _ => self.entry(key).record.status,
        }
    }

    /// Whether a live process is working on the task.
    pub(crate) fn is_live(&self, entry: &Entry) -> bool {
        let owner = entry.record.owner.as_ref().filter(|_| entry.record.status == Status::Running);
        owner.is_some_and(|owner| self.shared.store.is_held(LockName::Owner(owner)))
    }

    /// Every task that depends on this one, at any depth.
    pub(crate) fn descendants(&self, key: Key) -> Vec<Key> {
        let (mut found, mut seen, mut next) = (vec![key], HashSet::new(), 0);
        while let Some(&parent) = found.get(next) {
            found.extend(self.graph.dependents(parent).filter(|child| seen.insert(*child)));
            next += 1;
        }
        found.split_off(1)
    }

    /// Brings the store and the files in line with each other and with the graph.
    pub(crate) fn reconcile(&mut self) -> Result<()> {
        self.shared.store.remove_dead_owners();
        for key in self.graph.keys() {
            if self.entry(key).needs_writing() || self.status(key) != self.entry(key).record.status
            {
                // After a power cut this is simply found again.
                self.update_as(key, Durability::Deferred, |_, _| ())?;
            }
        }
        Ok(())
    }

    /// Leaves the files alone until [`Board::catch_up`], as a crash before their turn would.
    pub(crate) fn lag(&mut self) {
        self.lagging.get_or_insert_default();
    }

    pub(crate) fn catch_up(&mut self) -> Result<()> {
        for key in self.lagging.take().unwrap_or_default() {
            if self.entry(key).needs_writing() {
                self.update_as(key, Durability::Deferred, |_, _| ())?;
            }
        }
        Ok(())
    }

    /// The one way in which a task's state changes.
    ///
    /// `change` sees the task as it is at this moment, whatever other processes and people have done
    /// to it. Its effect and its events are committed together, then mirrored in the task's file,
    /// and then the tasks that this blocks or unblocks follow.
    pub(crate) fn update<T>(
        &mut self,
        key: Key,
        change: impl FnOnce(&mut Entry, &mut Vec<EventKind>) -> T,
    ) -> Result<T> {
        self.update_as(key, Durability::Synced, change)
    }

    pub(crate) fn update_as<T>(
        &mut self,
        key: Key,
        durability: Durability,
        change: impl FnOnce(&mut Entry, &mut Vec<EventKind>) -> T,
    ) -> Result<T> {
        let _lock = self.shared.store.lock(LockName::Update(self.source.name()))?;
        let before = self.entry(key).state();
        let value = self.write(key, durability, change)?;
        let state = self.entry(key).state();
        let mut affected = if state == before { Vec::new() } else { self.graph.set(key, state) };
        affected.push(key);
        for key in affected {
            let status = self.status(key);
            if status != self.entry(key).record.status {
                let reason =
                    (status == Status::Blocked).then(|| "a task that it depends on failed".into());
                // Derived from the graph, so it can be derived again after a power cut.
                self.write(key, Durability::Deferred, |entry, _| {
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
        key: Key,
        durability: Durability,
        change: impl FnOnce(&mut Entry, &mut Vec<EventKind>) -> T,
    ) -> Result<T> {
        let (shared, source) = (self.shared, self.source.name());
        let entry = &mut self.entries[*self.graph.payload(key)];
        let id = entry.task.id.clone();
        let known = Listed { task: Arc::clone(&entry.task), status: entry.record.mirrored };
        let reread = entry.task.path().map(queue::read).transpose();
        let unreadable = reread.as_ref().err().cloned();
        let listed = reread.ok().flatten().filter(|listed| listed.task.id == id).unwrap_or(known);
        let stored = shared.store.record(source, id.as_str())?;
        let from = stored.as_ref().map_or(listed.status, |stored| stored.status);
        *entry = Entry { unreadable, ..Entry::new(listed, stored) };

        let (before, mut events) = (entry.record.clone(), Vec::new());
        let value = change(entry, &mut events);
        let to = entry.record.status;
        if to != from {
            // A claim comes before what it starts; an ending comes after what caused it.
            let at = if to == Status::Running { 0 } else { events.len() };
            events.insert(at, EventKind::Status { from, to, reason: entry.record.reason.clone() });
        }
        if entry.outdated || entry.record != before || !events.is_empty() {
            shared.store.commit(
                source,
                Some(id.as_str()),
                Some(&entry.record),
                events,
                durability,
            )?;
            entry.outdated = false;
        }
        if let Some(lagging) = &mut self.lagging {
            lagging.push(key);
        } else if let Some(path) =
            entry.task.path().filter(|_| entry.needs_writing() && entry.unreadable.is_none())
        {
            match queue::mirror(path, entry.record.mirrored, to) {
                Ok(false) => {}
                Ok(true) => {
                    entry.record.mirrored = to;
                    shared.store.commit(
                        source,
                        Some(id.as_str()),
                        Some(&entry.record),
                        Vec::new(),
                        Durability::Deferred,
                    )?;
                }
                Err(error) => shared.store.notice(source, Some(id.as_str()), error.brief()),
            }
        }
        Ok(value)
    }
}
