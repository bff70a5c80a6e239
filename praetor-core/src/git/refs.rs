//! Branches and the refs that keep results.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::transaction::Update;
use super::{Authority, Git, Repo};
use crate::base::{Cannot, Error, Result, locked, path_of};
use crate::model::Id;

/// How long a listing of refs is reused, so that short tasks need not each start git for one.
const REF_CACHE_TTL: Duration = Duration::from_secs(1);

/// A branch at one moment.
#[derive(Clone, Debug)]
pub(crate) struct Branch {
    pub(crate) name: String,
    pub(crate) tip: Id,
    /// Where it is checked out, if anywhere.
    pub(crate) worktree: Option<PathBuf>,
}

/// Whether praetor gives a task's branch such a name.
pub(crate) fn is_of_task(branch: &str) -> bool {
    let starts = ["/", "-plan-", "-submitted/", "-tasks-"];
    branch.strip_prefix("praetor").is_some_and(|rest| starts.iter().any(|it| rest.starts_with(it)))
}

impl Repo {
    /// Keeps a commit from being collected, under `refs/praetor/`.
    pub(crate) fn keep(&self, name: &str, commit: Id) -> Result<()> {
        match self.git() {
            Some(git) => git.update_refs(&[Update { name, new: Some(commit), old: None }]),
            None => self
                .objects()?
                .0
                .reference(name, commit.0, true, "")
                .map(drop)
                .cannot("keep a result"),
        }
    }

    /// The same, for a ref that takes the place of others and so must reach the disk before they go.
    pub(crate) fn keep_synced(&self, name: &str, commit: Id) -> Result<()> {
        let Some(git) = self.git() else { return self.keep(name, commit) };
        let call = git.call(["-c", "core.fsync=reference", "-c", "core.fsyncMethod=fsync"]);
        call.args(["update-ref", name, &commit.to_string()]).run().map(drop)
    }

    /// The commit of every ref under `refs/praetor/`, by the ref's name.
    pub(crate) fn kept(&self) -> Result<HashMap<String, Id>> {
        if let Some(git) = self.git() {
            return git.tips("refs/praetor", "%(refname)");
        }
        let objects = self.objects()?;
        let refs = objects.0.references_glob("refs/praetor/*").cannot("list the kept results")?;
        let named = |kept: git2::Reference<'_>| {
            Some((String::from_utf8_lossy(kept.name_bytes()).into_owned(), Id(kept.target()?)))
        };
        Ok(refs.flatten().filter_map(named).collect())
    }

    /// Lets go of commits that [`Repo::keep`] kept.
    pub(crate) fn release(&self, names: &[String]) -> Result<()> {
        let Some(git) = self.git() else {
            let objects = self.objects()?;
            let mut present = names.iter().filter_map(|name| objects.0.find_reference(name).ok());
            return present.try_for_each(|mut kept| kept.delete().cannot("remove a ref"));
        };
        let removals = names.iter().map(|name| Update { name, new: None, old: None });
        git.update_refs(&removals.collect::<Vec<_>>())
    }

    /// The user's tags, branches and remote-tracking branches, as lines of a `packed-refs` file.
    /// The branches of tasks are left out.
    pub(crate) fn listed_refs(&self) -> Result<Arc<str>> {
        let (Some(git), mut known) = (self.git(), locked(&self.listed_refs)) else {
            return Ok("".into());
        };
        if let Some((_, listed)) = known.as_ref().filter(|(at, _)| at.elapsed() < REF_CACHE_TTL) {
            return Ok(Arc::clone(listed));
        }
        let call = git.call(["for-each-ref", "--format=%(objectname) %(refname)"]);
        let all = call.args(["refs/heads", "refs/remotes", "refs/tags"]).text()?;
        let lines = all.lines().filter(|line| {
            !line.split_once(" refs/heads/").is_some_and(|(_, branch)| is_of_task(branch))
        });
        let listed: Arc<str> = lines.flat_map(|line| [line, "\n"]).collect::<String>().into();
        *known = Some((Instant::now(), Arc::clone(&listed)));
        Ok(listed)
    }
}

impl Git {
    /// Reads the checked-out branch from `HEAD` and its loose ref, without starting git. `None` for
    /// packed refs, reftables and a detached `HEAD`.
    fn head_from_files(&self) -> Option<Branch> {
        let head = fs::read_to_string(self.own_folder.join("HEAD")).ok()?;
        let name = head.strip_prefix("ref: refs/heads/")?.strip_suffix('\n')?;
        let tip = fs::read_to_string(self.common_folder.join("refs/heads").join(name)).ok()?;
        let tip = tip.strip_suffix('\n').filter(|hex| hex.len() == 40)?.parse().ok()?;
        Some(Branch { name: name.into(), tip, worktree: Some(self.checkout.clone()) })
    }

