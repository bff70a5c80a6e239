//! Picks the next pull request to look at, gives that to a thread, and records what it found.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use praetor_graph::Key;
use praetor_turn::Urgency;

use super::Driver;
use super::threads::{Message, guarded};
use crate::base::Result;
use crate::config::keys;
use crate::delivery::pull_request::{self, Followed};
use crate::delivery::{DeliveryError, Fault, Job, StepHandle};
use crate::model::{
    Delivered, EventKind, Halt, Id, Progress, Reason, Record, SpentBranch, Status, Target, TaskId,
    Withdrawn,
};
use crate::scheduler::state::Input;
use crate::scheduler::{Scope, pull_request as outcome};
use crate::store::Durability;

/// The pause after the forge has first failed. It doubles each time, up to the longest.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// What a run remembers of its looks.
pub(super) struct Looks {
    began: Instant,
    /// By task, how it and its parents stood after the last look, and when that was.
    last: HashMap<TaskId, (Vec<Stand>, Instant)>,
    base_fetched: Option<Instant>,
    outage: Option<Outage>,
}

/// The parts of a record whose change makes a look worthwhile at once.
type Stand = (Status, Option<(Id, bool)>, Option<(String, Option<Id>, bool, bool)>, usize);

struct Outage {
    error: DeliveryError,
    pause: Duration,
    until: Instant,
}

/// What a thread found. Its handle holds the task's delivery lock until that is recorded.
pub(super) struct Look {
    task: Option<(TaskId, Arc<StepHandle>)>,
    found: Found,
}

enum Found {
    /// With the task's status and progress from before the look.
    Followed(Status, Box<Progress>, Followed),
    Withdrawn(Withdrawn, Option<DeliveryError>),
    /// The task is no longer as this record has it, so the forge was not asked.
    Changed(Box<Record>),
    Nothing(Option<DeliveryError>),
}

fn stand(record: &Record) -> Stand {
    let progress = &record.progress;
    let result = progress.candidate.as_ref().map(|it| (it.commit(), it.is_cleared));
    let pull = progress
        .pull
        .as_ref()
        .map(|it| (it.branch.clone(), it.published, it.is_merge_asked, it.merged.is_some()));
    (record.status, result, pull, record.abandoned_branches().count())
}

/// Whether the record has a result that the forge has yet to get.
fn is_undelivered(record: &Record) -> bool {
    record.status == Status::PendingMerge
        && matches!(record.reason, Some(Reason::AwaitsPush | Reason::ForgeUnusable { .. }))
}

impl Looks {
    pub(super) fn new() -> Self {
        Self { began: Instant::now(), last: HashMap::new(), base_fetched: None, outage: None }
    }

    /// Has the next look at this task come at once.
    pub(super) fn forget(&mut self, task: &TaskId) {
        self.last.remove(task);
    }
}

impl Driver<'_, '_> {
    /// How long after a look the next one is due. Only a run that stays up looks again by the clock.
    fn poll_interval(&self) -> Option<Duration> {
        let stays_up =
            matches!(self.run.scope, Scope::Loop { .. }) && !self.cx.cancel.is(Urgency::Drain);
        self.cx.settings.limit(&keys::PULL_REQUEST_POLL).filter(|_| stays_up)
    }

    fn stands(&self, key: Key) -> Vec<Stand> {
        let (mut stands, mut open) = (Vec::new(), vec![key]);
        while let Some(next) = open.pop() {
            let record = &self.board.entry(next).record;
            stands.push(stand(record));
            // A parent with no open pull request of its own stands for those below it.
            let progress = &record.progress;
            let is_merged = progress.pull.as_ref().is_some_and(|it| it.merged.is_some());
            let is_empty = progress.candidate.as_ref().is_some_and(|it| it.unchanged.is_some());
            if next == key || record.status == Status::PendingMerge && (is_merged || is_empty) {
                open.extend(self.board.graph.dependencies(next));
            }
        }
        stands
    }

