//! What follows from an attempt or a delivery. These rules do no I/O: they change an entry, and list
//! the events that describe the change.

use super::pull_request;
use super::stall::{self, StallRules};
use crate::base::Error;
use crate::model::{
    Arrival, Candidate, Delivered, Entry, EventKind, Feedback, Id, Progress, Reason, Resume,
    Revise, Rework, Setback, Status, Step, Talk, Target, Unjudged, Work,
};

/// Attempts that a conflict or a failing merged tree gets, whatever `retry` says.
const MERGE_ATTEMPTS: u32 = 2;

const UNCHECKED: &str = "nothing checked it: it has no `verify`, and no gate is required";

/// How many rejections a new conversation is told of.
const FEEDBACK_KEPT: usize = 8;

/// What the run is to do with the task now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Next {
    Attempt,
    Deliver,
    /// Put its result in the merge queue.
    Queue,
    /// Leave it pending, and do not try again in this run.
    Postpone,
    /// Let go of it, with the status that it now has.
    Release,
}

/// How one pass through attempt, screen, checks and review has ended.
pub(super) struct Pass {
    pub(super) result: Result<Box<Candidate>, Setback>,
    /// Where a further attempt would go on from. Without it, none can help.
    pub(super) resume: Option<Resume>,
    /// The unmerged parents that it started on, if it started afresh.
    pub(super) stacked_on: Option<Vec<(String, Id)>>,
    /// What a rejected attempt is compared with others by.
    pub(super) fingerprint: Option<String>,
    /// Set if an executor had its turn.
    pub(super) talk: Option<Talk>,
    /// What was judged, if the executor had finished. It can be judged again should the task fail.
    pub(super) judged: Option<Box<Unjudged>>,
    /// What the machine lacked to judge it. That stops the run.
    pub(super) shortage: Option<Error>,
}

impl Pass {
    pub(super) fn new(result: Result<Box<Candidate>, Setback>, resume: Option<Resume>) -> Self {
        let (stacked_on, fingerprint, talk, judged, shortage) = Default::default();
        Self { result, resume, stacked_on, fingerprint, talk, judged, shortage }
    }

    /// A further attempt may go on from `work`.
    pub(super) fn rejected(work: &Work, feedback: Feedback) -> Self {
        Self::new(Err(Setback::Rejected(feedback)), Some(Resume::Tree(work.clone())))
    }

    pub(super) fn stopped(setback: Setback) -> Self {
        Self::new(Err(setback), None)
    }
}

/// An executor has finished, and its work has yet to be judged.
pub(super) struct Finished {
    pub(super) kept: Box<Unjudged>,
    pub(super) stacked_on: Option<Vec<(String, Id)>>,
    pub(super) heard: usize,
    /// What hooks have kept so far.
    pub(super) scratch: serde_json::Value,
}

/// From here on, a pass that is cut short goes on with the checks.
pub(super) fn after_executor(entry: &mut Entry, finished: Finished) {
    let (Finished { kept, stacked_on, heard, scratch }, progress) =
        (finished, &mut entry.record.progress);
    rework(progress, None, Resume::Check(kept));
    if let Some(stacked_on) = stacked_on {
        progress.stacked_on = stacked_on;
    }
    (progress.heard, progress.scratch, progress.stall.afresh) = (heard, scratch, false);
    progress.made_for = Some(entry.task.fingerprint(""));
}

