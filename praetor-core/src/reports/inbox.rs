//! What needs a person, with what holds up most work first.

use std::cmp::Reverse;
use std::collections::HashMap;

use praetor_graph::{Key, State};
use serde::Serialize;

use super::TaskStatus;
use super::blocking::Blocking;
use super::cause::cause;
use crate::base::Result;
use crate::board::Board;
use crate::model::{Entry, Reason, Status, TaskId};

/// One thing for a person to see to.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct InboxItem {
    /// What it is.
    pub kind: InboxKind,
    /// Its tasks, parents first: a stack of results, the tasks that have one cause, or just one.
    pub tasks: Vec<InboxTask>,
    /// The cause of a failure or an obstacle. It may quote a command's output: see
    /// [`printable`](crate::printable).
    pub cause: Option<String>,
    /// How many other unfinished tasks wait for these, at any depth.
    pub blocks: usize,
}

/// What an [`InboxItem`] is. Among items that block as much, this is their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum InboxKind {
    /// An agent's question.
    Question,
    /// Results that wait for a merge, of which at least one is held.
    Held,
    /// Results that wait for a merge.
    Result,
    /// Tasks that failed, or whose merges did.
    Failure,
    /// Pending tasks that go on by themselves once something is mended, such as a red base.
    Obstacle,
    /// A cancelled task that others still depend on.
    Cancelled,
}

/// A task of an [`InboxItem`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct InboxTask {
    /// Its id.
    pub id: TaskId,
    /// Its title.
    pub title: String,
    /// Its [`TaskStatus::blocks`].
    pub blocks: usize,
}

/// An item whose tasks are places among the board's.
struct Group {
    kind: InboxKind,
    tasks: Vec<usize>,
    cause: Option<String>,
}

/// Returns the inbox, and fills in what each of the board's `tasks` blocks and is blocked by.
pub(super) fn inbox(
    board: &Board<'_>,
    order: &[Key],
    tasks: &mut [TaskStatus],
) -> Result<Vec<InboxItem>> {
    let entries: Vec<_> = board.graph.keys().map(|key| board.entry(key)).collect();
    let kinds: Vec<_> = entries.iter().zip(&*tasks).map(|(it, task)| kind(it, task)).collect();
    let blocking = Blocking::of(board, order);
    let mut groups = stacks(&blocking, &kinds);
    groups.extend(by_cause(board, &entries, &kinds)?);

    // A block that a person has written, or a file with a fault, is a cause too.
    let has_failed = |place: usize| entries[place].state() == State::Failed;
    let stops = |place: usize| {
        kinds[place].is_some() || has_failed(place) || entries[place].unreadable.is_some()
    };
    let stopped: Vec<_> = blocking.order.iter().copied().filter(|place| stops(*place)).collect();
    let sets = groups.iter().map(|group| &group.tasks[..]).chain(stopped.chunks(1));
    let counts = blocking.count(&sets.collect::<Vec<_>>());
    for (place, count) in stopped.iter().zip(&counts[groups.len()..]) {
        tasks[*place].blocks = *count;
    }
    let rank = |place| stops(place).then(|| (!has_failed(place), Reverse(tasks[place].blocks)));
    for (place, mut causes) in blocking.causes(rank).into_iter().enumerate() {
        if causes.first().is_some_and(|first| has_failed(*first)) {
            causes.retain(|cause| has_failed(*cause));
        }
        tasks[place].blocked_by = causes.iter().map(|it| entries[*it].task.id.clone()).collect();
    }

    let mut ranked: Vec<_> = groups.into_iter().zip(counts).collect();
    ranked.retain(|(group, blocks)| group.kind != InboxKind::Cancelled || *blocks > 0);
    ranked.sort_by_key(|(it, blocks)| (Reverse(*blocks), it.kind, it.tasks.first().copied()));
    let item = |(Group { kind, tasks: mut places, cause }, blocks): (Group, usize)| {
        if cause.is_some() {
            // A parent blocks more than its child, and so stays before it.
            places.sort_by_key(|place| Reverse(tasks[*place].blocks));
        }
        let task = |place: usize| {
            let TaskStatus { id, title, blocks, .. } = &tasks[place];
            InboxTask { id: id.clone(), title: title.clone(), blocks: *blocks }
        };
        InboxItem { kind, tasks: places.into_iter().map(task).collect(), cause, blocks }
    };
    Ok(ranked.into_iter().map(item).collect())
}

fn kind(entry: &Entry, task: &TaskStatus) -> Option<InboxKind> {
    let is_agent_down = matches!(entry.record.reason, Some(Reason::AgentDown { .. }));
    Some(match task.status {
        Status::Pending if task.question.is_some() => InboxKind::Question,
        Status::Pending if task.obstructed || task.ready && is_agent_down => InboxKind::Obstacle,
        Status::PendingMerge if task.held.is_empty() => InboxKind::Result,
        Status::PendingMerge => InboxKind::Held,
        Status::Failed | Status::MergeFailed => InboxKind::Failure,
        Status::Cancelled => InboxKind::Cancelled,
        _ => return None,
    })
}

fn is_result(kind: Option<InboxKind>) -> bool {
    matches!(kind, Some(InboxKind::Result | InboxKind::Held))
}

/// The waiting results, with those that build on one another in one group.
fn stacks(blocking: &Blocking, kinds: &[Option<InboxKind>]) -> Vec<Group> {
    let results = || blocking.order.iter().copied().filter(|task| is_result(kinds[*task]));
    let mut neighbours = HashMap::<_, Vec<_>>::new();
    for task in results() {
        for &parent in blocking.parents[task].iter().filter(|parent| is_result(kinds[**parent])) {
            neighbours.entry(task).or_default().push(parent);
            neighbours.entry(parent).or_default().push(task);
        }
    }
    let (mut groups, mut group_of) = (Vec::new(), HashMap::new());
    for task in results() {
        if !group_of.contains_key(&task) {
            let mut open = vec![task];
            while let Some(member) = open.pop() {
                group_of.insert(member, groups.len());
                open.extend(neighbours.remove(&member).unwrap_or_default());
            }
            groups.push(Group { kind: InboxKind::Result, tasks: Vec::new(), cause: None });
        }
        let group = &mut groups[group_of[&task]];
        group.tasks.push(task);
        group.kind = kinds[task].map_or(group.kind, |kind| kind.min(group.kind));
    }
    groups
}

/// All else, with the failures and obstacles that have one cause in one group.
fn by_cause(
    board: &Board<'_>,
    entries: &[&Entry],
    kinds: &[Option<InboxKind>],
) -> Result<Vec<Group>> {
    let (mut groups, mut known) = (Vec::new(), HashMap::new());
    for (place, (entry, kind)) in entries.iter().zip(kinds).enumerate() {
        let Some(kind) = kind.filter(|_| !is_result(*kind)) else { continue };
        let has_cause = matches!(kind, InboxKind::Failure | InboxKind::Obstacle);
        let cause = if has_cause { cause(board, entry)? } else { None };
        let (signature, cause) = cause.map(|it| (it.signature, it.words)).unzip();
        // A failed merge has other remedies than a failed task.
        let key = signature.map(|signature| (entry.record.status.name(), signature));
        let group = key.map_or(groups.len(), |key| *known.entry(key).or_insert(groups.len()));
        if group == groups.len() {
            groups.push(Group { kind, tasks: Vec::new(), cause });
        }
        groups[group].tasks.push(place);
    }
    Ok(groups)
}
