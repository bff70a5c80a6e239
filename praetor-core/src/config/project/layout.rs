//! Which repository a project belongs to, and the layouts in which tasks must not start.
//!
//! A task is shown the whole checkout, with its untracked files. So the checkout must be the one
//! that git would use, must hold the project's files, and must not hold the user's home folder.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::Project;
use crate::base::files::{self, is_same};
use crate::base::{Error, Result, path_of};
use crate::config::{Environment, settings};

/// The top of the checkout that holds `root`, looked for as git does. A repository that holds the
/// home folder, as one for dotfiles does, is no part of the projects below it.
pub(super) fn git_top(environment: &Environment, root: &Path) -> Option<PathBuf> {
    let top = search_folders(environment, root).find(|folder| has_git_entry(folder))?;
    (top == root || !holds_home(environment, top)).then(|| top.to_owned())
}

/// The folders in which git would look for a repository, nearest first.
fn search_folders<'a>(environment: &Environment, root: &'a Path) -> impl Iterator<Item = &'a Path> {
    let listed =
        environment.var("GIT_CEILING_DIRECTORIES").into_iter().flat_map(std::env::split_paths);
    let ceilings: Vec<_> = listed
        .filter(|path| path.is_absolute())
        .filter_map(|path| path.canonicalize().ok())
        .collect();
    let crosses = environment.var("GIT_DISCOVERY_ACROSS_FILESYSTEM").and_then(|word| word.to_str());
    let crosses = crosses.and_then(settings::switch).unwrap_or(false);
    let device = |folder: &Path| fs::metadata(folder).ok().map(|it| it.dev());
    let own_device = device(root);
    root.ancestors().take_while(move |folder| {
        *folder == root
            || !ceilings.iter().any(|ceiling| ceiling == folder)
                && (crosses || device(folder) == own_device)
    })
}

/// Whether there is a `.git`, valid or not. Some tools leave an empty folder of that name.
fn has_git_entry(folder: &Path) -> bool {
    let entry = folder.join(".git");
    entry.symlink_metadata().is_ok()
        && !fs::read_dir(&entry).is_ok_and(|mut inside| inside.next().is_none())
}

fn holds_home(environment: &Environment, folder: &Path) -> bool {
    let home = environment.path("HOME").and_then(|home| home.canonicalize().ok());
    home.is_some_and(|home| home.starts_with(folder))
}

/// The git folder of the checkout at `top`.
pub(super) fn git_folder(top: &Path) -> Option<PathBuf> {
    let entry = top.join(".git");
    if entry.is_dir() { Some(entry) } else { follow(&entry, "gitdir:") }?.canonicalize().ok()
}

/// The path that one of git's pointer files names after `label`.
pub(super) fn follow(file: &Path, label: &str) -> Option<PathBuf> {
    let contents = files::read_limited(file, 1 << 20).ok()?;
    let named = path_of(contents.strip_prefix(label.as_bytes())?.trim_ascii());
    Some(files::normalized(&file.parent()?.join(named)))
}

fn is_repository(folder: &Path) -> bool {
    folder.join("HEAD").is_file() && folder.join("objects").is_dir() && folder.join("refs").is_dir()
}

fn refuse(message: String, hint: impl Into<String>) -> Result<()> {
    Err(Error::invalid(message).with_hint(hint))
}

impl Project {
    /// This checkout's own git folder.
    pub(crate) fn git_folder(&self) -> Option<PathBuf> {
        git_folder(self.git_top.as_ref()?)
    }

    /// The git folder that linked worktrees share.
    pub(super) fn common_git_folder(&self) -> Option<PathBuf> {
        self.git_folder().map(|own| follow(&own.join("commondir"), "").unwrap_or(own))
    }

    /// Refuses the layouts that can be detected without running git.
    pub(crate) fn check_folders(&self) -> Result<()> {
        let (root, checkout) = (self.root.display(), self.checkout());
        if holds_home(&self.environment, &self.root) {
            return refuse(
                format!("tasks in {root} would be shown your whole home folder"),
                "make a folder for the project, and run `praetor init` there",
            );
        }
        let below_top = |folder: &&Path| self.git_top.as_deref() != Some(folder);
        let mut folders = search_folders(&self.environment, &self.root).take_while(below_top);
        if let Some(bare) = folders.find(|folder| is_repository(folder)) {
            return refuse(
                format!("{} is a bare repository or a git folder, not a checkout", bare.display()),
                "work in a checkout, which `git clone` or `git worktree add` makes",
            );
        }
        if !self.has_git() {
            return Ok(());
        }
        let entry = checkout.join(".git");
        if !self.common_git_folder().is_some_and(|folder| is_repository(&folder)) {
            return Err(self.no_repository());
        }
        let registered = self.git_folder().and_then(|own| follow(&own.join("gitdir"), ""));
        match registered.filter(|registered| entry.is_file() && !is_same(registered, &entry)) {
            Some(old) => refuse(
                format!("git knows this worktree as {}", old.parent().unwrap_or(&old).display()),
                "if you moved it, run `git worktree repair` in it; in place of a copy, make \
                 another with `git worktree add`",
            ),
            None => Ok(()),
        }
    }

    pub(crate) fn no_repository(&self) -> Error {
        let entry = self.checkout().join(".git");
        Error::invalid(format!("{} leads to no repository", entry.display())).with_hint(
            "if its repository has moved, run `git worktree repair` there; otherwise restore it, \
             or move it away and run `git init`",
        )
    }
}
