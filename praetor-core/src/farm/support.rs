//! Refuses, before any job, what would not work on a worker as it does here.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use praetor_turn::{Hooks, Journal, MemoryJournal, Point, Stage, Subject};

use super::Farm;
use crate::base::{Error, Result, locked, text};
use crate::config::keys;
use crate::git::Repo;
use crate::model::{Id, Role};
use crate::steps::committed_hook;
use crate::steps::tool_servers::Catalog;

const OR_LOCALLY: &str = "or run without workers";

fn refusal(what: impl std::fmt::Display, remedy: &str) -> Error {
    Error::usage(what.to_string()).with_hint(format!("{remedy}, {OR_LOCALLY}"))
}

/// Whether the hooks do anything during an attempt or a review.
fn has_part_in_turns(hooks: &dyn Hooks) -> bool {
    let stages =
        Stage::all().filter(|it| matches!(it, Stage::Turn(_) | Stage::Call | Stage::Start));
    let points = stages.flat_map(|stage| [Point::Before(stage), Point::After(stage)]);
    let prompts = [Role::Executor, Role::Reviewer].map(|role| Point::Prompt(role.to_string()));
    let journal: Arc<dyn Journal> = Arc::new(MemoryJournal::default());
    points.chain(prompts).any(|point| hooks.watches(&point))
        || !hooks.tools(&Subject::default(), &journal).is_empty()
}

fn require_unicode(path: &Path) -> Result<()> {
    let what = || format!("workers cannot be told the path {}, which is not UTF-8", path.display());
    path.to_str().map(drop).ok_or_else(|| refusal(what(), "rename it"))
}

/// Fails unless a worker can show a commit, and its submodules, as they are shown here.
fn require_portable(repo: &Repo, commit: Id) -> Result<()> {
    let git = repo
        .git()
        .ok_or_else(|| refusal("workers need a git repository", "run `git init` and commit"))?;
    let (place, objects) = (git.checkout.display(), repo.objects()?);
    if let Some(remote) = git.promisor() {
        return Err(refusal(
            format!(
                "{place} is a partial clone, and workers cannot fetch what it lacks from {remote}"
            ),
            "work in a clone made without `--filter`; `--depth` is fine",
        ));
    }
    if let Some(name) = repo.filters_at(commit)?.first() {
        return Err(refusal(
            format!(
                "the files of {place} need git's filter {name}, which does not work on workers"
            ),
            "take it out of git's attributes",
        ));
    }
    for (path, commit) in objects.submodules(objects.tree_of(commit)?) {
        require_unicode(&path)?;
        if let Some(module) = repo.submodule(&path)?
            && module.objects()?.has_commit(commit)
        {
            require_portable(&module, commit)?;
        }
    }
    Ok(())
}

impl Farm {
    /// Fails if a run from the commit `start` cannot work. Returns what a person should know if it can.
    pub(crate) fn prepare(&self, start: Id, has_attempts: bool) -> Result<Option<String>> {
        self.require_repository(start)?;
        if has_attempts {
            self.require_attempts(start)?;
        }
        let own =
            [keys::ALLOW_HOST, keys::ALLOW_READ, keys::ALLOW_WRITE, keys::PASS_ENV, keys::COPY];
        let own = own.iter().filter(|key| !self.machine.settings.list(key).is_empty());
        let own = text::enumerate(own.map(|key| format!("`{}`", key.name)));
        Ok((!own.is_empty()).then(|| {
            format!(
                "workers have their own sandbox settings, and get nothing from this machine's {own}"
            )
        }))
    }

    pub(super) fn require_repository(&self, start: Id) -> Result<()> {
        let mut supported = locked(&self.supported);
        if *supported != Some(start) {
            require_unicode(self.machine.project().prefix())?;
            require_portable(self.machine.repo()?, start)?;
            *supported = Some(start);
        }
        Ok(())
    }

    pub(super) fn require_attempts(&self, start: Id) -> Result<()> {
        let settings = &self.machine.settings;
        if let Some(hook) = settings.text(&keys::HOOK)
            && (!Path::new(hook).is_relative()
                || committed_hook(&self.machine, hook, start)?.is_none())
        {
            let what = format!("workers do not have the hook `{hook}`");
            return Err(refusal(what, "commit it, and give its path from the project's folder"));
        }
        if [keys::MCP_SERVERS, keys::ALLOW_MCP_SERVER].iter().any(|key| settings.is_set(key.name))
            && let servers @ [_, ..] = &Catalog::read(&self.machine, start)?.enabled[..]
        {
            let names = text::enumerate(servers.iter().map(|server| &server.name));
            let what =
                format!("executors on workers get no MCP servers, and these are enabled: {names}");
            return Err(refusal(
                what,
                "take them out of `mcp-servers` and `allow-mcp-server` for this project",
            ));
        }
        let at_start = [Point::Before(Stage::Start), Point::After(Stage::Start)];
        if settings.is_on(&keys::SCRIPT_HOST_EFFECTS)
            && let Some(hooks) = self.agents.registry.hooks.fresh()
            && at_start.iter().any(|point| hooks.watches(point))
        {
            let what =
                "hooks on task.start run on workers, where `script-host-effects` does not hold";
            return Err(refusal(
                what,
                "turn that setting off, or move those hooks to another step",
            ));
        }
        self.script().map(drop)
    }

    /// The files of the script, if it has a part in what workers do.
    pub(super) fn script(&self) -> Result<Vec<(PathBuf, Vec<u8>)>> {
        let hooking = &self.agents.registry.hooks;
        if !hooking.fresh().is_some_and(|hooks| has_part_in_turns(&*hooks)) {
            return Ok(Vec::new());
        }
        Some(hooking.files()).filter(|files| !files.is_empty()).ok_or_else(|| {
            let what = "this runtime's hooks have a part in turns, and cannot be sent to workers";
            refusal(what, "implement `HookFactory::files`")
        })
    }
}
