//! The commands that change something. Every interface is a client of these and of the queries.

use std::path::PathBuf;
use std::time::Duration;

use super::import::write_back;
use super::run::dispatch;
use crate::api::Runtime;
use crate::base::{Error, Result, files};
use crate::board::Board;
use crate::config::keys;
use crate::delivery::{Branches, SentPrompts};
use crate::git::Git;
use crate::model::{Status, TaskFilter, TaskId};
use crate::reports::{Estimate, Summary};
use crate::scheduler::{self, Chosen, Scope, Selection};
use crate::sources::{Source, queue};
use crate::steps::rescue_all;
use crate::workspace::{Workspace, confine};

/// Which tasks [`Runtime::reset`] makes pending.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Reset {
    which: Selection,
    labels: Option<TaskFilter>,
    clean_worktree: bool,
}

impl Reset {
    /// These tasks, each named by its id or the start of it.
    pub fn tasks(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            which: Selection::Named(names.into_iter().map(Into::into).collect()),
            ..Self::default()
        }
    }

    /// Every task that is marked as running though its runner is gone.
    pub fn stale() -> Self {
        Self { which: Selection::Stale, ..Self::default() }
    }

    /// Every task that has failed.
    pub fn failed() -> Self {
        Self { which: Selection::Failed, ..Self::default() }
    }

    /// Every task that is stale, has failed, could not be merged, or is cancelled.
    pub fn stopped() -> Self {
        Self { which: Selection::Stopped, ..Self::default() }
    }

    /// Keeps to the tasks that have any of these labels, and then never reopens one that is done.
    pub fn labelled(self, labels: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { labels: Some(TaskFilter::of_labels(labels)), ..self }
    }

    /// Also removes each task's worktree, edits and all, and its branch, whose tip stays under a ref.
    pub fn clean_worktree(self, clean_worktree: bool) -> Self {
        Self { clean_worktree, ..self }
    }
}

impl Runtime {
    /// Creates whatever is missing of the project's task queue.
    pub fn init(&self) -> Result<()> {
        // A new queue at an old path must not inherit the old one's finished tasks.
        if !self.project().file("tasks").exists() {
            self.shared.store.forget(Source::queue().name())?;
            self.shared.store.forget_imports()?;
        }
        queue::init(self.project())
    }

    /// Whether to propose `merge-method = "squash"`: nothing has chosen a method, and the latest
    /// commits of the base branch form a straight line.
    #[doc(hidden)]
    pub async fn suits_squash(&self) -> Result<bool> {
        const FEWEST: usize = 10;
        self.command(self.settings(), |cx| {
            if cx.settings.is_set(keys::MERGE_METHOD.name) || !cx.project().has_git() {
                return Ok(false);
            }
            let git = Git::open(cx.project().environment(), cx.project().checkout())?;
            let Ok(base) = git.choose_base(cx.settings.text(&keys::BASE_BRANCH)) else {
                return Ok(false);
            };
            let log = git.call(["rev-list", "--parents", "--max-count=200"]);
            let listed = log.args([&format!("refs/heads/{base}"), "--"]).text()?;
            let is_straight = listed.lines().all(|line| line.split(' ').count() <= 2);
            Ok(is_straight && listed.lines().count() >= FEWEST)
        })
        .await
    }

    /// Runs every task that can run, and returns when none can.
    ///
    /// It first finishes whatever a crash left undone. Only one run of a source can be live.
    pub async fn run(&self, source: &Source) -> Result<Summary> {
        self.require_script_support()?;
        let source = source.clone();
        self.command(&self.settings_for(&source), move |cx| {
            dispatch(&cx, &source, Scope::Pending, None)
        })
        .await
    }

    /// Like [`Runtime::run`], for the tasks that `filter` chooses and those that they wait for. The
    /// summary has no others. Fails if the filter names a task or a label that is not there, and for
    /// a plan, which runs as a whole.
    pub async fn run_only(&self, source: &Source, filter: TaskFilter) -> Result<Summary> {
        self.require_script_support()?;
        if source.plan().is_some() {
            return Err(Error::usage("a plan runs as a whole").with_hint("use `praetor plan run`"));
        }
        let source = source.clone();
        self.command(self.settings(), move |cx| {
            let filter = Board::load(&cx.shared, &source)?.resolve(&filter)?;
            dispatch(&cx, &source, Scope::Only(Chosen::new(filter)), None)
        })
        .await
    }