    /// The tasks that have something on the forge, or are to, and that no process is working on.
    fn followed(&self) -> impl Iterator<Item = Key> {
        self.board.graph.keys().filter(|key| {
            let entry = self.board.entry(*key);
            let record = &entry.record;
            self.run.scope.includes(&entry.task.id)
                && (record.awaits_forge() || record.owes_withdrawal() || record.was_closed())
        })
    }

    /// The task's spent branches into which no pull request of this board goes any more.
    fn deletable(&self, key: Key) -> Vec<SpentBranch> {
        let entry = self.board.entry(key);
        let mut spent = entry.record.spent_branches.clone();
        spent.retain(|SpentBranch { branch, .. }| {
            let is_needed = |other| self.board.entry(other).record.may_merge_into(&branch.name);
            self.run.scope.includes(&entry.task.id)
                && entry.record.status != Status::Running
                && !self.board.graph.keys().any(is_needed)
        });
        spent
    }

    /// When a look at the task is due. Earlier is more urgent, and `None` is never.
    fn due(&self, key: Key, changed: Instant) -> Option<Instant> {
        match self.looks.last.get(&self.board.entry(key).task.id) {
            Some((stands, at)) if *stands == self.stands(key) => {
                at.checked_add(self.poll_interval()?)
            }
            _ => Some(changed),
        }
    }

    pub(super) fn follow(&mut self) {
        let now = Instant::now();
        if let Some(until) = self.looks.outage.as_ref().map(|it| it.until).filter(|it| now < *it) {
            return self.park(until);
        }
        // A change goes first, and of equals the parent, which comes first in a stack.
        let long_ago = self.looks.began;
        let due = self
            .followed()
            .filter_map(|key| Some((self.due(key, long_ago)?, self.depth(key), key)));
        let first = due.min_by_key(|(due, depth, _)| (*due, *depth));
        let base_due = match (&self.run.target, self.poll_interval()) {
            (Target::PullRequest(_), Some(interval)) if self.cx.settings.allows_pull_requests() => {
                self.looks.base_fetched.unwrap_or(long_ago).checked_add(interval)
            }
            _ => None,
        };
        let (cx, age) = (self.cx, self.poll_interval().unwrap_or(Duration::from_secs(60)));
        let next_look = first.filter(|(due, ..)| *due <= now).map(|(.., key)| (key, Vec::new()));
        let next_deletion = || {
            let mut all = self.board.graph.keys().map(|key| (key, self.deletable(key)));
            all.find(|(_, spent)| !spent.is_empty())
        };
        let spawned = match (next_look.or_else(next_deletion), &self.run.target) {
            (Some((key, spent)), _) => {
                let job = self.delivery_job(key);
                self.spawn(move || Message::Followed(Box::new(look(job, &spent, age))))
            }
            (_, Target::PullRequest(base)) if base_due.is_some_and(|due| due <= now) => {
                self.looks.base_fetched = Some(now);
                self.spawn(move || {
                    let fetched = guarded(|| Ok(pull_request::refresh_base(cx, base, age).err()));
                    let found = Found::Nothing(fetched.unwrap_or_else(|error| Some(error.into())));
                    Message::Followed(Box::new(Look { task: None, found }))
                })
            }
            _ => {
                let next = first.map(|(due, ..)| due).into_iter().chain(base_due).min();
                return self.feed(Input::NothingToFollow { next, is_awaited: false });
            }
        };
        if self.or_stop(|_| spawned).is_none() {
            self.feed(Input::NothingToFollow { next: None, is_awaited: false });
        }
    }

    /// How many unmerged results lie beneath the task's, along its first such parent.
    fn depth(&self, key: Key) -> usize {
        let below = |key: &Key| {
            self.board.graph.dependencies(*key).find(|it| self.board.status(*it) != Status::Done)
        };
        std::iter::successors(Some(key), below).count()
    }

