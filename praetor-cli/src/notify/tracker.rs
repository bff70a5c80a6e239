//! Decides from a run's events what the person is to be told. It does no I/O.

use std::collections::{HashMap, HashSet};

use praetor_core::{Event, EventKind, Status, TaskStatus};
use tokio::time::Instant;

use super::message::{Item, Kind};
use super::outbox::{GATHER, Outbox};

#[derive(Default)]
pub(super) struct Tracker {
    outbox: Outbox,
    /// Results that have begun to wait and may be held, and when to look at them.
    waiting_results: Option<(HashSet<String>, Instant)>,
    /// Agents that have not answered since they failed, and whether a fallback serves for each.
    down: HashMap<String, bool>,
    agent_by_task: HashMap<String, String>,
    has_started: bool,
    is_busy: bool,
    has_worked: bool,
    is_budget_enforced: bool,
}

impl Tracker {
    pub(super) fn apply(&mut self, event: &Event, now: Instant) {
        let task = event.task.as_deref();
        let item = |kind, text: &str| Item::new(kind, task, text);
        match &event.kind {
            EventKind::RunStarted { limits, .. } => {
                (self.has_started, self.is_busy) = (true, true);
                self.is_budget_enforced = limits.enforced;
            }
            EventKind::Woke => self.wake(),
            EventKind::Drained => {
                self.is_busy = false;
                self.outbox.add(item(Kind::Drained, ""), now);
            }
            EventKind::Status { to, reason, .. } => {
                self.has_worked = true;
                self.status_changed(task.unwrap_or_default(), *to, reason.as_deref(), now);
            }
            EventKind::Asked { question, .. } => {
                self.outbox.add(item(Kind::Question, question), now)
            }
            EventKind::Proposed(proposal) => self.outbox.add(Item::of_proposal(proposal), now),
            EventKind::Decided { proposal, .. } => self.outbox.withdraw(Kind::Proposal, proposal),
            EventKind::Obstructed { reason, .. } => {
                self.outbox.add(Item::of_obstacle(task, reason), now)
            }
            // A task that has spent its own budget fails, and is told as that.
            EventKind::Budget { scope, spent: true, message, .. }
                if scope != "task" && self.is_budget_enforced =>
            {
                self.outbox
                    .add(Item::new(Kind::Budget, None, &format!("{message}, and is spent")), now);
            }
            EventKind::Switched { from, .. } => _ = self.down.entry(from.clone()).or_insert(true),
            // An agent is parked anew after each probe that fails.
            EventKind::Parked { agent, reason, .. } if !self.down.contains_key(agent) => {
                self.down.insert(agent.clone(), false);
                self.outbox.add(Item::of_agent(agent, reason), now);
            }
            EventKind::AttemptStarted { agent, .. } => {
                self.agent_by_task.insert(task.unwrap_or_default().into(), agent.clone());
            }
            EventKind::Spent { agent, .. } | EventKind::Reviewed { reviewer: agent, .. } => {
                self.answered(agent)
            }
            EventKind::Accepted { .. } => {
                if let Some(agent) = self.agent_by_task.remove(task.unwrap_or_default()) {
                    self.answered(&agent);
                }
            }
            _ => {}
        }
    }

    fn wake(&mut self) {
        self.is_busy = true;
        self.outbox.withdraw(Kind::Drained, "");
    }

    fn status_changed(&mut self, task: &str, to: Status, reason: Option<&str>, now: Instant) {
        let item = |kind| Item::new(kind, Some(task), reason.unwrap_or_default());
        match to {
            Status::Failed => self.outbox.add(item(Kind::Failed), now),
            Status::MergeFailed => self.outbox.add(item(Kind::MergeFailed), now),
            Status::PendingMerge => {
                let look = || (HashSet::new(), now + GATHER);
                self.waiting_results.get_or_insert_with(look).0.insert(task.into());
            }
            // Somebody has seen to it before they were told.
            Status::Running | Status::Done | Status::Cancelled => {
                for kind in [Kind::Question, Kind::Held, Kind::Failed, Kind::MergeFailed] {
                    self.outbox.withdraw(kind, task);
                }
            }
            _ => {}
        }
        if to == Status::Running {
            self.wake();
        }
    }

    fn answered(&mut self, agent: &str) {
        self.down.remove(agent);
        self.outbox.withdraw(Kind::Agent, agent);
    }

    pub(super) fn has_started(&self) -> bool {
        self.has_started
    }

    /// A loop that has drained still has work if that waits for a provider.
    pub(super) fn has_work(&self) -> bool {
        self.is_busy || self.down.values().any(|has_fallback| !has_fallback)
    }

    /// Whether any task's status has changed since the last call.
    pub(super) fn take_has_worked(&mut self) -> bool {
        std::mem::take(&mut self.has_worked)
    }

    pub(super) fn drain_not_told(&mut self) {
        self.outbox.forget_pause(Kind::Drained);
    }

    /// When there is next something to take.
    pub(super) fn due(&self) -> Option<Instant> {
        let look = self.waiting_results.as_ref().map(|(_, at)| *at);
        self.outbox.due().into_iter().chain(look).min()
    }

    /// The results to look at now. A message that is due takes the held ones along.
    pub(super) fn take_waiting_results(&mut self, now: Instant) -> HashSet<String> {
        let is_due = self.due().is_some_and(|due| due <= now);
        self.waiting_results.take_if(|_| is_due).map(|(tasks, _)| tasks).unwrap_or_default()
    }