/// `retries` is how many attempts the task may have after its first.
pub(super) fn after_attempt(
    entry: &mut Entry,
    mut pass: Pass,
    retries: u64,
    stall_rules: Option<&StallRules>,
    events: &mut Vec<EventKind>,
) -> Next {
    settle_talk(&mut entry.record.progress, &mut pass, events);
    let Pass { mut result, resume, stacked_on, fingerprint, judged, .. } = pass;
    if let Some(stacked_on) = stacked_on {
        entry.record.progress.stacked_on = stacked_on;
    }
    if let (Err(setback), Some(rules), Some(fingerprint)) = (&mut result, stall_rules, fingerprint)
    {
        stall::watch(&mut entry.record.progress.stall, rules, fingerprint, setback, events);
    }
    let (attempt, progress) = (entry.record.present_attempt(), &mut entry.record.progress);
    let for_merge = progress.is_being_repaired();
    let next = match result {
        Ok(candidate) => {
            progress.first_start.get_or_insert(candidate.work.start);
            entry.record.taken_back = false;
            events.push(EventKind::Accepted { attempt, summary: candidate.summary.clone() });
            if candidate.unchecked && candidate.unchanged.is_none() {
                events.push(EventKind::Notice { message: UNCHECKED.into() });
            }
            pull_request::note_answers(progress, &candidate);
            progress.candidate = Some(candidate);
            progress.rework = None;
            entry.record.reason = None;
            Next::Deliver
        }
        Err(Setback::Rejected(feedback)) => reject(entry, feedback, resume, retries, events),
        Err(Setback::Fatal(feedback)) => reject(entry, feedback, None, retries, events),
        Err(Setback::Postponed(cause)) if for_merge && !progress.is_for_pull_request() => {
            let bounce = progress.rework.as_ref().and_then(|rework| rework.feedback.last());
            let objection = bounce.map(|feedback| feedback.reason.clone());
            progress.merge_attempts_used -= 1;
            stuck(entry, Reason::NoAgentForRepair { objection, cause: Box::new(cause) })
        }
        Err(Setback::Postponed(reason)) => {
            entry.set(Status::Pending, Some(reason));
            Next::Postpone
        }
        Err(Setback::Paused(reason)) => {
            if let Some(from) = resume {
                rework(progress, None, from);
            }
            progress.stall.afresh = false;
            release(entry, Status::Pending, Some(reason))
        }
        Err(Setback::Interrupted) => release(entry, Status::Pending, None),
    };
    let (status, progress) = (entry.record.status, &mut entry.record.progress);
    let is_kept = status == Status::Pending
        && (progress.needs_only_judging()
            || progress.unjudged().is_some()
            || progress.open_contest().is_some());
    let made_for = progress.made_for.take();
    progress.made_for = is_kept.then(|| made_for.unwrap_or_else(|| entry.task.fingerprint("")));
    progress.failed_with = judged.filter(|_| status == Status::Failed);
    next
}

/// Notes what the attempt heard and asked. A result does not pass while a message is unheard.
fn settle_talk(progress: &mut Progress, pass: &mut Pass, events: &mut Vec<EventKind>) {
    let Talk { heard, question } =
        pass.talk.take().unwrap_or(Talk { heard: progress.heard, question: None });
    progress.heard = heard;
    match &mut pass.result {
        Ok(result) if progress.told.len() > heard => {
            pass.resume = Some(Resume::Tree(result.work.clone()));
            pass.result = Err(Setback::Paused(Reason::UnheardMessage));
        }
        Err(Setback::Paused(reason)) => {
            progress.question = question.clone();
            if let Some(question) = question {
                *reason = Reason::Question { question: question.clone() };
                events.push(EventKind::Asked { question });
            }
        }
        _ => {}
    }
}

fn reject(
    entry: &mut Entry,
    feedback: Feedback,
    resume: Option<Resume>,
    retries: u64,
    events: &mut Vec<EventKind>,
) -> Next {
    let is_update = entry.record.is_being_updated();
    let progress = &mut entry.record.progress;
    let for_merge = progress.is_being_repaired();
    let feedback = Feedback { attempt: entry.record.attempts, ..feedback };
    events.push(EventKind::Rejected(feedback.clone()));
    let is_revision = for_merge && progress.is_for_pull_request();
    // An agent must not undo what people have pushed, and a command cannot mend anything.
    let is_peoples = feedback.step == Step::Screen && is_update;
    let resume = resume.filter(|_| !(is_revision && (is_peoples || entry.task.run.is_some())));
    let (used, allowed) = match for_merge {
        true if is_revision => (&mut progress.merge_attempts_used, retries),
        true => (&mut progress.merge_attempts_used, MERGE_ATTEMPTS.into()),
        false => (&mut progress.retries_used, retries),
    };
    // `prove` objects only if the result is to go back; otherwise it holds it.
    match resume.filter(|_| u64::from(*used) < allowed || feedback.step == Step::Prove) {
        Some(from) => {
            *used += 1;
            rework(progress, Some(feedback), from);
            Next::Attempt
        }
        None if is_revision => {
            stuck(entry, Reason::RevisionFailed { cause: Box::new(Reason::rejected(feedback)) })
        }
        None if for_merge => stuck(entry, Reason::rejected(feedback)),
        None => release(entry, Status::Failed, Some(Reason::rejected(feedback))),
    }
}

