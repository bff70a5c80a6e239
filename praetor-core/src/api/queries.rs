//! The questions that a runtime answers. None of them changes a task.

use std::collections::BTreeMap;
use std::path::PathBuf;

use praetor_graph::Key;

use crate::api::Runtime;
use crate::base::{Error, Result};
use crate::board::Board;
use crate::compat::feedback;
use crate::config::{Settings, keys};
use crate::delivery::{self, Context};
use crate::model::{Charge, Entry, Event, EventKind, Id, Status, TaskId, ledger};
use crate::reports::{TaskStatus, describe, describe_all, mark_unpushed};
use crate::sources::Source;
use crate::store::Made;

/// Everything that is known about one task.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct History {
    /// Where it stands.
    pub task: TaskStatus,
    /// Its own text, from which its prompt is made.
    pub body: String,
    /// The criteria that its result must meet.
    pub acceptance: Vec<String>,
    /// The command that runs in place of an agent, if any.
    pub run: Option<String>,
    /// The path of its [log](Runtime::log).
    pub log: PathBuf,
    /// The branch on which its result waits, if it does.
    pub branch: Option<String>,
    /// Its events, oldest first. Where an attempt no longer has a ref of its own, the id of its
    /// commit stands in for that.
    pub events: Vec<Event>,
}

impl History {
    /// What it has cost, by role and agent.
    pub fn charges(&self) -> Vec<Charge> {
        ledger::charges(&self.events)
    }

    /// Every rejection that the task had, as JSON lines.
    #[doc(hidden)]
    pub fn feedback(&self) -> String {
        feedback::lines(&self.events)
    }
}

/// A task's latest result.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Diff {
    /// The id of the commit that holds it, by which [`Merge::tasks`](crate::Merge::tasks) approves it.
    pub commit: String,
    /// Its changes, as a unified diff.
    pub text: String,
}

impl Runtime {
    /// Every task, oldest first. It works beside a live run.
    pub fn status(&self, source: &Source) -> Result<Vec<TaskStatus>> {
        let board = Board::load(&self.shared, source)?;
        let mut tasks = describe_all(&board, &self.settings_for(source));
        mark_unpushed(&board, &mut tasks);
        Ok(tasks)
    }

    /// How each agent signed in when it last ran here, by name: with a login or a key, say.
    #[doc(hidden)]
    pub fn sign_ins(&self, source: &Source) -> Result<Vec<(String, String)>> {
        self.shared.store.sign_ins(source.name())
    }

    /// What every task has cost, by role and agent, over all runs.
    pub fn ledger(&self, source: &Source) -> Result<Vec<Charge>> {
        Ok(ledger::charges(&self.shared.store.spending(source.name())?))
    }

    /// The tmux session in which a front end is to show runs, if the `runner` setting asks for one.
    pub fn tmux_session(&self) -> Option<String> {
        let settings = self.settings();
        let usual = || format!("praetor-{}", crate::config::project_key(self.project().root()));
        (settings.text(&keys::RUNNER) == Some("tmux"))
            .then(|| settings.text(&keys::TMUX_SESSION).map_or_else(usual, Into::into))
    }

    /// One task, named by its id or the start of it.
    pub fn history(&self, source: &Source, name: &str) -> Result<History> {
        let board = Board::load(&self.shared, source)?;
        history(&board, board.find(name)?, &self.settings_for(source))
    }

    /// Calls `map` with every task's [history](Runtime::history) and [result](Runtime::result),
    /// oldest first. It reads the source once, and holds one diff at a time.
    pub async fn map_histories<T: Send + 'static>(
        &self,
        source: &Source,
        mut map: impl FnMut(History, Result<Diff>) -> T + Send + 'static,
    ) -> Result<Vec<T>> {
        let source = source.clone();
        self.command(&self.settings_for(&source), move |cx| {
            let board = Board::load(&cx.shared, &source)?;
            let each = |key| Ok(map(history(&board, key, &cx.settings)?, diff(&cx, &board, key)));
            board.graph.keys().map(each).collect()
        })
        .await
    }

    /// A task's id and the path of its log, which may not exist. The log holds whatever the task
    /// printed: see [`printable`](crate::printable).
    pub fn log(&self, source: &Source, name: &str) -> Result<(TaskId, PathBuf)> {
        let located = |id: TaskId| {
            let path = source.log_path(self.project(), &id);
            (id, path)
        };
        // A log outlives its task, and is of most use when the queue will not load.
        if let Some(exact) = name.parse().ok().map(located).filter(|(_, path)| path.is_file()) {
            return Ok(exact);
        }
        let board = Board::load(&self.shared, source)?;
        Ok(located(board.entry(board.find(name)?).task.id.clone()))
    }

    /// A task's latest result as a unified diff, whether or not it was accepted.
    pub async fn diff(&self, source: &Source, name: &str) -> Result<String> {
        self.result(source, name).await.map(|diff| diff.text)
    }

    /// The commit of each result that waits for a merge, by its task's id.
    pub async fn waiting_commits(&self, source: &Source) -> Result<BTreeMap<TaskId, String>> {
        let source = source.clone();
        self.command(&self.settings_for(&source), move |cx| {
            let board = Board::load_sound(&cx.shared, &source)?.0;
            let entries = board.graph.keys().map(|key| board.entry(key));
            let waiting: Vec<_> = entries.filter(|entry| waits(entry)).collect();
            let git = if waiting.is_empty() { None } else { cx.repo()?.git() };
            let tips = git.map(|git| git.branch_tips()).transpose()?.unwrap_or_default();
            let commit = |entry: &Entry| {
                let tip =
                    delivery::branch_name(&source, entry).and_then(|name| tips.get(&name).copied());
                tip.or(entry.record.progress.candidate.as_ref().map(|result| result.commit()))
            };
            Ok(waiting
                .iter()
                .filter_map(|it| Some((it.task.id.clone(), commit(it)?.into())))
                .collect())
        })
        .await
    }

    /// The same as [`Runtime::diff`], with the commit that it shows.
    pub async fn result(&self, source: &Source, name: &str) -> Result<Diff> {
        let (source, name) = (source.clone(), name.to_owned());
        self.command(&self.settings_for(&source), move |cx| {
            let board = Board::load(&cx.shared, &source)?;
            diff(&cx, &board, board.find(&name)?)
        })
        .await
    }
}

