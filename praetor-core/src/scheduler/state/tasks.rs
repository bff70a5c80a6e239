//! The graph as one run sees it: each task's record, and what this run is doing with the task.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use praetor_graph::{Graph, State, Wait};

use super::Standing;
use crate::model::{Status, Task, TaskId};

/// What a run is doing with a task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Stage {
    /// Nothing. It starts when the graph lets it.
    #[default]
    Idle,
    /// It is ready, and waits until some other task moves on or the tasks are read anew.
    Deferred,
    /// It has changed in its source, and waits until the tasks are read anew.
    Outdated,
    /// Picking its agent takes so long that it has given its session up meanwhile.
    AwaitingAgent,
    /// This run will not take it again.
    GivenUp,
    /// It has a session, for its admission or an attempt.
    InSession,
    /// Its result is being delivered, or is in line for that.
    Delivering { keeps_session: bool },
    /// Its result is in the merge queue, where it may be waiting for a parent or for its turn.
    Queued { is_waiting: bool },
    /// Its repair waits until no other is under way in the same files.
    AwaitingTurn,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Slot {
    stage: Stage,
    /// Whether its record names this run as the owner.
    is_claimed: bool,
    /// How many of its candidates have a session. While any has, `stage` is that of the next one's
    /// admission.
    candidates: usize,
}

struct Known {
    task: Arc<Task>,
    standing: Standing,
}

pub(super) struct Tasks {
    graph: Option<Graph<Known>>,
    slots: BTreeMap<TaskId, Slot>,
    /// Those at [`Stage::Deferred`].
    deferred: Vec<TaskId>,
    /// Those that have candidates in session.
    contests: BTreeSet<TaskId>,
    /// How many results wait for a merge, or will in a moment.
    awaiting_merge: u64,
}

impl Tasks {
    pub(super) fn new() -> Self {
        let (slots, deferred, contests) = Default::default();
        Self { graph: None, slots, deferred, contests, awaiting_merge: 0 }
    }

    /// Replaces the graph, unless the tasks make no sound one. What this run is doing with each stays.
    pub(super) fn load(&mut self, tasks: Vec<(Arc<Task>, Standing)>) {
        for slot in self.slots.values_mut().filter(|slot| slot.stage == Stage::Outdated) {
            slot.stage = Stage::Idle;
        }
        self.slots.retain(|_, slot| *slot != Slot::default());
        if self.extend(&tasks) {
            return;
        }
        let mut awaiting_merge = 0;
        let nodes = tasks.iter().map(|(task, standing)| {
            let state = state_of(self.slot(&task.id), standing);
            awaiting_merge += u64::from(awaits_merge(state, standing));
            task.node(Known { task: Arc::clone(task), standing: *standing }).state(state)
        });
        if let Ok(graph) = Graph::new(nodes) {
            self.graph = Some(graph);
            self.awaiting_merge = awaiting_merge;
        }
    }

    /// Keeps the graph, if `tasks` begins with its own in the same states. Returns whether it has all.
    fn extend(&mut self, tasks: &[(Arc<Task>, Standing)]) -> bool {
        let Some(graph) = &mut self.graph else { return false };
        let state = |task: &Task, standing| {
            state_of(self.slots.get(&task.id).copied().unwrap_or_default(), standing)
        };
        let Some((same, added)) = tasks.split_at_checked(graph.keys().count()) else {
            return false;
        };
        let is_same = graph.keys().zip(same).all(|(key, (task, standing))| {
            let known = &graph.payload(key).task;
            graph.state(key) == state(task, standing)
                && (Arc::ptr_eq(known, task) || known.node(()) == task.node(()))
        });
        if !is_same {
            return false;
        }
        self.awaiting_merge = 0;
        for (key, (task, standing)) in graph.keys().zip(same) {
            self.awaiting_merge += u64::from(awaits_merge(graph.state(key), standing));
            *graph.payload_mut(key) = Known { task: Arc::clone(task), standing: *standing };
        }
        added.iter().all(|(task, standing)| {
            let (state, known) =
                (state(task, standing), Known { task: Arc::clone(task), standing: *standing });
            let is_added = graph.push(task.node(known).state(state)).is_ok();
            self.awaiting_merge += u64::from(is_added && awaits_merge(state, standing));
            is_added
        })
    }

