//! Begins a further result for a pull request. It always goes on top of the pull request's head.

use std::path::PathBuf;

use crate::base::{Result, text};
use crate::config::keys;
use crate::delivery::{Job, conflict_hints};
use crate::git::Merged;
use crate::model::{
    Candidate, Delivered, Evidence, Feedback, Id, Reason, Resume, Revise, Revision, Step, Work,
};
use crate::steps::Keeper;

/// Moves the change in `head`, which rests on `below`, to `onto`, and has the outcome checked.
/// People know `onto` as `side`.
pub(super) fn update(
    job: &Job<'_>,
    result: &Candidate,
    (head, below): (Id, Id),
    (onto, side): (Id, &str),
) -> Result<Delivered> {
    let message = format!("Merge branch '{}' into task {}\n", job.branch_name(), job.task.id);
    let merged = moved(job, head, below, onto)?;
    begin(job, result, (onto, Some(head), merged), message, side)
}

/// Makes the result's own change anew on `onto`, without the history that it had.
pub(super) fn rebase(
    job: &Job<'_>,
    result: &Candidate,
    (onto, side): (Id, &str),
) -> Result<Delivered> {
    let merged = moved(job, result.commit(), result.work.start, onto)?;
    begin(job, result, (onto, None, merged), String::new(), side)
}

/// The conflict that [`rebase`] would meet, in words.
pub(super) fn conflict(
    job: &Job<'_>,
    result: &Candidate,
    (onto, side): (Id, &str),
) -> Result<Option<String>> {
    let Merged { conflicts, .. } = moved(job, result.commit(), result.work.start, onto)?;
    Ok((!conflicts.is_empty()).then(|| conflict_with(side, &conflicts)))
}

fn conflict_with(side: &str, files: &[PathBuf]) -> String {
    format!("it conflicts with {side} in {}", text::enumerate(files.iter().map(|it| it.display())))
}

/// Makes one commit in place of those up to `head` that have yet to be pushed. They rest on `below`.
pub(super) fn flatten(job: &Job<'_>, result: &Candidate, head: Id, below: Id) -> Result<Delivered> {
    let objects = job.cx.repo()?.objects()?;
    let merged = Merged { tree: objects.tree_of(head)?, conflicts: Vec::new() };
    let pushed = job.record.progress.pull.as_ref().and_then(|pull| pull.head);
    begin(job, result, (below, pushed, merged), objects.message(result.commit()), job.branch_name())
}

/// Takes in `tip`, which people have pushed and which rests on `below`. A result that has yet to be
/// pushed goes on top of it. `pushed` is the last one that was.
pub(super) fn take_in(
    job: &Job<'_>,
    result: &Candidate,
    pushed: Id,
    (tip, below): (Id, Id),
) -> Result<Delivered> {
    let (repo, objects, own) = (job.cx.repo()?, job.cx.repo()?.objects()?, result.commit());
    let merged = if own == pushed || objects.contains(tip, own)? {
        Merged { tree: objects.tree_of(tip)?, conflicts: Vec::new() }
    } else if objects.contains(tip, pushed)? {
        repo.merge_commits(tip, own)?
    } else {
        moved(job, own, pushed, tip)?
    };
    let start = match own == pushed {
        true => below,
        false => super::foundation::join(job, [below, result.work.start])?.commit,
    };
    begin(
        job,
        result,
        (start, Some(tip), merged),
        objects.message(own),
        "the commits that people added",
    )
}

/// Gives the result back to its agent with `feedback` on the `objections` with these ids.
pub(super) fn mend(
    job: &Job<'_>,
    result: &Candidate,
    feedback: Feedback,
    objections: Vec<String>,
) -> Delivered {
    let work =
        Work { resolves: Some(result.commit()), ..Work::new(result.work.start, result.work.tree) };
    let revision = Revision { attempts: job.record.attempts, objections, ..Revision::default() };
    Delivered::Revised(Box::new(Revise {
        revision,
        feedback: Some(feedback),
        from: Resume::Tree(work),
    }))
}

/// Why nothing more goes back to the task's agent, if that is so.
pub(super) fn without_agent(job: &Job<'_>, objection: &str) -> Option<Reason> {
    match job.task.run {
        Some(_) => Some(Reason::NeedsPerson { objection: objection.into() }),
        None => without_rounds(job, objection),
    }
}

fn without_rounds(job: &Job<'_>, objection: &str) -> Option<Reason> {
    let rounds = job.settings.count(&keys::PULL_REQUEST_ROUNDS);
    (u64::from(job.record.progress.merge_attempts_used) >= rounds)
        .then(|| Reason::RoundsUsed { objection: objection.into(), rounds })
}

fn moved(job: &Job<'_>, commit: Id, from: Id, onto: Id) -> Result<Merged> {
    let (repo, objects) = (job.cx.repo()?, job.cx.repo()?.objects()?);
    repo.fetch_missing(onto)?;
    repo.merge(objects.tree_of(from)?, objects.tree_of(onto)?, objects.tree_of(commit)?)
}

/// `other` is what people call the side that it may conflict with.
fn begin(
    job: &Job<'_>,
    result: &Candidate,
    (start, resolves, merged): (Id, Option<Id>, Merged),
    message: String,
    other: &str,
) -> Result<Delivered> {
    let objects = job.cx.repo()?.objects()?;
    let revision = Revision { attempts: job.record.attempts, message, objections: Vec::new() };
    let revise =
        |feedback, from| Ok(Delivered::Revised(Box::new(Revise { revision, feedback, from })));
    let work = Work { start, tree: merged.tree, resolves, conflicts: merged.conflicts.clone() };
    if merged.conflicts.is_empty() {
        let kept = job.cx.keeper().keep(&job.attempt_id(), start, work.tree)?;
        let mut evidence = Evidence { tree: work.tree, kept, ..Evidence::of(result) };
        // The base may have come to hold the same change, which is no agent's failure to work.
        if objects.tree_of(start)? == work.tree {
            evidence.answer = "RESULT: PASS".into();
        }
        return revise(None, Resume::Check(job.unjudged(work, evidence)));
    }
    let conflicts: Vec<_> =
        merged.conflicts.iter().map(|it: &PathBuf| it.display().to_string()).collect();
    let objection = conflict_with(other, &merged.conflicts);
    if let Some(reason) = without_rounds(job, &objection) {
        return Ok(Delivered::Stuck(reason));
    }
    let feedback = Feedback { conflicts, ..Feedback::new(Step::Merge, &objection) };
    if job.task.run.is_none() {
        let hints = conflict_hints(&objects, &merged);
        return revise(Some(Feedback { hints, ..feedback }), Resume::Tree(work));
    }
    // A command starts afresh on the new base, which would drop what a person added.
    let is_own = resolves.is_none_or(|head| head == result.commit());
    if !is_own || job.record.progress.was_added_to() {
        return Ok(Delivered::Stuck(Reason::WouldDropCommits { objection }));
    }
    revise(
        Some(feedback),
        Resume::Tree(Work { resolves, ..Work::new(start, objects.tree_of(start)?) }),
    )
}
