//! What a workspace needs beyond its tree: installed dependencies, package caches, copied files.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use praetor_sandbox::{Level, Mount};
use praetor_turn::Command;

use super::copy::{copy, repoint, site_packages};
use super::ecosystems::{Cache, ECOSYSTEMS, Ecosystem};
use super::toolchains::Toolchains;
use crate::base::{Cannot, Result, files};
use crate::config::{Project, Settings, keys};
use crate::workspace::{Ignores, Inventory};

/// Where the package caches are at a level that remaps paths.
const CACHES: &str = "/run/praetor/cache";

/// Gathers the supplies of one sandbox.
pub(super) struct Supplies<'a> {
    pub(super) project: &'a Project,
    pub(super) settings: &'a Settings,
    pub(super) level: Level,
    /// The workspace's folder on the host.
    pub(super) folder: &'a Path,
    /// The same folder, as the sandbox sees it.
    pub(super) inside: &'a Path,
    pub(super) toolchains: Toolchains,
    pub(super) mounts: Vec<Mount>,
    pub(super) vars: BTreeMap<OsString, OsString>,
    /// Folders to put first on `PATH`.
    pub(super) path: Vec<PathBuf>,
    /// What was put into the workspace, and must never be imported.
    pub(super) supplied: Vec<PathBuf>,
    /// Commands that bring dependency folders in line with the tree.
    pub(super) installs: Vec<Command>,
    pub(super) has_overlay: bool,
}

