//! What past tasks took and cost, as the event log has it.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, SystemTime};

use crate::model::{Event, EventKind, Spending, Status};

/// One task's way from its first attempt to a result or to its failure.
#[derive(Debug, Default)]
pub(super) struct PastTask {
    pub(super) source: String,
    pub(super) id: String,
    /// That of its last attempt; `run` for a command.
    pub(super) agent: String,
    /// At least one. Those that a crash or a wait cut short are left out, but not their cost.
    pub(super) attempts: Vec<Attempt>,
    pub(super) has_failed: bool,
    /// How long the `verify` of its last attempt took, and all its checks together.
    pub(super) verify: Duration,
    pub(super) checks: Duration,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Attempt {
    /// How long it had a session, with its checks and its review.
    pub(super) time: Duration,
    pub(super) spent: Spending,
}

#[derive(Debug, Default)]
pub(super) struct History {
    /// Oldest first.
    pub(super) tasks: Vec<PastTask>,
    /// For each result that landed, how long the merge queue worked on its round. Oldest first.
    pub(super) rounds: Vec<Duration>,
}

#[derive(Default)]
struct Track {
    task: PastTask,
    /// What was spent since the last whole attempt.
    spent: Spending,
    attempt_began: Option<SystemTime>,
    accepted: Option<SystemTime>,
    merge_began: Option<SystemTime>,
    /// Each of these counts as a past task of its own.
    candidates: BTreeMap<u32, Track>,
}

impl History {
    pub(super) fn of(events: Vec<Event>) -> Self {
        let (mut history, mut tracks) = (Self::default(), HashMap::<_, Track>::new());
        for Event { time, source, task, candidate, kind, .. } in events {
            let name = (source, task.unwrap_or_default());
            let mut track = tracks.entry(name.clone()).or_default();
            if let Some(number) = candidate {
                track = track.candidates.entry(number).or_default();
            }
            let since = |began: SystemTime| time.duration_since(began).unwrap_or_default();
            match kind {
                EventKind::AttemptStarted { agent, .. } => {
                    (track.attempt_began, track.merge_began) = (Some(time), None);
                    (track.task.verify, track.task.checks) = Default::default();
                    track.task.agent = agent;
                }
                EventKind::Spent { usage, .. } => {
                    track.spent = [track.spent, usage.into()].into_iter().sum();
                }
                EventKind::Checked(check) if track.attempt_began.is_some() => {
                    let took = Duration::from_millis(check.millis);
                    track.task.checks = track.task.checks.saturating_add(took);
                    if check.name == "verify" {
                        track.task.verify = took;
                    }
                }
                EventKind::Accepted { .. }
                | EventKind::Rejected(_)
                | EventKind::CandidateEnded { passed: true } => {
                    if let Some(began) = track.attempt_began.take() {
                        let spent = std::mem::take(&mut track.spent);
                        track.task.attempts.push(Attempt { time: since(began), spent });
                    }
                    track.accepted = matches!(kind, EventKind::Accepted { .. }).then_some(time);
                }
                EventKind::MergeStarted => (track.merge_began, track.accepted) = (Some(time), None),
                EventKind::Status { to: Status::Running, .. } => {}
                // Recovery writes this, however long after a run was killed.
                EventKind::Status { to: Status::Pending, .. } => {
                    (track.attempt_began, track.accepted, track.merge_began) = Default::default();
                }
                EventKind::Status { to, .. } => {
                    let Track { mut task, accepted, merge_began, candidates, .. } =
                        std::mem::take(track);
                    history.rounds.extend(merge_began.filter(|_| to == Status::Done).map(since));
                    let has_ended = !matches!(to, Status::Cancelled | Status::Blocked);
                    let tries = candidates.into_values().map(|it| it.task);
                    history.tasks.extend(
                        tries.filter(|it| has_ended && !it.attempts.is_empty()).map(|it| {
                            let ((source, id), has_failed) = (name.clone(), to == Status::Failed);
                            PastTask { source, id, has_failed, ..it }
                        }),
                    );
                    if let Some(last) = task.attempts.last_mut().filter(|_| has_ended) {
                        // A delivery outside the merge queue is part of the task's own time.
                        last.time += accepted.map(since).unwrap_or_default();
                        let ((source, id), has_failed) = (name, to == Status::Failed);
                        history.tasks.push(PastTask { source, id, has_failed, ..task });
                    }
                }
                _ => {}
            }
        }
        history
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn neither_the_time_after_a_kill_nor_the_wait_for_a_person_counts() {
        let status = |to| json!({"type": "status", "from": "running", "to": to});
        let attempt = json!({"type": "attempt_started", "attempt": 1, "session": "", "agent": "x"});
        let events = [
            (0, attempt.clone()),
            (5000, status("pending")),
            (5001, attempt),
            (5011, json!({"type": "accepted", "attempt": 2})),
            (5012, status("pending_merge")),
            (9000, status("running")),
            (9001, json!({"type": "merge_started"})),
            (9004, status("done")),
        ];
        let events = events.map(|(seconds, kind)| Event {
            seq: 0,
            time: SystemTime::UNIX_EPOCH + Duration::from_secs(seconds),
            source: "queue".into(),
            task: Some("a".into()),
            candidate: None,
            kind: serde_json::from_value(kind).unwrap(),
        });
        let History { tasks, rounds } = History::of(events.into());
        let attempts = tasks.iter().flat_map(|task| &task.attempts);
        assert_eq!(attempts.map(|it| it.time.as_secs()).collect::<Vec<_>>(), [11]);
        assert_eq!(rounds, [Duration::from_secs(3)]);
    }
}
