//! Shows a result to a check in the way that it looks for it.
//!
//! A check written for CI compares commits, and one written as a commit hook looks at staged
//! changes. Each passes on nothing in the other's view, so what it asks of git decides.

use std::path::Path;

use super::sandbox::{CheckRunner, Halted, Outcome};
use super::{Check, Subject};
use crate::confine::End;
use crate::git::{Entry, Id};
use crate::settings::View;

/// A staged change that has nothing wrong with it.
const EMPTY_FILE: &str = "praetor-empty-file";

/// Runs a check in as many views as it needs, and returns the run that decides.
pub(super) fn run(
    runner: &mut CheckRunner<'_>,
    subject: Subject<'_>,
    check: &Check,
) -> Result<Outcome, Halted> {
    let base = runner.job.cx.repo()?.objects()?.tree_of(subject.start)?;
    let first = runner.run(subject, check, check.view.unwrap_or(View::Committed))?;
    let Some(asked) = first.asked.filter(|_| base != subject.tree) else { return Ok(first) };
    match check.view {
        Some(View::Staged) if first.passed() && asked.commits && !asked.uncommitted => {
            runner.run(subject, check, View::Committed)
        }
        None if asked.uncommitted => with_staged(runner, subject, check, first, base),
        _ => Ok(first),
    }
}

/// Goes on with a check that looked for uncommitted changes, and found none in the `committed` run.
fn with_staged(
    runner: &mut CheckRunner<'_>,
    subject: Subject<'_>,
    check: &Check,
    committed: Outcome,
    base: Id,
) -> Result<Outcome, Halted> {
    // A failure may only mean that nothing was staged, unless it can have had any other cause.
    let saw_more = committed.edited || committed.asked.is_some_and(|asked| asked.commits);
    if !committed.passed() && (saw_more || matches!(committed.ran.end, End::TimedOut(_))) {
        return Ok(committed);
    }
    let (job, name) = (runner.job, &check.name);
    runner.log.line(&format!("praetor: {name} looks for uncommitted changes; they are staged now"));
    let staged = runner.run(subject, check, View::Staged)?;
    let is_listing = staged.asked.is_some_and(|asked| asked.lists_uncommitted);
    let wants_clean_status = committed.passed()
        && !staged.passed()
        && !is_listing
        && objects_to_any_change(runner, subject, check, base)?;
    let view = if wants_clean_status { "committed" } else { "staged" };
    if check.is_gate && job.cx.is_news(&format!("view of {name}")) {
        job.notice(format!(
            "the gate {name} asks git for uncommitted changes, so it runs more than once; give it \
             `view = \"{view}\"` if that is the view that it needs"
        ));
    }
    Ok(if wants_clean_status { committed } else { staged })
}

/// Whether the check fails for a harmless staged change, both on top of the result and on top of the
/// base. It then demands a clean status, and has found no fault in the result.
fn objects_to_any_change(
    runner: &mut CheckRunner<'_>,
    subject: Subject<'_>,
    check: &Check,
    base: Id,
) -> Result<bool, Halted> {
    let (job, objects) = (runner.job, runner.job.cx.repo()?.objects()?);
    let empty = Entry { id: objects.write_blob(b"")?, mode: Entry::FILE };
    let path = job.cx.project().prefix().join(Path::new(EMPTY_FILE));
    for (view, tree) in [(View::Committed, subject.tree), (View::Staged, base)] {
        runner.log.line(&format!("praetor: {} again, with only an empty file staged", check.name));
        let tree = objects.edit(Some(tree), [(&*path, Some(empty))])?;
        if runner.run_on(tree, subject, check, view)?.passed() {
            return Ok(false);
        }
    }
    Ok(true)
}
