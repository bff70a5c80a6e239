//! The shape of a source's graph, and the log of everything that happened, for those who draw them.

use std::collections::HashMap;
use std::time::SystemTime;

use serde::Serialize;

use super::describe;
use crate::base::Result;
use crate::board::{Board, Shared};
use crate::model::{EventKind, Status, TaskId};
use crate::reports::TaskStatus;
use crate::sources::Source;
use crate::store::Store;

/// A source's tasks as a graph.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outline {
    /// Every task, after all those that it depends on.
    pub tasks: Vec<TaskStatus>,
    /// The longest chain of unfinished tasks, first to last. No number of sessions shortens it.
    pub critical_path: Vec<TaskId>,
}

/// An event with its place in the project's log. It serializes as a line of `praetor events`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Logged {
    /// Grows with each event.
    pub seq: i64,
    /// When, in RFC 3339.
    pub time: String,
    /// `queue`, or `plan-` and a slug, and so on.
    pub source: String,
    /// The id of the task that it concerns, if any.
    pub task: Option<String>,
    /// What.
    #[serde(flatten)]
    pub kind: EventKind,
}

/// A source's tasks in the order of their dependencies, and its critical path.
pub(crate) fn outline(shared: &Shared, source: &Source) -> Result<Outline> {
    let (board, settings) =
        (Board::load(shared, source)?, source.settings(&shared.project, &shared.settings));
    let graph = &board.graph;
    let mut waiting: HashMap<_, _> =
        graph.keys().map(|key| (key, graph.dependencies(key).count())).collect();
    // Depth first, so that a chain stays together.
    let mut free: Vec<_> = graph.keys().filter(|key| waiting.get(key) == Some(&0)).collect();
    free.reverse();
    // For each task, the length of the longest unfinished chain that ends in it, and its last link.
    let (mut order, mut chains) = (Vec::new(), HashMap::new());
    while let Some(key) = free.pop() {
        let is_open = !matches!(board.status(key), Status::Done | Status::Cancelled);
        let links =
            graph.dependencies(key).filter_map(|parent| Some((*chains.get(&parent)?, parent)));
        let link = links.max_by_key(|((length, _), _): &((usize, _), _)| *length);
        if is_open {
            let length = link.map_or(1, |((length, _), _)| length + 1);
            chains.insert(key, (length, link.map(|(_, parent)| parent)));
        }
        order.push(key);
        let freed = graph.dependents(key).filter(|child| {
            waiting.get_mut(child).is_some_and(|left| {
                *left -= 1;
                *left == 0
            })
        });
        free.extend(freed);
    }
    let end = order
        .iter()
        .rev()
        .filter(|key| chains.contains_key(*key))
        .max_by_key(|key| chains.get(*key).map(|chain| chain.0));
    let path = std::iter::successors(end.copied(), |key| chains.get(key)?.1);
    let mut critical_path: Vec<_> = path.map(|key| board.entry(key).task.id.clone()).collect();
    critical_path.reverse();
    Ok(Outline {
        tasks: order.into_iter().map(|key| describe(&board, key, &settings)).collect(),
        critical_path,
    })
}

/// The next events of every source after the one numbered `seq`, leaving out those from before
/// `since`. It returns a few at a time, and none at the end of the log.
pub(crate) fn events_after(store: &Store, seq: i64, since: SystemTime) -> Result<Vec<Logged>> {
    let events = store.events_after(seq, since)?.into_iter();
    let logged = events.map(|(seq, source, event)| {
        let time = format!("{:.6}", jiff::Timestamp::try_from(event.time).unwrap_or_default());
        Logged { seq, time, source, task: event.task, kind: event.kind }
    });
    Ok(logged.collect())
}
