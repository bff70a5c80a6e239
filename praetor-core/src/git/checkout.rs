//! The user's checkout: reading it as a tree, and moving it with its branch.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::{Authority, Branch, Change, Git, Objects, Repo};
use crate::base::{Cannot, Error, ErrorKind, Result, files, path_of};
use crate::model::Id;

/// How long to wait for another git command, such as an editor's `git status`.
const LOCK_TIMEOUT: Duration = Duration::from_secs(3);

/// Parts of the errors that `git read-tree` gives when it stops before it has written anything.
const REFUSALS: &[&str] = &["would be", "would lose", "not uptodate", "index.lock", "resolve your"];

/// How an attempt to move the base branch ended.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Advance {
    Moved,
    /// Somebody else moved the branch first.
    Overtaken,
    /// The user has uncommitted work in these files. Nothing was touched.
    InTheWay(Vec<PathBuf>),
    /// The user is in the middle of this operation. Nothing was touched.
    Busy(&'static str),
    /// This lock file of git's stayed for longer than a command takes. Nothing was touched.
    Locked(PathBuf),
}

impl Repo {
    /// The checkout as `git add --all` would see it, leaving the user's index alone.
    pub(crate) fn snapshot(&self, git: &Git) -> Result<Id> {
        let scratch = self.scratch()?;
        let (real, copy) = (git.own_folder.join("index"), scratch.path().join("index"));
        let copy_index = || {
            let Some(mut real) = files::if_present(File::open(&real))? else { return Ok(()) };
            let mut copy = File::create(&copy)?;
            std::io::copy(&mut real, &mut copy)?;
            // Git trusts an entry only if it is older than the index.
            copy.set_modified(real.metadata()?.modified()?)
        };
        copy_index().cannot_at("copy", &real)?;
        let call = |args: &[&str]| {
            let private = git.call(["-c", "core.splitIndex=false", "-c", "core.safecrlf=false"]);
            private.args(args).env("GIT_INDEX_FILE", &copy)
        };
        let mut add = call(&[
            "add",
            "--all",
            "--sparse",
            "--ignore-errors",
            ".",
            ":(exclude,glob)**/.praetor/**",
        ]);
        let output = add.output()?;
        // Exit code 1 means that some path was skipped, such as a repository with no commit.
        if !matches!(output.status.code(), Some(0 | 1)) {
            return Err(add.failure(&output));
        }
        call(&["write-tree"]).id()
    }

    /// Moves a branch to a descendant, and its checkout with it, around uncommitted edits.
    pub(crate) fn advance(
        &self,
        authority: &impl Authority,
        branch: &Branch,
        new: Id,
    ) -> Result<Advance> {
        let (git, objects) = (self.require_git()?, self.objects()?);
        if let Some(blocker) = git.blocker(branch) {
            return Ok(blocker);
        }
        let changes = objects.changes(objects.tree_of(branch.tip)?, objects.tree_of(new)?)?;
        let moved = git.move_branch(authority, branch, new, || {
            let Some(folder) = &branch.worktree else { return Ok((true, Advance::Moved)) };
            let in_the_way = match git.switch_files(folder, branch.tip, new, &changes) {
                // Conflicts with no operation under way, as `git stash pop` leaves them.
                Err(_) if git.has_conflicts(folder) => {
                    return Ok((false, Advance::Busy("conflict resolution")));
                }
                switched => switched?,
            };
            Ok(if in_the_way.is_empty() {
                (true, Advance::Moved)
            } else {
                (false, Advance::InTheWay(in_the_way))
            })
        })?;
        Ok(moved.unwrap_or(Advance::Overtaken))
    }

    /// Stages these tracked files of a branch's checkout if all of them hold just what the commit `new` has,
    /// so that they are no longer in its way. Returns whether it did.
    pub(crate) fn stage_if_incoming(&self, name: &str, new: Id, files: &[PathBuf]) -> Result<bool> {
        let (git, objects) = (self.require_git()?, self.objects()?);
        let Branch { tip, worktree: Some(folder), .. } = git.base(name)? else { return Ok(false) };
        let (old, tree) = (objects.tree_of(tip)?, objects.tree_of(new)?);
        let call = |args: &[&str]| git.call(args).in_folder(&folder);
        let staged = call(&["diff", "--cached", "--name-only", "-z"]).run()?;
        let staged: HashSet<_> = staged.split(|&byte| byte == 0).map(path_of).collect();
        let is_incoming = |path: &PathBuf| {
            let found = call(&["hash-object", "--"]).arg(path).id().ok();
            !staged.contains(&**path)
                && objects.entry(old, path).is_some()
                && objects.entry(tree, path).is_some_and(|it| Some(it.id) == found)
        };
        if !files.iter().all(is_incoming) {
            return Ok(false);
        }
        call(&["update-index", "-z", "--stdin"]).paths(files).run().map(|_| true)
    }