impl Supplies<'_> {
    /// Works out the mounts, variables and installs. The folder `caches` is made if anything needs
    /// it, and must last as long as the sandbox.
    pub(super) fn gather(
        &mut self,
        inventory: &Inventory,
        ignores: &mut Ignores<'_>,
        caches: &Path,
    ) -> Result<()> {
        let caches_inside = if self.level.remaps_paths() { Path::new(CACHES) } else { caches };
        let is_manifest = |ecosystem: &Ecosystem, path: &Path| {
            let bytes = path.as_os_str().as_encoded_bytes();
            let mut names = ecosystem.manifests.iter();
            names.any(|name| bytes.ends_with(name.as_bytes()) && path.ends_with(name))
        };
        let mut paths: Vec<_> = inventory.paths().collect();
        paths.retain(|path| ECOSYSTEMS.iter().any(|ecosystem| is_manifest(ecosystem, path)));
        for ecosystem in ECOSYSTEMS {
            let own = paths.iter().filter(|path| is_manifest(ecosystem, path));
            let projects: BTreeSet<_> = own.filter_map(|path| path.parent()).collect();
            for cache in ecosystem.caches.iter().filter(|_| !projects.is_empty()) {
                self.cache(cache, caches, caches_inside)?;
            }
            let roots = [Path::new(""), self.project.prefix()];
            let mut installed_folder = Vec::new();
            for project in projects.into_iter().chain(roots).collect::<BTreeSet<_>>() {
                let own = self.dependencies(ecosystem, project, ignores)?;
                let own = own.or_else(|| self.folder_to_make(ecosystem, project));
                // One install at the top of a monorepo serves the packages below that have no lock.
                let mut locks = ecosystem.manifests.iter().filter(|name| name.contains("lock"));
                let stands_alone = own.is_some()
                    && locks.any(|name| self.folder.join(project).join(name).exists());
                let top =
                    installed_folder.iter().copied().rfind(|(top, _)| project.starts_with(top));
                let top = top.filter(|_| !stands_alone).or(own.map(|name| (project, name)));
                let Some((top, name)) = top else { continue };
                if top == project {
                    installed_folder.push((project, name));
                }
                if self.is_stale(ecosystem, project, &top.join(name)) {
                    self.install(ecosystem, top, name);
                }
            }
        }
        self.installs.dedup_by(|one, other| one.args == other.args);
        if paths.iter().any(|path| path.ends_with("Cargo.toml")) {
            self.mount_cargo_settings_above()?;
            // Without a lock file cargo asks the registry, though the cache may hold everything.
            if self.is_offline() && !inventory.paths().any(|path| path.ends_with("Cargo.lock")) {
                self.vars.insert("CARGO_NET_OFFLINE".into(), "true".into());
            }
        }
        self.pass_on_tool_settings(caches, caches_inside)?;
        if self.vars.values().any(|value| Path::new(value).starts_with(caches_inside)) {
            files::create_folder(caches)?;
            self.mounts.push(Mount::writable(caches).at(caches_inside));
        }
        self.settings.list(&keys::COPY).iter().try_for_each(|path| self.copy_listed(path))
    }

    fn is_offline(&self) -> bool {
        self.level != Level::Off && self.settings.list(&keys::ALLOW_HOST).is_empty()
    }

    /// The path that a variable names, or else its default below the home folder.
    pub(super) fn user_path(&self, variable: &str, default: &str) -> Option<PathBuf> {
        let environment = self.project.environment();
        environment.path(variable).or_else(|| Some(environment.path("HOME")?.join(default)))
    }

    /// Shows a cache so that what a task downloads never reaches the user's own.
    fn cache(&mut self, cache: &Cache, caches: &Path, caches_inside: &Path) -> Result<()> {
        let name = cache.variable.to_lowercase();
        self.vars.insert(cache.variable.into(), caches_inside.join(&name).into());
        let Some(real) = self.user_path(cache.variable, cache.default) else { return Ok(()) };
        for part in cache.parts.iter().filter(|part| real.join(part).is_dir()) {
            if self.level.remaps_paths() {
                self.mounts
                    .push(Mount::overlay(real.join(part)).at(caches_inside.join(&name).join(part)));
            } else if !part.is_empty() && (self.level == Level::Off || self.is_offline()) {
                // The cache is read-only at this level, so a sandbox that may download starts with
                // an empty one instead.
                files::create_folder(&caches.join(&name))?;
                symlink(real.join(part), caches.join(&name).join(part)).cannot_at("link", &real)?;
                self.mounts.push(Mount::read_only(real.join(part)));
            }
        }
        Ok(())
    }

    /// Gives the workspace a disposable view of the dependencies installed for one project.
    fn dependencies(
        &mut self,
        ecosystem: &Ecosystem,
        project: &Path,
        ignores: &mut Ignores<'_>,
    ) -> Result<Option<&'static str>> {
        let mut found = None;
        for &name in ecosystem.folders {
            let path = project.join(name);
            let Some(real) = self.installed_folder(&path, ignores).filter(|_| self.is_free(&path))
            else {
                continue;
            };
            let (checkout, inside) = (self.project.checkout(), self.inside.join(&path));
            if !self.level.remaps_paths() {
                copy(&real, &inside, (checkout, self.inside))?;
                repoint(&inside, [(&real, &inside), (checkout, self.inside)]);
            } else {
                self.has_overlay = true;
                self.mounts.push(Mount::overlay(&real).at(&inside));
                // The scripts of a linked environment name its real path.
                self.mounts.extend((real != inside).then(|| Mount::read_only(&real)));
            }
            if real.join("pyvenv.cfg").is_file() {
                self.toolchains.show_interpreter(&real);
                if project == self.project.prefix() {
                    self.path.push(self.inside.join(&path).join("bin"));
                    self.vars.insert("VIRTUAL_ENV".into(), self.inside.join(&path).into());
                }
            }
            self.supplied.push(path);
            found = found.or(Some(name));
        }
        Ok(found)
    }

    /// The checkout's ignored folder at this path.
    ///
    /// An earlier task may have landed a link there. One is followed only if it is ignored itself,
    /// and leads to another folder of dependencies outside the checkout.
    fn installed_folder(&self, path: &Path, ignores: &mut Ignores<'_>) -> Option<PathBuf> {
        let checkout = self.project.checkout();
        let real = fs::canonicalize(checkout.join(path)).ok().filter(|real| real.is_dir())?;
        let is_environment = real.join("pyvenv.cfg").is_file();
        let usable = if real == checkout.join(path) {
            // A Python environment often ignores itself, from the inside.
            ignores.covers(path, true) || real.join(".gitignore").is_file()
        } else {
            ignores.covers(path, false)
                && (is_environment || real.file_name() == path.file_name())
                && !(real.starts_with(checkout) || checkout.starts_with(&real))
        };
        usable.then_some(real)
    }

    /// The folder that an install should make for a project whose checkout has none.
    fn folder_to_make(&self, ecosystem: &Ecosystem, project: &Path) -> Option<&'static str> {
        let name = ecosystem.folders.first().filter(|_| ecosystem.makes_folder)?;
        // Deeper manifests are often only fixtures.
        let matters = project == self.project.prefix()
            || self.manifests(ecosystem, project).any(|path| self.differs(&path));
        // Even where no rule ignores it, an import leaves it out as a tool's litter.
        (matters && self.is_free(&project.join(name))).then_some(name)
    }

    /// Whether nothing stands at a path of the workspace, and no link leads to it.
    fn is_free(&self, path: &Path) -> bool {
        let on_the_way = |folder: &Path| self.folder.join(folder).symlink_metadata();
        on_the_way(path).is_err()
            && path.ancestors().all(|folder| !on_the_way(folder).is_ok_and(|m| !m.is_dir()))
    }

    /// The manifests of a project that the tree holds.
    fn manifests(&self, ecosystem: &Ecosystem, project: &Path) -> impl Iterator<Item = PathBuf> {
        let paths = ecosystem.manifests.iter().map(|name| project.join(name));
        paths.filter(|path| self.folder.join(path).symlink_metadata().is_ok_and(|m| m.is_file()))
    }

    /// Whether a file of the tree is not as the checkout has it.
    fn differs(&self, path: &Path) -> bool {
        let read = |root: &Path| files::read_limited(&root.join(path), 64 << 20).ok();
        read(self.folder) != read(self.project.checkout())
    }

    /// Whether the tree may ask for dependencies that the checkout's folder lacks.
    fn is_stale(&self, ecosystem: &Ecosystem, project: &Path, installed_folder: &Path) -> bool {
        let checkout = self.project.checkout();
        let changed = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
        let installed_folder = checkout.join(installed_folder);
        let folders = site_packages(&installed_folder).chain([installed_folder]);
        let installed_at = folders.filter_map(|folder| changed(&folder)).max();
        // Landing a task updates the checkout's manifest, but installs nothing there.
        let outdated = |path| !self.is_offline() && changed(&checkout.join(path)) > installed_at;
        self.manifests(ecosystem, project).any(|path| self.differs(&path) || outdated(path))
    }

    fn install(&mut self, ecosystem: &Ecosystem, project: &Path, name: &str) {
        let chosen = ecosystem
            .installs
            .iter()
            .find(|(file, _)| self.folder.join(project).join(file).exists());
        self.installs.extend(chosen.map(|(_, script)| {
            Command::shell(format!("cd \"$2\" && {script}"))
                .args(["sh", name])
                .arg(self.inside.join(project))
        }));
    }

    fn copy_listed(&mut self, listed: &str) -> Result<()> {
        let path = self.project.prefix().join(listed.trim_start_matches("./"));
        if !self.is_free(&path) {
            return Ok(());
        }
        let (checkout, real) = (self.project.checkout(), self.project.checkout().join(&path));
        // A task can land a link on the way to the path. At the path itself it can land nothing,
        // since that counts as supplied whether or not there is anything to copy.
        if real.exists() && !path.ancestors().skip(1).any(|way| checkout.join(way).is_symlink()) {
            copy(&real, &self.folder.join(&path), (checkout, self.inside))?;
        }
        self.supplied.push(path);
        Ok(())
    }
}
