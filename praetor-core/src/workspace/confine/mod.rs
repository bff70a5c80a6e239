//! Puts a tree into a workspace and a sandbox around it.

mod copy;
mod ecosystems;
mod git_trace;
mod launcher;
mod supplies;
mod surroundings;
mod tool_settings;
mod toolchains;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use praetor_sandbox::{Level, Mount, Policy, Standby};
use praetor_turn::Command;
use supplies::Supplies;

use crate::base::{Cannot, Error, ErrorKind, Log, Result, files, text};
use crate::config::{FOLDER, keys};
use crate::model::Id;
use crate::workspace::{Ignores, Imported, Machine, Refs, Shadow, Workspace};

pub(crate) use git_trace::{GitQueries, GitTrace};
pub(crate) use launcher::{Confined, End, Ran};
pub(crate) use surroundings::surroundings;
pub(crate) use toolchains::Toolchains;

const HOME: &str = "/run/praetor/home";

/// Test suites commit in repositories of their own, and need a name for that.
const GIT_CONFIG: &str =
    "[user]\n\tname = Praetor task\n\temail = task@praetor.local\n[safe]\n\tdirectory = *\n";

pub(crate) fn invalid_host(host: &str) -> Error {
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
    allowed_paths(machine).map(drop)
}

/// Makes a private home folder, unless it is there. Once a task has used the folder, the host never
/// writes to it.
pub(crate) fn create_home(home: &Path) -> Result<()> {
    if home.symlink_metadata().is_ok() {
        return Ok(());
    }
    files::create_folder(home)?;
    fs::write(home.join(".gitconfig"), GIT_CONFIG).cannot_at("write in", home)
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
    installs: Vec<Command>,
    /// The `setup` command.
    pub(crate) setup: Option<String>,
    pub(crate) git_trace: GitTrace,
    pointer: Vec<u8>,
    trusted: Id,
    cancel: praetor_turn::Cancel,
}

impl TaskSandbox {
    pub(crate) fn open(
        machine: &Machine,
        workspace: &Workspace,
        layout: &Layout<'_>,
    ) -> Result<Self> {
        check_settings(machine)?;
        let standby = machine.wait(Standby::new());
        let (project, settings, repo) = (machine.project(), &machine.settings, machine.repo()?);
        let (level, objects, mirror) = (settings.sandbox()?, repo.objects()?, workspace.mirror());
        repo.fetch_missing(layout.refs.start)?;
        let trusted = objects.tree_of(layout.refs.start)?;
        let inventory =
            mirror.sync(repo, layout.tree, trusted, settings.list(&keys::BUILD_FOLDERS))?;
        let shadow =
            Shadow::create(repo, project.checkout(), workspace, &inventory, level, layout.refs)?;
        let scratch = workspace.fresh_folder("scratch")?;
        let home = layout.home.map_or_else(|| scratch.join("home"), Path::to_owned);
        create_home(&home)?;

        // At the checkout's own path, editable installs and absolute paths lead into the workspace.
        let remaps = level.remaps_paths();
        let inside = if remaps { project.checkout() } else { &mirror.folder };
        let home_inside = if remaps { Path::new(HOME) } else { &home };
        let tree = if layout.writable { Mount::writable } else { Mount::read_only };
        let mut supplies = Supplies {
            project,
            settings,
            level,
            folder: &mirror.folder,
            inside,
            toolchains: machine.toolchains().clone(),
            mounts: vec![tree(&mirror.folder).at(inside), Mount::writable(&home).at(home_inside)],
            vars: machine.toolchains().vars.clone(),
            path: Vec::new(),
            supplied: vec![".git".into()],
            installs: Vec::new(),
            has_overlay: false,
        };
        let mut ignores = Ignores::of_tree(repo, &objects, trusted);
        supplies.gather(&inventory, &mut ignores, &scratch.join("cache"))?;
        let Supplies {
            mut toolchains,
            mut mounts,
            mut vars,
            mut path,
            supplied,
            installs,
            has_overlay,
            ..
        } = supplies;

        mounts.extend(shadow.mounts);
        let own_files = project.prefix().join(FOLDER);
        let has_own_files =
            objects.entry(layout.tree, &own_files).is_some_and(|entry| entry.folder().is_some());
        for guarded in [Path::new(".git")]
            .into_iter()
            .chain(has_own_files.then_some(&*own_files))
            .filter(|_| matches!(level, Level::Full | Level::Seatbelt))
        {
            mounts.push(Mount::read_only(mirror.folder.join(guarded)).at(inside.join(guarded)));
        }
        let mut renamed = BTreeMap::new();
        for program in layout.programs {
            toolchains.show_program(program);
            if !toolchains.covers(program) {
                renamed.extend(fs::canonicalize(program).map(|real| (program.clone(), real)));
            }
        }
        let shown = toolchains.paths().into_iter().map(|path| Mount::read_only(path).optional());
        let policy = shown
            .chain(allowed_paths(machine)?)
            .chain(mounts)
            .fold(base_policy(machine, level).home(home_inside), Policy::mount);

        let environment = project.environment();
        path.extend(environment.search_path().map(|folder| {
            match folder.strip_prefix(project.checkout()) {
                Ok(within) => inside.join(within),
                Err(_) => folder,
            }
        }));
        vars.extend(std::env::join_paths(path).map(|path| ("PATH".into(), path)));
        let shell = ["/bin/bash", "/bin/sh"].into_iter().find(|shell| Path::new(shell).exists());
        vars.extend(shell.map(|shell| ("SHELL".into(), shell.into())));
        vars.extend([("HOME".into(), home_inside.into()), ("TERM".into(), "dumb".into())]);
        for name in settings.list(&keys::PASS_ENV) {
            vars.extend(environment.var(name).map(|value| (name.into(), value.into())));
        }
        vars.extend(layout.vars.iter().map(|(name, value)| (name.into(), value.into())));

        let mut workdir = inside.to_owned();
        // Nothing of a project in a subfolder may be tracked yet.
        if !project.prefix().as_os_str().is_empty() {
            workdir.push(project.prefix());
            mirror.create_folder(project.prefix())?;
        }
        // To have a scratch folder removed, a sandbox's end must wait for the kernel to unmount it.
        let has_scratch = !remaps || has_overlay || !files::list(&scratch).is_empty();
        let policy = if has_scratch { policy.scratch(&scratch) } else { policy };
        let policy = policy.marker(workspace.markers());
        let mut sandbox = Confined::new(policy, workdir, vars, renamed);
        sandbox.on_terminal = settings.text(&keys::RUNNER) == Some("pty");
        machine.wait(sandbox.start_now(standby))?;
        let cancel = machine.cancel.clone();
        let (setup, pointer) = (settings.text(&keys::SETUP).map(Into::into), shadow.pointer);
        let git_trace = GitTrace::new(&home, home_inside, inside);
        Ok(Self {
            confined: sandbox,
            supplied,
            installs,
            setup,
            git_trace,
            pointer,
            trusted,
            cancel,
        })
    }

