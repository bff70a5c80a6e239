//! Gives the merge queue's rounds to a thread, and records what they make of each result.

use std::collections::HashMap;
use std::sync::Arc;

use praetor_graph::Key;

use super::Driver;
use super::threads::{Message, guarded};
use crate::base::Result;
use crate::config::Settings;
use crate::delivery::StepHandle;
use crate::delivery::merge_queue::{Fate, Member, MergeQueue};
use crate::model::{Candidate, Delivered, EventKind, Id, TaskId};
use crate::scheduler::outcome::{self, Next};
use crate::scheduler::state::Input;
use crate::steps::hooks::Watched;
use crate::store::Durability;

/// One commit during a round's checks is nothing to tell a person of. This many rounds in a row are.
const OVERTAKEN_OFTEN: u32 = 3;

/// A result in the merge queue.
struct Queued {
    /// In how many of its rounds the base has moved.
    overtaken: u32,
    commit: Id,
    has_started: bool,
    /// That of its delivery. The step of its hooks stays open until it leaves the queue, so that
    /// after a crash they find their effects.
    delivery: Option<Arc<StepHandle>>,
}

pub(super) struct Rounds {
    queue: MergeQueue,
    queued: HashMap<TaskId, Queued>,
    /// The members of the round under way. Their handles may hold delivery locks.
    pub(super) handles: Vec<(TaskId, Arc<StepHandle>)>,
}

impl Rounds {
    pub(super) fn new(settings: &Settings) -> Self {
        Self { queue: MergeQueue::new(settings), queued: HashMap::new(), handles: Vec::new() }
    }

    /// Forgets a result, and returns the handle of its delivery.
    pub(super) fn remove(&mut self, id: &TaskId) -> Option<Arc<StepHandle>> {
        self.queued.remove(id)?.delivery
    }
}

pub(super) struct RoundReport {
    queue: MergeQueue,
    members: Vec<Verdict>,
}

/// A [`Member`] after its round.
struct Verdict {
    task: TaskId,
    candidate: Box<Candidate>,
    has_started: bool,
    fate: Fate,
}

impl Driver<'_, '_> {
    pub(super) fn enqueue(
        &mut self,
        key: Key,
        candidate: Option<Box<Candidate>>,
        commit: Id,
        delivery: Option<Arc<StepHandle>>,
    ) -> Result<Next> {
        let next = self.record(key, false, None, Durability::Deferred, |entry, events| {
            entry.record.progress.candidate = candidate;
            outcome::after_delivery(entry, Delivered::Queued(commit), events)
        })?;
        if next == Next::Queue {
            self.rounds.queued.insert(
                self.id(key),
                Queued { overtaken: 0, commit, has_started: false, delivery },
            );
        }
        Ok(next)
    }

