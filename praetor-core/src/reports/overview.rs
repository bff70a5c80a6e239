//! The state of a source and of its live run, as any process can read it from the store.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, SystemTime};

use praetor_turn::Phase;
use serde::Serialize;

use super::graph::critical_path;
use super::inbox::{InboxItem, inbox};
use super::{describe_all, mark_unpushed};
use crate::base::{Error, Result, format_instant};
use crate::board::{Board, Shared, follow_ups};
use crate::delivery::Unpushed;
use crate::model::{
    Event, EventKind, Proposal, Spending, Status, TaskFilter, TaskId, WorkerStatus,
};
use crate::reports::TaskStatus;
use crate::sources::Source;
use crate::store::LockName;

/// What the rate of tokens is averaged over.
const WINDOW: Duration = Duration::from_secs(60);

/// Where a source stands. It serializes as `praetor status --runtime --json`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Overview {
    /// Its run, if one is up.
    pub runtime: Option<LiveRun>,
    /// The results that a person's merge, which is no run, is working on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub merging: Vec<TaskId>,
    /// How many tasks have each [label](TaskStatus::label).
    pub counts: BTreeMap<&'static str, usize>,
    /// The task that starts next, as far as can be told.
    pub next: Option<TaskId>,
    /// Those of its dependencies that are not done.
    pub next_waits_for: Vec<TaskId>,
    /// The agents that wait for a rate limit to end or for their next probe, and that time in RFC 3339.
    pub parked: BTreeMap<String, String>,
    /// What agents have asked, by task.
    pub questions: BTreeMap<TaskId, String>,
    /// The tasks that agents suggest.
    pub proposals: Vec<Proposal>,
    /// What has landed and is not on the remote, for each branch that has any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unpushed: Vec<Unpushed>,
    /// What needs a person, with what holds up most work first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inbox: Vec<InboxItem>,
    /// The longest chain of unfinished tasks, first to last.
    #[serde(skip)]
    pub critical_path: Vec<TaskId>,
    /// Every task, oldest first.
    #[serde(skip)]
    pub tasks: Vec<TaskStatus>,
    /// What keeps other tasks out of a live run.
    #[serde(skip)]
    pub faults: Vec<Error>,
    /// The tasks that those faults keep from starting.
    #[serde(skip)]
    left_out: HashSet<TaskId>,
}

impl Overview {
    /// Keeps only the tasks that have any of these labels, in [`Overview::tasks`] and in the counts,
    /// and the items of the inbox that have such a task. Fails if no task has one of the labels.
    pub fn labelled(mut self, labels: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let filter = TaskFilter::of_labels(labels);
        filter.require_labels(self.tasks.iter().flat_map(|task| &task.labels))?;
        self.tasks.retain(|task| filter.has_any_of(&task.labels));
        let kept: HashSet<_> = self.tasks.iter().map(|task| &task.id).collect();
        self.inbox.retain(|item| item.tasks.iter().any(|task| kept.contains(&task.id)));
        self.counts = counts(&self.tasks);
        Ok(self)
    }

    /// Keeps to the tasks that a live run has. Without one, any fault is an error.
    pub(crate) fn sound(mut self) -> Result<Self> {
        if self.runtime.is_none() {
            Error::gather(self.faults.clone())?;
        }
        self.tasks.retain(|task| !self.left_out.contains(&task.id));
        self.counts = counts(&self.tasks);
        Ok(self)
    }
}

fn counts(tasks: &[TaskStatus]) -> BTreeMap<&'static str, usize> {
    let mut counts = BTreeMap::new();
    tasks.iter().for_each(|task| *counts.entry(task.label()).or_default() += 1);
    counts
}

/// A run that is up.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LiveRun {
    /// The id of its process.
    pub process: u32,
    /// How long it has been up.
    pub uptime_seconds: u64,
    /// The commit that it started from, or last landed.
    pub revision: Option<String>,
    /// The level of its sandboxes.
    pub sandbox: String,
    /// Whether a person keeps it from starting tasks.
    pub paused: bool,
    /// How many sessions it may have.
    pub max_sessions: u64,
    /// Those that have a task, by name.
    pub sessions: Vec<SessionStatus>,
    /// The results that are being delivered, or are in line for that, first one first.
    pub merge_queue: Vec<TaskId>,
    /// Tokens sent and generated, over the last minute.
    pub tokens_per_second: u64,
    /// What it has spent.
    pub spent: Spending,
    /// The budget of the plan, or else of the run.
    pub budget_usd: Option<f64>,
    /// The workers that it has last seen, if its steps run on workers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workers: Option<Vec<WorkerStatus>>,
}