    /// Runs the queue, and stays up for new and edited tasks until the runtime is cancelled.
    ///
    /// It also looks every `rescan`, for file systems that report no changes. A task file with a
    /// fault is reported as an event and left out, with whatever depends on it.
    pub async fn serve(&self, rescan: Duration) -> Result<Summary> {
        self.serve_importing(rescan, Vec::new()).await
    }

    /// Says what a run would do, and does none of it: no effect fires and no agent is started.
    #[doc(hidden)]
    pub async fn dry_run(
        &self,
        source: &Source,
        only: Option<TaskFilter>,
    ) -> Result<(Vec<super::DryRun>, Estimate)> {
        let source = source.clone();
        self.command(self.settings(), move |mut cx| {
            cx.is_dry_run = true;
            super::dry_run::dry_run(&cx, &source, only.as_ref())
        })
        .await
    }

    /// Makes tasks pending again, with all their attempts, and unblocks their dependents.
    /// Returns each task that changed, with the status that it had.
    pub async fn reset(&self, source: &Source, reset: Reset) -> Result<Vec<(TaskId, Status)>> {
        let (source, Reset { which, labels, clean_worktree }) = (source.clone(), reset);
        self.command(&self.settings_for(&source), move |cx| {
            let changed = scheduler::reset(&cx, &source, &which, labels.as_ref(), clean_worktree)?;
            scheduler::withdraw_now(&cx, &source)?;
            cx.store().ring(source.name())?;
            write_back(&cx, &source);
            Ok(changed)
        })
        .await
    }

    /// Checks a task's latest result out in `.praetor/worktrees/`, and returns that folder.
    #[doc(hidden)]
    pub async fn open_worktree(&self, source: &Source, name: &str) -> Result<PathBuf> {
        let (source, name) = (source.clone(), name.to_owned());
        self.command(&self.settings_for(&source), move |cx| {
            let board = Board::load(&cx.shared, &source)?;
            let key = board.find(&name)?;
            let result = super::diff::latest_result(&cx, &board, key)?;
            let revision = result.branch.unwrap_or_else(|| result.commit.to_string());
            Branches::new(&cx, &source, &board.entry(key).task.id)?.open(&revision, result.start)
        })
        .await
    }

    /// Removes the branches, worktrees and refs that praetor made for delivered results, and idle
    /// workspaces. With `unmerged`, also what failed and cancelled tasks and rejected attempts left,
    /// which is then gone. A worktree with edits stays. Returns the names of what it removed.
    pub async fn gc(&self, source: &Source, unmerged: bool) -> Result<Vec<String>> {
        let source = source.clone();
        self.command(&self.settings_for(&source), move |cx| {
            let mut board = Board::load(&cx.shared, &source)?;
            rescue_all(&cx, &cx.keeper())?;
            let mut removed = crate::delivery::release_archive(&cx, &board)?;
            for key in board.graph.keys() {
                let entry = board.entry(key);
                let given_up =
                    unmerged && matches!(entry.record.status, Status::Failed | Status::Cancelled);
                if entry.record.status == Status::Done || given_up {
                    let branches = Branches::new(&cx, &source, &entry.task.id)?;
                    branches.adopt()?;
                    removed.extend(branches.clear(true, false)?);
                    removed.extend(branches.release_refs(
                        unmerged,
                        entry.record.progress.candidate.as_ref().map(|result| result.kept),
                    )?);
                    SentPrompts::of(cx.project(), source.name(), &entry.task.id).forget()?;
                    scheduler::forget_conversation(&cx, &mut board, key)?;
                }
            }
            let idle = Workspace::idle(cx.project()).collect::<Result<Vec<_>>>()?;
            if !idle.is_empty() {
                removed.push(format!("{} idle workspaces", idle.len()));
            }
            idle.into_iter().try_for_each(Workspace::delete)?;
            if let count @ 1.. = confine::remove_idle_installs(cx.project())? {
                removed.push(format!("{count} installs of dependencies"));
            }
            let is_old = |path: &PathBuf| {
                path.metadata()
                    .and_then(|m| m.modified())
                    .is_ok_and(|at| at.elapsed().is_ok_and(|age| age.as_secs() > 86_400))
            };
            files::list(&cx.project().state("git/scratch"))
                .into_iter()
                .filter(is_old)
                .try_for_each(|path| files::remove(&path))?;
            Ok(removed)
        })
        .await
    }

    /// Gives parked agents work again at once, as after a change of plan or of account.
    #[doc(hidden)]
    pub fn unpark(&self) -> Result<()> {
        self.shared.store.unpark_all()?;
        self.shared.store.ring(Source::queue().name())
    }
}