    /// Takes back what an interrupted [`Repo::advance`] from `old` to `new` wrote to the branch's
    /// checkout, apart from files that the user has changed since. Returns false if git is too
    /// busy for that now.
    pub(crate) fn undo_advance(
        &self,
        _: &impl Authority,
        name: &str,
        old: Id,
        new: Id,
    ) -> Result<bool> {
        let (git, objects) = (self.require_git()?, self.objects()?);
        // The git processes of a killed praetor finish by themselves, and may yet move the branch.
        if git.branch(name)?.is_some_and(|branch| git.blocker(&branch).is_some()) {
            return Ok(false);
        }
        let Some(Branch { tip, worktree: Some(folder), .. }) = git.branch(name)? else {
            return Ok(true);
        };
        if !objects.has_commit(new) || objects.contains(tip, new)? {
            return Ok(true);
        }
        let committed = objects.tree_of(tip)?;
        let mut changes = objects.changes(objects.tree_of(old)?, objects.tree_of(new)?)?;
        changes.retain(|change| {
            objects.entry(committed, &change.path).filter(|it| it.folder().is_none()) == change.old
        });
        let written = git.adopt_written(&folder, &objects, new, &changes)?;
        let is_absent =
            |path: &Path| !folder.join(path).symlink_metadata().is_ok_and(|it| !it.is_dir());
        changes.retain(|change| written.contains(&change.path) || is_absent(&change.path));
        let halfway =
            objects.edit(Some(committed), changes.iter().map(|it| (it.path.as_path(), it.new)))?;
        let call = |args: &[&str]| git.call(args).in_folder(&folder);
        call(&["read-tree", "-m", "-u", &halfway.to_string(), &committed.to_string()]).run()?;
        // Git removes a file before it writes the new version, and tells the index last of all.
        let listed = call(&["ls-files", "--deleted", "-z"]).run()?;
        let deleted: HashSet<_> = listed.split(|&byte| byte == 0).map(path_of).collect();
        let lost = changes.iter().map(|it| it.path.as_path()).filter(|it| deleted.contains(it));
        call(&["checkout-index", "-u", "-z", "--stdin"]).paths(lost).run().map(|_| true)
    }
}

/// Ignored files that stand where a new file or its folder would go. They are in no tree, so no
/// merge notices them.
pub(crate) fn obstacles(checkout: &Path, changes: &[Change]) -> Vec<PathBuf> {
    let removed: HashSet<_> = changes
        .iter()
        .filter(|change| change.new.is_none())
        .map(|change| checkout.join(&change.path))
        .collect();
    let mut found = Vec::new();
    for change in changes.iter().filter(|change| change.old.is_none()) {
        let target = checkout.join(&change.path);
        let mut pending: Vec<_> =
            change.path.ancestors().skip(1).map(|path| checkout.join(path)).collect();
        pending.push(target.clone());
        while let Some(path) = pending.pop() {
            match fs::symlink_metadata(&path) {
                Ok(existing)
                    if !existing.is_dir()
                        && !path.ancestors().any(|at| removed.contains(at))
                        && !removed.iter().any(|old| is_other_spelling(old, &path, &existing)) =>
                {
                    found.extend(path.strip_prefix(checkout).map(Path::to_owned));
                }
                Ok(existing) if existing.is_dir() && path.starts_with(&target) => {
                    pending.extend(files::list(&path))
                }
                _ => {}
            }
        }
    }
    found
}

/// Whether two paths name one file, on a file system that does not tell the cases apart.
fn is_other_spelling(one: &Path, other: &Path, found: &fs::Metadata) -> bool {
    let fold = |path: &Path| path.to_string_lossy().to_lowercase();
    fold(one) == fold(other) && one.symlink_metadata().is_ok_and(|it| it.ino() == found.ino())
}

/// Whether the disk has free space. Git does not always say why a write failed.
fn has_room(folder: &Path) -> bool {
    rustix::fs::statvfs(folder).map_or(true, |disk| disk.f_blocks == 0 || disk.f_bavail > 16)
}

