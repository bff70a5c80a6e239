//! Opens one sandbox: the tree, its dependencies, the mounts and variables, and then the services.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use praetor_sandbox::{Level, Mount, Policy, Standby};
use praetor_turn::Cancel;

use super::home::Home;
use super::installs::Provided;
use super::supplies::{Dependencies, Supplies};
use super::{
    AllowedPath, Confined, GitTrace, Layout, TaskSandbox, allowed_paths, base_policy, manifests,
};
use crate::base::{Error, ErrorKind, Log, Result, files};
use crate::config::{FOLDER, Service, keys, services_in};
use crate::model::Id;
use crate::workspace::{Ignores, Inventory, Machine, Shadow, Workspace};

#[derive(Clone, Copy)]
pub(super) struct Opening<'a> {
    pub(super) machine: &'a Machine,
    pub(super) workspace: &'a Workspace,
    pub(super) layout: &'a Layout<'a>,
    pub(super) level: Level,
    /// The tree of the layout's start.
    pub(super) trusted: Id,
    pub(super) log: &'a Log,
    pub(super) cancel: &'a Cancel,
}

impl Opening<'_> {
    /// Opens a sandbox, even if one of its services does not come up.
    pub(super) fn open(&self) -> Result<TaskSandbox> {
        let (machine, layout) = (self.machine, self.layout);
        let keep = machine.settings.list(&keys::BUILD_FOLDERS);
        let standby = machine.wait(Standby::new());
        let inventory =
            self.workspace.mirror().sync(machine.repo()?, layout.tree, self.trusted, keep)?;
        let manifests = manifests(inventory.paths());
        let provided = self.provide(&inventory, &manifests)?;
        let dependencies = Dependencies::Installed(&provided.installs);
        let mut sandbox = self.assemble(standby, &inventory, &manifests, dependencies)?;
        sandbox.provided = provided;
        if layout.writable {
            let services = self.services()?;
            let started = sandbox.confined.start_services(&services, self.log, self.cancel);
            sandbox.service_down = machine.wait(started)?;
        }
        if let Some(down) = &sandbox.service_down
            && let kind = Error::kind_in(&down.log)
            && kind != ErrorKind::Host
        {
            machine.wait(sandbox.confined.stop())?;
            return Err(Error::new(kind, format!("{}\n{}", down.reason, down.log)));
        }
        Ok(sandbox)
    }

    /// The services of the settings, and those that the trusted tree declares under other names. Its
    /// gates apply whatever is checked out, and may need them.
    fn services(&self) -> Result<Vec<Service>> {
        let (machine, mut services) = (self.machine, self.machine.settings.services()?);
        if self.level != Level::Full {
            return Ok(services);
        }
        let path = machine.project().prefix().join(FOLDER).join("config.toml");
        let committed = machine.repo()?.objects()?.file(self.trusted, &path);
        // Whoever reads its gates reports a file that cannot be read.
        for service in committed.and_then(|it| services_in(&it, &path).ok()).unwrap_or_default() {
            if services.iter().all(|known| known.name != service.name) {
                services.push(service);
            }
        }
        Ok(services)
    }

    /// The workspace's folder, as the sandbox sees it. At the checkout's own path, editable installs
    /// and absolute paths lead into the workspace.
    pub(super) fn inside(&self) -> PathBuf {
        match self.level.remaps_paths() {
            true => self.machine.project().shown_at().to_owned(),
            false => self.workspace.mirror().folder,
        }
    }

    /// Starts a sandbox around a workspace that holds the layout's tree.
    pub(super) fn assemble(
        &self,
        standby: Standby,
        inventory: &Inventory,
        manifests: &[&Path],
        dependencies: Dependencies<'_>,
    ) -> Result<TaskSandbox> {
        let Self { machine, workspace, layout, level, trusted, .. } = *self;
        let (project, settings, repo) = (machine.project(), &machine.settings, machine.repo()?);
        let (objects, mirror, remaps) = (repo.objects()?, workspace.mirror(), level.remaps_paths());
        let shadow =
            Shadow::create(repo, project.shown_at(), workspace, inventory, level, layout.refs)?;
        let scratch = workspace.fresh_folder("scratch")?;
        let home = layout.home.map_or_else(|| scratch.join("home"), Path::to_owned);
        let home = Home::open(home, layout.home.is_some(), remaps)?;

        let (inside, allowed) = (&*self.inside(), allowed_paths(machine)?);
        let tree = if layout.writable { Mount::writable } else { Mount::read_only };
        let own = [tree(&mirror.folder).at(inside), Mount::writable(&home.folder).at(&home.inside)];
        let mut supplies = Supplies {
            machine,
            level,
            dependencies,
            allowed: &allowed,
            folder: &mirror.folder,
            inside,
            scratch: &scratch,
            home,
            toolchains: machine.toolchains().clone(),
            mounts: own.into(),
            vars: machine.toolchains().vars.clone(),
            path: Vec::new(),
            supplied: vec![".git".into()],
            has_overlay: false,
        };
        supplies.gather(manifests, &mut Ignores::of_tree(repo, &objects, trusted))?;
        let Supplies {
            mut toolchains,
            mut mounts,
            mut vars,
            mut path,
            supplied,
            has_overlay,
            home,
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
            .chain(allowed.iter().map(AllowedPath::mount))
            .chain(mounts)
            .fold(base_policy(machine, level).home(&home.inside), Policy::mount);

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
        vars.extend([("HOME".into(), home.inside.clone().into()), ("TERM".into(), "dumb".into())]);
        for name in settings.list(&keys::PASS_ENV) {
            vars.extend(environment.var(name).map(|value| (name.into(), value.into())));
        }
        let of_services = self.services()?.into_iter().flat_map(|service| service.env);
        vars.extend(of_services.map(|(name, value)| (name.into(), value.into())));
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
        let cancel = self.cancel.clone();
        let (setup, pointer) = (settings.text(&keys::SETUP).map(Into::into), shadow.pointer);
        let git_trace = GitTrace::new(&home.folder, &home.inside, inside);
        Ok(TaskSandbox {
            confined: sandbox,
            supplied,
            provided: Provided::default(),
            service_down: None,
            setup,
            git_trace,
            pointer,
            trusted,
            tree: layout.tree,
            cancel,
        })
    }
}
