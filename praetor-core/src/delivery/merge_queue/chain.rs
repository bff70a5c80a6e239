//! Merges waiting results in memory, each on top of those before it.

use std::collections::HashSet;
use std::sync::OnceLock;

use super::Member;
use crate::base::{Result, text};
use crate::delivery::{Gates, OwnChange, landed_as, missing_parent};
use crate::git::Objects;
use crate::model::{Arrival, Check, Delivered, Feedback, Id, Landing, Reason, Step, Subject};

/// One result in a chain.
pub(super) struct Link {
    /// Its place among the round's members.
    pub(super) member: usize,
    /// The base with this result and all before it.
    pub(super) tree: Id,
    /// The chain's commit before it, and its own commit.
    below: Id,
    commit: Id,
    /// An unsigned commit of `tree`, made once something is to go on top of it.
    head: OnceLock<Id>,
    /// As in [`OwnChange`].
    pub(super) is_rebased: bool,
    pub(super) is_on_copy: bool,
    setup: Option<String>,
}

impl Link {
    fn head(&self, objects: &Objects, members: &[Member<'_>]) -> Result<Id> {
        if let Some(head) = self.head.get() {
            return Ok(*head);
        }
        let parents: Vec<_> =
            [self.below].into_iter().chain((!self.is_rebased).then_some(self.commit)).collect();
        let head = objects.keep_tree(
            self.tree,
            &parents,
            &format!("Merge task {}\n", members[self.member].job.task.id),
        )?;
        Ok(*self.head.get_or_init(|| head))
    }
}

/// What becomes of a result that is offered to a chain.
pub(super) enum Offer {
    Taken,
    /// It cannot go behind the results that are in the chain, and waits for a later round.
    Later,
    /// It changes these files, at which it is another result's turn.
    Reserved(Vec<String>),
    Ended(Delivered),
}

pub(super) struct Chain<'a> {
    pub(super) base: &'a str,
    pub(super) tip: Id,
    pub(super) links: Vec<Link>,
}

/// A prefix of a chain, and all that it must pass.
pub(super) struct Prefix {
    pub(super) subject: Subject,
    pub(super) checks: Vec<Check>,
    pub(super) setup: Option<String>,
}

