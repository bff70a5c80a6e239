//! Which repository a project belongs to, and the layouts in which tasks must not start.
//!
//! A task is shown the whole checkout, with its untracked files. So the checkout must be the one
//! that git would use, must hold the project's files, and must not hold the user's home folder.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::Project;
use crate::git::{Git, path_of};
use crate::{Environment, Error, Result, files, settings, text};

const OWN_FILES: &str = ":(exclude,glob)**/.praetor/**";

/// The top of the checkout that holds `root`, looked for as git does. A repository that holds the
/// home folder, as one for dotfiles does, is no part of the projects below it.
pub(super) fn git_top(environment: &Environment, root: &Path) -> Option<PathBuf> {
    let top = searched(environment, root).find(|folder| has_git_entry(folder))?;
    (top == root || !holds_home(environment, top)).then(|| top.to_owned())
}

/// The folders in which git would look for a repository, nearest first.
fn searched<'a>(environment: &Environment, root: &'a Path) -> impl Iterator<Item = &'a Path> {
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

/// Whether there is a `.git`, sound or not. Some tools leave an empty folder of that name.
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

fn is_same(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}

fn refuse(message: String, hint: impl Into<String>) -> Result<()> {
    Err(Error::invalid(message).with_hint(hint))
}

impl Project {
    /// The checkout's own part of the repository.
    pub(super) fn git_folder(&self) -> Option<PathBuf> {
        git_folder(self.git_top.as_ref()?)
    }

    /// The part that linked worktrees share.
    pub(super) fn common_git_folder(&self) -> Option<PathBuf> {
        self.git_folder().map(|own| follow(&own.join("commondir"), "").unwrap_or(own))
    }

