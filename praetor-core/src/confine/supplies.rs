//! What a workspace needs beyond its tree: installed dependencies, package caches, copied files.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use praetor_sandbox::{Level, Mount};
use praetor_turn::Command;

use super::ecosystems::{Cache, ECOSYSTEMS, Ecosystem};
use super::toolchains::Toolchains;
use crate::error::Context;
use crate::settings::{Settings, keys};
use crate::workspace::Ignores;
use crate::{Error, Project, Result, files};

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
}

impl Supplies<'_> {
    /// `paths` are those of the tree; `caches` is an empty folder that lasts as long as the sandbox.
    pub(super) fn gather(
        &mut self,
        paths: &[PathBuf],
        ignores: &mut Ignores<'_>,
        caches: &Path,
    ) -> Result<()> {
        let caches_inside = if self.level.remaps_paths() { Path::new(CACHES) } else { caches };
        self.mounts.push(Mount::writable(caches).at(caches_inside));
        for ecosystem in ECOSYSTEMS {
            let is_manifest = |path: &&PathBuf| {
                path.file_name().is_some_and(|name| {
                    ecosystem.manifests.iter().any(|manifest| name == *manifest)
                })
            };
            let projects: BTreeSet<_> =
                paths.iter().filter(is_manifest).filter_map(|path| path.parent()).collect();
            for cache in ecosystem.caches.iter().filter(|_| !projects.is_empty()) {
                self.cache(cache, caches, caches_inside)?;
            }
            let roots = [Path::new(""), self.project.prefix()];
            let mut installed = Vec::new();
            for project in projects.into_iter().chain(roots).collect::<BTreeSet<_>>() {
                let present = self.dependencies(ecosystem, project, ignores)?;
                // One install at the top of a monorepo serves the packages below.
                let top = installed.iter().copied().find(|(top, _)| project.starts_with(top));
                let Some((top, name)) = top.or(present.map(|name| (project, name))) else {
                    continue;
                };
                if top == project {
                    installed.push((project, name));
                }
                if self.is_stale(ecosystem, project, &top.join(name)) {
                    self.install(ecosystem, top, name);
                }
            }
        }
        self.installs.dedup_by(|one, other| one.args == other.args);
        // Without a lock file cargo asks the registry first, though the cache may hold everything.
        if self.is_offline() && !paths.iter().any(|path| path.ends_with("Cargo.lock")) {
            self.vars.insert("CARGO_NET_OFFLINE".into(), "true".into());
        }
        self.configure(caches, caches_inside)?;
        self.settings.list(&keys::COPY).iter().try_for_each(|path| self.copy_listed(path))
    }

    fn is_offline(&self) -> bool {
        self.level != Level::Off && self.settings.list(&keys::ALLOW_HOST).is_empty()
    }

    fn user_folder(&self, variable: &str, default: &str) -> Option<PathBuf> {
        let environment = self.project.environment();
        environment.path(variable).or_else(|| Some(environment.path("HOME")?.join(default)))
    }

    /// Shows a cache so that what a task downloads never reaches the user's own.
    fn cache(&mut self, cache: &Cache, caches: &Path, caches_inside: &Path) -> Result<()> {
        let name = cache.variable.to_lowercase();
        self.vars.insert(cache.variable.into(), caches_inside.join(&name).into());
        let Some(real) = self.user_folder(cache.variable, cache.default) else { return Ok(()) };
        for part in cache.parts.iter().filter(|part| real.join(part).is_dir()) {
            if self.level.remaps_paths() {
                self.mounts
                    .push(Mount::overlay(real.join(part)).at(caches_inside.join(&name).join(part)));
            } else if !part.is_empty() && (self.level == Level::Off || self.is_offline()) {
                // Read-only here, so a sandbox that may download starts with an empty cache instead.
                files::create_folder(&caches.join(&name))?;
                symlink(real.join(part), caches.join(&name).join(part)).cannot_at("link", &real)?;
                self.mounts.push(Mount::read_only(real.join(part)));
            }
        }
        Ok(())
    }

    /// Hands on the parts of the user's tool settings that choose mirrors and versions.
    fn configure(&mut self, caches: &Path, caches_inside: &Path) -> Result<()> {
        let excerpt = |folder: Option<PathBuf>, table: &str, name: &str| {
            let text = fs::read_to_string(folder?.join("config.toml")).ok()?;
            let mut document = text.parse::<toml_edit::DocumentMut>().ok()?;
            document.retain(|key, _| key == table);
            document.set_trailing("");
            let text = document.to_string();
            // Comments and URLs can hold credentials too.
            let has_login = |line: &&str| line.contains("://") && line.contains('@');
            let lines =
                text.lines().filter(|line| !line.trim_start().starts_with('#') && !has_login(line));
            Some((caches.join(name), lines.flat_map(|line| [line, "\n"]).collect::<String>()))
        };
        let cargo =
            excerpt(self.user_folder("CARGO_HOME", ".cargo"), "source", "cargo_home/config.toml");
        let mise = excerpt(
            self.user_folder("MISE_CONFIG_DIR", ".config/mise"),
            "tools",
            "mise/config.toml",
        );
        for (path, text) in cargo.into_iter().chain(mise) {
            files::create_folder(path.parent().unwrap_or(caches))?;
            fs::write(&path, text).cannot_at("write", &path)?;
        }
        if self.vars.contains_key(std::ffi::OsStr::new("MISE_DATA_DIR")) {
            self.vars.insert("MISE_CONFIG_DIR".into(), caches_inside.join("mise").into());
            self.vars.insert("MISE_TRUSTED_CONFIG_PATHS".into(), self.inside.into());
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
            let (real, ours) = (self.project.checkout().join(&path), self.folder.join(&path));
            let is_environment = real.join("pyvenv.cfg").is_file();
            // A Python environment often ignores itself, from the inside.
            let ignored = ignores.covers(&path, true) || real.join(".gitignore").is_file();
            if !real.is_dir() || !ignored || !self.is_free(&path) {
                continue;
            }
            if self.level.remaps_paths() {
                self.mounts.push(Mount::overlay(&real).at(self.inside.join(&path)));
            } else {
                copy(&real, &ours)?;
                self.repoint(&ours);
            }
            if is_environment {
                self.toolchains.show_program(&real.join("bin/python"));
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

    /// Whether nothing stands at a path of the workspace, and no link leads to it.
    fn is_free(&self, path: &Path) -> bool {
        let on_the_way = |folder: &Path| self.folder.join(folder).symlink_metadata();
        on_the_way(path).is_err()
            && path.ancestors().all(|folder| !on_the_way(folder).is_ok_and(|m| !m.is_dir()))
    }

    /// Makes a copied Python environment run the workspace's code and not the checkout's.
    fn repoint(&self, environment: &Path) {
        let libraries =
            files::list(&environment.join("lib")).into_iter().map(|lib| lib.join("site-packages"));
        let (from, to) = (self.project.checkout().to_string_lossy(), self.inside.to_string_lossy());
        for file in
            libraries.chain([environment.join("bin")]).flat_map(|folder| files::list(&folder))
        {
            let small =
                file.symlink_metadata().is_ok_and(|file| file.is_file() && file.len() < 1 << 18);
            if let Some(text) = small
                .then(|| fs::read_to_string(&file).ok())
                .flatten()
                .filter(|t| t.contains(&*from))
            {
                // A file that stays as it was names the checkout, which the sandbox cannot read.
                let _ = fs::write(&file, text.replace(&*from, &to));
            }
        }
    }

    /// Whether the tree may ask for dependencies that the checkout's folder lacks.
    fn is_stale(&self, ecosystem: &Ecosystem, project: &Path, installed: &Path) -> bool {
        let checkout = self.project.checkout();
        let changed = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
        let installed = checkout.join(installed);
        let libraries =
            files::list(&installed.join("lib")).into_iter().map(|lib| lib.join("site-packages"));
        let installed_at = libraries.chain([installed]).filter_map(|folder| changed(&folder)).max();
        ecosystem.manifests.iter().map(|name| project.join(name)).any(|path| {
            let read = |root: &Path| files::read_limited(&root.join(&path), 64 << 20).ok();
            let ours = self.folder.join(&path);
            // Landing a task updates the checkout's manifest, but installs nothing there.
            let outdated = !self.is_offline() && changed(&checkout.join(&path)) > installed_at;
            ours.symlink_metadata().is_ok_and(|file| file.is_file())
                && (outdated || read(self.folder) != read(checkout))
        })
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
        let path = self.project.prefix().join(listed);
        if !path.components().all(|part| matches!(part, std::path::Component::Normal(_))) {
            return Err(Error::invalid(format!(
                "`copy` lists `{listed}`, which is not inside the project"
            ))
            .with_hint("use `allow-read` for other paths"));
        }
        let real = self.project.checkout().join(&path);
        if real.exists() && self.is_free(&path) {
            copy(&real, &self.folder.join(&path))?;
            self.supplied.push(path);
        }
        Ok(())
    }
}

/// Copies a file or folder, keeping inner links. The kernel shares the blocks where it can.
fn copy(from: &Path, to: &Path) -> Result<()> {
    files::create_folder(to.parent().unwrap_or(to))?;
    let mut pending = vec![(fs::canonicalize(from).cannot_at("read", from)?, to.to_owned())];
    while let Some((from, to)) = pending.pop() {
        let mut copy_one = || {
            let kind = from.symlink_metadata()?.file_type();
            if kind.is_dir() {
                fs::create_dir(&to)?;
                for entry in fs::read_dir(&from)? {
                    let name = entry?.file_name();
                    pending.push((from.join(&name), to.join(name)));
                }
            } else if kind.is_symlink() {
                symlink(fs::read_link(&from)?, &to)?;
            } else if kind.is_file() {
                fs::copy(&from, &to)?;
            }
            std::io::Result::Ok(())
        };
        copy_one().cannot_at("copy", &from)?;
    }
    Ok(())
}