    /// Makes `cancel` stop the sandbox's commands, in place of the token of the whole praetor
    /// command.
    pub(crate) fn stopped_by(self, cancel: &praetor_turn::Cancel) -> Self {
        Self { cancel: cancel.clone(), ..self }
    }

    /// Installs what the tree's manifests newly ask for, then runs the `setup` command.
    /// Returns how `setup` ended, if it failed.
    pub(crate) fn set_up(&self, machine: &Machine, log: &Log) -> Result<Option<Ran>> {
        for install in &self.installs {
            log.line("praetor: installing dependencies");
            // A failed install is not an error here: whatever needs the dependencies will fail.
            self.run(machine, install.clone(), log)?;
        }
        let Some(setup) = &self.setup else { return Ok(None) };
        log.line(&format!("praetor: setup: {setup}"));
        Ok(Some(self.run(machine, Command::shell(setup), log)?).filter(|ran| !ran.succeeded()))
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

    /// What to tell a person whose command failed after the sandbox refused a host.
    pub(crate) fn network_hint(&self) -> Option<String> {
        let refused = Some(self.confined.refused_hosts()).filter(|hosts| !hosts.is_empty())?;
        let quoted = refused
            .iter()
            .map(|host| if host.contains('[') { format!("'{host}'") } else { host.clone() });
        Some(format!(
            "the sandbox refused {}; to allow that, run `praetor sandbox allow {}`",
            text::enumerate(&refused),
            quoted.collect::<Vec<_>>().join(" ")
        ))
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

/// The paths that the user added.
fn allowed_paths(machine: &Machine) -> Result<Vec<Mount>> {
    let project = machine.project();
    let mut mounts = Vec::new();
    for (key, mount) in [
        (keys::ALLOW_READ, Mount::read_only as fn(PathBuf) -> _),
        (keys::ALLOW_WRITE, Mount::writable),
    ] {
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
            mounts.push(mount(path));
        }
    }
    Ok(mounts)
}
