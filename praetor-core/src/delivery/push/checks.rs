//! Checks the tree that results from bringing the remote's commits in, whoever did that.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Exchange;
use crate::base::{Error, Result, locked};
use crate::delivery::{Gates, Job};
use crate::model::{Check, Failure, Id, Landing, Record, Subject, Target, Task};

/// What these checks go by in place of a task's id, as in `praetor logs`.
const NAME: &str = "_remote";
/// How long a failure stands while neither side moves. Its cause may be outside the tree.
const PAUSE: Duration = Duration::from_secs(15 * 60);

pub(super) struct Failed {
    tree: Id,
    at: Instant,
    error: Error,
}

/// Returns the names of the checks that `tree`, which joins two commits, has passed.
pub(super) fn pass(
    exchange: &Exchange<'_>,
    (ours, theirs): (Id, Id),
    tree: Id,
) -> Result<Vec<String>> {
    let Exchange { cx, source, base, .. } = *exchange;
    let last_failure = &cx.pushes.failed_check;
    if let Some(failed) =
        locked(last_failure).as_ref().filter(|it| it.tree == tree && it.at.elapsed() < PAUSE)
    {
        return Err(failed.error.clone());
    }
    let (objects, upstream) = (cx.repo()?.objects()?, exchange.upstream());
    let (task, target) = (Arc::new(Task::new(NAME, "")?), Target::Branch(base.into()));
    let job = Job { is_silent: true, ..Job::new(cx, source, &task, &Record::default(), target) };
    let is_theirs = objects.tree_of(theirs)? == tree;
    let combined = match is_theirs {
        true => theirs,
        false => objects.keep_tree(tree, &[ours, theirs], &format!("Merge {upstream}\n"))?,
    };
    let mut gates = Gates::of(&job, combined, [])?;
    if let Some(error) = &gates.unreadable {
        return Err(Error::host(format!("with {upstream}, the gates cannot be read: {error}")));
    }
    gates.drop_superseded(cx, ours, combined);
    // Either side may have a gate that the other's changes have never met.
    let shared = objects.fork_point(ours, theirs)?.unwrap_or(ours);
    gates.narrow(cx, objects.tree_of(shared)?, tree)?;
    let mut checks: Vec<_> = gates.checks().filter(|gate| gate.required).collect();
    // As in the merge queue, nothing else would protect the tasks that have landed.
    if checks.is_empty() {
        for commit in objects.commits_since(theirs, ours)? {
            checks.extend(cx.store().landing(commit)?.as_ref().and_then(Landing::check));
        }
    }
    if checks.is_empty() {
        return Ok(Vec::new());
    }
    let (log, mut passed) = (job.log(true)?, Vec::new());
    // Each commit is its own start: people's commits may change what a gate runs.
    let failure_on = |check: &Check, start: Id, commit: Id| -> Result<Option<Failure>> {
        let subject = Subject::new(start, objects.tree_of(commit)?, commit);
        let outcome = job.check(subject, vec![check.clone()], gates.setup.clone(), &log)?;
        match job.is_cancelled() {
            true => Err(Error::host(format!("the checks of {upstream} were interrupted"))),
            false => Ok(outcome.failure),
        }
    };
    let failure_of = |check: &Check, commit: Id| failure_on(check, commit, commit);
    for check in job.with_reruns(checks)? {
        let failure = match failure_of(&check, combined)? {
            // A check of a change needs one: what the push adds to the remote, if anything.
            Some(failure) if failure.judges_change && is_theirs => continue,
            Some(failure) if failure.judges_change => {
                let change = objects.keep_tree(tree, &[theirs], &objects.message(ours))?;
                failure_on(&check, theirs, change)?
            }
            failure => failure,
        };
        let Some(Failure { feedback, judges_change, .. }) = failure else {
            passed.push(check.name);
            continue;
        };
        // A later task has outdated this `verify`.
        if !check.is_gate && failure_of(&check, ours)?.is_some() {
            continue;
        }
        let (reason, can_compare) = (feedback.reason, check.is_gate && !judges_change);
        let message = match can_compare && (is_theirs || failure_of(&check, theirs)?.is_some()) {
            true => format!("on {upstream} itself, {reason}"),
            false => format!("once {base} is merged with {upstream}, {reason}"),
        };
        let name = source.qualify(&task.id);
        let error = Error::host(message).with_hint(format!(
            "`praetor logs {name}` has the output; `git pull` and put that right, or wait until \
             {upstream} is; the work that has landed is kept"
        ));
        *locked(last_failure) = Some(Failed { tree, at: Instant::now(), error: error.clone() });
        return Err(error);
    }
    Ok(passed)
}
