//! Where a run's time and money went.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::SystemTime;

use praetor_turn::Phase;
use serde::Serialize;

use super::runs::{Span, choose};
use super::spans;
use crate::base::Result;
use crate::board::Shared;
use crate::model::{Event, EventKind, Spending, Status, TaskId, WorkerStatus};
use crate::reports::{Activity, live_run};
use crate::sources::Source;

/// Past this many stretches, the shortest exchanges between a model and its tools are run together.
const STRETCHES: usize = 20_000;

/// One run, laid out in time. Every time but `began` is in milliseconds from its start.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Timeline {
    /// The run's id.
    pub run: String,
    /// The ids of all the source's runs, oldest first.
    pub runs: Vec<String>,
    /// When it began, in RFC 3339.
    pub began: String,
    /// How long it took, or has taken so far.
    pub millis: u64,
    /// Whether it is still up.
    pub live: bool,
    /// How many sessions it might have had.
    pub max_sessions: u64,
    /// The names of those that had a task.
    pub sessions: Vec<String>,
    /// Every worker that the run saw, as it was first seen, if its steps ran on workers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workers: Option<Vec<WorkerStatus>>,
    /// What each task was doing, by time of beginning.
    pub stretches: Vec<Stretch>,
    /// Each check that ran. They lie within the stretches of the phases `check` and `merge`.
    pub checks: Vec<Stretch>,
    /// When tasks waited for a person, by time of beginning. The phase is `approval` or `answer`.
    pub waits: Vec<Stretch>,
    /// When each pause of the run began and ended.
    pub pauses: Vec<(u64, u64)>,
    /// Times, each with what had been spent by then in millionths of a dollar. A plan starts from
    /// what its earlier runs cost, as its budget does.
    pub cost: Vec<(u64, u64)>,
    /// What this run spent.
    pub spent: Spending,
    /// The budget of the plan, or else of the run.
    pub budget_usd: Option<f64>,
}

/// A time in which one task did one thing.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Stretch {
    /// The task.
    pub task: TaskId,
    /// Its session; `None` in the merge queue.
    pub session: Option<String>,
    /// In a session `setup`, `model`, `tools`, `check`, `review`, or `waiting` for a worker; after that `queued` or `merge`.
    /// For a check, its name.
    pub phase: String,
    /// When it began.
    pub from: u64,
    /// When it ended.
    pub to: u64,
    /// Whether it ended with the result being turned down.
    pub failed: bool,
    /// The worker that did it, if that was not this machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker: Option<String>,
}

/// The run with this id or number, or else the last that did any work. `None` if the source has never run.
pub(crate) fn timeline(
    shared: &Shared,
    source: &Source,
    run: Option<&str>,
) -> Result<Option<Timeline>> {
    let store = &shared.store;
    let mut all = spans(store, source)?;
    let runs = all.iter().map(|span| span.id.clone()).collect();
    if run.is_none() {
        drop_idle_runs(shared, source, &mut all)?;
    }
    let Some(Span { id, first, last }) = choose(all, run)? else { return Ok(None) };
    // Asked first, so that a run which ends meanwhile is not taken for one that was killed.
    let is_up = live_run(shared, source)?.is_some_and(|(start, _)| start == first);
    let (mut tracer, mut place) = (Tracer::default(), (first - 1).unsigned_abs());
    let last = last.unsigned_abs();
    while place < last && !tracer.finished {
        let batch = store.events_after(place, SystemTime::UNIX_EPOCH)?;
        place = batch.last().map_or(last, |event| event.seq);
        let ours = batch.iter().filter(|event| event.seq <= last && event.source == source.name());
        ours.for_each(|event| tracer.see(event));
    }
    let mut before = 0;
    if let Some(plan) = source.plan() {
        let since = store.last_reset(source.name(), first)?;
        let earlier = store.events_of_type(source.name(), "spent", since)?.into_iter();
        let costs = earlier.filter_map(|(seq, event)| match event.kind {
            EventKind::Spent { usage, .. } if seq < first => Some(usage.cost?.micros()),
            _ => None,
        });
        before = costs.fold(plan.adopted_cost(), u64::saturating_add);
    }
    Ok(Some(tracer.finish(id, runs, before, is_up.then(SystemTime::now))))
}

/// Drops the runs after the last that did any work, if one did.
fn drop_idle_runs(shared: &Shared, source: &Source, runs: &mut Vec<Span>) -> Result<()> {
    for (place, run) in runs.iter().enumerate().rev() {
        if shared.store.has_worked(source.name(), run.first, run.last)? {
            runs.truncate(place + 1);
            break;
        }
    }
    Ok(())
}

