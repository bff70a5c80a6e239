//! Which of a task's candidates goes on, and which becomes its result. These rules do no I/O.

use std::sync::Arc;

use super::outcome::{self, Next, Pass};
use crate::model::{
    Candidate, ChangeSize, Contest, Decision, Entrant, EntrantStage as Stage, Entry, EventKind,
    Progress, Reason, Record, Resume, Status, Why,
};

/// Opens a contest, if the task asks for one and has no work yet. Returns whether it did.
pub(super) fn open(entry: &mut Entry, takes_first: bool, flags: Vec<(String, String)>) -> bool {
    let (task, progress) = (&entry.task, &mut entry.record.progress);
    let is_new =
        progress.contest.is_none() && progress.candidate.is_none() && progress.rework.is_none();
    let Some(candidates) = task.candidates.as_ref().filter(|_| is_new) else { return false };
    progress.contest = Some(Box::new(Contest { flags, ..Contest::new(candidates, takes_first) }));
    progress.made_for = Some(task.fingerprint(""));
    true
}

/// A new claim finds no step in flight, and comes only once the task's obstacle seems gone.
pub(super) fn resume(progress: &mut Progress) {
    for entrant in progress.contest.iter_mut().flat_map(|contest| &mut contest.entrants) {
        entrant.is_running = false;
        if entrant.stage == Stage::Obstructed {
            entrant.stage = Stage::Open;
        }
    }
}

fn entrants(progress: &Progress) -> impl Iterator<Item = &Entrant> + Clone {
    progress.open_contest().into_iter().flat_map(|contest| &contest.entrants)
}

fn has_heard_all(entrant: &Entrant, progress: &Progress) -> bool {
    entrant.progress.heard >= progress.told.len()
}

/// The entrants that can be chosen. A result does not pass while a message is unheard.
pub(super) fn passed(progress: &Progress) -> impl Iterator<Item = &Entrant> {
    entrants(progress).filter(|it| it.stage == Stage::Passed && has_heard_all(it, progress))
}

fn has_change(entrant: &Entrant) -> bool {
    entrant.progress.candidate.as_ref().is_some_and(|result| result.unchanged.is_none())
}

/// Whether one has passed that the others need not be waited for. No change at all is no such pass:
/// it would be the quickest and the smallest, and a weak check would let it win.
pub(super) fn has_pass(progress: &Progress) -> bool {
    passed(progress).any(has_change)
}

/// Whether `pick = "first"` has its result, so that all others are to stop.
pub(super) fn has_first(progress: &Progress) -> bool {
    progress.open_contest().is_some_and(|it| it.takes_first) && has_pass(progress)
}

fn question<'e>(entrant: &'e Entrant, progress: &Progress) -> Option<&'e str> {
    entrant.progress.question.as_deref().filter(|_| has_heard_all(entrant, progress))
}

/// The entrants that could take a session now, those with the fewest attempts first. One that was
/// turned down gets a further attempt only while none has passed, and once the others had as many.
pub(super) fn startable(progress: &Progress) -> Vec<&Entrant> {
    let running = entrants(progress).filter(|it| it.is_running);
    let round = running.map(|it| it.progress.retries_used).min().unwrap_or(u32::MAX);
    let has_pass = has_pass(progress);
    let idle = entrants(progress).filter(|it| !it.is_running && !has_first(progress));
    let mut due = Vec::from_iter(idle.filter(|it| match it.stage {
        Stage::Open => question(it, progress).is_none(),
        Stage::Passed => !has_heard_all(it, progress),
        Stage::Rejected => !has_pass && it.progress.retries_used <= round,
        Stage::Obstructed | Stage::Failed | Stage::Stopped => false,
    }));
    due.sort_by_key(|it| it.progress.retries_used);
    due
}

/// The record that an entrant's next step sees.
pub(super) fn record_of(record: &Record, entrant: &Entrant) -> Record {
    let mut own = record.of_entrant(entrant);
    own.progress.question = None;
    if let Some(unheard) = own.progress.candidate.take() {
        outcome::rework(&mut own.progress, None, Resume::Tree(unheard.work));
    }
    own
}

/// Marks an entrant as running, with a new attempt by `agent` unless its work is only judged.
/// Returns the number of that attempt.
pub(super) fn start(record: &mut Record, number: u32, agent: &str) -> Option<u32> {
    let own = record_of(record, record.progress.open_contest()?.entrant(number)?).progress;
    let entrant = record.progress.contest.as_mut()?.entrant_mut(number)?;
    (entrant.stage, entrant.is_running, entrant.reason) = (Stage::Open, true, None);
    entrant.progress = own.own_part();
    if entrant.progress.needs_only_judging() {
        return None;
    }
    record.attempts += 1;
    (entrant.attempt, entrant.author) = (record.attempts, Some(agent.into()));
    Some(record.attempts)
}