/// A session at work.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SessionStatus {
    /// Its name.
    pub name: String,
    /// Its agent; `run` for a command.
    pub agent: String,
    /// Its task.
    pub task: TaskId,
    /// The phase of its turn; `setup` before that, `check` and `review` after. It is `backoff`
    /// in the pause before a failed request is repeated, and `waiting` until a worker takes a step.
    pub phase: &'static str,
    /// Tool calls that have no result yet.
    pub pending_calls: u32,
    /// How long the attempt has taken.
    pub seconds: u64,
    /// The worker that has taken its latest step, if one has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker: Option<String>,
}

/// The event with which the source's live run began, and its place in the log.
pub(crate) fn live_run(shared: &Shared, source: &Source) -> Result<Option<(i64, Event)>> {
    Ok(shared.store.latest(source.name(), "run_started")?.filter(|(_, event)| {
        matches!(&event.kind, EventKind::RunStarted { runner, .. }
            if shared.store.is_held(LockName::Owner(&runner.id)))
    }))
}

/// The filter of the source's live run, if it has such a run and that takes only some tasks.
pub(crate) fn choice_of_live_run(shared: &Shared, source: &Source) -> Result<Option<TaskFilter>> {
    Ok(live_run(shared, source)?.and_then(|(_, event)| match event.kind {
        EventKind::RunStarted { runner, .. } => runner.only.map(|only| *only),
        _ => None,
    }))
}

/// The tasks, those with faults too, and what a live run is doing with them.
pub(crate) fn overview(shared: &Shared, source: &Source) -> Result<Overview> {
    let (mut board, faults) = Board::load_despite_faults(shared, source)?;
    let runtime = live(&board)?;
    let mut tasks = describe_all(&board, &source.settings(&shared.project, &shared.settings));
    let order = board.parents_first();
    let (inbox, critical_path) =
        (inbox(&board, &order, &mut tasks)?, critical_path(&board, &order));
    let left_out = mark_left_out(&mut board, &mut tasks);
    if let Some(only) = choice_of_live_run(shared, source)? {
        let (taken, reason) =
            (board.chosen_and_needed(&only), format!("the live run takes only `{only:.200}`"));
        for (key, task) in board.graph.keys().zip(&mut tasks) {
            if task.ready && !taken.contains(&key) {
                task.reason = Some(reason.clone());
                board.graph.set(key, praetor_graph::State::Parked);
            }
        }
    }
    let mut questions = BTreeMap::new();
    for task in &mut tasks {
        questions.extend(task.question.clone().map(|question| (task.id.clone(), question)));
        match &runtime {
            Some(live) if task.ready && live.paused => {
                task.reason = Some("the run is paused".into())
            }
            Some(_) if task.ready && task.reason.is_none() => {
                task.reason = Some("waits for a session".into())
            }
            Some(LiveRun { workers: Some(_), .. }) if task.status == Status::Running => {
                let events = shared.store.events(source.name(), task.id.as_str())?;
                let latest = events
                    .iter()
                    .rev()
                    .find(|it| matches!(it.kind, EventKind::AwaitsWorker { .. }));
                if let Some(why) = latest.and_then(|it| awaited_worker(&events, it.candidate)) {
                    task.reason = Some(why.into());
                }
            }
            _ => {}
        }
    }
    let (merging, unpushed) = (merging(&board)?, mark_unpushed(&board, &mut tasks));
    let (next, next_waits_for) = next(&mut board).unzip();
    Ok(Overview {
        runtime,
        merging,
        counts: counts(&tasks),
        next,
        next_waits_for: next_waits_for.unwrap_or_default(),
        parked: (shared.store.parked()?.into_iter())
            .map(|(agent, until)| (agent, format_instant(until)))
            .collect(),
        questions,
        proposals: follow_ups::open_proposals(shared, source)?,
        unpushed,
        inbox,
        critical_path,
        tasks,
        faults,
        left_out,
    })
}

