//! A board that has the tasks with faults too, so that one typo hides nothing from a person.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use praetor_graph::{Key, Problem};

use super::faults::explain;
use super::{Board, Shared, list};
use crate::base::{Error, Result};
use crate::model::{Entry, Listed, Task};
use crate::sources::{Listing, Source, queue};

impl<'a> Board<'a> {
    /// Reads a board for reports, and the faults of its source. A task with a fault stands there as far
    /// as it can be read, with that fault as [`Entry::unreadable`]. Nothing may be run or changed by it.
    pub(crate) fn load_despite_faults(
        shared: &'a Shared,
        source: &'a Source,
    ) -> Result<(Self, Vec<Error>)> {
        let Listing { mut tasks, faults, .. } = list(shared, source)?;
        let mut unreadable = HashMap::new();
        for fault in faults.iter().filter(|_| source.is_queue()) {
            let outline = fault.place().and_then(|place| queue::outline(&place.path));
            let Some(Listed { task, status, .. }) = outline else { continue };
            // Its status line may be the one at fault, and must not pass for a person's edit.
            let record = shared.store.record(source.name(), task.id.as_str())?;
            unreadable.insert(task.id.clone(), fault.clone());
            tasks.push(Listed::new(task, record.map_or(status, |it| it.mirrored)));
        }
        if !unreadable.is_empty() {
            tasks.sort_by(|one, other| age(&one.task).cmp(&age(&other.task)));
        }
        let (mut board, of_graph) = Self::mending(shared, source, tasks, cut_faulty_links)?;
        for entry in &mut board.entries {
            entry.unreadable = unreadable.remove(&entry.task.id).or(entry.unreadable.take());
        }
        Ok((board, [faults, of_graph].concat()))
    }

    /// Reads a board for a question about one task, which only that task's own fault refuses.
    pub(crate) fn load_for(
        shared: &'a Shared,
        source: &'a Source,
        name: &str,
    ) -> Result<(Self, Key)> {
        let (board, faults) = Self::load_despite_faults(shared, source)?;
        let key = board.find(name).or_else(|unknown| Error::gather(faults).and(Err(unknown)))?;
        Error::gather(board.entry(key).unreadable.clone()).map(|()| (board, key))
    }

    /// The tasks that a run leaves out, each with the task whose fault that is.
    pub(crate) fn left_out(&self) -> HashMap<Key, Key> {
        let faulty = self.graph.keys().filter(|key| self.entry(*key).unreadable.is_some());
        let mut open: Vec<_> = faulty.map(|key| (key, key)).collect();
        let mut left_out: HashMap<_, _> = open.iter().copied().collect();
        while let Some((key, cause)) = open.pop() {
            let children: HashSet<_> =
                self.graph.dependents(key).filter(|it| !left_out.contains_key(it)).collect();
            left_out.extend(children.iter().map(|child| (*child, cause)));
            open.extend(children.into_iter().map(|child| (child, cause)));
        }
        left_out
    }
}

/// A task's place in the queue's listing, where those without a file come last.
fn age(task: &Task) -> (bool, jiff::Timestamp, Option<&std::ffi::OsStr>) {
    (
        task.path().is_none(),
        task.created.unwrap_or(jiff::Timestamp::MAX),
        task.path().map(|path| path.as_os_str()),
    )
}

/// Takes the dependencies that are at fault away, and of two tasks with one id the later.
fn cut_faulty_links(entries: &mut Vec<Entry>, problems: &[Problem], tasks: &[Arc<Task>]) {
    let (mut doubles, mut explained) = (HashSet::new(), 0);
    for problem in problems {
        let (node, link) = match problem {
            Problem::Unknown { node, dependency, .. } => (*node, Some(dependency)),
            Problem::Cycle { node, path, .. } => (*node, path.get(1).or(path.first())),
            Problem::Duplicate { node, first, .. } => {
                doubles.insert(*node);
                (*first, None)
            }
            _ => continue,
        };
        let entry = &mut entries[node];
        Arc::make_mut(&mut entry.task).depends_on.retain(|name| Some(name) != link);
        explained += 1;
        entry.unreadable.get_or_insert_with(|| match explained <= super::MOST_FAULTS {
            true => explain(problem, tasks),
            false => Error::invalid(problem.to_string()),
        });
    }
    let mut places = 0..;
    entries.retain(|_| places.next().is_some_and(|place| !doubles.contains(&place)));
}