    pub(crate) fn branch(&self, name: &str) -> Result<Option<Branch>> {
        if let Some(head) = self.head_from_files().filter(|head| head.name == name) {
            return Ok(Some(head));
        }
        let full = format!("refs/heads/{name}");
        let format = "--format=%(refname)%00%(objectname)%00%(worktreepath)";
        let listed = self.call(["for-each-ref", format, &full]).run()?;
        let mut fields = listed.strip_suffix(b"\n").unwrap_or(&listed).split(|&byte| byte == 0);
        // The pattern also matches branches below this name.
        if fields.next() != Some(full.as_bytes()) {
            return Ok(None);
        }
        let tip = String::from_utf8_lossy(fields.next().unwrap_or_default()).parse()?;
        let worktree = fields.next().map(path_of).filter(|path| path.is_dir()).map(Into::into);
        Ok(Some(Branch { name: name.into(), tip, worktree }))
    }

    /// The tip of every branch, by its name.
    pub(crate) fn branch_tips(&self) -> Result<HashMap<String, Id>> {
        self.tips("refs/heads", "%(refname:lstrip=2)")
    }

    /// The commit of every ref in a folder, by its `name` in git's format.
    fn tips(&self, folder: &str, name: &str) -> Result<HashMap<String, Id>> {
        let format = format!("--format=%(objectname) {name}");
        let listed = self.call(["for-each-ref", &format, folder]).text()?;
        let pairs = listed.lines().filter_map(|line| line.split_once(' '));
        pairs.map(|(tip, name)| Ok((name.into(), tip.parse()?))).collect()
    }

    /// The base branch as it is now.
    pub(crate) fn base(&self, name: &str) -> Result<Branch> {
        self.branch(name)?.ok_or_else(|| {
            Error::unavailable(format!("the base branch `{name}` has no commit"))
                .with_hint("commit to it first, or name another with --base-branch")
        })
    }

    /// The chosen branch, else `main`, else the current one.
    pub(crate) fn choose_base(&self, chosen: Option<&str>) -> Result<String> {
        let name = match chosen {
            Some("HEAD") => self.current_branch()?.ok_or_else(|| {
                Error::unavailable("no branch is checked out")
                    .with_hint("name one with --base-branch")
            })?,
            Some(name) => name.to_owned(),
            None if self.branch("main")?.is_some() => return Ok("main".into()),
            None => self.current_branch()?.unwrap_or_else(|| "main".into()),
        };
        self.base(&name).map(|base| base.name)
    }

    pub(crate) fn current_branch(&self) -> Result<Option<String>> {
        let output = self.call(["symbolic-ref", "--quiet", "HEAD"]).output()?;
        let full = String::from_utf8_lossy(&output.stdout);
        Ok(full.trim_end().strip_prefix("refs/heads/").map(Into::into))
    }

    /// The commit that is checked out; `None` before the first one.
    pub(crate) fn head(&self) -> Result<Option<Id>> {
        if let Some(head) = self.head_from_files() {
            return Ok(Some(head.tip));
        }
        let output = self.call(["rev-parse", "--quiet", "--verify", "HEAD"]).output()?;
        let hex = String::from_utf8_lossy(&output.stdout);
        output.status.success().then(|| hex.trim_end().parse()).transpose()
    }

    /// Points a branch at `new`, or deletes it, provided that it is at `old` or, for `None`, absent.
    pub(crate) fn set_branch(
        &self,
        _: &impl Authority,
        name: &str,
        old: Option<Id>,
        new: Option<Id>,
    ) -> Result<()> {
        self.update_refs(&[Update { name: &format!("refs/heads/{name}"), new, old: Some(old) }])
    }

    /// Locks a branch where it is, runs `prepare`, and moves the branch to `new` if that says so.
    /// Returns `None` if somebody moved the branch first.
    pub(super) fn move_branch<T>(
        &self,
        _: &impl Authority,
        branch: &Branch,
        new: Id,
        prepare: impl FnOnce() -> Result<(bool, T)>,
    ) -> Result<Option<T>> {
        let Branch { name, tip, worktree } = branch;
        let update =
            Update { name: &format!("refs/heads/{name}"), new: Some(new), old: Some(Some(*tip)) };
        let mut prepared = None;
        let ended = self.transact(worktree.as_ref().unwrap_or(&self.checkout), &[update], || {
            matches!(prepared.insert(prepare()), Ok((true, _)))
        });
        match prepared {
            Some(prepared) => prepared.and_then(|(_, value)| ended.map(|()| Some(value))),
            None if self.branch(name)?.is_none_or(|now| now.tip != *tip) => Ok(None),
            None => ended.map(|()| None),
        }
    }

    /// The latest commits that the branch has been at, by its reflog.
    pub(crate) fn former_tips(&self, name: &str) -> Vec<Id> {
        let call = self.call(["rev-list", "--walk-reflogs", "--max-count=1000"]);
        let listed = call.args([&format!("refs/heads/{name}"), "--"]).text().unwrap_or_default();
        listed.lines().filter_map(|line| line.parse().ok()).collect()
    }
}
