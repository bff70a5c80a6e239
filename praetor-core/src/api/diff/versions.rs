//! The versions that a task's work has had: each attempt, the result, and what landed.

use praetor_graph::Key;

use super::{DiffKind, LastReview};
use crate::base::{Error, Result, text};
use crate::board::Board;
use crate::delivery::{self, Context};
use crate::git::TASK_TRAILER;
use crate::model::{Entry, Event, EventKind, Feedback, Id, Status, Step, Target};

/// How much of a branch's history is searched for the way in which a result came in.
const MOST_COMMITS: usize = 10_000;

/// A change: what `commit` has that `start` lacks.
#[derive(Clone, Copy)]
pub(super) struct Version {
    pub(super) start: Id,
    pub(super) commit: Id,
    pub(super) attempt: Option<u32>,
}

pub(crate) struct LatestResult {
    pub(crate) start: Id,
    pub(crate) commit: Id,
    pub(crate) branch: Option<String>,
}

pub(crate) fn waits(entry: &Entry) -> bool {
    matches!(entry.record.status, Status::PendingMerge | Status::MergeFailed)
        || entry.record.is_queued()
}

/// The tip of the task's branch if a result waits there, else its last import.
pub(crate) fn latest_result(cx: &Context, board: &Board<'_>, key: Key) -> Result<LatestResult> {
    Versions::of(cx, board, key)?.result()
}

/// The number of the attempt that made the task's result, or else of its latest.
pub(crate) fn attempt_of(cx: &Context, board: &Board<'_>, key: Key) -> Result<u32> {
    Ok(Versions::of(cx, board, key)?.result_attempt())
}

/// Each attempt's number with a commit that keeps its work, newest first.
fn imports(events: &[Event]) -> impl Iterator<Item = (u32, Id)> {
    events.iter().rev().filter_map(|event| match &event.kind {
        EventKind::Imported { attempt, commit, .. } => Some((*attempt, commit.parse().ok()?)),
        _ => None,
    })
}

/// The commit that keeps what an attempt left.
pub(crate) fn left_by(events: &[Event], attempt: u32) -> Option<Id> {
    imports(events).find(|(number, _)| *number == attempt).map(|(_, commit)| commit)
}

/// One task's versions.
pub(super) struct Versions<'a> {
    cx: &'a Context,
    board: &'a Board<'a>,
    entry: &'a Entry,
    events: Vec<Event>,
}

impl<'a> Versions<'a> {
    pub(super) fn of(cx: &'a Context, board: &'a Board<'a>, key: Key) -> Result<Self> {
        let entry = board.entry(key);
        let events = cx.store().events(board.source.name(), entry.task.id.as_str())?;
        Ok(Self { cx, board, entry, events })
    }

    pub(super) fn has_any(&self) -> bool {
        let has = |commit| self.kept(commit, None).is_some();
        waits(self.entry)
            || self.merged().is_some_and(|(_, _, commit)| has(commit))
            || imports(&self.events).next().is_some_and(|(_, commit)| has(commit))
    }

    /// What landed, or else the result, or else the latest attempt.
    pub(super) fn latest(&self, notes: &mut Vec<String>) -> Result<(DiffKind, Version)> {
        let (id, attempt) = (&self.entry.task.id, Some(self.result_attempt()).filter(|it| *it > 0));
        if let Some((_, base, commit)) = self.merged() {
            match self.landed(base, commit, notes)? {
                Some((start, commit)) => {
                    return Ok((DiffKind::Landed, Version { start, commit, attempt }));
                }
                None => notes.push(format!(
                    "{id} landed as {commit:.10}, which git no longer has, so this is its result before the merge."
                )),
            }
        }
        let is_done = self.entry.record.status == Status::Done;
        let delivered = self.entry.record.progress.candidate.as_ref().filter(|_| is_done);
        if let Some(version) = delivered.and_then(|result| self.kept(result.kept, attempt)) {
            return Ok((DiffKind::Result, version));
        }
        let LatestResult { start, commit, .. } = self.result()?;
        Ok(match waits(self.entry) || is_done {
            true => (DiffKind::Result, Version { start, commit, attempt }),
            false => {
                let attempt = self.last_import().map(|(number, _)| number);
                (DiffKind::Attempt, Version { start, commit, attempt })
            }
        })
    }

