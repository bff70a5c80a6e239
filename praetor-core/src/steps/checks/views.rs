//! Shows a result to a check in the way that it looks for it.
//!
//! A check written for CI compares commits, and one written as a commit hook looks at staged
//! changes. Each passes on nothing in the other's view, so what it asks of git decides.

use std::collections::BTreeMap;

use super::definitions;
use super::sandbox::{CheckRunner, Halted, Outcome};
use crate::git::{Change, Entry};
use crate::model::{Check, Id, Subject, View};
use crate::workspace::confine::{End, GitQueries};

/// A staged change that has nothing wrong with it.
const EMPTY_FILE: &str = "praetor-empty-file";

/// Runs a check in as many views as it needs, and returns the run that decides.
pub(super) fn run(
    runner: &mut CheckRunner<'_>,
    subject: Subject,
    check: &Check,
) -> Result<Outcome, Halted> {
    let base = runner.step.machine.repo()?.objects()?.tree_of(subject.start)?;
    let first = runner.run(subject, check, check.view.unwrap_or(View::Committed))?;
    if base == subject.tree {
        return Ok(first);
    }
    // A git that gets neither the variables nor the home folder leaves no trace.
    let (objects, prefix) =
        (runner.step.machine.repo()?.objects()?, runner.step.machine.project().prefix());
    let asked = first.asked.unwrap_or_else(|| {
        GitQueries::untraced(definitions::name_staged_changes(
            &objects,
            base,
            prefix,
            &check.command,
        ))
    });
    match check.view {
        Some(View::Staged) if first.passed() && asked.commits && !asked.uncommitted => {
            runner.run(subject, check, View::Committed)
        }
        // A check that has also compared the branches has seen the result, unless it takes its files
        // from the list of uncommitted ones.
        None if asked.lists_uncommitted || asked.uncommitted && !asked.ranges => {
            with_staged(runner, subject, check, first, base)
        }
        _ => Ok(first),
    }
}

/// Goes on with a check that looked for uncommitted changes, and found none in the `committed` run.
fn with_staged(
    runner: &mut CheckRunner<'_>,
    subject: Subject,
    check: &Check,
    committed: Outcome,
    base: Id,
) -> Result<Outcome, Halted> {
    // A failure may only mean that nothing was staged, unless it can have had any other cause.
    let saw_more = committed.edited || committed.asked.is_some_and(|asked| asked.commits);
    if !committed.passed() && (saw_more || matches!(committed.ran.end, End::TimedOut(_))) {
        return Ok(committed);
    }
    let (step, name) = (runner.step, &check.name);
    runner
        .step
        .log()
        .line(&format!("praetor: {name} looks for uncommitted changes; they are staged now"));
    let staged = runner.run(subject, check, View::Staged)?;
    let asked = staged.asked.unwrap_or(GitQueries::untraced(true));
    let wants_clean_status = committed.passed()
        && !staged.passed()
        && !asked.lists_uncommitted
        && objects_to_any_change(runner, subject, check, base, !asked.whole_tree)?;
    let view = if wants_clean_status { "committed" } else { "staged" };
    if check.is_gate && step.machine.is_first_mention(&format!("view of {name}")) {
        step.notice(format!(
            "the gate {name} asks git for uncommitted changes, so it runs more than once; give it \
             `view = \"{view}\"` if that is the view that it needs"
        ));
    }
    Ok(if wants_clean_status { committed } else { staged })
}

/// Whether the check fails for a harmless staged change, both on top of the base and on top of the
/// result. It then demands a clean status, and has found no fault in the result.
///
/// A check that `has_paths` would not see a change just anywhere. It gets one beside each file that
/// the result changes, and a new mode for that file, on top of the base alone.
fn objects_to_any_change(
    runner: &mut CheckRunner<'_>,
    subject: Subject,
    check: &Check,
    base: Id,
    has_paths: bool,
) -> Result<bool, Halted> {
    let (step, objects) = (runner.step, runner.step.machine.repo()?.objects()?);
    let empty = Some(Entry { id: objects.write_blob(b"")?, mode: Entry::FILE });
    let mut edits = BTreeMap::from([(step.machine.project().prefix().join(EMPTY_FILE), empty)]);
    let mut trees = vec![(View::Staged, base)];
    match has_paths {
        false => trees.push((View::Committed, subject.tree)),
        true => {
            for Change { path, old, .. } in objects.changes(base, subject.tree)? {
                edits.insert(path.with_file_name(EMPTY_FILE), empty);
                let old = old.filter(|old| old.mode == Entry::FILE);
                edits.extend(old.map(|old| (path, Some(Entry { mode: Entry::PROGRAM, ..old }))));
            }
        }
    }
    for (view, tree) in trees {
        runner
            .step
            .log()
            .line(&format!("praetor: {} again, with only a harmless change staged", check.name));
        let tree = objects.edit(Some(tree), edits.iter().map(|(path, entry)| (&**path, *entry)))?;
        if runner.run_on(tree, subject, check, view)?.passed() {
            return Ok(false);
        }
    }
    Ok(true)
}
