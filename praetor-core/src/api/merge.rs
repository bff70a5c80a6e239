//! The command by which a person approves results, each as one commit.

use std::collections::HashMap;

use praetor_graph::Key;

use super::run::dispatch;
use crate::api::Runtime;
use crate::base::{Error, Result, text};
use crate::board::Board;
use crate::delivery::{self, Context};
use crate::model::{Reason, Status, TaskFilter};
use crate::reports::{Summary, TaskStatus, describe};
use crate::scheduler::{MergeOrder, Scope, Seen};
use crate::sources::Source;

/// The fewest digits that name a commit, as in git.
const SHORTEST_COMMIT: usize = 4;

/// Which results [`Runtime::merge`] lands.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Merge {
    /// `None` for all that wait.
    names: Option<Vec<(String, Read)>>,
    /// Narrows all that wait.
    labels: Option<TaskFilter>,
    retry: bool,
    accept_held: bool,
    accept_repairs: bool,
}

impl Merge {
    /// Every result that waits, in the order of the graph. Held results go on waiting.
    pub fn all() -> Self {
        Self::default()
    }

    /// Like [`Merge::all`], for the tasks that have any of these labels.
    pub fn labelled(labels: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { labels: Some(TaskFilter::of_labels(labels)), ..Self::default() }
    }

    /// The results of these tasks, each named by its id or the start of it.
    ///
    /// `ID@COMMIT` also names the [commit](crate::Diff::commit) that a person has read, by its id
    /// or the start of it. Nothing lands if any such result is another commit by now.
    pub fn tasks(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let named = names.into_iter().map(Into::into).map(|name: String| {
            let is_commit =
                |it: &str| it.len() >= SHORTEST_COMMIT && it.chars().all(|c| c.is_ascii_hexdigit());
            match name.rsplit_once('@').filter(|(_, commit)| is_commit(commit)) {
                Some((id, commit)) => (id.into(), Read::Commit(commit.into())),
                None => (name, Read::Any),
            }
        });
        Self { names: Some(named.collect()), ..Self::default() }
    }

    /// The same, for results that a person has read, each with its task's
    /// [`attempts`](TaskStatus::attempts) at the time. Nothing lands if one has had another since,
    /// or has had commits added to its branch.
    pub fn seen(results: impl IntoIterator<Item = (impl Into<String>, u32)>) -> Self {
        let named =
            results.into_iter().map(|(name, attempts)| (name.into(), Read::Attempt(attempts)));
        Self { names: Some(named.collect()), ..Self::default() }
    }

    /// Takes results whose merge failed before, too.
    pub fn retry(self, retry: bool) -> Self {
        Self { retry, ..self }
    }

    /// Releases held changes. It counts only for tasks that are named.
    pub fn accept_held(self, accept_held: bool) -> Self {
        Self { accept_held, ..self }
    }

    /// Also lands, unread, what an agent or a command makes of a result that does not merge as it is.
    /// Otherwise such a repair waits for another merge.
    pub fn accept_repairs(self, accept_repairs: bool) -> Self {
        Self { accept_repairs, ..self }
    }

    fn chosen(&self, board: &Board<'_>) -> Result<Vec<(Key, &Read)>> {
        let Some(names) = &self.names else {
            let keys = match &self.labels {
                Some(labels) => board.chosen(&board.resolve(labels)?),
                None => board.graph.keys().collect(),
            };
            return Ok(keys.into_iter().map(|key| (key, &Read::Any)).collect());
        };
        let find = |name: &str| {
            board.find(name).map_err(|error| match name.contains('@') {
                true => error.with_hint("after `@`, give at least four digits of a commit's id"),
                false => error,
            })
        };
        names.iter().map(|(name, read)| Ok((find(name)?, read))).collect()
    }
}

/// What [`Runtime::merge`] did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Merged {
    /// The tasks that it took on.
    pub summary: Summary,
    /// Named tasks that had nothing to merge.
    pub skipped: Vec<TaskStatus>,
}

