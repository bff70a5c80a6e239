//! What depends on the branch that is checked out: committed task files, and a tracker that git tracks.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::base::{Error, ErrorKind, Result, path_of};
use crate::delivery::Context;
use crate::git::{Git, is_of_task};
use crate::model::Id;
use crate::sources::{TaskSource, queue};
use crate::store::ItemRow;

fn git(cx: &Context) -> Result<Option<&Git>> {
    if cx.project().has_git() { Ok(cx.repo()?.git()) } else { Ok(None) }
}

/// The name of the branch that is checked out, or `HEAD`.
fn checked_out(git: &Git) -> Result<String> {
    Ok(git.current_branch()?.unwrap_or_else(|| "HEAD".into()))
}

fn in_checkout(cx: &Context, path: &Path) -> Option<PathBuf> {
    path.strip_prefix(cx.project().checkout()).ok().map(Into::into)
}

/// Whether one of these commits has the source's file or folder.
pub(super) fn is_tracked(cx: &Context, source: &dyn TaskSource, commits: &[Id]) -> Result<bool> {
    let Some(path) = source.path().and_then(|path| in_checkout(cx, path)) else { return Ok(false) };
    let objects = cx.repo()?.objects()?;
    let has_it =
        |commit: &Id| objects.tree_of(*commit).is_ok_and(|it| objects.entry(it, &path).is_some());
    Ok(commits.iter().any(has_it))
}

/// The branch from whose files a loop imports a source.
pub(super) struct Followed(String);

impl Followed {
    /// The branch that is checked out now. `None` if there is none, or if the source has no files.
    pub(super) fn now(cx: &Context, source: &dyn TaskSource) -> Option<Self> {
        source.path()?;
        git(cx).ok()??.current_branch().ok()?.map(Self)
    }

    /// Fails with [`ErrorKind::Busy`] while the source's files are those of another branch.
    pub(super) fn require(&self, cx: &Context, source: &dyn TaskSource) -> Result<()> {
        let git = cx.repo()?.require_git()?;
        // A branch that was renamed or deleted will not come back.
        let Some(own) = git.branch(&self.0)? else { return Ok(()) };
        if checked_out(git)? == self.0 {
            return Ok(());
        }
        let tips: Vec<_> = git.head()?.into_iter().chain([own.tip]).collect();
        if !is_tracked(cx, source, &tips)? {
            return Ok(());
        }
        let message = format!("this loop follows the branch {}, which is not checked out", self.0);
        Err(Error::new(ErrorKind::Busy, message))
    }
}

/// The branch that is checked out, and for each of these tasks without a file, another branch that has
/// the file. There is none for a file that a person has deleted here.
pub(super) fn with_task_files(
    cx: &Context,
    missing: &[&ItemRow],
) -> Result<(String, Vec<Option<String>>)> {
    let mut found = vec![None; missing.len()];
    let folder = in_checkout(cx, &cx.project().file("tasks")).filter(|_| !missing.is_empty());
    let Some(folder) = folder else { return Ok((String::new(), found)) };
    let Some(git) = git(cx)? else { return Ok((String::new(), found)) };
    let (objects, here) = (cx.repo()?.objects()?, checked_out(git)?);
    let name_of = |row: &ItemRow| PathBuf::from(format!("{}.md", row.task));

    let mut tips: Vec<_> = git.branch_tips()?.into_iter().collect();
    tips.retain(|(name, _)| *name != here && !is_of_task(name));
    tips.sort_by(|(one, _), (other, _)| one.cmp(other));
    let mut seen = HashSet::new();
    for (branch, tip) in tips {
        let tree = objects.entry(objects.tree_of(tip)?, &folder).and_then(|it| it.folder());
        let Some(tree) = tree.filter(|tree| seen.insert(*tree)) else { continue };
        let tree = objects.tree(tree)?;
        let has_task = |row: &ItemRow| {
            let blob = objects.blob(Id(tree.get_path(&name_of(row)).ok()?.id())).ok()?;
            let task = queue::read_back(&String::from_utf8_lossy(blob.content())).ok()?;
            Some(task.created == row.created && row.traits.copied_to.as_ref() != Some(&here))
        };
        for (row, found) in missing.iter().zip(&mut found) {
            if found.is_none() && has_task(row) == Some(true) {
                *found = Some(branch.clone());
            }
        }
    }
    if found.iter().any(Option::is_some) && git.head()?.is_some() {
        let log =
            git.call(["log", "--full-history", "--no-renames", "--no-show-signature", "--root"]);
        let log = log.args(["--diff-filter=A", "--name-only", "--format=", "-z", "HEAD", "--"]);
        let added = log.arg(&folder).run()?;
        let added: HashSet<_> = added.split(|byte| *byte == 0).map(path_of).collect();
        for (row, found) in missing.iter().zip(&mut found) {
            found.take_if(|_| added.contains(&*folder.join(name_of(row))));
        }
    }
    Ok((here, found))
}