    pub(super) fn attempt(&self, number: u32) -> Result<Version> {
        let id = &self.entry.task.id;
        let Some(commit) = left_by(&self.events, number) else {
            let mut known: Vec<_> = imports(&self.events).map(|(number, _)| number).collect();
            known.sort_unstable();
            known.dedup();
            let hint = match known.is_empty() {
                true => "none has left any yet".into(),
                false => format!("these have: {}", text::enumerate(known)),
            };
            let message = format!("task `{id}` has no attempt {number} that left work");
            return Err(Error::invalid(message).with_hint(hint));
        };
        self.kept(commit, Some(number)).ok_or_else(|| {
            Error::invalid(format!("the work of attempt {number} at `{id}` is gone"))
                .with_hint("git collects it once `praetor gc` has let go of it")
        })
    }

    /// The latest version other than `now` that a person has read or rejected since the task last landed.
    pub(super) fn last_review(&self, now: Version) -> Option<(Version, LastReview)> {
        let objects = self.cx.repo().ok()?.objects().ok()?;
        let is_earlier = |then: &Version| {
            let Ok(tree) = objects.tree_of(then.commit) else { return false };
            // People may have added commits to a waiting result.
            let is_mended = waits(self.entry) && objects.tree_of(now.commit).ok() != Some(tree);
            objects.has_commit(then.start) && (then.attempt != now.attempt || is_mended)
        };
        let (version, event, rejection) = self.reviews().find(|(then, ..)| is_earlier(then))?;
        let review = LastReview {
            attempt: version.attempt.unwrap_or_default(),
            commit: version.commit.into(),
            time: format!("{:.3}", jiff::Timestamp::try_from(event.time).ok()?),
            rejected: rejection.is_some(),
            text: rejection.map(|it| it.reason.clone()).unwrap_or_default(),
            comments: rejection.map(|it| it.comments.clone()).unwrap_or_default(),
        };
        Some((version, review))
    }

    pub(super) fn was_last_read(&self, now: Version) -> bool {
        let last = self.reviews().next().map(|(then, ..)| (then.attempt, then.commit));
        last == Some((now.attempt, now.commit))
    }

    /// Its place in the event log, if the task has landed.
    pub(super) fn landed_at(&self) -> Option<u64> {
        self.merged().map(|(seq, ..)| seq)
    }

    /// Each reading and rejection since the task was last done, newest first.
    fn reviews(&self) -> impl Iterator<Item = (Version, &Event, Option<&Feedback>)> {
        let read = |event: &Event| match &event.kind {
            EventKind::Read { attempt, start, commit } => Some(Version {
                start: start.parse().ok()?,
                commit: commit.parse().ok()?,
                attempt: Some(*attempt),
            }),
            _ => None,
        };
        let open = self.events.iter().enumerate().rev().take_while(|(_, event)| {
            !matches!(event.kind, EventKind::Status { to: Status::Done, .. })
        });
        open.filter_map(move |(at, event)| match &event.kind {
            EventKind::Rejected(why) if why.step == Step::Person => {
                // The first release stored no reading with a rejection.
                let before = self.events[..at].last().and_then(read);
                Some((before.or_else(|| self.attempt(why.attempt).ok())?, event, Some(why)))
            }
            _ => Some((read(event)?, event, None)),
        })
    }

    /// The change of a commit from its first parent, if git still has it.
    fn kept(&self, commit: Id, attempt: Option<u32>) -> Option<Version> {
        let start = self.cx.repo().ok()?.objects().ok()?.parent_of(commit)?;
        Some(Version { start, commit, attempt })
    }

    /// Candidates that lost may have been imported later than the chosen one.
    fn last_import(&self) -> Option<(u32, Id)> {
        let present = self.entry.record.present_attempt();
        let own = imports(&self.events).find(|(number, _)| *number == present);
        own.or_else(|| imports(&self.events).next())
    }

    fn result_attempt(&self) -> u32 {
        let kept = self.entry.record.progress.candidate.as_ref().map(|result| result.kept);
        let found = imports(&self.events).find(|(_, commit)| Some(*commit) == kept);
        found.map_or(self.entry.record.present_attempt(), |(number, _)| number)
    }