/// Waits up to `LOCK_TIMEOUT` for one of git's lock files to disappear, and returns whether it did.
fn wait_for_unlock(lock: &Path) -> bool {
    let began = Instant::now();
    while lock.exists() && began.elapsed() < LOCK_TIMEOUT {
        std::thread::sleep(Duration::from_millis(10));
    }
    began.elapsed() < LOCK_TIMEOUT
}

impl Git {
    /// Makes a sparse checkout look at paths outside its patterns that were just written or removed.
    pub(crate) fn reveal(&self, changed: &HashSet<PathBuf>) -> Result<()> {
        if !self.config_is_on("core.sparsecheckout") {
            return Ok(());
        }
        let listed = self.call(["ls-files", "-t", "-z"]).run()?;
        let skipped = listed.split(|&byte| byte == 0).filter_map(|line| line.strip_prefix(b"S "));
        let paths = skipped.map(path_of).filter(|path| changed.contains(*path));
        self.call(["update-index", "--no-skip-worktree", "-z", "--stdin"])
            .paths(paths)
            .run()
            .map(drop)
    }

    /// The changed files that the user has edited and told git not to look at.
    pub(crate) fn hidden_edits(&self, folder: &Path, changes: &[Change]) -> Result<Vec<PathBuf>> {
        let old: HashMap<_, _> =
            changes.iter().filter_map(|change| Some((&*change.path, change.old?.id))).collect();
        if old.is_empty() {
            return Ok(Vec::new());
        }
        let listed = self.call(["ls-files", "-v", "-z"]).in_folder(folder).run()?;
        let unwatched = listed.split(|&byte| byte == 0).filter_map(|line| match line {
            [b'S' | b'a'..=b'z', b' ', path @ ..] => Some(path_of(path)),
            _ => None,
        });
        let is_edited = |path: &&Path| {
            let now = || self.call(["hash-object", "--"]).arg(path).in_folder(folder).id().ok();
            old.get(path).is_some_and(|old| folder.join(path).exists() && now() != Some(*old))
        };
        Ok(unwatched.filter(is_edited).map(Into::into).collect())
    }

    /// What keeps praetor from touching the branch and its checkout just now.
    fn blocker(&self, branch: &Branch) -> Option<Advance> {
        if let Some(operation) = self.operation_on(branch) {
            return Some(Advance::Busy(operation));
        }
        let mut locks = vec![self.common_folder.join(format!("refs/heads/{}.lock", branch.name))];
        if branch.worktree.as_ref() == Some(&self.checkout) {
            locks.extend(["HEAD.lock", "index.lock"].map(|name| self.own_folder.join(name)));
        }
        locks.into_iter().find(|lock| !wait_for_unlock(lock)).map(Advance::Locked)
    }

