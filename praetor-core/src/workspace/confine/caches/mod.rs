//! Shows the user's tool caches, so that nothing that a task does to them reaches the user's own.
//!
//! A cache is mounted at its own path, which its files and the checkout's dependencies may name.
//! The task's home folder has a link to it.

mod table;

use std::path::{Path, PathBuf};

use praetor_sandbox::{Level, Mount};

use self::table::{SHARED_VARIABLES, TOOLS, Tool};
use super::supplies::{Dependencies, Supplies};
use crate::base::{Result, files};

/// The names of the files by which a tree is known to use a tool.
pub(super) fn marks() -> impl Iterator<Item = &'static str> {
    TOOLS.iter().flat_map(|tool| tool.marks).copied()
}

/// The name under which an install keeps what it added to a cache.
fn layer_name(folder: &str) -> String {
    folder.replace('/', "+")
}

impl Supplies<'_> {
    /// `has` says whether the tree has a file of some name.
    pub(super) fn show_caches(&mut self, has: impl Fn(&str) -> bool) -> Result<()> {
        for tool in TOOLS {
            let is_used = tool.marks.iter().any(|mark| has(mark));
            for &folder in tool.folders {
                let shown = match self.users_cache(tool, folder) {
                    Some(real) => self.show_cache(tool, folder, &real, is_used)?.then_some(real),
                    None => None,
                };
                // Left to itself, pnpm would make a store in the project's folder.
                let place = shown.clone().unwrap_or_else(|| self.home.inside.join(folder));
                let own = tool.variables.iter().filter(|(_, path)| is_used && *path == folder);
                self.vars.extend(own.map(|(name, _)| (name.into(), place.clone().into())));
                match shown {
                    Some(real) => self.home.link(Path::new(folder), &real),
                    None => self.home.unlink(Path::new(folder)),
                }
            }
        }
        Ok(())
    }

    /// Where the user's tool keeps this cache, unless showing that would show too much.
    fn users_cache(&self, tool: &Tool, folder: &str) -> Option<PathBuf> {
        let environment = self.machine.project().environment();
        let mut variables = tool.variables.iter().chain(SHARED_VARIABLES).chain(&[("HOME", "")]);
        let path = variables.find_map(|(name, replaced)| {
            let rest = Path::new(folder).strip_prefix(replaced).ok()?;
            Some(files::normalized(&environment.path(name)?.join(rest)))
        })?;
        (path.is_absolute() && !self.toolchains.is_too_much(&path)).then_some(path)
    }

    /// Returns whether the cache is visible at `real`.
    fn show_cache(
        &mut self,
        tool: &Tool,
        folder: &str,
        real: &Path,
        is_used: bool,
    ) -> Result<bool> {
        if self.allowed.iter().any(|it| it.is_writable && real.starts_with(&it.path)) {
            return Ok(real.is_dir());
        }
        if !self.level.remaps_paths() {
            // The cache is read-only at this level, so a sandbox that may download starts with an
            // empty one instead.
            let is_shown = is_used
                && tool.reads_only
                && (self.level == Level::Off || self.machine.is_offline())
                && real.is_dir();
            self.mounts.extend(is_shown.then(|| Mount::read_only(real)));
            return Ok(is_shown);
        }
        let name = layer_name(folder);
        let (mut layers, written) = match self.dependencies {
            Dependencies::Installed(installs) => {
                (installs.iter().filter_map(|install| install.layer(&name)).collect(), None)
            }
            Dependencies::ToInstall { set, layers } => {
                let fills = is_used && set.ecosystem.name == tool.ecosystem;
                (Vec::new(), fills.then(|| layers.join(&name)))
            }
        };
        layers.truncate(Mount::MOST_LAYERS - 1);
        let mut source = real.to_owned();
        if !real.is_dir() {
            if layers.is_empty() && written.is_none() || real.symlink_metadata().is_ok() {
                return Ok(false);
            }
            source = self.scratch.join("empty");
            files::create_folder(&source)?;
        }
        if let Some(mask) = mask(tool, real, &self.scratch.join(&name))? {
            layers.insert(0, mask);
        }
        let mount = layers.into_iter().fold(Mount::overlay(source).at(real), Mount::with_layer);
        let mount = written.into_iter().fold(mount, Mount::writing_layer);
        self.mounts.push(if is_used { mount } else { mount.optional() });
        self.has_overlay = true;
        Ok(true)
    }
}

/// Makes a layer that covers each private entry of a cache with an empty file, if there is any.
fn mask(tool: &Tool, cache: &Path, layer: &Path) -> Result<Option<PathBuf>> {
    if tool.private.is_empty() {
        return Ok(None);
    }
    let is_private = |name: &[u8]| tool.private.iter().any(|it| name.starts_with(it.as_bytes()));
    let entries = files::list(cache);
    let names = entries.iter().filter_map(|entry| entry.file_name());
    for name in names.filter(|name| is_private(name.as_encoded_bytes())) {
        files::create_folder(layer)?;
        files::overwrite(&layer.join(name), b"")?;
    }
    Ok(layer.is_dir().then(|| layer.to_owned()))
}