    /// The task and its standing, unless it has left its source.
    pub(super) fn get(&self, id: &TaskId) -> Option<(&Task, Standing)> {
        let graph = self.graph.as_ref()?;
        let known = graph.payload(graph.key(id.as_str())?);
        Some((&known.task, known.standing))
    }

    fn all(&self) -> impl Iterator<Item = &Known> {
        self.graph.iter().flat_map(|graph| graph.keys().map(|key| graph.payload(key)))
    }

    pub(super) fn with_hooks_due(&self) -> impl Iterator<Item = TaskId> {
        self.all().filter(|known| known.standing.hooks_due).map(|known| known.task.id.clone())
    }

    /// Whether a task is running that this run has not claimed.
    pub(super) fn has_running_elsewhere(&self) -> bool {
        self.all().any(|known| {
            known.standing.status == Status::Running && !self.is_claimed(&known.task.id)
        })
    }

    /// Whether some task waits only for a session.
    pub(super) fn has_ready(&self) -> bool {
        let is_ready =
            |graph: &Graph<_>| graph.keys().any(|key| graph.wait(key) == Some(Wait::Session));
        self.graph.as_ref().is_some_and(is_ready)
    }

    pub(super) fn parents(&self, id: &TaskId) -> impl Iterator<Item = &TaskId> {
        let found = self.graph.as_ref().and_then(|graph| Some((graph, graph.key(id.as_str())?)));
        found.into_iter().flat_map(|(graph, key)| {
            graph.dependencies(key).map(|parent| &graph.payload(parent).task.id)
        })
    }

    /// Whether the task is to start, and no dependency keeps it from that.
    pub(super) fn is_ready(&self, id: &TaskId) -> bool {
        let wait = self.graph.as_ref().and_then(|graph| graph.wait(graph.key(id.as_str())?));
        matches!(wait, Some(Wait::Session | Wait::Drain | Wait::Alone(_)))
    }

    pub(super) fn awaiting_merge(&self) -> u64 {
        self.awaiting_merge
    }

    pub(super) fn stage(&self, id: &TaskId) -> Stage {
        self.slot(id).stage
    }

    pub(super) fn is_claimed(&self, id: &TaskId) -> bool {
        self.slot(id).is_claimed
    }

    pub(super) fn claimed(&self) -> impl Iterator<Item = &TaskId> {
        self.slots.iter().filter(|(_, slot)| slot.is_claimed).map(|(id, _)| id)
    }

    /// Gives a session to the next candidate of a task under way, or else to the next ready task,
    /// unless all `sessions` are taken.
    pub(super) fn start_next(&mut self, sessions: usize) -> Option<TaskId> {
        // The graph counts one session for each task that runs.
        let slots = self.contests.iter().map(|id| self.slot(id));
        let further = slots.map(|it| it.candidates - usize::from(it.stage != Stage::InSession));
        let sessions = sessions.saturating_sub(further.sum());
        let has_more = |id: &&TaskId| {
            self.stage(id) == Stage::Idle
                && self.get(id).is_some_and(|(_, it)| it.has_idle_candidate)
        };
        let (under_way, graph) =
            (self.contests.iter().find(has_more).cloned(), self.graph.as_mut()?);
        let id = match under_way {
            Some(id) => Some(id).filter(|_| graph.running() < sessions)?,
            None => graph.start_next(sessions).map(|key| graph.payload(key).task.id.clone())?,
        };
        self.set_stage(&id, Stage::InSession);
        Some(id)
    }

