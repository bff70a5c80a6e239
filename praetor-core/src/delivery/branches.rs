//! A task's branch, worktree and refs. Only what the store says praetor made is ever removed.

use std::fs;
use std::path::{Path, PathBuf};

use super::Host;
use crate::base::{Cannot, Error, Result, files, path_of};
use crate::delivery::Context;
use crate::git::{Branch, Repo};
use crate::model::{Entry, Id, Status, TaskId};
use crate::sources::Source;
use crate::store::Made;
use crate::workspace::{Mirror, Owner};

/// The branch that holds a task's result, as it is now.
pub(crate) fn branch_of(cx: &Context, source: &Source, entry: &Entry) -> Result<Option<Branch>> {
    let named = cx.repo()?.git().zip(branch_name(source, entry));
    named.map_or(Ok(None), |(git, name)| git.branch(&name))
}

/// The name of that branch. A result that the store does not know may be on the usual one.
pub(crate) fn branch_name(source: &Source, entry: &Entry) -> Option<String> {
    match &entry.record.progress.candidate {
        Some(result) => result.published.as_ref().map(|(name, _)| name.clone()),
        None => Some(source.branch(&entry.task.id)),
    }
}

pub(crate) struct Branches<'a> {
    cx: &'a Context,
    repo: &'a Repo,
    source: &'a Source,
    id: &'a TaskId,
}

impl<'a> Branches<'a> {
    pub(crate) fn new(cx: &'a Context, source: &'a Source, id: &'a TaskId) -> Result<Self> {
        Ok(Self { cx, repo: cx.repo()?, source, id })
    }

    /// Puts a commit on the task's branch, and returns that branch's name. A branch that is
    /// somebody else's, or that somebody is working in, stays as it is: the name gets a number.
    pub(super) fn publish(&self, commit: Id) -> Result<String> {
        let (git, plain) = (self.repo.require_git()?, self.source.branch(self.id));
        self.close_worktree(false)?;
        let ours = self.made(Made::Branch)?;
        let (mut name, mut number) = (plain.clone(), 1);
        let old = loop {
            match git.branch(&name)? {
                None => break None,
                Some(branch) if ours.contains(&name) && branch.worktree.is_none() => {
                    break Some(branch);
                }
                Some(_) => number += 1,
            }
            name = format!("{plain}-{number}");
        };
        old.as_ref().map(|old| self.preserve(old)).transpose()?;
        self.note(Made::Branch, &name)?;
        git.set_branch(&Host, &name, old.map(|old| old.tip), Some(commit)).map(|()| name)
    }

    /// Takes over the branch and worktree that the task queue of the same name made for this task.
    pub(crate) fn adopt(&self) -> Result<()> {
        let note = fs::read(self.worktree().join(".praetor-meta.json")).unwrap_or_default();
        let note: serde_json::Value = serde_json::from_slice(&note).unwrap_or_default();
        let name = self.source.branch(self.id);
        if note["branch"] == name.as_str() {
            self.note(Made::Branch, &name)?;
            self.note(Made::Worktree, &self.source.stem(self.id))?;
        }
        Ok(())
    }

    /// Checks a branch, or else a commit, out in `.praetor/worktrees/`, unless that is done already.
    pub(crate) fn open(&self, revision: &str, start: Id) -> Result<PathBuf> {
        let (git, folder) = (self.repo.require_git()?, self.worktree());
        if folder.join(".git").is_file() {
            if self.holds(&folder, revision, start)? {
                return Ok(folder);
            }
            if self.close_worktree(false)?.is_none() {
                let stale = format!("{} has your work on an earlier result", folder.display());
                return Err(Error::host(stale)
                    .with_hint("save what you need, then `git worktree remove --force` it"));
            }
        }
        if !files::list(&folder).is_empty() {
            return Err(Error::host(format!("{} is in the way", folder.display()))
                .with_hint("move it elsewhere"));
        }
        self.cx.project().create_folder()?;
        self.note(Made::Worktree, &self.source.stem(self.id))?;
        // Forced only past the record of a worktree here that a person has deleted.
        git.call(["worktree", "add", "--quiet", "--force", "--no-checkout"])
            .arg(&folder)
            .arg(revision)
            .run()?;
        // The files are a task's, so praetor writes them: git would obey their attributes.
        let link = folder.join(".git");
        let pointer = fs::read(&link).cannot_at("read", &link)?;
        let own = folder
            .join(path_of(pointer.strip_prefix(b"gitdir: ").unwrap_or_default().trim_ascii_end()));
        let objects = self.repo.objects()?;
        let tree = objects.tree_of(git.call(["rev-parse", "HEAD"]).in_folder(&folder).id()?)?;
        let scratch = self.repo.scratch()?;
        let mirror = Mirror::new(folder.clone(), scratch.path().join("inventory"), Owner::Praetor);
        let inventory = mirror.sync(self.repo, tree, objects.tree_of(start)?, &[])?;
        files::replace(&own.join("index"), &inventory.to_index(), false).map(|()| folder)
    }