    /// Says of each result that is yet to go why it waits, and of each other that it is not followed.
    fn park(&mut self, until: Instant) {
        let Some(error) = self.looks.outage.as_ref().map(|it| it.error.clone()) else { return };
        let is_temporary = matches!(error.fault, Fault::Forge(_));
        let reason = Reason::ForgeUnusable { error: error.to_string(), is_temporary };
        let is_parked = self.followed().any(|key| is_undelivered(&self.board.entry(key).record));
        let remedy = if is_temporary { "" } else { "; put that right, then `praetor sync`" };
        let note = Some(format!("praetor cannot follow it: {error}{remedy}"));
        let unfollowed = Reason::InPullRequest { note };
        let true_reason = |record: &Record| match &record.reason {
            _ if is_undelivered(record) => Some(reason.clone()),
            Some(Reason::InPullRequest { .. }) => Some(unfollowed.clone()),
            other => other.clone(),
        };
        for key in self.followed().collect::<Vec<_>>() {
            let record = &self.board.entry(key).record;
            if record.reason != true_reason(record) {
                self.or_stop(|driver| {
                    driver.board.update_as(key, Durability::Deferred, |entry, _| {
                        entry.record.reason = true_reason(&entry.record);
                    })
                });
            }
        }
        // Whoever types a command is at hand to be told.
        let is_run = self.run.scope.is_run();
        let is_awaited = is_temporary && is_run && is_parked;
        self.feed(Input::NothingToFollow { next: Some(until), is_awaited });
    }

    /// Why pull requests are left that this run could not see to, if any are.
    pub(super) fn forge_halt(&self) -> Option<(Halt, String)> {
        let is_left = self.followed().any(|key| !self.board.entry(key).record.was_closed());
        let outage = self.looks.outage.as_ref().filter(|_| is_left)?;
        Some((Halt::Forge, outage.error.to_string()))
    }

    pub(super) fn on_followed(&mut self, Look { task, found }: Look) {
        let key = task.as_ref().and_then(|(id, _)| self.key(id));
        let before = key.map(|key| self.board.entry(key).record.status);
        let error = match (key, found) {
            (Some(key), Found::Followed(status, progress, followed)) => self
                .or_stop(|driver| driver.record_followed(key, (status, &progress), followed))
                .flatten(),
            (Some(key), Found::Withdrawn(withdrawn, error)) => {
                let watched = self.watched;
                self.or_stop(|driver| {
                    driver.board.update(key, |entry, events| {
                        if outcome::after_withdrawal(entry, withdrawn, events) {
                            entry.record.progress.ending_due = watched.has(Status::Done);
                        }
                    })
                });
                if let Some(error) = error.as_ref().filter(|it| it.fault == Fault::Request) {
                    self.job(key).notice(format!("its pull request is still open: {error}"));
                }
                match error {
                    Some(_) => self.note_look(key),
                    // It may have a new result by now, which has waited for this.
                    None => self.looks.forget(&self.id(key)),
                }
                error
            }
            (_, Found::Nothing(error)) => error,
            (_, Found::Changed(seen)) => {
                if let Some(key) = key {
                    self.or_stop(|driver| driver.board.update(key, |_, _| ()));
                    match self.board.entry(key).record == *seen {
                        true => self.note_look(key),
                        false => self.looks.forget(&self.id(key)),
                    }
                }
                None
            }
            (None, _) => None,
        };
        match error.filter(|error| error.fault != Fault::Request) {
            Some(error) => {
                task.iter().for_each(|(id, _)| self.looks.forget(id));
                self.begin_outage(error);
            }
            None => self.end_outage(),
        }
        let is_changed = |key: &Key| {
            let entry = self.board.entry(*key);
            before != Some(entry.record.status) && !self.owns(entry)
        };
        let changed = key.filter(is_changed).map(|key| (self.id(key), self.standing(key)));
        drop(task);
        self.feed(Input::Followed(changed));
    }

    fn note_look(&mut self, key: Key) {
        self.looks.last.insert(self.id(key), (self.stands(key), Instant::now()));
    }

