//! Puts a tree into a workspace and a sandbox around it.

mod caches;
mod copy;
mod ecosystems;
mod git_trace;
mod hints;
mod home;
mod installs;
mod launcher;
mod opening;
mod services;
mod supplies;
mod surroundings;
mod tool_settings;
mod toolchains;

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use praetor_sandbox::{Level, Mount, Policy};
use praetor_turn::{Cancel, Command, Launcher};

use self::ecosystems::ECOSYSTEMS;
use self::installs::Provided;
use self::opening::Opening;
use self::services::Down;
use crate::base::{Cannot, Error, ErrorKind, Log, Result, files};
use crate::config::keys;
use crate::model::{Hint, Id};
use crate::workspace::{Imported, Machine, Refs, Workspace};

pub(crate) use git_trace::{GitQueries, GitTrace};
pub(crate) use hints::{any_refusal, outside_warnings};
pub(crate) use home::is_agents;
pub(crate) use installs::{FailedInstalls, remove_idle_installs};
pub(crate) use launcher::{Confined, End, Ran};
pub(crate) use surroundings::surroundings;
pub(crate) use toolchains::Toolchains;

fn invalid_host(host: &str) -> Error {
    Error::invalid(format!("`{host}` is not a host"))
        .with_hint("write NAME, *.NAME or NAME:PORT, with no scheme or path")
}

/// Refuses settings under which no sandbox could open.
pub(crate) fn check_settings(machine: &Machine) -> Result<()> {
    let list = |key| machine.settings.list(&key).iter();
    if let Some(host) = list(keys::ALLOW_HOST).find(|host| !praetor_sandbox::valid_host(host)) {
        return Err(invalid_host(host));
    }
    let is_inside = |listed: &&String| {
        let mut parts = Path::new(listed).components().filter(|part| *part != Component::CurDir);
        parts.clone().count() > 0
            && parts.all(|part| matches!(part, Component::Normal(name) if name != ".git"))
    };
    if let Some(listed) = list(keys::COPY).find(|listed| !is_inside(listed)) {
        return Err(Error::invalid(format!(
            "`copy` lists `{listed}`, which is not inside the project"
        ))
        .with_hint("use `allow-read` for other paths"));
    }
    let level = machine.settings.sandbox()?;
    if let (Some(service), false) = (machine.settings.services()?.first(), level == Level::Full) {
        return Err(Error::unavailable(format!(
            "the service {} needs a network of its own, and the sandbox level {level} has none",
            service.name
        ))
        .with_hint(match Level::Full.is_native() {
            true => "use the level full, or run the server yourself and remove it from [services]",
            false => {
                "remove it from [services], and let the tests start it on a free port or run it \
                 yourself; or use the level full, in a Linux container"
            }
        }));
    }
    allowed_paths(machine).map(drop)
}

/// The paths of a tree that mark a package, or show that it uses some tool.
fn manifests<'a>(paths: impl Iterator<Item = &'a Path>) -> Vec<&'a Path> {
    static NAMES: LazyLock<HashSet<&[u8]>> = LazyLock::new(|| {
        let manifests = ECOSYSTEMS.iter().flat_map(|ecosystem| ecosystem.manifests).copied();
        manifests.chain(caches::marks()).map(str::as_bytes).collect()
    });
    let name = |path: &'a Path| path.as_os_str().as_encoded_bytes().rsplit(|it| *it == b'/').next();
    paths.filter(|path| name(path).is_some_and(|name| NAMES.contains(name))).collect()
}

/// Whether nothing stands at a path of a workspace's folder, and no link leads to it.
fn is_free(folder: &Path, path: &Path) -> bool {
    let on_the_way = |way: &Path| folder.join(way).symlink_metadata();
    on_the_way(path).is_err()
        && path.ancestors().all(|way| !on_the_way(way).is_ok_and(|found| !found.is_dir()))
}

