//! A source's tasks with their state: what the source lists, what the store knows, and the graph.

mod choice;
mod despite_faults;
mod faults;
pub(crate) mod follow_ups;
mod refresh;
mod shared;
mod update;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use praetor_graph::{Graph, Invalid, Key, Problem, State};

use self::faults::{NO_SUGGESTION, explain, unsound};
use crate::base::{Error, Result};
use crate::model::{Entry, Listed, Status, Task};
use crate::sources::{Listing, Source};
use crate::store::{Edition, LockName};

pub(crate) use self::faults::complete;
pub(crate) use self::shared::Shared;

/// How many faults of a graph are put into words.
const MOST_FAULTS: usize = 100;

pub(crate) struct Board<'a> {
    pub(crate) shared: &'a Shared,
    pub(crate) source: &'a Source,
    /// Each task's payload is its place in `entries`.
    pub(crate) graph: Graph<usize>,
    entries: Vec<Entry>,
    /// How many of the entries the source lists. The others are follow-ups.
    listed: usize,
    /// The edition of the store that the entries agree with. `None` if the graph may lack something.
    edition: Option<Edition>,
    outbox: update::Outbox,
    /// See [`Board::in_bulk`].
    is_in_bulk: bool,
}

/// What a source has, and for the queue also the tasks that hooks define. It may take long.
pub(crate) fn list(shared: &Shared, source: &Source) -> Result<Listing> {
    with_tasks_of_hooks(shared, source, || source.tasks.list(&shared.project))
}

/// The same, by [`TaskSource::list_again`](crate::sources::TaskSource::list_again).
pub(crate) fn list_again(
    shared: &Shared,
    source: &Source,
    being_written: &[PathBuf],
) -> Result<Listing> {
    with_tasks_of_hooks(shared, source, || source.tasks.list_again(&shared.project, being_written))
}

fn with_tasks_of_hooks(
    shared: &Shared,
    source: &Source,
    list: impl FnOnce() -> Result<Listing>,
) -> Result<Listing> {
    // Hooks first, so that a slow script does not age the listing.
    let of_hooks = if source.is_queue() { shared.registry.hooks.tasks()? } else { Vec::new() };
    let mut listing = list()?;
    listing.tasks.extend(of_hooks.into_iter().map(Listed::pending));
    Ok(listing)
}

impl<'a> Board<'a> {
    /// Reads everything and writes nothing.
    pub(crate) fn load(shared: &'a Shared, source: &'a Source) -> Result<Self> {
        // The source first: a run beside us writes the store first, so the records are never the older.
        let listing = list(shared, source)?;
        Error::gather(listing.faults)?;
        let (board, faults) = Self::of(shared, source, listing.tasks)?;
        Error::gather(faults).map(|()| board)
    }

    /// Reads a board without the tasks that have an error or depend on one that has, and returns
    /// those errors too.
    pub(crate) fn load_sound(shared: &'a Shared, source: &'a Source) -> Result<(Self, Vec<Error>)> {
        let listing = list(shared, source)?;
        let (board, faults) = Self::of(shared, source, listing.tasks)?;
        Ok((board, [listing.faults, faults].concat()))
    }

    /// A board of those `listed` tasks that make a sound graph, and what is wrong with the others.
    pub(crate) fn of(
        shared: &'a Shared,
        source: &'a Source,
        listed: Vec<Listed>,
    ) -> Result<(Self, Vec<Error>)> {
        Self::mending(shared, source, listed, |_, _, _| ())
    }

    /// The same, but `mend` has one try at the graph's problems before any task is left out.
    fn mending(
        shared: &'a Shared,
        source: &'a Source,
        listed: Vec<Listed>,
        mend: fn(&mut Vec<Entry>, &[Problem], &[Arc<Task>]),
    ) -> Result<(Self, Vec<Error>)> {
        let edition = shared.store.edition()?;
        let mut records = shared.store.records(source.name(), &listed)?;
        let first_added = listed.len();
        let listed = follow_ups::with_follow_ups(source, listed, &records)?;
        for id in listed.iter().skip(first_added).map(|added| added.task.id.as_str()) {
            records.extend(shared.store.record(source.name(), id)?.map(|it| (id.to_owned(), it)));
        }
        let entries = listed.into_iter().map(|listed| {
            let stored = records.remove(listed.task.id.as_str());
            Entry::new(listed, stored)
        });
        let (mut entries, mut faults) = (entries.collect::<Vec<_>>(), Vec::new());
        let mut mend = Some(mend);
        loop {
            let invalid = match Self::graph_of(&entries) {
                Ok(graph) => {
                    // Any new task may mend those that are left out.
                    let (edition, listed) = (faults.is_empty().then_some(edition), first_added);
                    let outbox = update::Outbox::default();
                    return Ok((
                        Self {
                            shared,
                            source,
                            graph,
                            entries,
                            listed,
                            edition,
                            outbox,
                            is_in_bulk: false,
                        },
                        faults,
                    ));
                }
                Err(invalid) => invalid,
            };
            let tasks: Vec<_> = entries.iter().map(|entry| Arc::clone(&entry.task)).collect();
            if let Some(mend) = mend.take() {
                let problems = invalid.problems.iter().take(MOST_FAULTS);
                faults.extend(problems.map(|it| explain(it, &tasks)));
                mend(&mut entries, &invalid.problems, &tasks);
                continue;
            }
            let unsound = unsound(&invalid.problems, &tasks);
            if unsound.is_empty() {
                return Err(Error::invalid(invalid.to_string()));
            }
            entries.retain(|entry| !unsound.contains(entry.task.id.as_str()));
        }
    }

    fn graph_of(entries: &[Entry]) -> Result<Graph<usize>, Invalid> {
        let nodes = entries.iter().enumerate();
        Graph::new(nodes.map(|(place, entry)| entry.task.node(place).state(entry.state())))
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
}