    fn result(&self) -> Result<LatestResult> {
        let Self { cx, board, entry, .. } = *self;
        let (repo, candidate) = (cx.repo()?, entry.record.progress.candidate.as_deref());
        if waits(entry)
            && let Some(branch) = delivery::branch_of(cx, board.source, entry)?
        {
            let base = entry.record.progress.target.as_ref().and_then(|target| target.branch());
            let base = base.map_or_else(|| cx.base(), |base| Ok(base.into()))?;
            let start = delivery::fork(repo, &base, candidate, branch.tip)?.unwrap_or(branch.tip);
            return Ok(LatestResult { start, commit: branch.tip, branch: Some(branch.name) });
        }
        // A later attempt that failed is not what a merge would deliver.
        let objects = repo.objects()?;
        if let Some(result) = candidate.filter(|it| waits(entry) && objects.has_commit(it.commit()))
        {
            let (start, commit) = (result.work.start, result.commit());
            return Ok(LatestResult { start, commit, branch: None });
        }
        let last = self.last_import().and_then(|(_, commit)| self.kept(commit, None));
        let Some(Version { start, commit, .. }) = last else {
            return Err(Error::invalid(format!("task `{}` has no result", entry.task.id))
                .with_hint("it has not run, or `praetor gc` has removed what it left"));
        };
        Ok(LatestResult { start, commit, branch: None })
    }

    /// The number of the event by which the task is done, its branch and its commit.
    fn merged(&self) -> Option<(u64, &str, Id)> {
        let is_done = self.entry.record.status == Status::Done;
        let mut latest =
            self.events.iter().rev().take_while(|event| {
                is_done && !matches!(event.kind, EventKind::AttemptStarted { .. })
            });
        latest.find_map(|event| match &event.kind {
            EventKind::Merged { branch, commit, .. } => {
                Some((event.seq, branch.as_str(), commit.parse().ok()?))
            }
            _ => None,
        })
    }

    /// The base branch before and after it gained the task, which is known to be there by `commit`.
    fn landed(&self, base: &str, commit: Id, notes: &mut Vec<String>) -> Result<Option<(Id, Id)>> {
        let (repo, progress) = (self.cx.repo()?, &self.entry.record.progress);
        let (objects, id) = (repo.objects()?, &self.entry.task.id);
        let Some(parent) = objects.parent_of(commit) else { return Ok(None) };
        let landing = self.cx.store().landing(commit)?;
        let is_queues = landing.as_ref().is_some_and(|it| it.from != it.merge);
        let result = progress.candidate.as_deref();
        let Some(result) = result.filter(|it| !is_queues && objects.has_commit(it.work.start))
        else {
            return Ok(Some((parent, commit)));
        };
        let is_own = matches!(progress.target, Some(Target::Branch(_)))
            && landing.is_none()
            && objects.has_commit(result.commit())
            && objects.contains(commit, result.commit())?;
        let (before, after) = if is_own {
            // A person has merged the task's own branch, and may have settled conflicts in that merge.
            let git = repo.require_git()?;
            let has_it = |it: &Id| objects.contains(*it, commit).unwrap_or(false);
            // A later fast-forward may have taken that merge off the line of first parents.
            let first_tip = git.former_tips(base).into_iter().take_while(has_it).last();
            let tip = first_tip.or(git.branch(base)?.map(|branch| branch.tip)).unwrap_or(commit);
            let merge = objects.line_since(commit, tip, MOST_COMMITS)?.into_iter().rfind(has_it);
            match merge.and_then(|it| Some((objects.parent_of(it)?, it))) {
                Some((first, merge)) if first != commit => (first, merge),
                _ => (delivery::fork(repo, base, Some(result), commit)?.unwrap_or(parent), commit),
            }
        } else {
            // A rebase has made a commit for each of the task's.
            let line = objects.line_since(result.work.start, commit, MOST_COMMITS)?;
            let is_tasks =
                |it: &Id| objects.trailer(*it, TASK_TRAILER).is_some_and(|of| of == id.as_str());
            let first = line.into_iter().rfind(is_tasks);
            (first.and_then(|it| objects.parent_of(it)).unwrap_or(parent), commit)
        };
        notes.push(format!(
            "{id} was merged outside praetor. This is all that {base} gained by {after:.10}."
        ));
        Ok(Some((before, after)))
    }
}