/// What to put in a sandbox.
pub(crate) struct Layout<'a> {
    /// The history that git shows. Only the tree of its `start` is trusted for ignore rules and
    /// filters.
    pub(crate) refs: Refs<'a>,
    pub(crate) tree: Id,
    /// The home folder; `None` for one that lasts only as long as the sandbox.
    pub(crate) home: Option<&'a Path>,
    pub(crate) vars: &'a BTreeMap<String, String>,
    pub(crate) programs: &'a [PathBuf],
    pub(crate) writable: bool,
}

impl<'a> Layout<'a> {
    /// A writable tree on top of the branch `base` at `start`, with a home folder of its own.
    pub(crate) fn new(base: &'a str, start: Id, tree: Id) -> Self {
        static NO_VARS: BTreeMap<String, String> = BTreeMap::new();
        let refs = Refs { base, start, head: None };
        Self { refs, tree, home: None, vars: &NO_VARS, programs: &[], writable: true }
    }
}

/// A workspace that holds a tree, inside a running sandbox.
pub(crate) struct TaskSandbox {
    pub(crate) confined: Confined,
    /// Paths in the workspace that the host put there.
    pub(crate) supplied: Vec<PathBuf>,
    provided: Provided,
    /// The service that did not come up, if any.
    pub(crate) service_down: Option<Down>,
    /// The `setup` command.
    pub(crate) setup: Option<String>,
    pub(crate) git_trace: GitTrace,
    pointer: Vec<u8>,
    trusted: Id,
    tree: Id,
    cancel: Cancel,
}

impl TaskSandbox {
    /// Opens a sandbox with the tree's dependencies and the services. `cancel` stops its commands.
    pub(crate) fn open(
        machine: &Machine,
        workspace: &Workspace,
        layout: &Layout<'_>,
        log: &Log,
        cancel: &Cancel,
    ) -> Result<Self> {
        check_settings(machine)?;
        let (level, repo) = (machine.settings.sandbox()?, machine.repo()?);
        repo.fetch_missing(layout.refs.start)?;
        let trusted = repo.objects()?.tree_of(layout.refs.start)?;
        Opening { machine, workspace, layout, level, trusted, log, cancel }.open()
    }

    /// Runs the install scripts that write to the tree, then the `setup` command. Returns how
    /// `setup` ended, if it failed.
    pub(crate) fn set_up(&self, machine: &Machine, log: &Log) -> Result<Option<Ran>> {
        for install in &self.provided.repeated {
            log.line("praetor: running the project's install scripts");
            // An agent must be able to mend them, so a failure stops nothing.
            if !self.run(machine, install.clone(), log)?.succeeded() && self.tree != self.trusted {
                let _ = self.provided.hold.set("makes the project's install scripts fail".into());
            }
        }
        let Some(setup) = &self.setup else { return Ok(None) };
        log.line(&format!("praetor: setup: {setup}"));
        Ok(Some(self.run(machine, Command::shell(setup), log)?).filter(|ran| !ran.succeeded()))
    }

    /// Why a check that passes here says too little about the tree, if it does.
    pub(crate) fn hold(&self) -> Option<String> {
        self.provided.hold.get().cloned()
    }

    /// Runs a command within the time limit for checks.
    pub(crate) fn run(&self, machine: &Machine, command: Command, log: &Log) -> Result<Ran> {
        machine.wait(self.confined.run(
            command,
            machine.settings.limit(&keys::CHECK_TIMEOUT),
            log,
            &self.cancel,
        ))
    }

    /// The top of the workspace, as the sandbox sees it.
    pub(crate) fn top(&self, machine: &Machine) -> &Path {
        let (workdir, depth) = (self.confined.workdir(), machine.project().prefix().iter().count());
        workdir.ancestors().nth(depth).unwrap_or(workdir)
    }

