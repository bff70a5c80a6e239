//! Brings the remote's new commits into the base branch: by a fast-forward, by a merge, or with
//! `squash` by putting the tasks' unpushed commits on top. No other commit is ever rewritten.

use std::collections::HashSet;

use super::outgoing::named;
use super::{Exchange, checks, commits};
use crate::base::{Error, Result, text};
use crate::config::keys;
use crate::delivery::trailers::{self, Checked};
use crate::delivery::{Host, journal, message};
use crate::git::{Advance, Merged, TASK_TRAILER};
use crate::model::{Id, Landing};

const BY_HAND: &str = "`git pull` and put that right; the work that has landed is kept";

/// The caller holds the branch's lock.
pub(super) struct Incoming<'a> {
    pub(super) exchange: &'a Exchange<'a>,
    /// Where the base branch is.
    pub(super) tip: Id,
    /// How much of it is to be pushed.
    pub(super) ours: Id,
    pub(super) theirs: Id,
}

enum Way {
    FastForward,
    Merge,
    /// These commits, oldest first, each with its tree on top of the remote's.
    Rebase(Vec<(Id, Id)>),
}

impl Incoming<'_> {
    /// Returns a commit that has both sides and has passed the gates; `None` if the base branch
    /// has moved meanwhile. The branch moves to it, unless it has later commits of the user's.
    pub(super) fn bring_in(&self) -> Result<Option<Id>> {
        let Self { exchange, tip, ours, theirs } = *self;
        let Exchange { cx, base, .. } = *exchange;
        let (repo, objects, upstream) = (cx.repo()?, cx.repo()?.objects()?, exchange.upstream());
        repo.fetch_missing(theirs)?;
        self.require_nothing_taken_back()?;
        self.require_no_task_twice()?;
        let (way, tree) = self.combine()?;
        let passed = checks::pass(exchange, (ours, theirs), tree)?;
        let mut landings = Vec::new();
        let new = match &way {
            Way::FastForward => theirs,
            Way::Merge => {
                let subject = format!("Merge remote-tracking branch '{upstream}' into {base}");
                let text = message::compose(&subject, &Checked::Itself(&passed).trailers());
                self.commit(tree, &[ours, theirs], &text)?
            }
            Way::Rebase(steps) => self.rebase(steps, &passed, &mut landings)?,
        };
        let brought =
            format!("{} of {upstream}", commits(objects.commits_since(ours, theirs)?.len()));
        let stays_behind = |why: &str| {
            exchange
                .say(format!("the push is merged with {brought}, which {base} lacks since {why}"));
            Ok(Some(new))
        };
        if tip != ours {
            return stays_behind("it has later commits of yours");
        }
        if landings.last().is_none_or(|last| last.merge != new) {
            let known = cx.store().landing(new)?;
            landings
                .push(known.unwrap_or_else(|| Landing::of_no_task(exchange.source.name(), new)));
        }
        let mut advance = journal::advance(cx, base, tip, &mut landings)?;
        // A teammate may have committed the very status that praetor has written to a task's file.
        if let Advance::InTheWay(files) = &advance
            && repo.stage_if_incoming(base, new, files)?
        {
            advance = journal::advance(cx, base, tip, &mut landings)?;
        }
        let obstacle = match advance {
            Advance::Moved => {
                exchange.say(match way {
                    Way::FastForward => format!("{base} has moved up by {brought}"),
                    Way::Merge => format!("{brought} merged into {base}"),
                    Way::Rebase(_) => {
                        format!("the unpushed tasks on {base} are rebased onto {brought}")
                    }
                });
                return Ok(Some(new));
            }
            Advance::Overtaken => return Ok(None),
            Advance::InTheWay(files) => {
                let files = text::enumerate(files.iter().map(|file| file.display()));
                format!("your uncommitted edits in {files} are in the way")
            }
            Advance::Busy(operation) => format!("your {operation} is under way"),
            Advance::Locked(lock) => format!("git has left the lock file {}", lock.display()),
        };
        match way {
            // The branch can still move to it later, which does not hold for rebased commits.
            Way::Merge => stays_behind(&obstacle),
            _ => Err(Error::host(format!("{base} cannot take {brought}: {obstacle}"))
                .with_hint("once that is over, a later --push goes on from here")),
        }
    }

    /// Commits that the user took off the base branch must not return from the remote.
    fn require_nothing_taken_back(&self) -> Result<()> {
        let Exchange { cx, base, .. } = *self.exchange;
        let (git, objects) = (cx.repo()?.require_git()?, cx.repo()?.objects()?);
        let mut dropped = objects.commits_since(self.tip, self.theirs)?;
        let former = git.former_tips(base);
        dropped.retain(|commit| former.contains(commit));
        if dropped.is_empty() {
            return Ok(());
        }
        let (upstream, dropped) = (self.exchange.upstream(), named(&objects, &dropped));
        Err(Error::host(format!("{upstream} has {dropped}, which you took off {base}"))
            .with_hint("`git pull` brings them back; praetor never pushes by force"))
    }

    /// Another clone may have run the same task, with another result.
    fn require_no_task_twice(&self) -> Result<()> {
        let Self { exchange: Exchange { cx, base, .. }, ours, theirs, .. } = *self;
        let (repo, objects) = (cx.repo()?, cx.repo()?.objects()?);
        let task_of = |commit: &Id| objects.trailer(*commit, trailers::FINGERPRINT_TRAILER);
        let theirs_alone = objects.commits_since(ours, theirs)?;
        let (landed, mut twice) = (theirs_alone.iter().filter_map(task_of), Vec::new());
        let landed: HashSet<_> = landed.collect();
        for commit in objects.commits_since(theirs, ours)? {
            if let [parent] = objects.parents(commit)[..]
                && task_of(&commit).is_some_and(|task| landed.contains(&task))
            {
                let (before, after) = (objects.tree_of(parent)?, objects.tree_of(commit)?);
                let mut copies = theirs_alone.iter().filter(|it| task_of(it) == task_of(&commit));
                let is_same_work = copies.any(|copy| {
                    let Ok(then) = objects.tree_of(*copy) else { return false };
                    repo.merge(before, then, after).is_ok_and(|it| it.adds_nothing_to(then))
                });
                twice.extend((!is_same_work).then_some(commit));
            }
        }
        if twice.is_empty() {
            return Ok(());
        }
        let (upstream, twice) = (self.exchange.upstream(), named(&objects, &twice));
        Err(Error::host(format!(
            "{upstream} has other results for the same tasks as the {twice} of {base}"
        ))
        .with_hint("another clone has run them too; revert or drop one of each, and `git pull`"))
    }

    fn combine(&self) -> Result<(Way, Id)> {
        let Self { exchange: Exchange { cx, base, .. }, tip, ours, theirs } = *self;
        let (repo, objects, upstream) =
            (cx.repo()?, cx.repo()?.objects()?, self.exchange.upstream());
        let mut tree = objects.tree_of(theirs)?;
        if objects.contains(theirs, ours)? {
            return Ok((Way::FastForward, tree));
        }
        let Some(shared) = objects.fork_point(ours, theirs)? else {
            return Err(Error::host(format!("{base} and {upstream} have no history in common"))
                .with_hint("see whether that is the right remote; `git remote -v` shows it"));
        };
        let clean = |Merged { tree, conflicts }, what: &str| {
            let files = text::enumerate(conflicts.iter().map(|path| path.display()));
            let conflict = format!("{what} conflicts with {upstream} in {files}");
            if conflicts.is_empty() {
                Ok(tree)
            } else {
                Err(Error::host(conflict).with_hint(BY_HAND))
            }
        };
        let unpushed = objects.commits_since(theirs, tip)?;
        // With a merge among them, there is no straight line to keep.
        if !cx.squashes()? || unpushed.iter().any(|commit| objects.parents(*commit).len() > 1) {
            return Ok((Way::Merge, clean(repo.merge_commits(ours, theirs)?, base)?));
        }
        let mut line = objects.line_since(shared, ours, usize::MAX)?;
        line.reverse();
        self.require_rewritable(&unpushed, line.first().copied().unwrap_or(ours))?;
        let mut steps = Vec::new();
        for commit in line {
            let before = objects.tree_of(objects.parent_of(commit).unwrap_or(commit))?;
            let task = objects.trailer(commit, TASK_TRAILER).unwrap_or_default();
            let after = objects.tree_of(commit)?;
            let next =
                clean(repo.merge(before, tree, after)?, &format!("the commit of task {task}"))?;
            // The remote may have a copy of it.
            if next != tree || before == after {
                steps.push((commit, next));
            }
            tree = next;
        }
        Ok((if steps.is_empty() { Way::FastForward } else { Way::Rebase(steps) }, tree))
    }

    /// Only the commits of tasks may be rewritten, and only while nobody else can have them.
    fn require_rewritable(&self, unpushed: &[Id], oldest: Id) -> Result<()> {
        let Exchange { cx, base, .. } = *self.exchange;
        let (git, objects) = (cx.repo()?.require_git()?, cx.repo()?.objects()?);
        let mut own = unpushed.to_vec();
        own.retain(|commit| objects.trailer(*commit, TASK_TRAILER).is_none());
        let holder = git.call(["for-each-ref", "--count=1", "--format=%(refname:short)"]);
        let holder = holder.args(["--contains", &oldest.to_string(), "refs/remotes", "refs/tags"]);
        let what = match holder.text()? {
            _ if !own.is_empty() => format!("your own {}", named(&objects, &own)),
            name if !name.is_empty() => format!("commits that {name} has"),
            _ => return Ok(()),
        };
        let upstream = self.exchange.upstream();
        Err(Error::host(format!(
            "{upstream} has moved, and keeping {base} straight would rewrite {what}"
        ))
        .with_hint("`git pull --rebase` does that; the work that has landed is kept"))
    }

    /// Makes the commits, and for each that is a landing, a landing in its place. Returns the last.
    fn rebase(
        &self,
        steps: &[(Id, Id)],
        passed: &[String],
        landings: &mut Vec<Landing>,
    ) -> Result<Id> {
        let (cx, mut below) = (self.exchange.cx, self.theirs);
        let objects = cx.repo()?.objects()?;
        let last = steps.last().map_or(below, |(commit, _)| *commit);
        let last_task = objects.trailer(last, TASK_TRAILER).unwrap_or_default();
        for &(commit, tree) in steps {
            let checked = match commit == last || passed.is_empty() {
                true => Checked::Itself(passed),
                false => Checked::With(&last_task),
            };
            below = self.commit(
                tree,
                &[below],
                &trailers::rechecked(&objects.message(commit), checked),
            )?;
            landings.extend(cx.store().landing(commit)?.map(|it| Landing { merge: below, ..it }));
        }
        Ok(below)
    }

    fn commit(&self, tree: Id, parents: &[Id], message: &str) -> Result<Id> {
        let cx = self.exchange.cx;
        cx.repo()?.commit(&Host, tree, parents, message, cx.settings.limit(&keys::SIGN_TIMEOUT))
    }
}