    /// Removes the worktree and the branches, and returns their names. Commits that the base branch
    /// lacks stay under a ref. A worktree with edits stays too, unless `force`.
    pub(crate) fn clear(&self, landed: bool, force: bool) -> Result<Vec<String>> {
        let Some(git) = self.repo.git() else { return Ok(Vec::new()) };
        let mut removed: Vec<_> = self
            .close_worktree(force)?
            .into_iter()
            .map(|folder| folder.display().to_string())
            .collect();
        for name in self.made(Made::Branch)? {
            match git.branch(&name)? {
                Some(Branch { worktree: Some(_), .. }) => continue,
                Some(branch) => {
                    let base =
                        self.cx.base().and_then(|base| git.base(&base)).ok().filter(|_| landed);
                    if !base.is_some_and(|base| {
                        self.repo
                            .objects()
                            .and_then(|o| o.contains(base.tip, branch.tip))
                            .unwrap_or(false)
                    }) && !self.is_delivered_as(branch.tip)?
                    {
                        self.preserve(&branch)?;
                    }
                    git.set_branch(&Host, &name, Some(branch.tip), None)?;
                    removed.push(name.clone());
                }
                None => {}
            }
            self.cx.store().note_deleted(Made::Branch, &name)?;
        }
        Ok(removed)
    }

    /// Lets go of the ref of a `delivered` result, or with `all` of every ref. Returns their names.
    pub(crate) fn release_refs(&self, all: bool, delivered: Option<Id>) -> Result<Vec<String>> {
        let mut names = self.made(Made::Ref)?;
        names.retain(|name| {
            all || delivered.is_some_and(|commit| name.ends_with(&format!("-{commit:.7}")))
        });
        if !names.is_empty() {
            self.repo.release(&names)?;
        }
        names
            .iter()
            .try_for_each(|name| self.cx.store().note_deleted(Made::Ref, name))
            .map(|()| names)
    }

    fn close_worktree(&self, force: bool) -> Result<Option<PathBuf>> {
        let (git, folder) = (self.repo.require_git()?, self.worktree());
        let Some(name) = self.made(Made::Worktree)?.pop() else { return Ok(None) };
        let existed = folder.exists();
        if existed && !force && !self.is_spent(&folder) {
            return Ok(None);
        }
        // Twice, because of submodule folders. With the folder gone, this drops git's record of it.
        let removed = git.call(["worktree", "remove", "--force", "--force"]).arg(&folder).run();
        if let (Err(error), true) = (removed, existed) {
            return Err(error);
        }
        self.cx.store().note_deleted(Made::Worktree, &name)?;
        Ok(existed.then_some(folder))
    }

    /// Whether a worktree is at this result, or at commits on top of it.
    fn holds(&self, folder: &Path, revision: &str, start: Id) -> Result<bool> {
        let (git, objects) = (self.repo.require_git()?, self.repo.objects()?);
        let head = git.call(["rev-parse", "HEAD"]).in_folder(folder).id()?;
        let tree = objects.tree_of(git.call(["rev-parse", revision]).id()?)?;
        let mut commits = objects.commits_since(start, head)?.into_iter().chain([head]);
        Ok(commits.any(|commit| objects.tree_of(commit).is_ok_and(|found| found == tree)))
    }

    /// Whether a worktree holds nothing that exists only there: no edit, and no commit off a branch.
    fn is_spent(&self, folder: &Path) -> bool {
        let Some(git) = self.repo.git().filter(|_| folder.join(".git").is_file()) else {
            return false;
        };
        let holders =
            git.call(["for-each-ref", "--count=1", "--contains", "HEAD"]).in_folder(folder).run();
        holders.is_ok_and(|refs| !refs.is_empty())
            && git.uncommitted(folder, true).is_ok_and(|edits| edits.is_empty())
    }

    /// Whether the task is done with this very commit of praetor's, whose tree is kept anyway.
    fn is_delivered_as(&self, commit: Id) -> Result<bool> {
        let record = self.cx.store().record(self.source.name(), self.id.as_str())?;
        let result =
            record.filter(|it| it.status == Status::Done).and_then(|it| it.progress.candidate);
        Ok(result.is_some_and(|it| it.commit() == commit && it.kept != commit))
    }

    /// Keeps a branch's tip before the branch is moved or deleted. A person may have added to it.
    fn preserve(&self, branch: &Branch) -> Result<()> {
        let name =
            format!("refs/praetor/{}/{}/branch-{:.7}", self.source.name(), self.id, branch.tip);
        self.note(Made::Ref, &name)?;
        self.repo.keep(&name, branch.tip)
    }

    fn worktree(&self) -> PathBuf {
        self.cx.project().file("worktrees").join(self.source.stem(self.id))
    }

    fn made(&self, kind: Made) -> Result<Vec<String>> {
        self.cx.store().made(kind, self.source.name(), self.id.as_str())
    }

    fn note(&self, kind: Made, name: &str) -> Result<()> {
        self.cx.store().note_made(kind, name, self.source.name(), self.id.as_str())
    }
}