/// Makes a timeline of one run's events.
#[derive(Default)]
struct Tracer {
    began: Option<SystemTime>,
    /// The time of the last event that only a run at work can have caused.
    worked: u64,
    finished: bool,
    max_sessions: u64,
    budget: f64,
    /// Each task's own track, and those of its candidates.
    tasks: HashMap<TaskId, BTreeMap<Option<u32>, Track>>,
    stretches: Vec<Stretch>,
    checks: Vec<Stretch>,
    waits: Vec<Stretch>,
    /// The place in `waits` of each wait that goes on.
    waiting: HashMap<TaskId, usize>,
    pauses: Vec<(u64, u64)>,
    cost: Vec<(u64, u64)>,
    spent: Spending,
    workers: Option<BTreeMap<String, WorkerStatus>>,
}

/// The end of a wait or a pause that goes on.
const OPEN: u64 = u64::MAX;

#[derive(Default)]
struct Track {
    activity: Activity,
    open: Option<Stretch>,
    /// The worker that has its present step.
    worker: Option<String>,
    awaits_worker: bool,
}

impl Tracer {
    fn clock(&self, time: SystemTime) -> u64 {
        let since = self.began.and_then(|began| time.duration_since(began).ok());
        since.unwrap_or_default().as_millis() as u64
    }

    fn see(&mut self, event: &Event) {
        if self.finished {
            return;
        }
        self.began.get_or_insert(event.time);
        // The clock may have been set back.
        let now = self.clock(event.time).max(self.worked);
        match &event.kind {
            EventKind::RunStarted { limits, runner, .. } => {
                (self.max_sessions, self.budget) = (runner.sessions, limits.plan_dollars)
            }
            EventKind::RunFinished { .. } => self.finished = true,
            EventKind::Workers { workers } => {
                let known = self.workers.get_or_insert_default();
                for worker in workers {
                    known.entry(worker.name.clone()).or_insert_with(|| worker.clone());
                }
            }
            EventKind::Paused if self.pauses.last().is_none_or(|(_, to)| *to != OPEN) => {
                self.pauses.push((now, OPEN))
            }
            EventKind::Resumed => {
                self.pauses.last_mut().into_iter().for_each(|(_, to)| *to = now.min(*to))
            }
            EventKind::Spent { usage, .. } => {
                self.spent = [self.spent, (*usage).into()].into_iter().sum();
                self.cost.extend(self.spent.cost.map(|total| (now, total.micros())));
            }
            _ => {}
        }
        // Recovery writes these, however long after a run was killed.
        if !matches!(
            event.kind,
            EventKind::Status { .. } | EventKind::Notice { .. } | EventKind::SignedIn { .. }
        ) {
            self.worked = now;
        }
        if let Some(task) = event.task.as_ref().and_then(|id| id.parse::<TaskId>().ok()) {
            self.follow_waits(&task, event, now);
            let tracks = self.tasks.entry(task.clone()).or_default();
            tracks.entry(event.candidate).or_default();
            for candidate in Vec::from_iter(tracks.keys().copied()) {
                self.follow((task.clone(), candidate), event, now);
            }
        }
    }

    fn follow_waits(&mut self, task: &TaskId, event: &Event, now: u64) {
        let wait = |phase: &str, from, to| {
            let (task, phase) = (task.clone(), phase.into());
            Stretch { task, session: None, phase, from, to, failed: false, worker: None }
        };
        let begins = match &event.kind {
            EventKind::Status { to: Status::PendingMerge, .. } => Some("approval"),
            EventKind::Asked { .. } => Some("answer"),
            // This follows a question at once.
            EventKind::Status { from: Status::Running, to: Status::Pending, .. } => return,
            EventKind::Status { .. } | EventKind::Told { .. } => None,
            _ => return,
        };
        match self.waiting.remove(task).and_then(|place| self.waits.get_mut(place)) {
            Some(open) => open.to = now,
            // The result is from an earlier run.
            None if matches!(event.kind, EventKind::Status { from: Status::PendingMerge, .. }) => {
                self.waits.push(wait("approval", 0, now))
            }
            None => {}
        }
        if let Some(phase) = begins {
            self.waiting.insert(task.clone(), self.waits.len());
            self.waits.push(wait(phase, now, OPEN));
        }
    }

