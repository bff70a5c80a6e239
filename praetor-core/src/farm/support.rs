//! Refuses, before any job, what would not work on a worker as it does here.

use std::path::PathBuf;
use std::sync::Arc;

use praetor_turn::{Hooks, Journal, MemoryJournal, Point, Stage, Subject};

use super::Farm;
use crate::base::{Error, Result, text};
use crate::config::keys;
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
        let check = || {
            let repo = self.machine.repo()?;
            let git = repo.git().ok_or_else(|| {
                refusal("workers need a git repository", "run `git init` and commit")
            })?;
            if let Some(remote) = git.promisor() {
                let remedy = "work in a clone made without `--filter`; `--depth` is fine";
                return Err(refusal(
                    format!(
                        "this is a partial clone, and workers cannot fetch what it lacks from {remote}"
                    ),
                    remedy,
                ));
            }
            let objects = repo.objects()?;
            match text::enumerate(objects.filters_in(git, objects.tree_of(start)?)?) {
                none if none.is_empty() => Ok(()),
                names => Err(refusal(
                    format!(
                        "the project's files need git's filter {names}, which does not work on workers"
                    ),
                    "take it out of .gitattributes",
                )),
            }
        };
        self.supported.get_or_init(check).clone()
    }

    pub(super) fn require_attempts(&self, start: Id) -> Result<()> {
        let settings = &self.machine.settings;
        if let Some(hook) = settings.text(&keys::HOOK)
            && (!std::path::Path::new(hook).is_relative()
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
