//! The questions that a runtime answers. None of them changes a task.

use std::collections::BTreeMap;
use std::path::PathBuf;

use praetor_graph::Key;

use super::diff::{self, Diff, waits};
use crate::api::Runtime;
use crate::base::{Cannot, Error, Result};
use crate::board::Board;
use crate::compat::feedback;
use crate::config::{Settings, keys};
use crate::delivery::{self, SentPrompts};
use crate::model::{Charge, Entry, Event, EventKind, Record, Status, TaskId, ledger};
use crate::reports::{
    CandidateStatus, TaskStatus, candidates, describe, describe_all, mark_unpushed,
};
use crate::sources::Source;
use crate::steps::verdict;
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
    /// What the agent said of its latest result. It is the agent's text, and proves nothing.
    pub summary: String,
    /// Its attempts, oldest first.
    pub attempts: Vec<Attempt>,
    /// Its events, oldest first. Where an attempt no longer has a ref of its own, the id of its
    /// commit stands in for that.
    pub events: Vec<Event>,
    /// Its candidates, if it has had several tries since it was last reset.
    pub candidates: Vec<CandidateStatus>,
}

/// One of a task's attempts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Attempt {
    /// Counts every attempt that the task ever had, from 1.
    pub number: u32,
    /// The agent's name; `run` for a task that runs a command.
    pub agent: String,
    /// The commit that keeps what it left, which [`DiffQuery::attempt`](crate::DiffQuery::attempt) shows.
    pub commit: Option<String>,
    /// The file with the prompt that its agent was sent, until [`Runtime::gc`] removes that.
    pub prompt: Option<PathBuf>,
}

impl History {
    /// The prompt that the agent was sent in an attempt, or else in the latest that sent one, with
    /// that attempt's number. Among candidates, that is the chosen one's. Hooks have had their say in it.
    pub fn prompt(&self, attempt: Option<u32>) -> Result<(u32, String)> {
        let attempt = attempt.or_else(|| self.candidates.iter().find(|it| it.chosen)?.attempt);
        let mut asked = self.attempts.iter().filter(|it| attempt.is_none_or(|n| n == it.number));
        let Some((number, Some(path))) =
            asked.rfind(|it| it.prompt.is_some()).map(|it| (it.number, &it.prompt))
        else {
            let of = attempt.map(|number| format!(" of attempt {number}")).unwrap_or_default();
            let hint = match self.run {
                Some(_) => "it runs a command, which gets none",
                None => "no agent was sent one, or `praetor gc` has removed it",
            };
            let message = format!("task `{}` has no prompt{of}", self.task.id);
            return Err(Error::invalid(message).with_hint(hint));
        };
        Ok((number, std::fs::read_to_string(path).cannot_at("read", path)?))
    }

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
        let (board, key) = Board::load_for(&self.shared, source, name)?;
        history(&board, key, &self.settings_for(source))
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
            let each =
                |key| Ok(map(history(&board, key, &cx.settings)?, diff::of_task(&cx, &board, key)));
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
        let (board, key) = Board::load_for(&self.shared, source, name)?;
        Ok(located(board.entry(key).task.id.clone()))
    }

    /// The commit of each result that waits for a merge, by its task's id.
    pub async fn waiting_commits(&self, source: &Source) -> Result<BTreeMap<TaskId, String>> {
        let source = source.clone();
        self.command(&self.settings_for(&source), move |cx| {
            let board = Board::load_despite_faults(&cx.shared, &source)?.0;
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
}

fn history(board: &Board<'_>, key: Key, settings: &Settings) -> Result<History> {
    let Entry { task, record, .. } = board.entry(key);
    let waiting =
        record.progress.candidate.as_ref().filter(|_| record.status != crate::model::Status::Done);
    let events = events(board, &task.id)?;
    Ok(History {
        summary: summary(record, &events),
        attempts: attempts(board, &task.id, &events),
        candidates: candidates(board, key, settings, &events),
        task: describe(board, key, settings),
        body: task.body.clone(),
        acceptance: task.acceptance.clone(),
        run: task.run.clone(),
        log: board.source.log_path(&board.shared.project, &task.id),
        branch: waiting.and_then(|result| result.published.clone()).map(|(name, _)| name),
        events,
    })
}

fn summary(record: &Record, events: &[Event]) -> String {
    let progress = &record.progress;
    if let Some(failed) = &progress.failed_with {
        return verdict::summary(&failed.evidence.answer);
    }
    if let Some(result) = progress.candidate.as_ref().filter(|_| record.status != Status::Done) {
        return result.summary.clone();
    }
    // The record of a task that is done or was sent back keeps none.
    let latest = events.iter().rev().find_map(|event| match &event.kind {
        EventKind::Accepted { summary, .. } => Some(summary.as_str()),
        EventKind::Chosen { number, .. } => {
            let result = progress.contest.as_ref()?.entrant(*number)?.progress.candidate.as_ref();
            result.map(|it| it.summary.as_str())
        }
        EventKind::AttemptStarted { .. } => Some(""),
        _ => None,
    });
    latest.unwrap_or_default().into()
}

fn attempts(board: &Board<'_>, id: &TaskId, events: &[Event]) -> Vec<Attempt> {
    let prompts = SentPrompts::of(&board.shared.project, board.source.name(), id);
    let started = events.iter().filter_map(|event| match &event.kind {
        EventKind::AttemptStarted { attempt, agent, .. } => Some((*attempt, agent)),
        _ => None,
    });
    let describe = |(number, agent): (u32, &String)| Attempt {
        number,
        agent: agent.clone(),
        commit: diff::left_by(events, number).map(String::from),
        prompt: Some(prompts.path(number)).filter(|path| agent != "run" && path.is_file()),
    };
    started.collect::<BTreeMap<_, _>>().into_iter().map(describe).collect()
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