    pub(super) fn add_held(&mut self, held: impl Iterator<Item = Item>, now: Instant) {
        held.for_each(|item| self.outbox.add_gathered(item, now));
    }

    /// The items of a message, if one is due, and whether the loop has drained.
    pub(super) fn take_due(&mut self, now: Instant) -> Option<(Vec<Item>, bool)> {
        self.outbox.due().filter(|due| *due <= now)?;
        let (drained, items): (Vec<_>, _) =
            self.outbox.take(now).into_iter().partition(|item| item.kind == Kind::Drained);
        Some((items, !drained.is_empty()))
    }

    /// The stalls that are not told yet, unless the run has got past them to its last task.
    pub(super) fn take_stalls(&mut self, tasks: &[TaskStatus]) -> Vec<Item> {
        let is_over =
            tasks.iter().all(|task| matches!(task.status, Status::Done | Status::Cancelled));
        let untold = self.outbox.take(Instant::now()).into_iter();
        untold.filter(|item| item.kind.is_stall() && !is_over).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::{Value, json};

    use super::*;

    /// Gives a tracker each event at its second. Returns the second and the kinds of each message.
    fn told(events: impl IntoIterator<Item = (u64, Value)>) -> Vec<(u64, Vec<Kind>)> {
        let (mut tracker, start, mut told) = (Tracker::default(), Instant::now(), Vec::new());
        for (second, mut event) in events.into_iter().chain([(1 << 20, json!({"type": "paused"}))])
        {
            let now = start + Duration::from_secs(second);
            while let Some(due) = tracker.due().filter(|due| *due <= now) {
                let (items, _) = tracker.take_due(due).unwrap();
                told.push(((due - start).as_secs(), items.iter().map(|item| item.kind).collect()));
            }
            (event["seq"], event["source"]) = (0.into(), "queue".into());
            event["time"] = "2030-01-01T00:00:00Z".into();
            tracker.apply(&serde_json::from_value(event).unwrap(), now);
        }
        told
    }

    fn status(task: impl ToString, to: &str) -> Value {
        json!({"type": "status", "task": task.to_string(), "from": "running", "to": to})
    }

    fn parked(agent: &str) -> Value {
        let until = json!({"secs_since_epoch": 0, "nanos_since_epoch": 0});
        json!({"type": "parked", "agent": agent, "until": until, "reason": "529"})
    }

    fn reviewed(agent: &str) -> Value {
        json!({"type": "reviewed", "reviewer": agent, "passed": true, "unreadable": false, "reason": ""})
    }

    #[test]
    fn a_night_of_failures_is_a_few_messages_that_lose_none() {
        let told = told((0..1000).map(|n| (n * 28, status(n, "failed"))));
        assert!(told.len() <= 14, "{}", told.len());
        assert_eq!(told.iter().map(|(_, kinds)| kinds.len()).sum::<usize>(), 1000);
    }

    #[test]
    fn a_question_does_not_wait_behind_failures_and_quiet_restores_the_pace() {
        let question = (3000, json!({"type": "asked", "task": "q", "question": "Which?"}));
        let failures = (0..300).map(|n| (n * 10, status(n, "failed")));
        let told = told(failures.chain([
            question,
            (20_000, status("x", "failed")),
            (20_010, status("y", "failed")),
        ]));
        let [.., (asked, kinds), (first, _), (second, _)] = &told[..] else { panic!("{told:?}") };
        assert_eq!((*asked, kinds[0], *first, *second), (3002, Kind::Question, 20_002, 20_062));
    }

    #[test]
    fn an_outage_is_told_once_unless_it_passes_at_once_or_a_fallback_serves() {
        let probes = (0..50).map(|n| (n * 100, parked("a")));
        let again = [(6000, reviewed("a")), (9000, parked("a"))];
        assert_eq!(told(probes.chain(again)), [(2, vec![Kind::Agent]), (9002, vec![Kind::Agent])]);
        assert_eq!(told([(0, parked("a")), (1, reviewed("a"))]), []);
        let switched = json!({"type": "switched", "from": "a", "to": "b", "class": "rate_limit", "reason": ""});
        assert_eq!(
            told([(0, switched), (0, parked("a")), (50, parked("b"))]),
            [(52, vec![Kind::Agent])]
        );
    }

    #[test]
    fn an_obstacle_and_an_enforced_budget_of_the_run_are_stalls() {
        let started = |enforced| json!({"type": "run_started", "process": 1, "limits": {"enforced": enforced}});
        let spent = |scope| json!({"type": "budget", "scope": scope, "spent": true, "message": ""});
        assert_eq!(
            told([(0, started(true)), (0, spent("task")), (9, spent("run"))]),
            [(11, vec![Kind::Budget])]
        );
        assert_eq!(told([(0, started(false)), (0, spent("run"))]), []);
        let obstacles =
            ["red", "lock", "red"].map(|it| (0, json!({"type": "obstructed", "reason": it})));
        assert_eq!(told(obstacles), [(2, vec![Kind::Obstacle; 2])]);
    }

    #[test]
    fn what_is_seen_to_in_time_is_not_told() {
        assert_eq!(told([(0, status("a", "failed")), (1, status("a", "running"))]), []);
        assert_eq!(told([(0, json!({"type": "drained"})), (1, json!({"type": "woke"}))]), []);
    }
}