    pub(super) fn start_round(&mut self, offered: Vec<(TaskId, Vec<String>)>) {
        let (mut members, mut taken_back) = (Vec::<Member<'_>>::new(), Vec::new());
        for (id, reserved) in offered {
            let key = self.key(&id);
            let job = key
                .filter(|key| self.owns(self.board.entry(*key)))
                .map(|key| self.delivery_job(key));
            let candidate = job.as_ref().and_then(|job| job.record.progress.candidate.clone());
            match (job, candidate, self.rounds.queued.get(&id)) {
                (Some(job), ..)
                    if members.first().is_some_and(|first| first.job.target != job.target) => {}
                (Some(job), Some(candidate), Some(&Queued { commit, has_started, .. })) => members
                    .push(Member {
                        job,
                        candidate,
                        commit,
                        reserved,
                        has_started,
                        fate: Fate::Stays(None),
                    }),
                _ => taken_back.push((id, key.map(|key| (Next::Release, self.standing(key))))),
            }
        }
        if !taken_back.is_empty() {
            taken_back.iter().for_each(|(id, _)| drop(self.rounds.remove(id)));
            return self.feed(Input::RoundEnded(taken_back));
        }
        self.rounds.handles =
            members.iter().map(|it| (it.job.task.id.clone(), Arc::clone(&it.job.handle))).collect();
        let (mut queue, hooks, known) =
            (self.rounds.queue.clone(), &self.cx.shared.registry.hooks, self.watched);
        let round = move || {
            let ran = guarded(|| queue.round(&mut members));
            // An error that is no one result's goes to the first, so that the queue always gets shorter.
            if let (Err(error), Some(first)) = (ran, members.iter_mut().find(|it| it.stays())) {
                first.end(Err(error));
            }
            let members =
                members.into_iter().map(|Member { job, candidate, has_started, fate, .. }| {
                    Verdict { task: job.task.id.clone(), candidate, has_started, fate }
                });
            let report = Box::new(RoundReport { queue, members: members.collect() });
            Message::Round(report, guarded(|| Ok(Watched::by(hooks))).unwrap_or(known))
        };
        if self.or_stop(|driver| driver.spawn(round)).is_none() {
            let members = std::mem::take(&mut self.rounds.handles);
            self.feed(Input::RoundEnded(members.into_iter().map(|(id, _)| (id, None)).collect()));
        }
    }

    pub(super) fn end_round(&mut self, RoundReport { queue, members }: RoundReport) {
        self.rounds.queue = queue;
        // The journal has every landing, so one sync at the end is enough.
        let last = members.iter().rposition(|member| matches!(member.fate, Fate::Ends(_)));
        let mut left = Vec::new();
        for (at, verdict) in members.into_iter().enumerate() {
            let (id, durability) = (
                verdict.task.clone(),
                if Some(at) == last { Durability::Synced } else { Durability::Deferred },
            );
            let key = self.key(&id);
            match key.and_then(|key| {
                self.or_stop(|driver| driver.record_verdict(key, verdict, durability))
            }) {
                Some(None) => {}
                next => left.push((id, next.flatten().zip(key.map(|key| self.standing(key))))),
            }
        }
        self.rounds.handles.clear();
        for (id, _) in
            left.iter().filter(|(_, outcome)| matches!(outcome, Some((Next::Attempt, _))))
        {
            if let Some(key) = self.key(id) {
                self.ask_for_turn(key);
            }
        }
        self.feed(Input::RoundEnded(left));
    }

    /// Returns what follows for a result that leaves the merge queue.
    fn record_verdict(
        &mut self,
        key: Key,
        verdict: Verdict,
        durability: Durability,
    ) -> Result<Option<Next>> {
        let Verdict { task, candidate, has_started, fate } = verdict;
        let overtaken = self.rounds.queued.get_mut(&task).map(|queued| {
            queued.has_started = has_started;
            queued.overtaken += u32::from(matches!(fate, Fate::Stays(Some(_))));
            queued.overtaken
        });
        match fate {
            Fate::Stays(None) => Ok(None),
            Fate::Stays(Some(reason)) => {
                if overtaken >= Some(OVERTAKEN_OFTEN) && self.obstacles.is_news(&reason) {
                    let obstructed = EventKind::Obstructed { reason: reason.to_string() };
                    self.cx.store().emit(self.board.source.name(), Some(task.as_str()), obstructed);
                }
                self.defer(key, reason, false).map(|()| None)
            }
            Fate::AwaitsTurn(files) => {
                self.feed(Input::NeedsTurn { task, files, is_repair: false });
                Ok(None)
            }
            Fate::Changed => {
                let delivery = self.rounds.remove(&task);
                self.record(key, false, delivery.as_deref(), durability, |_, _| Next::Deliver)
                    .map(Some)
            }
            Fate::Ends(delivered) => {
                let delivery = self.rounds.remove(&task);
                self.record_delivery(
                    key,
                    (Some(candidate), delivered),
                    delivery.as_deref(),
                    durability,
                )
                .map(Some)
            }
        }
    }

    /// Puts a task in line for the files that it has conflicted in, if its repair is to land.
    pub(super) fn ask_for_turn(&mut self, key: Key) {
        let progress = &self.board.entry(key).record.progress;
        if progress.land && !progress.contested.is_empty() {
            self.feed(Input::NeedsTurn {
                task: self.id(key),
                files: progress.contested.clone(),
                is_repair: true,
            });
        }
    }
}
