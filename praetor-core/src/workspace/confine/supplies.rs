//! What a workspace needs beyond its tree: installed dependencies, package caches, copied files.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use praetor_sandbox::{Level, Mount};

use super::copy::{copy, repoint};
use super::ecosystems::ECOSYSTEMS;
use super::home::Home;
use super::installs::{Install, Set, installed_folder};
use super::toolchains::Toolchains;
use super::{AllowedPath, is_free};
use crate::base::{Result, files};
use crate::config::keys;
use crate::workspace::{Ignores, Machine};

/// Where a sandbox's dependencies come from, if not from the checkout.
#[derive(Clone, Copy)]
pub(super) enum Dependencies<'a> {
    Installed(&'a [Arc<Install>]),
    /// The sandbox installs this set, into copies of the checkout's folders. What it adds to each
    /// cache goes to a folder in `layers`.
    ToInstall {
        set: &'a Set,
        layers: &'a Path,
    },
}

/// Gathers the supplies of one sandbox.
pub(super) struct Supplies<'a> {
    pub(super) machine: &'a Machine,
    pub(super) level: Level,
    pub(super) dependencies: Dependencies<'a>,
    pub(super) allowed: &'a [AllowedPath],
    /// The workspace's folder on the host.
    pub(super) folder: &'a Path,
    /// The same folder, as the sandbox sees it.
    pub(super) inside: &'a Path,
    /// A folder of the host that lasts as long as the sandbox.
    pub(super) scratch: &'a Path,
    pub(super) home: Home,
    pub(super) toolchains: Toolchains,
    pub(super) mounts: Vec<Mount>,
    pub(super) vars: BTreeMap<OsString, OsString>,
    /// Folders to put first on `PATH`.
    pub(super) path: Vec<PathBuf>,
    /// What was put into the workspace, and must never be imported.
    pub(super) supplied: Vec<PathBuf>,
    pub(super) has_overlay: bool,
}

impl Supplies<'_> {
    /// Works out the mounts and variables, and fills the home folder.
    pub(super) fn gather(&mut self, manifests: &[&Path], ignores: &mut Ignores<'_>) -> Result<()> {
        let (project, has) =
            (self.machine.project(), |name: &str| manifests.iter().any(|it| it.ends_with(name)));
        for ecosystem in ECOSYSTEMS {
            let own =
                manifests.iter().filter(|it| ecosystem.manifests.iter().any(|n| it.ends_with(n)));
            let roots = [Path::new(""), project.prefix()];
            let packages: BTreeSet<_> = own.filter_map(|path| path.parent()).chain(roots).collect();
            for package in packages {
                for name in ecosystem.folders {
                    self.show_dependencies(&package.join(name), ignores)?;
                }
            }
        }
        self.show_caches(has)?;
        self.pass_on_tool_settings(manifests)?;
        if let Some(users_home) = project.environment().path("HOME") {
            for allowed in self.allowed {
                self.home.show(&files::normalized(&users_home), &files::normalized(&allowed.path));
            }
        }
        self.machine.settings.list(&keys::COPY).iter().try_for_each(|path| self.copy_listed(path))
    }

    /// Gives the workspace a disposable view of one folder of dependencies, if there is such a one.
    fn show_dependencies(&mut self, path: &Path, ignores: &mut Ignores<'_>) -> Result<()> {
        let project = self.machine.project();
        let by_hand = installed_folder(project.checkout(), path, ignores);
        let (kept, is_to_install) = match self.dependencies {
            Dependencies::Installed(all) => {
                (all.iter().find_map(|it| Some((it.folder_for(path)?, it.made_in()))), false)
            }
            Dependencies::ToInstall { set, .. } => (None, set.folders().any(|own| own == path)),
        };
        // The source, the path at which it was installed, and the tree that it was installed for.
        let (source, made_at, made_in) = match (kept, &by_hand) {
            (Some((folder, made_in)), _) => (folder, made_in.join(path), made_in),
            (None, Some(real)) => (real.clone(), real.clone(), project.checkout()),
            (None, None) => return Ok(()),
        };
        if !source.is_dir() || !is_free(self.folder, path) {
            return Ok(());
        }
        let (copied, inside) = (self.folder.join(path), self.inside.join(path));
        if is_to_install || !self.level.remaps_paths() {
            copy(&source, &copied, (made_in, self.inside))?;
            repoint(&copied, [(&made_at, &inside), (made_in, self.inside)]);
        } else {
            self.has_overlay = true;
            self.mounts.push(Mount::overlay(&source).at(&inside));
            // The scripts of a linked environment name its real path.
            self.mounts.extend((made_at != inside).then(|| Mount::read_only(&made_at)));
        }
        // Only the user's own environment decides what else is shown.
        if let Some(real) = by_hand.filter(|real| real.join("pyvenv.cfg").is_file()) {
            self.toolchains.show_interpreter(&real);
        }
        if source.join("pyvenv.cfg").is_file() && path.parent() == Some(project.prefix()) {
            self.path.push(inside.join("bin"));
            self.vars.insert("VIRTUAL_ENV".into(), inside.into());
        }
        self.supplied.push(path.to_owned());
        Ok(())
    }

    fn copy_listed(&mut self, listed: &str) -> Result<()> {
        let project = self.machine.project();
        let path = project.prefix().join(listed.trim_start_matches("./"));
        if !is_free(self.folder, &path) {
            return Ok(());
        }
        let (checkout, real) = (project.checkout(), project.checkout().join(&path));
        // A task can land a link on the way to the path. At the path itself it can land nothing,
        // since that counts as supplied whether or not there is anything to copy.
        if real.exists() && !path.ancestors().skip(1).any(|way| checkout.join(way).is_symlink()) {
            copy(&real, &self.folder.join(&path), (checkout, self.inside))?;
        }
        self.supplied.push(path);
        Ok(())
    }
}