    /// Runs a command of praetor's own that changes the workspace. With only the sandbox's rights, it
    /// can follow no link out of there.
    pub(crate) fn prepare(&self, machine: &Machine, command: Command, input: &[u8]) -> Result<()> {
        let output = machine.wait(self.confined.output(command, input));
        let output = output.cannot("prepare the workspace")?;
        if output.status.success() {
            return Ok(());
        }
        let said = String::from_utf8_lossy(&output.stderr);
        Err(Error::new(
            Error::kind_in(&said),
            format!("cannot prepare the workspace: {}", said.trim()),
        ))
    }

    /// What the sandbox kept from a command that failed with this output, or else from an install
    /// before it, and how to allow that.
    pub(crate) fn hint(&self, machine: &Machine, output: &str) -> Hint {
        let (confined, tree, supplied) = (&self.confined, self.tree, &self.supplied);
        let own = hints::Failed { machine, confined, tree, supplied, output }.hint();
        own.or(self.provided.remedy.clone())
    }

    /// Ends every process, then stores what the workspace holds.
    pub(crate) fn import(&self, machine: &Machine, workspace: &Workspace) -> Result<Imported> {
        machine.wait(self.confined.stop())?;
        let mirror = workspace.mirror();
        let mut imported =
            mirror.import(machine.repo()?, self.trusted, &self.supplied, &machine.settings)?;
        // Only at a level without mounts can a task change the `.git` file.
        let pointer = match files::read_limited(&mirror.folder.join(".git"), 1 << 12) {
            Err(error) if Error::kind_in(&error.to_string()) == ErrorKind::Exhausted => {
                return Err(error.into());
            }
            read => read.ok(),
        };
        if pointer.as_ref() != Some(&self.pointer) {
            files::remove(&mirror.folder.join(".git"))?;
            imported.refused.push(".git was changed".into());
        }
        Ok(imported)
    }
}

/// A policy with the settings for the network, processes and memory.
fn base_policy(machine: &Machine, level: Level) -> Policy {
    let mut policy = Policy::new(level).upstream(machine.upstream().clone());
    if level == Level::Landlock {
        // Before version 1.4, Bun stops at a folder above the workspace that it cannot list.
        let project = machine.project();
        let own = project.checkout().join(project.prefix()).join("node_modules/.bin/bun");
        policy = policy
            .list_folders(own.exists() || project.environment().find_program("bun").is_some());
    }
    if level != Level::Off {
        policy = machine.allowed_hosts().iter().fold(policy.egress(), Policy::allow_host);
    }
    if let count @ 1.. = machine.settings.count(&keys::MAX_PROCESSES) {
        policy = policy.max_processes(count.try_into().unwrap_or(u32::MAX));
    }
    if let mebibytes @ 1.. = machine.settings.count(&keys::MAX_MEMORY_MIB) {
        policy = policy.max_memory(mebibytes.saturating_mul(1 << 20));
    }
    policy
}

/// A path that the user added.
struct AllowedPath {
    path: PathBuf,
    is_writable: bool,
}

impl AllowedPath {
    fn mount(&self) -> Mount {
        if self.is_writable { Mount::writable(&self.path) } else { Mount::read_only(&self.path) }
    }
}

fn allowed_paths(machine: &Machine) -> Result<Vec<AllowedPath>> {
    let project = machine.project();
    let mut allowed = Vec::new();
    for (key, is_writable) in [(keys::ALLOW_READ, false), (keys::ALLOW_WRITE, true)] {
        for listed in machine.settings.list(&key) {
            let path = project.environment().expand(listed, project.root());
            if fs::canonicalize(&path)
                .cannot_at(&format!("use the `{}` path", key.name), &path)?
                .starts_with(project.checkout())
            {
                return Err(Error::invalid(format!(
                    "`{}` lists `{listed}`, which is in the checkout",
                    key.name
                ))
                .with_hint("tasks have a workspace in its place; use `copy` for ignored files"));
            }
            allowed.push(AllowedPath { path, is_writable });
        }
    }
    Ok(allowed)
}