fn history(board: &Board<'_>, key: Key, settings: &Settings) -> Result<History> {
    let Entry { task, record, .. } = board.entry(key);
    let waiting =
        record.progress.candidate.as_ref().filter(|_| record.status != crate::model::Status::Done);
    Ok(History {
        task: describe(board, key, settings),
        body: task.body.clone(),
        acceptance: task.acceptance.clone(),
        run: task.run.clone(),
        log: board.source.log_path(&board.shared.project, &task.id),
        branch: waiting.and_then(|result| result.published.clone()).map(|(name, _)| name),
        events: events(board, &task.id)?,
    })
}

fn events(board: &Board<'_>, id: &TaskId) -> Result<Vec<Event>> {
    let (store, source) = (&board.shared.store, board.source.name());
    let (mut events, refs) =
        (store.events(source, id.as_str())?, store.made(Made::Ref, source, id.as_str())?);
    for event in &mut events {
        if let EventKind::Imported { reference, commit, .. } = &mut event.kind
            && !refs.contains(reference)
        {
            reference.clone_from(commit);
        }
    }
    Ok(events)
}

fn diff(cx: &Context, board: &Board<'_>, key: Key) -> Result<Diff> {
    let (result, objects) = (latest_result(cx, board, key)?, cx.repo()?.objects()?);
    let text = objects.patch(objects.tree_of(result.start)?, objects.tree_of(result.commit)?)?;
    Ok(Diff { commit: result.commit.into(), text })
}

fn waits(entry: &Entry) -> bool {
    matches!(entry.record.status, Status::PendingMerge | Status::MergeFailed)
        || entry.record.is_queued()
}

pub(crate) struct LatestResult {
    pub(crate) start: Id,
    pub(crate) commit: Id,
    pub(crate) branch: Option<String>,
}

/// The tip of the task's branch if a result waits there, else its last import.
pub(crate) fn latest_result(cx: &Context, board: &Board<'_>, key: Key) -> Result<LatestResult> {
    let (repo, entry) = (cx.repo()?, board.entry(key));
    let (objects, candidate) = (repo.objects()?, entry.record.progress.candidate.as_ref());
    if waits(entry)
        && let Some(branch) = delivery::branch_of(cx, board.source, entry)?
    {
        let base = entry.record.progress.target.as_ref().and_then(|target| target.branch());
        let base = base.map_or_else(|| cx.base(), |base| Ok(base.into()))?;
        let start = delivery::fork(repo, &base, candidate.map(|it| &**it), branch.tip)?;
        return Ok(LatestResult {
            start: start.unwrap_or(branch.tip),
            commit: branch.tip,
            branch: Some(branch.name),
        });
    }
    // A later attempt that failed is not what a merge would deliver.
    if let Some(result) =
        candidate.filter(|result| waits(entry) && objects.has_commit(result.commit()))
    {
        return Ok(LatestResult {
            start: result.work.start,
            commit: result.commit(),
            branch: None,
        });
    }
    let events = cx.store().events(board.source.name(), entry.task.id.as_str())?;
    let imported = events.iter().rev().find_map(|event| match &event.kind {
        EventKind::Imported { commit, .. } => commit.parse::<Id>().ok(),
        _ => None,
    });
    let found = imported.and_then(|commit| {
        Some(LatestResult { start: objects.parent_of(commit)?, commit, branch: None })
    });
    found.ok_or_else(|| {
        Error::invalid(format!("task `{}` has no result", entry.task.id))
            .with_hint("it has not run, or `praetor gc` has removed what it left")
    })
}