pub(super) fn after_delivery(
    entry: &mut Entry,
    delivered: Delivered,
    events: &mut Vec<EventKind>,
) -> Next {
    let (attempt, progress) = (entry.record.present_attempt(), &mut entry.record.progress);
    match delivered {
        Delivered::Arrived(arrival) => arrive(entry, arrival, events),
        Delivered::Queued(_) => {
            let base = match &progress.target {
                Some(Target::Branch(base)) => base.clone(),
                _ => String::new(),
            };
            entry.record.reason = Some(Reason::InMergeQueue { base });
            Next::Queue
        }
        Delivered::Waits(reason) => {
            progress.end_approval();
            release(entry, Status::PendingMerge, reason)
        }
        Delivered::Stuck(reason) => stuck(entry, reason),
        Delivered::Cleared => {
            let reason = pull_request::clear(progress);
            release(entry, Status::PendingMerge, Some(reason))
        }
        Delivered::Revised(revise) => {
            let Revise { revision, feedback, from } = *revise;
            let feedback = feedback.map(|feedback| Feedback { attempt, ..feedback });
            events.extend(feedback.clone().map(EventKind::Rejected));
            progress.merge_attempts_used += u32::from(feedback.is_some());
            progress.revision = Some(Box::new(revision));
            rework(progress, feedback, from);
            entry.record.reason = None;
            Next::Attempt
        }
        Delivered::Closed(reason) => {
            progress.end_approval();
            release(entry, Status::Cancelled, Some(reason))
        }
        Delivered::Interrupted => release(entry, Status::Pending, None),
        Delivered::Outdated(reason) => {
            progress.start_afresh(&entry.task);
            release(entry, Status::Pending, Some(reason))
        }
        Delivered::Bounced(feedback, commit) => {
            let feedback = Feedback { attempt, ..feedback };
            events.push(EventKind::Rejected(feedback.clone()));
            // A conflict in a file at which it had no turn is others' doing.
            let was_overtaken =
                std::mem::take(&mut progress.has_lost_turn) && !feedback.conflicts.is_empty();
            let known = progress.contested.len();
            for file in &feedback.conflicts {
                progress
                    .contested
                    .extend((!progress.contested.contains(file)).then(|| file.clone()));
            }
            if progress.contested.len() == known && !was_overtaken
                || progress.merge_attempts_used == 0
            {
                if progress.merge_attempts_used >= MERGE_ATTEMPTS {
                    return stuck(entry, Reason::rejected(feedback));
                }
                progress.merge_attempts_used += 1;
            }
            progress.first_start =
                progress.first_start.or(progress.candidate.as_ref().map(|last| last.work.start));
            if !progress.automatic && !progress.approval.is_some_and(|it| it.accept_repairs) {
                progress.end_approval();
                progress.redone = Some(feedback.reason.clone());
            }
            rework(progress, Some(feedback), Resume::Merge(commit));
            entry.record.reason = None;
            Next::Attempt
        }
    }
}

/// Makes a task done.
pub(super) fn arrive(entry: &mut Entry, arrival: Arrival, events: &mut Vec<EventKind>) -> Next {
    let progress = &mut entry.record.progress;
    progress.end_approval();
    progress.rework = None;
    progress.rejections.clear();
    (progress.contested, progress.has_lost_turn) = (Vec::new(), false);
    let mut reason = None;
    let entrants = progress.contest.iter_mut().flat_map(|contest| &mut contest.entrants);
    for entrant in entrants {
        let Progress { identity, candidate, .. } = std::mem::take(&mut entrant.progress);
        let brief = |it: Box<Candidate>| Box::new(Candidate { gates: Vec::new(), ..*it });
        entrant.progress =
            Progress { identity, candidate: candidate.map(brief), ..Progress::default() };
    }
    if let Some(result) = &mut progress.candidate {
        result.gates.clear();
        result.summary.clear();
        result.setup = None;
        result.unchanged.take_if(|_| !matches!(arrival, Arrival::Unchanged { .. }));
        reason = result.unchanged.as_ref().map(|it| it.reason.clone());
    }
    match arrival {
        Arrival::Applied => {}
        Arrival::Landed { branch, commit, checked_as } => {
            let checked_as = checked_as.map(|later| later.to_string());
            events.push(EventKind::Merged { branch, commit: commit.to_string(), checked_as })
        }
        Arrival::Unchanged { branch } => {
            events.extend(reason.clone().map(|reason| EventKind::Unchanged { branch, reason }))
        }
    }
    entry.record.done_as = entry.task.path().map(|_| entry.task.fingerprint(""));
    release(entry, Status::Done, reason.map(|answer| Reason::Unchanged { answer }))
}

pub(super) fn rework(progress: &mut Progress, latest: Option<Feedback>, from: Resume) {
    let mut feedback = progress.rework.take().map(|earlier| earlier.feedback).unwrap_or_default();
    feedback.extend(latest);
    feedback.drain(..feedback.len().saturating_sub(FEEDBACK_KEPT));
    progress.rework = Some(Box::new(Rework { feedback, from }));
}

/// The last result that passed stays on its branch, for a person to resolve.
fn stuck(entry: &mut Entry, reason: Reason) -> Next {
    entry.record.progress.rework = None;
    entry.record.progress.end_approval();
    release(entry, Status::MergeFailed, Some(reason))
}

pub(super) fn release(entry: &mut Entry, status: Status, reason: Option<Reason>) -> Next {
    entry.set(status, reason);
    Next::Release
}
