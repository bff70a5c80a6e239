//! Repairs the links that hold a project's absolute path, after it was moved or copied.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{FOLDER, Project, layout};
use crate::base::{Result, files};

/// Joins each worktree in `.praetor/worktrees/` to this repository's record of it.
///
/// `git worktree repair` would not do: in a copy, it takes the original's worktrees over.
pub(super) fn repair_worktrees(project: &Project) -> Result<()> {
    let Some(repository) = project.common_git_folder() else { return Ok(()) };
    for record in files::list(&repository.join("worktrees")) {
        let Some(old) = layout::follow(&record.join("gitdir"), "") else { continue };
        let is_ours = |folder: &&Path| folder.ends_with(Path::new(FOLDER).join("worktrees"));
        let inside = old.ancestors().find(is_ours).and_then(|all| old.strip_prefix(all).ok());
        let Some(inside) = inside else { continue };
        let link = project.file("worktrees").join(inside);
        let Some(target) = layout::follow(&link, "gitdir:") else { continue };
        if target.file_name() == record.file_name() && (&target, &old) != (&record, &link) {
            let line = |label: &str, path: &Path| {
                [label.as_bytes(), path.as_os_str().as_bytes(), b"\n"].concat()
            };
            files::replace(&link, &line("gitdir: ", &record), false)?;
            files::replace(&record.join("gitdir"), &line("", &link), false)?;
        }
    }
    Ok(())
}

/// Points the links to plans that have moved with the project at their new places.
pub(super) fn repair_plans(plans: &Path, old_root: &Path, root: &Path) {
    for link in files::list(plans) {
        let Ok(old) = fs::read_link(&link) else { continue };
        // A plan beside the project has moved too, if it was a folder above both that moved.
        let moved = |(from, to): (&Path, &Path)| -> Option<PathBuf> {
            let new = to.join(old.strip_prefix(from).ok()?);
            (new != old && new.is_file() && (from == old_root || !old.exists())).then_some(new)
        };
        if let Some(new) = old_root.ancestors().zip(root.ancestors()).find_map(moved) {
            // If this fails the plan is reported as missing, and its path still names it.
            let _ = tempfile::Builder::new()
                .make_in(plans, |path| std::os::unix::fs::symlink(&new, path))
                .map(|made| made.persist(&link));
        }
    }
}
