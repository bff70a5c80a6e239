//! The commits that hold a task's work, and recognising that work by them in any clone.

use super::{Host, Job};
use crate::base::{Result, files, text};
use crate::config::keys;
use crate::delivery::Context;
use crate::git::{Objects, TASK_TRAILER};
use crate::model::{Candidate, EventKind, Id, Record, Task, TaskId};
use crate::sources::Source;

pub(super) const CHECKS_TRAILER: &str = "Praetor-Checks";

/// Names the later task whose merge commit was checked, on a merge commit that was not.
const BATCH_TRAILER: &str = "Praetor-Checked-With";

/// Tells a task from another that has or had the same id.
const FINGERPRINT_TRAILER: &str = "Praetor-Fingerprint";

pub(super) fn task_commit(
    job: &Job<'_>,
    result: &Candidate,
    tree: Id,
    parents: &[Id],
) -> Result<Id> {
    let subject = format!("praetor: task {}", job.task.id);
    commit(job, tree, parents, &message(job, &subject, &result.agent, &result.checks))
}

/// How a merge commit's tree was checked.
#[derive(Clone, Copy)]
pub(super) enum Checked<'a> {
    /// It passed the checks with these names.
    Itself(&'a [String]),
    /// It was not. The tree of this later task of its batch was.
    With(&'a TaskId),
}

pub(super) fn merge_commit(
    job: &Job<'_>,
    result: &Candidate,
    checked: Checked<'_>,
    tree: Id,
    parents: [Id; 2],
) -> Result<Id> {
    let (id, published) = (&job.task.id, result.published.clone());
    let branch = published.map_or_else(|| job.source.branch(id), |(name, _)| name);
    let subject = format!("praetor: merge task {id} (branch {branch})");
    let message = match checked {
        Checked::Itself(checks) => message(job, &subject, &result.agent, checks),
        Checked::With(last) => {
            message(job, &subject, &result.agent, &[]) + &format!("{BATCH_TRAILER}: {last}\n")
        }
    };
    commit(job, tree, &parents, &message)
}

pub(super) fn commit(job: &Job<'_>, tree: Id, parents: &[Id], message: &str) -> Result<Id> {
    job.cx.repo()?.commit(&Host, tree, parents, message, job.settings.limit(&keys::SIGN_TIMEOUT))
}

fn message(job: &Job<'_>, subject: &str, agent: &str, checks: &[String]) -> String {
    let checks = if checks.is_empty() { "none".into() } else { checks.join(", ") };
    let (title, id, fingerprint) =
        (job.task.title(), &job.task.id, job.task.fingerprint(job.source.name()));
    crate::base::printable(&format!(
        "{subject}\n\n{title}\n\n{TASK_TRAILER}: {id}\nPraetor-Agent: {agent}\n\
         {CHECKS_TRAILER}: {checks}\n{FINGERPRINT_TRAILER}: {fingerprint}\n"
    ))
}

/// The commit by which `tip` has this very task from elsewhere: another clone, or a store that is
/// gone. `None` if a person has asked for the task to run again.
pub(crate) fn landed_elsewhere(
    cx: &Context,
    source: &Source,
    task: &Task,
    record: &Record,
    tip: Id,
) -> Result<Option<Id>> {
    if record.was_reset {
        return Ok(None);
    }
    let (repo, objects) = (cx.repo()?, cx.repo()?.objects()?);
    let mut commits = repo.commits_of_task(tip, task.id.as_str())?;
    commits.retain(|commit| is_of(cx, &objects, source, task, *commit));
    if commits.is_empty() {
        return Ok(None);
    }
    // If this store saw the task done and has it open again, its source was reset or made anew.
    let events = cx.store().events(source.name(), task.id.as_str())?;
    let was_done = events.iter().any(|event| matches!(event.kind, EventKind::Merged { .. }));
    let was_source_reset = cx.store().latest(source.name(), "source_reset")?.is_some();
    Ok(commits.pop().filter(|_| !was_done && !was_source_reset))
}

fn is_of(cx: &Context, objects: &Objects, source: &Source, task: &Task, commit: Id) -> bool {
    if let Some(found) = objects.trailer(commit, FINGERPRINT_TRAILER) {
        return found == task.fingerprint(source.name());
    }
    // The first release wrote no fingerprint. Its commit has the title, and may have the task's file.
    let message = objects.message(commit);
    if message.lines().nth(2) != Some(&crate::base::printable(task.title())) {
        return false;
    }
    let Some(path) = task.path() else {
        return message.contains(&format!("(branch {}", source.branch(&task.id)));
    };
    let without_status = |bytes: &[u8]| {
        let text = String::from_utf8_lossy(bytes);
        text.lines().filter(|line| !line.starts_with("status:")).collect::<String>()
    };
    let inside = path.strip_prefix(cx.project().checkout()).unwrap_or(path);
    match objects.tree_of(commit).ok().and_then(|tree| objects.file(tree, inside)) {
        Some(then) => files::read_limited(path, text::TEXT_LIMIT)
            .is_ok_and(|now| without_status(&now) == without_status(&then)),
        None => task
            .created
            .zip(objects.authored(commit))
            .is_some_and(|(made, landed)| made.as_second() <= landed.as_second()),
    }
}