impl Runtime {
    /// Delivers results that wait, through the same checks as a run. It works beside a live run.
    ///
    /// What lands of each is the commit that its branch has now, or none if that is not the one
    /// named in `merge`.
    pub async fn merge(&self, source: &Source, merge: Merge) -> Result<Merged> {
        self.require_script_support()?;
        let source = source.clone();
        self.command(&self.settings_for(&source), move |cx| {
            let board = Board::load(&cx.shared, &source)?;
            let (mut results, mut skipped, mut attempts) =
                (HashMap::new(), Vec::new(), HashMap::new());
            for (key, read) in merge.chosen(&board)? {
                let (id, record) = (&board.entry(key).task.id, &board.entry(key).record);
                let seen = match record.status {
                    Status::PendingMerge => Some(seen(&cx, &board, key, read)?),
                    Status::MergeFailed if merge.retry => Some(seen(&cx, &board, key, read)?),
                    // A child of a killed process can hold its lock a moment longer, so whether the
                    // owner lives is left to recovery. If it does, the task is skipped.
                    Status::Pending | Status::Running if record.progress.is_being_merged() => None,
                    _ => {
                        read.require_attempt(&board, key)?;
                        skipped.extend(
                            merge.names.is_some().then(|| describe(&board, key, &cx.settings)),
                        );
                        continue;
                    }
                };
                attempts.insert(id.clone(), record.attempts);
                results.insert(id.clone(), seen);
            }
            let accept_held = merge.accept_held && merge.names.is_some();
            let order = MergeOrder { results, accept_held, accept_repairs: merge.accept_repairs };
            let mut summary = dispatch(&cx, &source, Scope::Merge(order), None)?;
            // A result that the merge never took on has no reason of its own.
            let board = Board::load_sound(&cx.shared, &source)?.0;
            for task in summary.tasks.iter_mut().filter(|task| task.status == Status::PendingMerge)
            {
                let key = board.graph.key(task.id.as_str());
                let Some(key) = key.filter(|key| board.entry(*key).record.reason.is_none()) else {
                    continue;
                };
                let unmerged =
                    board.graph.dependencies(key).filter(|it| board.status(*it) != Status::Done);
                let unmerged = text::enumerate(
                    unmerged.map(|it| format!("{} ({})", board.graph.id(it), board.status(it))),
                );
                let is_new = attempts.get(&task.id) != Some(&task.attempts);
                task.awaits_only_merge &= !is_new && unmerged.is_empty();
                if is_new {
                    task.reason =
                        Some("it has a new result since this merge began; read that first".into());
                } else if !unmerged.is_empty() {
                    task.reason = Some(Reason::BuildsOn { parents: unmerged }.to_string());
                }
            }
            Ok(Merged { summary, skipped })
        })
        .await
    }
}

/// Which result of a task a person says that they have read.
#[derive(Clone, Debug)]
enum Read {
    /// Whichever waits now.
    Any,
    /// That of this attempt, with nothing added to it.
    Attempt(u32),
    /// The commit whose id starts this way.
    Commit(String),
}

impl Read {
    fn require_attempt(&self, board: &Board<'_>, key: Key) -> Result<()> {
        match self {
            Self::Attempt(read) if *read != board.entry(key).record.attempts => Err(
                Error::invalid(format!("task `{}` has had another attempt", board.graph.id(key)))
                    .with_hint("read its new result first; nothing was merged"),
            ),
            _ => Ok(()),
        }
    }
}

/// The result that waits, provided that it is the one that was read.
fn seen(cx: &Context, board: &Board<'_>, key: Key, read: &Read) -> Result<Seen> {
    read.require_attempt(board, key)?;
    let (entry, name) = (board.entry(key), board.source.qualify(&board.entry(key).task.id));
    let result = entry.record.progress.candidate.as_deref();
    let made = result.map(|result| result.commit());
    let commit = delivery::branch_of(cx, board.source, entry)?.map(|branch| branch.tip).or(made);
    let expected = match read {
        Read::Any => None,
        Read::Attempt(_) => made.map(String::from),
        Read::Commit(start) => Some(start.to_lowercase()),
    };
    match (expected, commit) {
        (Some(expected), Some(commit)) if !commit.to_string().starts_with(&expected) => {
            Err(Error::invalid(format!(
                "the result of `{name}` is {commit:.10} now, not {expected:.10}"
            ))
            .with_hint(format!("`praetor diff {name}` shows it; nothing was merged")))
        }
        _ => Ok(Seen { kept: result.map(|result| result.kept), commit }),
    }
}