    /// How many of the task's candidates have a session.
    pub(super) fn candidates(&self, id: &TaskId) -> usize {
        self.slot(id).candidates
    }

    pub(super) fn set_candidates(&mut self, id: &TaskId, candidates: usize) {
        match candidates {
            0 => self.contests.remove(id),
            _ => self.contests.insert(id.clone()),
        };
        self.update(id, Slot { candidates, ..self.slot(id) }, None);
    }

    pub(super) fn set_stage(&mut self, id: &TaskId, stage: Stage) {
        if stage == Stage::Deferred {
            self.deferred.push(id.clone());
        }
        self.update(id, Slot { stage, ..self.slot(id) }, None);
    }

    pub(super) fn set_standing(&mut self, id: &TaskId, standing: Standing) {
        self.update(id, self.slot(id), Some(standing));
    }

    pub(super) fn set_claimed(&mut self, id: &TaskId, is_claimed: bool) {
        self.update(id, Slot { is_claimed, ..self.slot(id) }, None);
    }

    /// Lets the deferred tasks start again.
    pub(super) fn wake_deferred(&mut self) {
        for id in std::mem::take(&mut self.deferred) {
            self.reopen(&id, Stage::Deferred);
        }
    }

    /// Lets every task that was given up start again.
    pub(super) fn wake_given_up(&mut self) {
        for id in self.slots.keys().cloned().collect::<Vec<_>>() {
            self.reopen(&id, Stage::GivenUp);
        }
    }

    /// Lets a task start again, if it is at this stage.
    pub(super) fn reopen(&mut self, id: &TaskId, from: Stage) {
        if self.slot(id).stage == from {
            self.set_stage(id, Stage::Idle);
        }
    }

    fn slot(&self, id: &TaskId) -> Slot {
        self.slots.get(id).copied().unwrap_or_default()
    }

    /// The one way in which a task changes, so that the graph and the count follow.
    fn update(&mut self, id: &TaskId, slot: Slot, standing: Option<Standing>) {
        match slot == Slot::default() {
            true => self.slots.remove(id),
            false => self.slots.insert(id.clone(), slot),
        };
        let Some(graph) = &mut self.graph else { return };
        let Some(key) = graph.key(id.as_str()) else { return };
        let before = graph.payload(key).standing;
        let standing = standing.unwrap_or(before);
        let state = state_of(slot, &standing);
        self.awaiting_merge += u64::from(awaits_merge(state, &standing));
        self.awaiting_merge -= u64::from(awaits_merge(graph.state(key), &before));
        graph.payload_mut(key).standing = standing;
        if state != graph.state(key) {
            graph.set(key, state);
        }
    }
}

fn state_of(slot: Slot, standing: &Standing) -> State {
    match (slot.stage, standing.state) {
        _ if slot.candidates > 0 => State::Running,
        (Stage::InSession | Stage::Delivering { keeps_session: true }, _) => State::Running,
        (Stage::Queued { .. }, _) if standing.is_stackable => State::Done,
        (Stage::Delivering { .. } | Stage::Queued { is_waiting: false }, _) => State::Settling,
        // A task that runs alone must not wait for these, since it keeps repairs from starting.
        (Stage::Queued { .. } | Stage::AwaitingTurn, _) => State::Parked,
        (Stage::Deferred | Stage::Outdated | Stage::AwaitingAgent, _) => State::Parked,
        (Stage::Idle, _) if slot.is_claimed || standing.is_wanted => State::Pending,
        _ if standing.is_stackable => State::Done,
        // The graph blocks it for as long as a dependency has failed.
        (Stage::Idle, State::Pending) if standing.status == Status::Blocked => State::Pending,
        (_, State::Pending | State::Running) => State::Parked,
        (_, state) => state,
    }
}

fn awaits_merge(state: State, standing: &Standing) -> bool {
    standing.status == Status::PendingMerge || state == State::Settling && !standing.lands
}