    fn follow(&mut self, (task, candidate): (TaskId, Option<u32>), event: &Event, now: u64) {
        let track = self.tasks.entry(task.clone()).or_default().entry(candidate).or_default();
        track.activity.advance((&task, candidate), event);
        if event.candidate == candidate {
            match &event.kind {
                EventKind::Assigned { worker, .. } => {
                    (track.worker, track.awaits_worker) = (Some(worker.clone()), false)
                }
                EventKind::AwaitsWorker { .. } => {
                    (track.worker, track.awaits_worker) = (None, true)
                }
                EventKind::AttemptStarted { .. }
                | EventKind::Imported { .. }
                | EventKind::Accepted { .. }
                | EventKind::Status { .. } => (track.worker, track.awaits_worker) = (None, false),
                _ => {}
            }
        }
        let (worker, awaits_worker) = (track.worker.clone(), track.awaits_worker);
        // A stretch belongs to the first worker that takes it. Another one begins a new stretch.
        let has_moved = track.open.as_mut().is_some_and(|open| {
            open.worker = open.worker.take().or(worker.clone().filter(|_| open.phase != "waiting"));
            worker.is_some() && open.worker != worker
        });
        let was = track.open.as_ref().map(|open| (open.session.as_deref(), open.phase.as_str()));
        let is_merging = event.kind == EventKind::MergeStarted || was == Some((None, "merge"));
        let is = match &track.activity {
            Activity::Attempt(session) if awaits_worker => Some((Some(&*session.name), "waiting")),
            Activity::Attempt(session) => Some((Some(&*session.name), coarse(session.phase))),
            Activity::Delivery(_) => Some((None, if is_merging { "merge" } else { "queued" })),
            Activity::Between => None,
        };
        let stretch = |session: Option<&str>, phase: &str| {
            let (task, session, phase) = (task.clone(), session.map(Into::into), phase.into());
            Stretch {
                task,
                session,
                phase,
                from: now,
                to: now,
                failed: false,
                worker: worker.clone(),
            }
        };
        if let (EventKind::Checked(check), true) = (&event.kind, event.candidate == candidate) {
            let ran = stretch(is.and_then(|(session, _)| session), &check.name);
            let from = now.saturating_sub(check.millis);
            self.checks.push(Stretch { from, failed: !check.passed(), ..ran });
        }
        if is == was && !has_moved {
            return;
        }
        // Only a result that the merge queue then takes has stood in its line.
        let counts = was != Some((None, "queued")) || is_merging;
        let failed = matches!(event.kind, EventKind::Rejected(_));
        let next = is.map(|(session, phase)| stretch(session, phase));
        let ended = std::mem::replace(&mut track.open, next).filter(|_| counts);
        let ended = ended.map(|open| Stretch { to: now.max(open.from), failed, ..open });
        self.stretches.extend(ended);
    }

    /// `now` is given for a run that was up when the reading began.
    fn finish(
        mut self,
        run: String,
        runs: Vec<String>,
        spent_before: u64,
        now: Option<SystemTime>,
    ) -> Timeline {
        let now = now.filter(|_| !self.finished);
        let millis = now.map_or(0, |now| self.clock(now)).max(self.worked);
        let open =
            self.tasks.into_values().flat_map(BTreeMap::into_values).filter_map(|track| track.open);
        self.stretches.extend(open.map(|open| Stretch { to: millis, ..open }));
        for stretches in [&mut self.stretches, &mut self.waits] {
            stretches.retain(|stretch| stretch.from <= millis);
            stretches.iter_mut().for_each(|stretch| stretch.to = stretch.to.min(millis));
            stretches.sort_by_key(|stretch| stretch.from);
        }
        let named = self.stretches.iter().filter_map(|stretch| stretch.session.as_ref());
        let sessions: BTreeSet<_> = named.map(|name| (name.len(), name)).collect();
        let sessions = sessions.into_iter().map(|(_, name)| name.clone()).collect();
        let cost = [(0, 0)].into_iter().chain(self.cost);
        let began = self.began.and_then(|began| jiff::Timestamp::try_from(began).ok());
        Timeline {
            run,
            runs,
            began: format!("{:.3}", began.unwrap_or_default()),
            millis,
            live: now.is_some(),
            max_sessions: self.max_sessions,
            sessions,
            workers: self.workers.map(|all| all.into_values().collect()),
            stretches: thinned(self.stretches),
            checks: self.checks,
            waits: self.waits,
            pauses: self.pauses.into_iter().map(|(from, to)| (from, to.min(millis))).collect(),
            cost: cost.map(|(time, total)| (time, total.saturating_add(spent_before))).collect(),
            spent: self.spent,
            budget_usd: Some(self.budget).filter(|dollars| *dollars > 0.0),
        }
    }
}

