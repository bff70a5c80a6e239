//! The layouts of repositories around and in a project that only git can tell apart.

use std::path::{Path, PathBuf};

use super::Git;
use crate::base::files::is_same;
use crate::base::{Error, Result, path_of, text};
use crate::config::{Project, settings};

const OWN_FILES: &str = ":(exclude,glob)**/.praetor/**";

/// Refuses the layouts that can be detected only by running git.
pub(crate) fn check_repository(project: &Project, git: &Git) -> Result<()> {
    let (root, top) = (project.root().display(), project.checkout().display());
    // Git skips a damaged repository, and uses the next one above it.
    if !project.git_folder().is_some_and(|own| is_same(&own, &git.own_folder)) {
        return Err(project.no_repository());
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
        return check_subfolder(project, git);
    }
    let elsewhere = git.config("core.worktree").map(|path| git.own_folder.join(path));
    if let Some(other) = elsewhere.filter(|other| !is_same(other, project.checkout())) {
        return refuse(
            format!("core.worktree makes git work on {}, not on {root}", other.display()),
            "run `git config --unset core.worktree`, or work in an ordinary clone",
        );
    }
    check_subfolder(project, git)
}

/// Refuses a project that only happens to lie in a repository.
fn check_subfolder(project: &Project, git: &Git) -> Result<()> {
    if project.root() == project.checkout() {
        return Ok(());
    }
    let (root, top) = (project.root().display(), project.checkout().display());
    let own_repository = format!("run `git init` in {root} to give it a repository of its own");
    let tracked = list(git, project.root(), &["--cached"]).unwrap_or_default();
    // Git names a submodule at or above the working folder by a path that ends in `./`.
    if tracked.iter().any(|path| path.file_name().is_some()) {
        return Ok(());
    }
    let new_file = Path::new(".").join(project.prefix()).join("new-file");
    let answer = git.call(["check-ignore", "-z", "--stdin"]).paths([new_file]).output()?;
    let untracked = list(git, project.root(), &["--others", "--exclude-standard"]);
    match answer.status.code() {
        Some(0) if untracked.as_ref().is_ok_and(Vec::is_empty) => {
            return refuse(
                format!("the repository at {top} ignores {root}, so tasks would not see it"),
                format!("{own_repository}, or stop ignoring it"),
            );
        }
        Some(0 | 1) => {}
        _ => {
            let output_text = String::from_utf8_lossy(&answer.stderr);
            return refuse(
                format!("the repository at {top} cannot hold {root}: {}", output_text.trim()),
                "if it is in a submodule, check that out with `git submodule update --init`",
            );
        }
    }
    // Such a repository says nothing about which of the files around the project are private.
    let hides_untracked =
        git.config("status.showuntrackedfiles").and_then(settings::switch) == Some(false);
    if hides_untracked || git.head()?.is_none() {
        let others = list(git, project.checkout(), &["--others", "--exclude-standard"])?;
        let outside_project: Vec<_> =
            others.iter().filter(|path| !path.starts_with(project.prefix())).collect();
        if !outside_project.is_empty() {
            let names = text::enumerate(outside_project.iter().map(|path| path.display()));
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
pub(crate) fn layout_warnings(project: &Project, git: &Git) -> Result<Vec<Error>> {
    let (untracked, mut warnings) =
        (list(git, project.root(), &["--others", "--exclude-standard"])?, Vec::new());
    if project.root() != project.checkout() && list(git, project.root(), &["--cached"])?.is_empty()
    {
        let (root, top) = (project.root().display(), project.checkout().display());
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
        if head.in_folder(&project.root().join(nested)).run().is_err() {
            let name = nested.display();
            let message = format!("{name} is a repository without commits, so tasks do not see it");
            warnings.push(
                Error::invalid(message)
                    .with_hint(format!("commit in it, ignore it, or remove {name}.git")),
            );
        }
    }
    Ok(warnings)
}

/// What `git ls-files` finds in a folder, without praetor's own files.
fn list(git: &Git, folder: &Path, which: &[&str]) -> Result<Vec<PathBuf>> {
    let listed =
        git.call(["ls-files", "-z"]).args(which).args([".", OWN_FILES]).in_folder(folder).run()?;
    let paths = listed.split(|byte| *byte == 0).filter(|path| !path.is_empty());
    Ok(paths.map(|path| path_of(path).to_owned()).collect())
}

fn refuse(message: String, hint: impl Into<String>) -> Result<()> {
    Err(Error::invalid(message).with_hint(hint))
}