/// Gives the tasks that a fault keeps from starting their reason, and returns them.
fn mark_left_out(board: &mut Board<'_>, tasks: &mut [TaskStatus]) -> HashSet<TaskId> {
    let (causes, mut left_out) = (board.left_out(), HashSet::new());
    for (key, task) in board.graph.keys().zip(tasks) {
        let Some(&cause) = causes.get(&key).filter(|_| task.status == Status::Pending) else {
            continue;
        };
        if let Some(fault) = &board.entry(key).unreadable {
            task.reason = Some(format!("its file has a fault: {}", fault.message()));
        } else if task.ready {
            task.reason = Some(format!("the file of {} has a fault", board.graph.id(cause)));
        }
        task.ready = false;
        board.graph.set(key, praetor_graph::State::Parked);
        left_out.insert(task.id.clone());
    }
    left_out
}

/// The results that are claimed by a live process other than the source's run.
fn merging(board: &Board<'_>) -> Result<Vec<TaskId>> {
    let run = live_run(board.shared, board.source)?.and_then(|(_, event)| match event.kind {
        EventKind::RunStarted { runner, .. } => Some(runner.id),
        _ => None,
    });
    let entries = board.graph.keys().map(|key| board.entry(key)).filter(|entry| {
        entry.record.progress.is_being_merged() && entry.record.owner != run && board.is_live(entry)
    });
    Ok(entries.map(|entry| entry.task.id.clone()).collect())
}

/// The scheduler's own choice, or else the task that has the least to wait for.
fn next(board: &mut Board<'_>) -> Option<(TaskId, Vec<TaskId>)> {
    for key in board.graph.keys() {
        if board.entry(key).record.progress.question.is_some() {
            board.graph.set(key, praetor_graph::State::Parked);
        }
    }
    let chosen = board.graph.start_next(usize::MAX);
    let open = |key| board.graph.dependencies(key).filter(|it| board.status(*it) != Status::Done);
    let key = chosen.or_else(|| {
        let pending = board.graph.keys().filter(|key| {
            board.status(*key) == Status::Pending && board.graph.wait(*key).is_some()
        });
        pending
            .min_by_key(|key| open(*key).filter(|it| board.status(*it) != Status::Running).count())
    })?;
    let id = |key| board.entry(key).task.id.clone();
    Some((id(key), open(key).map(id).collect()))
}

fn live(board: &Board<'_>) -> Result<Option<LiveRun>> {
    let (store, source) = (&board.shared.store, board.source.name());
    let Some((start, Event { time, kind: EventKind::RunStarted { process, limits, runner }, .. })) =
        live_run(board.shared, board.source)?
    else {
        return Ok(None);
    };
    let (mut sessions, mut deliveries) = (Vec::new(), Vec::new());
    for entry in board.graph.keys().map(|key| board.entry(key)) {
        if entry.record.owner.as_ref() == Some(&runner.id) {
            let events = store.events(source, entry.task.id.as_str())?;
            let entrants =
                entry.record.progress.open_contest().into_iter().flat_map(|it| &it.entrants);
            for candidate in entrants.map(|it| Some(it.number())).chain([None]) {
                match activity((&entry.task.id, candidate), &events) {
                    Activity::Attempt(session) => sessions.push(session),
                    Activity::Delivery(since) => deliveries.push((since, entry.task.id.clone())),
                    Activity::Between => {}
                }
            }
        }
    }
    sessions.sort_by_key(|session| (session.name.len(), session.name.clone()));
    deliveries.sort();
    let spending = store.events_of_type(source, "spent", start)?;
    let within = |span: Duration| {
        let parts = spending.iter().filter_map(|(_, event)| match event.kind {
            EventKind::Spent { usage, .. } if age(event.time) <= span => {
                Some(Spending::from(usage))
            }
            _ => None,
        });
        parts.sum::<Spending>()
    };
    let landed = store.latest(source, "merged")?.and_then(|(place, event)| match event.kind {
        EventKind::Merged { commit, .. } if place > start => Some(commit),
        _ => None,
    });
    Ok(Some(LiveRun {
        process,
        uptime_seconds: age(time).as_secs(),
        revision: landed.or(runner.revision),
        sandbox: runner.sandbox,
        paused: store.is_paused(source)?,
        max_sessions: runner.sessions,
        sessions,
        merge_queue: deliveries.into_iter().map(|(_, id)| id).collect(),
        tokens_per_second: within(WINDOW).tokens() / age(time).min(WINDOW).as_secs().max(1),
        spent: within(Duration::MAX),
        budget_usd: Some(limits.plan_dollars).filter(|dollars| *dollars > 0.0),
        workers: store.latest(source, "workers")?.and_then(|(place, event)| match event.kind {
            EventKind::Workers { workers } if place > start => Some(workers),
            _ => None,
        }),
    }))
}