/// Applies a rule for a whole task to the entrant that runs this attempt. Returns `None` if there is
/// none, as after a reset.
pub(super) fn change<T>(
    entry: &mut Entry,
    attempt: u32,
    rule: impl FnOnce(&mut Entry) -> T,
) -> Option<(T, Option<Reason>, &mut Entrant)> {
    let is_it = |it: &Entrant| it.is_running && it.attempt == attempt;
    let record = entry.record.of_entrant(entrants(&entry.record.progress).find(|it| is_it(it))?);
    let mut own =
        Entry { task: Arc::clone(&entry.task), record, outdated: false, unreadable: None };
    let (value, progress) = (rule(&mut own), &mut entry.record.progress);
    // The task starts again if a parent gives up a result that any of its candidates rests on.
    for parent in &own.record.progress.stacked_on {
        progress.stacked_on.extend((!progress.stacked_on.contains(parent)).then(|| parent.clone()));
    }
    let entrant = progress.contest.as_mut()?.entrants.iter_mut().find(|it| is_it(it))?;
    entrant.progress = own.record.progress.own_part();
    Some((value, own.record.reason, entrant))
}

/// Ends an entrant's attempt, by the `rule` that ends a task's.
pub(super) fn after_attempt(
    entry: &mut Entry,
    (attempt, size): (u32, Option<ChangeSize>),
    events: &mut Vec<EventKind>,
    rule: impl FnOnce(&mut Entry, &mut Vec<EventKind>) -> Next,
) {
    let ended = change(entry, attempt, |own| {
        own.set(Status::Running, None);
        (rule(own, events), own.record.status, own.record.obstacle().is_some())
    });
    let Some(((next, status, is_obstructed), reason, entrant)) = ended else { return };
    let Progress { rework, candidate, .. } = &entrant.progress;
    let objection = rework.as_ref().and_then(|it| it.feedback.last().cloned());
    (entrant.stage, entrant.reason) = match next {
        Next::Deliver | Next::Queue => (Stage::Passed, None),
        Next::Attempt => (Stage::Rejected, objection.map(Reason::rejected)),
        Next::Release if status == Status::Failed => (Stage::Failed, reason),
        Next::Release if !is_obstructed => (Stage::Open, reason),
        Next::Release | Next::Postpone => (Stage::Obstructed, reason),
    };
    entrant.author = candidate.as_ref().map(|it| it.agent.clone()).or(entrant.author.take());
    (entrant.is_running, entrant.size) = (false, size.or(entrant.size));
    let (number, passed) = (entrant.number(), entrant.stage == Stage::Passed);
    let can_be_first = passed && has_change(entrant);
    if let Some(contest) = entry.record.progress.contest.as_mut().filter(|_| can_be_first) {
        contest.first.get_or_insert(number);
    }
    // These are for the task to say, once it knows its result or that it has none.
    events.retain(|it| {
        !matches!(
            it,
            EventKind::Accepted { .. } | EventKind::Asked { .. } | EventKind::Notice { .. }
        )
    });
    events.push(EventKind::CandidateEnded { passed });
}

/// Makes a task's failed candidates ready to be judged again. Returns whether any has kept work.
pub(crate) fn judge_again(progress: &mut Progress) -> bool {
    if progress.open_contest().is_none() {
        return false;
    }
    for entrant in progress.contest.iter_mut().flat_map(|contest| &mut contest.entrants) {
        if let Some(kept) = entrant.progress.failed_with.take() {
            outcome::rework(&mut entrant.progress, None, Resume::Check(kept));
            (entrant.stage, entrant.reason) = (Stage::Open, None);
        }
    }
    entrants(progress).any(|it| it.progress.needs_only_judging())
}

/// Those among which the choice is made, each with its result, the smallest change first. An empty
/// one counts only once no other can pass, a held one only if all are held, and of several alike the first.
pub(super) fn finalists(progress: &Progress) -> Vec<(u32, &Candidate)> {
    let is_undecided = |it: &Entrant| matches!(it.stage, Stage::Open | Stage::Obstructed);
    let takes_empty = !has_pass(progress) && !entrants(progress).any(is_undecided);
    let eligible = passed(progress).filter(|it| takes_empty || has_change(it));
    let mut all = Vec::from_iter(eligible.filter_map(|it| {
        Some((it.size.unwrap_or_default(), it.number(), it.progress.candidate.as_deref()?))
    }));
    let first = progress.open_contest().filter(|it| it.takes_first).and_then(|it| it.first);
    if all.iter().any(|(_, number, _)| Some(*number) == first) {
        all.retain(|(_, number, _)| Some(*number) == first);
    } else if all.iter().any(|(.., result)| result.held.is_empty()) {
        all.retain(|(.., result)| result.held.is_empty());
    }
    all.sort_by_key(|(size, ..)| (size.added + size.removed, size.files));
    let mut trees = std::collections::HashSet::new();
    all.retain(|(.., result)| trees.insert(result.work.tree));
    all.into_iter().map(|(_, number, result)| (number, result)).collect()
}