/// Most phases of a turn are over in an instant. What takes time is the model, or its tools.
fn coarse(phase: &'static str) -> &'static str {
    match phase {
        "setup" | "check" | "review" => phase,
        _ if phase == Phase::Execute.name() => "tools",
        _ => "model",
    }
}

/// Gives stretches that are too short to draw to the one before them in their turn.
fn thinned(stretches: Vec<Stretch>) -> Vec<Stretch> {
    if stretches.len() <= STRETCHES {
        return stretches;
    }
    let length = |stretch: &Stretch| stretch.to - stretch.from;
    let is_turn = |stretch: &Stretch| matches!(&*stretch.phase, "model" | "tools");
    let least =
        stretches.iter().filter(|it| is_turn(it)).map(length).sum::<u64>() / STRETCHES as u64;
    let (mut kept, mut latest) = (Vec::<Stretch>::new(), HashMap::new());
    for stretch in stretches {
        let before = latest
            .get(&(stretch.task.clone(), stretch.session.clone()))
            .and_then(|place: &usize| kept.get_mut(*place));
        match before.filter(|before| is_turn(before) && is_turn(&stretch)) {
            Some(before) if before.phase == stretch.phase || length(&stretch) <= least => {
                (before.to, before.failed) = (stretch.to, stretch.failed)
            }
            _ => {
                latest.insert((stretch.task.clone(), stretch.session.clone()), kept.len());
                kept.push(stretch);
            }
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::{Value, json};

    use super::*;

    fn trace(events: impl IntoIterator<Item = (u64, Value)>) -> Timeline {
        let start = json!({"type": "run_started", "process": 1, "limits": {}});
        let mut tracer = Tracer::default();
        for (millis, kind) in
            [(0, start), (0, status("pending", "running"))].into_iter().chain(events)
        {
            let time = SystemTime::UNIX_EPOCH + Duration::from_millis(millis);
            let kind = serde_json::from_value(kind).unwrap();
            tracer.see(&Event {
                seq: 0,
                time,
                source: "queue".into(),
                task: Some("a".into()),
                candidate: None,
                kind,
            });
        }
        tracer.finish(String::new(), Vec::new(), 0, None)
    }

    fn told(stretches: &[Stretch]) -> String {
        let tell = |Stretch { phase, from, to, failed, .. }: &Stretch| {
            format!("{phase} {from}-{to}{}", if *failed { "!" } else { "" })
        };
        stretches.iter().map(tell).collect::<Vec<_>>().join(", ")
    }

    fn status(from: &str, to: &str) -> Value {
        json!({"type": "status", "from": from, "to": to})
    }

    fn attempt() -> Value {
        json!({"type": "attempt_started", "attempt": 1, "session": "s", "agent": "x"})
    }

    fn phase(name: &str) -> Value {
        json!({"type": "phase", "phase": name})
    }

    #[test]
    fn a_result_goes_from_its_session_through_the_line_to_its_merge() {
        let rejected = json!({"type": "rejected", "attempt": 1, "step": "merge", "reason": "",
            "hints": [], "output": ""});
        let timeline = trace([
            (1, attempt()),
            (2, phase("accept")),
            (3, phase("stream")),
            (4, phase("execute")),
            (5, json!({"type": "imported", "attempt": 1, "reference": "", "commit": ""})),
            (6, json!({"type": "accepted", "attempt": 1})),
            (7, json!({"type": "merge_started"})),
            (8, rejected),
            (9, json!({"type": "run_finished", "outcome": "partial"})),
            (900, json!({"type": "merge_started"})),
        ]);
        let expected = "setup 1-2, model 2-4, tools 4-5, check 5-6, queued 6-7, merge 7-8!";
        assert_eq!((&*told(&timeline.stretches), timeline.millis), (expected, 9));
    }

    #[test]
    fn waits_for_a_person_and_pauses_last_until_they_end_or_the_run_does() {
        let timeline = trace([
            (1, json!({"type": "asked", "question": "Which?"})),
            (1, status("running", "pending")),
            (3, json!({"type": "told", "text": "That."})),
            (4, status("pending", "running")),
            (5, status("running", "pending_merge")),
            (6, json!({"type": "paused"})),
            (7, json!({"type": "paused"})),
            (8, json!({"type": "resumed"})),
            (9, json!({"type": "resumed"})),
            (20, status("pending_merge", "running")),
            (21, status("running", "pending_merge")),
            (22, json!({"type": "paused"})),
            (30, json!({"type": "run_finished", "outcome": "partial"})),
        ]);
        assert_eq!(told(&timeline.waits), "answer 1-3, approval 5-20, approval 21-30");
        assert_eq!(timeline.pauses, [(6, 8), (22, 30)]);
    }

    #[test]
    fn a_killed_run_ends_with_its_work_and_not_with_its_recovery() {
        let recovery = (9_000_000, status("running", "pending"));
        let timeline =
            trace([(1, attempt()), (5, phase("stream")), (7, phase("handle")), recovery]);
        assert_eq!((&*told(&timeline.stretches), timeline.millis), ("setup 1-5, model 5-7", 7));
    }

    #[test]
    fn a_long_run_keeps_its_length_and_its_long_stretches() {
        let rounds = (1..=STRETCHES as u64)
            .flat_map(|n| [(n * 10, phase("stream")), (n * 10 + 9, phase("execute"))]);
        let timeline =
            trace([(0, attempt())].into_iter().chain(rounds).chain([(900_000, phase("stream"))]));
        let expected = "setup 0-10, model 10-200009, tools 200009-900000";
        assert_eq!(told(&timeline.stretches), expected);
    }
}