    /// Refuses the layouts that can be told without git.
    pub(crate) fn check_folders(&self) -> Result<()> {
        let (root, checkout) = (self.root.display(), self.checkout());
        if holds_home(&self.environment, &self.root) {
            return refuse(
                format!("tasks in {root} would be shown your whole home folder"),
                "make a folder for the project, and run `praetor init` there",
            );
        }
        let below_top = |folder: &&Path| self.git_top.as_deref() != Some(folder);
        let mut folders = searched(&self.environment, &self.root).take_while(below_top);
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

    fn no_repository(&self) -> Error {
        let entry = self.checkout().join(".git");
        Error::invalid(format!("{} leads to no repository", entry.display())).with_hint(
            "if its repository has moved, run `git worktree repair` there; otherwise restore it, \
             or move it away and run `git init`",
        )
    }

    /// Refuses the layouts that only git can tell.
    pub(crate) fn check_repository(&self, git: &Git) -> Result<()> {
        let (root, top) = (self.root.display(), self.checkout().display());
        // Git passes over a damaged repository, and takes the next one up.
        if !self.git_folder().is_some_and(|own| is_same(&own, &git.own_folder)) {
            return Err(self.no_repository());
        }
        // In a linked worktree, git itself disregards these two settings of the main one.
        if is_same(&git.own_folder, &git.common_folder) {
            if git.config("core.bare").and_then(settings::switch) == Some(true) {
                return refuse(
                    format!("the repository of {top} is bare"),
                    "work in a checkout, which `git worktree add` makes; if this is one, run \
                     `git config core.bare false`",
                );
            }
        } else if git.config("extensions.worktreeconfig").is_none() {
            return self.check_subfolder(git);
        }
        let elsewhere = git.config("core.worktree").map(|path| git.own_folder.join(path));
        if let Some(other) = elsewhere.filter(|other| !is_same(other, self.checkout())) {
            return refuse(
                format!("core.worktree makes git work on {}, not on {root}", other.display()),
                "run `git config --unset core.worktree`, or work in an ordinary clone",
            );
        }
        self.check_subfolder(git)
    }

    /// Refuses a project that only happens to lie in a repository.
    fn check_subfolder(&self, git: &Git) -> Result<()> {
        if self.root == self.checkout() {
            return Ok(());
        }
        let (root, top) = (self.root.display(), self.checkout().display());
        let own_repository = format!("run `git init` in {root} to give it a repository of its own");
        let tracked = list(git, &self.root, &["--cached"]).unwrap_or_default();
        // Git names a submodule at or above the working folder by a path that ends in `./`.
        if tracked.iter().any(|path| path.file_name().is_some()) {
            return Ok(());
        }
        let new_file = Path::new(".").join(self.prefix()).join("new-file");
        let answer = git.call(["check-ignore", "-z", "--stdin"]).paths([new_file]).output()?;
        let untracked = list(git, &self.root, &["--others", "--exclude-standard"]);
        match answer.status.code() {
            Some(0) if untracked.as_ref().is_ok_and(Vec::is_empty) => {
                return refuse(
                    format!("the repository at {top} ignores {root}, so tasks would not see it"),
                    format!("{own_repository}, or stop ignoring it"),
                );
            }
            Some(0 | 1) => {}
            _ => {
                let said = String::from_utf8_lossy(&answer.stderr);
                return refuse(
                    format!("the repository at {top} cannot hold {root}: {}", said.trim()),
                    "if it is in a submodule, check that out with `git submodule update --init`",
                );
            }
        }
        // Such a repository says nothing about which of the files around the project are private.
        let hides_untracked =
            git.config("status.showuntrackedfiles").and_then(settings::switch) == Some(false);
        if hides_untracked || git.head()?.is_none() {
            let others = list(git, self.checkout(), &["--others", "--exclude-standard"])?;
            let strangers: Vec<_> =
                others.iter().filter(|path| !path.starts_with(self.prefix())).collect();
            if !strangers.is_empty() {
                let names = text::enumerate(strangers.iter().map(|path| path.display()));
                return refuse(
                    format!(
                        "the repository at {top} has never tracked {root}, and tasks would be \
                         shown its other untracked files: {names}"
                    ),
                    format!("{own_repository}, or commit its files"),
                );
            }
        }
        Ok(())
    }

    /// The layouts that work, though not as a person may expect.
    pub(crate) fn layout_warnings(&self, git: &Git) -> Result<Vec<Error>> {
        let (untracked, mut warnings) =
            (list(git, &self.root, &["--others", "--exclude-standard"])?, Vec::new());
        if self.root != self.checkout() && list(git, &self.root, &["--cached"])?.is_empty() {
            let (root, top) = (self.root.display(), self.checkout().display());
            let message = format!(
                "the repository at {top} tracks no file of {root}: tasks are shown that whole \
                 repository, and a parallel run starts without the project's files"
            );
            warnings.push(
                Error::invalid(message).with_hint("commit them, or run `git init` in the project"),
            );
        }
        // Git lists a nested repository in place of its files, with a final slash.
        for nested in
            untracked.iter().filter(|path| path.as_os_str().as_encoded_bytes().ends_with(b"/"))
        {
            let head = git.call(["rev-parse", "--quiet", "--verify", "HEAD"]);
            if head.in_folder(&self.root.join(nested)).run().is_err() {
                let name = nested.display();
                let message =
                    format!("{name} is a repository without commits, so tasks do not see it");
                warnings.push(
                    Error::invalid(message)
                        .with_hint(format!("commit in it, ignore it, or remove {name}.git")),
                );
            }
        }
        Ok(warnings)
    }
}

/// What `git ls-files` finds in a folder, without praetor's own files.
fn list(git: &Git, folder: &Path, which: &[&str]) -> Result<Vec<PathBuf>> {
    let listed =
        git.call(["ls-files", "-z"]).args(which).args([".", OWN_FILES]).in_folder(folder).run()?;
    let paths = listed.split(|byte| *byte == 0).filter(|path| !path.is_empty());
    Ok(paths.map(|path| path_of(path).to_owned()).collect())
}
