//! The shape of a source's graph, for front ends that draw it.

use std::collections::HashMap;

use praetor_graph::Key;

use super::describe;
use crate::base::Result;
use crate::board::{Board, Shared};
use crate::model::{Status, TaskId};
use crate::reports::TaskStatus;
use crate::sources::Source;

/// A source's tasks as a graph.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TaskGraph {
    /// Every task, after all those that it depends on.
    pub tasks: Vec<TaskStatus>,
    /// The longest chain of unfinished tasks, first to last. No number of sessions shortens it.
    pub critical_path: Vec<TaskId>,
}

/// A source's tasks in the order of their dependencies, and its critical path.
pub(crate) fn graph(shared: &Shared, source: &Source) -> Result<TaskGraph> {
    let (board, settings) =
        (Board::load(shared, source)?, source.settings(&shared.project, &shared.settings));
    let order = board.parents_first();
    Ok(TaskGraph {
        critical_path: critical_path(&board, &order),
        tasks: order.into_iter().map(|key| describe(&board, key, &settings)).collect(),
    })
}

/// The longest chain of unfinished tasks. `order` has the parents first.
pub(super) fn critical_path(board: &Board<'_>, order: &[Key]) -> Vec<TaskId> {
    // For each task, the length of the longest unfinished chain that ends in it, and its last link.
    let mut chains = HashMap::new();
    for &key in order {
        if !matches!(board.status(key), Status::Done | Status::Cancelled) {
            let parents = board.graph.dependencies(key);
            let links = parents.filter_map(|parent| Some((*chains.get(&parent)?, parent)));
            let link = links.max_by_key(|((length, _), _): &((usize, _), _)| *length);
            let length = link.map_or(1, |((length, _), _)| length + 1);
            chains.insert(key, (length, link.map(|(_, parent)| parent)));
        }
    }
    let end = order
        .iter()
        .rev()
        .filter(|key| chains.contains_key(*key))
        .max_by_key(|key| chains.get(*key).map(|chain| chain.0));
    let path = std::iter::successors(end.copied(), |key| chains.get(key)?.1);
    let mut path: Vec<_> = path.map(|key| board.entry(key).task.id.clone()).collect();
    path.reverse();
    path
}