/// The choice that needs no reviewer, if any entrant has passed.
pub(super) fn plain_choice(progress: &Progress) -> Option<(u32, Why)> {
    let (finalists, contest) = (finalists(progress), progress.open_contest()?);
    let &(number, result) = finalists.first()?;
    let rivals = Vec::from_iter(passed(progress).filter(|it| it.number() != number));
    let is_alike = |it: &&Entrant| {
        it.progress.candidate.as_ref().map(|it| it.work.tree) == Some(result.work.tree)
    };
    let why = match finalists.len() {
        _ if contest.takes_first && contest.first == Some(number) => Why::First,
        2.. => Why::Smallest,
        _ if rivals.is_empty() => Why::OnlyPass,
        _ if rivals.iter().any(is_alike) => Why::Alike,
        _ if !rivals.iter().any(|it| has_change(it)) => Why::OnlyChange,
        _ => Why::OnlyUnheld,
    };
    Some((number, why))
}

/// What follows once no entrant is running. `has_reviewer` leaves a real choice to a further step.
pub(super) fn advance(entry: &mut Entry, has_reviewer: bool, events: &mut Vec<EventKind>) -> Next {
    let progress = &entry.record.progress;
    if !startable(progress).is_empty() || has_reviewer && finalists(progress).len() > 1 {
        return Next::Attempt;
    }
    conclude(entry, None, events)
}

/// Ends the contest without the entrants that have not passed by now, or else releases the task.
/// `verdict` is the reviewer's, which counts only if that entrant can still be chosen.
pub(super) fn conclude(
    entry: &mut Entry,
    verdict: Option<(u32, Why)>,
    events: &mut Vec<EventKind>,
) -> Next {
    let progress = &entry.record.progress;
    let verdict = verdict.filter(|(number, _)| passed(progress).any(|it| it.number() == *number));
    let Some((number, why)) = verdict.or_else(|| plain_choice(progress)) else {
        return release(entry, events);
    };
    let chosen = Vec::from_iter(passed(progress).map(Entrant::number));
    let others = entry.record.progress.contest.iter_mut().flat_map(|it| &mut it.entrants);
    for entrant in others.filter(|it| !chosen.contains(&it.number())) {
        entrant.stage = match entrant.stage {
            Stage::Rejected | Stage::Failed => Stage::Failed,
            Stage::Passed => {
                entrant.reason = Some(Reason::UnheardMessage);
                Stage::Stopped
            }
            _ => Stage::Stopped,
        };
    }
    adopt(&mut entry.record, number, why, events);
    match entry.record.progress.candidate.take() {
        Some(result) => outcome::after_attempt(entry, Pass::new(Ok(result), None), 0, None, events),
        None => outcome::release(entry, Status::Pending, None),
    }
}

/// Makes an entrant's progress the task's. No approval passes to it.
pub(super) fn adopt(record: &mut Record, number: u32, why: Why, events: &mut Vec<EventKind>) {
    let Some(mut contest) = record.progress.contest.clone() else { return };
    let Some(entrant) = contest.entrant(number) else { return };
    let (attempt, agent) = (entrant.attempt, entrant.author.clone().unwrap_or_default());
    events.push(EventKind::Chosen { number, attempt, agent, reason: why.to_string() });
    let progress = record.progress.of_entrant(entrant);
    contest.decision = Some(Decision { number, why, attempts: record.attempts });
    record.progress = Progress { contest: Some(contest), ..progress };
}

/// Lets go of a task none of whose entrants has passed, or can go on just now. It waits for what
/// they wait for, and fails only if all of them have.
pub(super) fn release(entry: &mut Entry, events: &mut Vec<EventKind>) -> Next {
    let progress = &entry.record.progress;
    let mut questions = Vec::new();
    for asked in entrants(progress).filter_map(|it| question(it, progress)) {
        questions.extend((!questions.contains(&asked)).then_some(asked));
    }
    let reason_of =
        |stage| entrants(progress).find(|it| it.stage == stage).and_then(|it| it.reason.clone());
    if !questions.is_empty() {
        let question = questions.join("\n\n");
        entry.record.progress.question = Some(question.clone());
        events.push(EventKind::Asked { question: question.clone() });
        outcome::release(entry, Status::Pending, Some(Reason::Question { question }))
    } else if let Some(reason) = reason_of(Stage::Obstructed) {
        entry.set(Status::Pending, Some(reason));
        if entry.record.obstacle().is_some() { Next::Release } else { Next::Postpone }
    } else if entrants(progress).all(|it| it.stage == Stage::Failed) {
        let (reason, count) = (reason_of(Stage::Failed), entrants(progress).count());
        events
            .push(EventKind::Notice { message: format!("none of its {count} candidates passed") });
        entry.record.progress.made_for = None;
        outcome::release(entry, Status::Failed, reason)
    } else {
        outcome::release(entry, Status::Pending, None)
    }
}