    /// Returns the error with which the look ended, if it did.
    fn record_followed(
        &mut self,
        key: Key,
        (status, progress): (Status, &Progress),
        Followed { pull, step }: Followed,
    ) -> Result<Option<DeliveryError>> {
        let watched = self.watched;
        let (delivered, error) = match step {
            Ok(delivered) => (delivered, None),
            Err(error) if error.fault == Fault::Request => (
                Some(Delivered::Stuck(Reason::ForgeRefused { error: error.to_string() })),
                Some(error),
            ),
            Err(error) => (None, Some(error)),
        };
        let (is_current, is_rejected) = self.board.update(key, |entry, events| {
            // Whatever it did on the forge, the next look finds there, as after a crash.
            if entry.record.status != status || entry.record.progress != *progress {
                return (false, false);
            }
            outcome::after_following(entry, pull, delivered, events);
            if entry.record.status != status {
                entry.record.progress.ending_due = watched.has(entry.record.status);
            }
            (true, events.iter().any(|event| matches!(event, EventKind::Rejected(_))))
        })?;
        if is_rejected {
            (self.run.on_rejection)(&self.id(key))?;
        }
        // A step that has changed anything may have a next one.
        match is_current && self.board.entry(key).record.progress.pull == progress.pull {
            true => self.note_look(key),
            false => self.looks.forget(&self.id(key)),
        }
        Ok(error)
    }

    fn begin_outage(&mut self, error: DeliveryError) {
        let last = self.looks.outage.take();
        let mut pause = last.as_ref().map_or(FIRST_PAUSE, |it| LONGEST_PAUSE.min(it.pause * 2));
        let mut wait = pause;
        match error.fault {
            Fault::Forge(Some(until)) => {
                wait = until.duration_since(SystemTime::now()).unwrap_or_default().max(FIRST_PAUSE)
            }
            // Trying a refused token often gets an address banned.
            Fault::Account => {
                self.cx.connections.forget();
                (pause, wait) =
                    (LONGEST_PAUSE, self.poll_interval().unwrap_or(LONGEST_PAUSE).max(pause));
            }
            _ => {}
        }
        let kind = std::mem::discriminant(&error.fault);
        if last.is_none_or(|it| std::mem::discriminant(&it.error.fault) != kind) {
            let is_temporary = error.fault != Fault::Account;
            let reason =
                Reason::ForgeUnusable { error: error.to_string(), is_temporary }.to_string();
            self.cx.store().emit(self.board.source.name(), None, EventKind::Obstructed { reason });
        }
        let now = Instant::now();
        let until = now.checked_add(wait).unwrap_or(now + LONGEST_PAUSE);
        self.looks.outage = Some(Outage { error, pause, until });
    }

    fn end_outage(&mut self) {
        if self.looks.outage.take().is_some() {
            self.cx.store().notice(
                self.board.source.name(),
                None,
                "the forge can be used again".into(),
            );
        }
    }
}

/// Runs on a thread of its own. If it is given `spent` branches, it only deletes those.
fn look(job: Job<'_>, spent: &[SpentBranch], age: Duration) -> Look {
    let find = || {
        if !spent.is_empty() {
            let mut withdrawn = Withdrawn::default();
            let error = pull_request::delete_spent(&job, spent, &mut withdrawn).err();
            return Ok(Found::Withdrawn(withdrawn, error));
        }
        if !job.lock_unchanged()? {
            return Ok(Found::Changed(Box::new(job.record.clone())));
        }
        let record = &job.record;
        Ok(match record.progress.candidate.as_deref().filter(|_| !record.owes_withdrawal()) {
            Some(result) => {
                let followed = pull_request::follow(&job, result, age);
                Found::Followed(record.status, Box::new(record.progress.clone()), followed)
            }
            None => {
                let mut withdrawn = Withdrawn::default();
                let error = pull_request::withdraw(&job, &mut withdrawn).err();
                Found::Withdrawn(withdrawn, error)
            }
        })
    };
    let found = guarded(find).unwrap_or_else(|error| {
        Found::Nothing(Some(DeliveryError::unavailable(error.brief(), None)))
    });
    if let Ok(repo) = job.cx.repo() {
        repo.close_handles();
    }
    Look { task: Some((job.task.id.clone(), Arc::clone(&job.handle))), found }
}