    /// A rebase, merge or the like that the user has begun on the branch, and that moving it would spoil.
    fn operation_on(&self, branch: &Branch) -> Option<&'static str> {
        let full = format!("refs/heads/{}", branch.name);
        let mut rebasing = ["rebase-merge/head-name", "rebase-apply/head-name"].into_iter();
        if rebasing.any(|file| {
            fs::read_to_string(self.own_folder.join(file)).is_ok_and(|name| name.trim() == full)
        }) {
            return Some("rebase");
        }
        let here = branch.worktree.as_ref() == Some(&self.checkout);
        let marks = [
            ("MERGE_HEAD", "merge"),
            ("CHERRY_PICK_HEAD", "cherry-pick"),
            ("REVERT_HEAD", "revert"),
            ("rebase-apply/applying", "`git am`"),
        ];
        let begun = marks.into_iter().find(|(file, _)| here && self.own_folder.join(file).exists());
        begun.map(|(_, operation)| operation)
    }

    /// Whether the user is in the middle of something on the branch.
    pub(crate) fn is_busy(&self, branch: &Branch) -> bool {
        self.operation_on(branch).is_some()
            || branch.worktree.as_ref().is_some_and(|folder| self.has_conflicts(folder))
    }

    fn has_conflicts(&self, folder: &Path) -> bool {
        let unmerged = self.call(["ls-files", "--unmerged"]).in_folder(folder).run();
        unmerged.is_ok_and(|listed| !listed.is_empty())
    }

    /// Updates the files and the index, or changes nothing and names the files in the way.
    fn switch_files(
        &self,
        folder: &Path,
        old: Id,
        new: Id,
        changes: &[Change],
    ) -> Result<Vec<PathBuf>> {
        // Git would overwrite an ignored file without warning.
        let in_the_way = obstacles(folder, changes);
        let trees = [old.to_string(), new.to_string()];
        let switch =
            || self.call(["read-tree", "-m", "-u", &trees[0], &trees[1]]).in_folder(folder).run();
        let mut failure = None;
        if in_the_way.is_empty()
            && let Err(first) = switch()
        {
            // What git left half written is not the user's edit.
            if first.kind() == ErrorKind::DiskFull || !has_room(folder) {
                return Err(Error::new(ErrorKind::DiskFull, format!("the disk is full: {first}")));
            }
            if !REFUSALS.iter().any(|words| first.message().contains(words)) {
                return Err(first);
            }
            wait_for_unlock(&self.own_folder.join("index.lock"));
            // A file that was only touched looks edited until the index is refreshed.
            self.call(["update-index", "-q", "--refresh"]).in_folder(folder).output()?;
            failure = switch().err();
        }
        if in_the_way.is_empty() && failure.is_none() {
            return Ok(in_the_way);
        }
        let in_the_way = self.in_the_way(folder, changes)?;
        failure.filter(|_| in_the_way.is_empty()).map_or(Ok(in_the_way), Err)
    }

    /// The user's uncommitted and ignored files that these changes would overwrite.
    pub(crate) fn in_the_way(&self, folder: &Path, changes: &[Change]) -> Result<Vec<PathBuf>> {
        let overlaps =
            |edited: &PathBuf| changes.iter().any(|change| files::are_nested(edited, &change.path));
        let mut found = obstacles(folder, changes);
        found.extend(self.uncommitted(folder, true)?.into_iter().filter(overlaps));
        found.extend(self.hidden_edits(folder, changes)?);
        found.sort();
        found.dedup();
        Ok(found)
    }

    /// Tells the index about files that hold exactly what an interrupted switch was to write, and
    /// removes those of which it wrote only the start.
    fn adopt_written(
        &self,
        folder: &Path,
        objects: &Objects,
        commit: Id,
        changes: &[Change],
    ) -> Result<HashSet<PathBuf>> {
        let (tree, mut written) = (objects.tree_of(commit)?, HashSet::new());
        for Change { path, old, new } in changes {
            let found = match fs::read_link(folder.join(path)) {
                Ok(target) => self
                    .call(["hash-object", "--stdin"])
                    .input(target.as_os_str().as_encoded_bytes()),
                Err(_) => self.call(["hash-object", "--"]).arg(path),
            };
            let found = new.and_then(|_| found.in_folder(folder).id().ok());
            if new.is_some_and(|new| found == Some(new.id)) {
                written.insert(path.clone());
            } else if old.is_none_or(|old| found != Some(old.id))
                && let Some(whole) = objects.file(tree, path)
                && fs::symlink_metadata(folder.join(path)).is_ok_and(|found| found.is_file())
                && files::read_limited(&folder.join(path), whole.len() as u64)
                    .is_ok_and(|start| whole.starts_with(&start))
            {
                files::remove(&folder.join(path))?;
            }
        }
        let adopt = self.call(["update-index", "--add", "--replace", "-z", "--stdin"]);
        adopt.in_folder(folder).paths(&written).run().map(|_| written)
    }

    /// The paths with uncommitted changes in a checkout that belongs to a person.
    pub(crate) fn uncommitted(&self, folder: &Path, untracked: bool) -> Result<Vec<PathBuf>> {
        let asked = [
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
            if untracked { "-uall" } else { "-uno" },
        ];
        let listed = self.call(asked).arg("--ignore-submodules=dirty").in_folder(folder).run()?;
        let paths = listed.split(|&byte| byte == 0).filter_map(|line| line.get(3..));
        Ok(paths.map(|path| path_of(path).to_owned()).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::Entry;

    /// A hard link stands in for a file system that ignores case: both names lead to one file.
    #[test]
    fn a_file_that_only_changes_case_is_not_in_its_own_way() {
        let folder = tempfile::tempdir().unwrap();
        let (old, new) = (folder.path().join("Foo.js"), folder.path().join("foo.js"));
        let entry = Some(Entry { id: Id(git2::Oid::ZERO_SHA1), mode: Entry::FILE });
        let rename = [
            Change { path: "Foo.js".into(), old: entry, new: None },
            Change { path: "foo.js".into(), old: None, new: entry },
        ];
        fs::write(&old, "tracked").unwrap();
        let tells_cases_apart = fs::hard_link(&old, &new).is_ok();
        assert_eq!(obstacles(folder.path(), &rename), [] as [&Path; 0]);
        if tells_cases_apart {
            fs::remove_file(&new).and_then(|()| fs::write(&new, "the user's")).unwrap();
            assert_eq!(obstacles(folder.path(), &rename), [Path::new("foo.js")]);
        }
    }
}
