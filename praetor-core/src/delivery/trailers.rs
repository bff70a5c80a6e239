//! The commits that hold a task's work, and recognising that work by them in any clone.

use super::{Host, Job, message};
use crate::base::{Result, files, printable, text};
use crate::config::commit_message::{self, Variables};
use crate::config::keys;
use crate::delivery::Context;
use crate::git::{CHECKS_TRAILER, Objects, TASK_TRAILER};
use crate::model::{Candidate, EventKind, Id, Record, Task};
use crate::sources::Source;

/// Names the later task whose landing was checked, on a landing that was not.
const BATCH_TRAILER: &str = "Praetor-Checked-With";

/// Tells a task from another that has or had the same id.
pub(super) const FINGERPRINT_TRAILER: &str = "Praetor-Fingerprint";

/// How a commit's tree was checked.
#[derive(Clone, Copy)]
pub(super) enum Checked<'a> {
    /// It passed the checks with these names.
    Itself(&'a [String]),
    /// It was not. The tree of this later task of its batch was.
    With(&'a str),
}

impl Checked<'_> {
    pub(super) fn trailers(self) -> Vec<(&'static str, String)> {
        match self {
            Self::Itself([]) => vec![(CHECKS_TRAILER, "none".into())],
            Self::Itself(names) => {
                // The name of a task's `verify` has its id, and must fit a line with its comma.
                let names: Vec<_> = names.iter().map(|name| format!("{name:.98}")).collect();
                vec![(CHECKS_TRAILER, names.join(", "))]
            }
            Self::With(last) => vec![(CHECKS_TRAILER, "none".into()), (BATCH_TRAILER, last.into())],
        }
    }
}

/// The commit that holds a result, on its own branch.
pub(super) fn task_commit(
    job: &Job<'_>,
    result: &Candidate,
    tree: Id,
    parents: &[Id],
) -> Result<Id> {
    let trailers = trailers(job, result, Checked::Itself(&result.checks));
    commit(job, tree, parents, &message::compose(&task_text(job, result)?, &trailers))
}

/// One commit on top of `below` in the place of the task's branch, which is at `own`. It credits
/// whoever else has added to that.
pub(super) fn squashed_commit(
    job: &Job<'_>,
    (result, own): (&Candidate, Id),
    checked: Checked<'_>,
    tree: Id,
    below: Id,
) -> Result<Id> {
    let (repo, mut trailers) = (job.cx.repo()?, trailers(job, result, checked));
    if let Some((_, made)) = result.published.as_ref().filter(|(_, made)| *made != own) {
        let (objects, ours) = (repo.objects()?, format!("<{}>", repo.identity()?.1));
        // By first parents, since a person may have merged the base branch in.
        let added = objects.line_since(result.work.start, own, usize::MAX)?.into_iter().rev();
        let added = added.filter(|it| it != made && !repo.contains(below, *it).unwrap_or(true));
        for author in added.filter_map(|commit| objects.author(commit)) {
            if !author.ends_with(&ours) && trailers.iter().all(|(_, known)| *known != author) {
                trailers.push(("Co-authored-by", author));
            }
        }
    }
    commit(job, tree, &[below], &message::compose(&task_text(job, result)?, &trailers))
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
    let (title, trailers) = (printable(job.task.title()), trailers(job, result, checked));
    let trailers = message::trailer_lines(&trailers);
    let text = format!("praetor: merge task {id} (branch {branch})\n\n{title}\n\n{trailers}");
    commit(job, tree, &parents, &text)
}

/// A task's commit message, for another tree that was checked in this way.
pub(super) fn rechecked(message: &str, checked: Checked<'_>) -> String {
    let (text, trailers) = message.trim_end().rsplit_once("\n\n").unwrap_or((message, ""));
    let mut is_outdated = false;
    let others = trailers.lines().filter(|line| {
        if let Some((key, _)) = line.split_once(':').filter(|_| !line.starts_with(' ')) {
            is_outdated = [CHECKS_TRAILER, BATCH_TRAILER].contains(&key);
        }
        !is_outdated
    });
    let others: String = others.flat_map(|line| [line, "\n"]).collect();
    format!("{text}\n\n{others}{}", message::trailer_lines(&checked.trailers()))
}

pub(super) fn commit(job: &Job<'_>, tree: Id, parents: &[Id], message: &str) -> Result<Id> {
    job.cx.repo()?.commit(&Host, tree, parents, message, job.settings.limit(&keys::SIGN_TIMEOUT))
}

/// The message of a task's commit without its trailers.
fn task_text(job: &Job<'_>, result: &Candidate) -> Result<String> {
    let (title, body) = (job.task.title(), job.task.body.trim());
    let (heading, rest) = body.split_once('\n').unwrap_or((body, ""));
    let variables = Variables {
        title,
        summary: &message::body(&result.summary),
        task_id: job.task.id.as_str(),
        task_description: if heading.trim_start_matches('#').trim() == title {
            rest.trim()
        } else {
            body
        },
        agent: &result.agent,
    };
    let text = commit_message::render(job.settings.text(&keys::COMMIT_MESSAGE), &variables)?;
    Ok(if text.trim().is_empty() { title.into() } else { text })
}

fn trailers(
    job: &Job<'_>,
    result: &Candidate,
    checked: Checked<'_>,
) -> Vec<(&'static str, String)> {
    let mut all =
        vec![(TASK_TRAILER, job.task.id.to_string()), ("Praetor-Agent", result.agent.clone())];
    all.extend(checked.trailers());
    all.insert(3, (FINGERPRINT_TRAILER, job.task.fingerprint(job.source.name())));
    all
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
    if message.lines().nth(2) != Some(&printable(task.title())) {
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