impl Chain<'_> {
    pub(super) fn offer(&mut self, members: &[Member<'_>], at: usize) -> Result<Offer> {
        let Member { job, candidate, commit, reserved, .. } = &members[at];
        let (base, tip, commit) = (self.base, self.tip, *commit);
        let (repo, progress) = (job.cx.repo()?, &job.record.progress);
        let objects = repo.objects()?;
        let (task, result) = ((&*job.task, &job.record), (&**candidate, commit));
        if let Some(commit) = landed_as(job.cx, job.source, task, result, (base, tip))? {
            let arrival = Arrival::Landed { branch: base.into(), commit, checked_as: None };
            return Ok(Offer::Ended(Delivered::Arrived(arrival)));
        }
        // Whatever goes wrong behind other results may be their doing.
        let alone = |delivered| {
            Ok(if self.links.is_empty() { Offer::Ended(delivered) } else { Offer::Later })
        };
        let is_linked =
            |id: &str| self.links.iter().any(|it| members[it.member].job.task.id.as_str() == id);
        if !job.unmerged.iter().all(|(parent, _)| is_linked(parent)) {
            return match job.follows_parents {
                true => Ok(Offer::Later),
                false => Ok(Offer::Ended(Delivered::Waits(Some(job.builds_on())))),
            };
        }
        let head = self.links.last().map_or(Ok(tip), |last| last.head(&objects, members))?;
        for (parent, result) in &progress.stacked_on {
            // The parent's own commits are not in the history if it lands as a copy.
            let linked =
                self.links.iter().filter(|it| members[it.member].job.task.id.as_str() == parent);
            let mut holders: Vec<_> =
                [head].into_iter().chain(linked.map(|it| it.commit)).collect();
            for landed in job.parents.iter().filter(|it| it.id == *parent) {
                let landings = job.cx.store().landings_of(landed.result.kept)?;
                holders.push(landed.result.commit());
                holders.extend(landings.iter().filter_map(|it| it.copy_of));
            }
            if !holders.into_iter().any(|it| objects.contains(it, *result).unwrap_or(false)) {
                return alone(Delivered::Outdated(Reason::ParentDidNotLand {
                    parent: parent.clone(),
                }));
            }
        }
        if let Some(reason) = missing_parent(job.cx, job.source, &job.parents, (base, tip), None)? {
            return Ok(Offer::Ended(Delivered::Waits(Some(reason))));
        }
        let OwnChange { merged, is_rebased, is_on_copy } =
            OwnChange::onto(repo, (base, head), (candidate, &progress.stacked_on), commit)?;
        if !merged.conflicts.is_empty() {
            let conflicts: Vec<_> =
                merged.conflicts.iter().map(|it| it.display().to_string()).collect();
            let reason = format!("it conflicts with {base} in {}", text::enumerate(&conflicts));
            return alone(Delivered::Bounced(
                Feedback { conflicts, ..Feedback::new(Step::Merge, reason) },
                commit,
            ));
        }
        if !reserved.is_empty() {
            let before = objects.tree_of(head)?;
            let is_changed = |file: &&String| {
                objects.entry(before, file.as_ref()) != objects.entry(merged.tree, file.as_ref())
            };
            let files: Vec<_> = reserved.iter().filter(is_changed).cloned().collect();
            if !files.is_empty() {
                // In line ahead of a parent, it could keep that from its repair.
                return Ok(if job.unmerged.is_empty() {
                    Offer::Reserved(files)
                } else {
                    Offer::Later
                });
            }
        }
        let Gates { setup, unreadable, .. } = Gates::of(job, head, [&**candidate])?;
        if let Some(error) = unreadable {
            let reason = Reason::GatesUnreadable { base: base.into(), error: error.to_string() };
            return alone(Delivered::Waits(Some(reason)));
        }
        if self.links.last().is_some_and(|last| last.setup != setup) {
            return Ok(Offer::Later);
        }
        let (below, head) = (head, OnceLock::new());
        self.links.push(Link {
            member: at,
            tree: merged.tree,
            below,
            commit,
            head,
            is_rebased,
            is_on_copy,
            setup,
        });
        Ok(Offer::Taken)
    }

    /// The first `length` results. They must pass each one's `verify`, and the required gates once.
    /// With no such gates, also the `verify` of each task that landed since one of them started,
    /// which nothing else would protect.
    pub(super) fn prefix(&self, members: &[Member<'_>], length: usize) -> Result<Prefix> {
        let (links, last) = (&self.links[..length], &self.links[length - 1]);
        let (owner, cx) = (&members[last.member], members[last.member].job.cx);
        let objects = cx.repo()?.objects()?;
        let mut checks = Vec::<Check>::new();
        let mut add = |check: Check| {
            let is_twin = |known: &Check| {
                known.is_same(&check) && (!check.is_gate || known.name == check.name)
            };
            if !checks.iter().any(is_twin) {
                checks.push(check);
            }
        };
        let (mut gates, mut starts, before) =
            (Vec::new(), HashSet::new(), objects.tree_of(self.tip)?);
        for link in links.iter().rev() {
            let Member { job, candidate, commit, .. } = &members[link.member];
            let name = if link.member == last.member {
                "verify".into()
            } else {
                format!("verify of {}", job.task.id)
            };
            if let Some(verify) = Check::verify_of(name, &job.task) {
                add(verify);
            }
            let mut own = Gates::of(job, link.below, [&**candidate])?;
            own.narrow(cx, before, last.tree)?;
            let known = gates.len();
            gates.extend(own.checks().filter(|gate| gate.required));
            if gates.len() == known {
                let first = job.record.progress.first_start.filter(|it| objects.has_commit(*it));
                starts
                    .insert((first.unwrap_or(*commit), !job.record.progress.stacked_on.is_empty()));
            }
        }
        gates.into_iter().for_each(&mut add);
        let mut seen = HashSet::new();
        for (start, is_stacked) in starts {
            // A result that it was stacked on was there from its start, though that has landed since.
            // So was a landing that has been rebased since.
            let is_off_base = is_stacked || !cx.repo()?.contains(self.tip, start)?;
            let was_there = |landing: &Landing| {
                let tries = cx.store().landings_of(landing.kept)?;
                let own = |it: &Landing| it.copy_of.or(objects.parents(it.merge).get(1).copied());
                let commits: Vec<_> =
                    tries.iter().flat_map(|it| [Some(it.merge), own(it)]).flatten().collect();
                objects.contained(start, &commits).map(|found| !found.is_empty())
            };
            for merge in objects.commits_since(start, self.tip)? {
                if !seen.contains(&merge)
                    && let Some(landing) = cx.store().landing(merge)?
                    && let Some(verify) = landing.check()
                {
                    if is_off_base && was_there(&landing)? {
                        continue;
                    }
                    add(verify);
                }
                seen.insert(merge);
            }
        }
        // As for one result, `HEAD~1` is the base, and `HEAD` has all that is to land.
        let commit = match length == 1 || checks.is_empty() {
            true => owner.commit,
            false => objects.keep_tree(
                last.tree,
                &[self.tip, last.head(&objects, members)?],
                "Merge a batch of tasks\n",
            )?,
        };
        let was_added_to = links.iter().any(|link| members[link.member].was_added_to());
        let subject =
            Subject { was_added_to, batch: length, ..Subject::new(self.tip, last.tree, commit) };
        Ok(Prefix { subject, checks, setup: last.setup.clone() })
    }
}