fn age(time: SystemTime) -> Duration {
    time.elapsed().unwrap_or_default()
}

/// What a task or one of its candidates is doing, going by its events.
#[derive(Default)]
pub(crate) enum Activity {
    Attempt(SessionStatus),
    Delivery(SystemTime),
    #[default]
    Between,
}

fn activity(of: (&TaskId, Option<u32>), events: &[Event]) -> Activity {
    let mut now = Activity::Between;
    events.iter().for_each(|event| now.advance(of, event));
    let pause = events.iter().rev().filter(|event| event.candidate == of.1).find_map(|event| {
        match event.kind {
            EventKind::Retrying { until, .. } => Some(Some(until)),
            EventKind::Phase { .. } => Some(None),
            _ => None,
        }
    });
    if let (Activity::Attempt(session), Some(until)) = (&mut now, pause.flatten())
        && until > SystemTime::now()
    {
        session.phase = "backoff";
    }
    if let (Activity::Attempt(session), Some(_)) = (&mut now, awaited_worker(events, of.1)) {
        session.phase = "waiting";
    }
    now
}

/// Why no worker has the present step of a task or of one of its candidates, if none has.
fn awaited_worker(events: &[Event], candidate: Option<u32>) -> Option<&str> {
    let own = events.iter().rev().filter(|event| event.candidate == candidate);
    own.map(|event| &event.kind).find_map(|kind| match kind {
        EventKind::AwaitsWorker { reason } => Some(Some(&**reason)),
        EventKind::Assigned { .. }
        | EventKind::Status { .. }
        | EventKind::AttemptStarted { .. } => Some(None),
        _ => None,
    })?
}

impl Activity {
    /// `event` may be any of the task's.
    pub(crate) fn advance(&mut self, (task, candidate): (&TaskId, Option<u32>), event: &Event) {
        if event.candidate != candidate {
            // The task itself does nothing while its candidates work.
            if candidate.is_none() || matches!(event.kind, EventKind::Status { .. }) {
                *self = Self::Between;
            }
            return;
        }
        match (&event.kind, &mut *self) {
            (
                EventKind::AttemptStarted { session, agent, .. }
                | EventKind::AttemptAdopted { session, agent, .. },
                _,
            ) => {
                *self = Self::Attempt(SessionStatus {
                    name: session.clone(),
                    agent: agent.clone(),
                    task: task.clone(),
                    phase: "setup",
                    pending_calls: 0,
                    seconds: age(event.time).as_secs(),
                    worker: None,
                })
            }
            (EventKind::Accepted { .. } | EventKind::Status { to: Status::Running, .. }, _) => {
                *self = Self::Delivery(event.time)
            }
            (
                EventKind::Rejected(_)
                | EventKind::CandidateEnded { .. }
                | EventKind::Status { .. },
                _,
            ) => *self = Self::Between,
            (kind, Self::Attempt(session)) => match kind {
                EventKind::Phase { .. } if session.phase == "review" => {}
                // A command has no phases that mean anything to a person.
                EventKind::Phase { .. } if session.agent == "run" => {
                    session.phase = Phase::Execute.name()
                }
                EventKind::Phase { phase } => session.phase = phase.name(),
                EventKind::Imported { .. } => (session.phase, session.pending_calls) = ("check", 0),
                EventKind::Prompted { role: crate::model::Role::Reviewer, agent, .. } => {
                    (session.phase, session.agent) = ("review", agent.clone())
                }
                EventKind::Assigned { worker, .. } => session.worker = Some(worker.clone()),
                EventKind::AwaitsWorker { .. } => session.worker = None,
                EventKind::Switched { to, .. } => session.agent = to.clone(),
                EventKind::ToolCalled { .. } => session.pending_calls += 1,
                EventKind::ToolReturned => {
                    session.pending_calls = session.pending_calls.saturating_sub(1)
                }
                _ => {}
            },
            _ => {}
        }
    }
}
