//! Leaves a result in the user's checkout, uncommitted, around whatever they have changed meanwhile.
//!
//! The stored candidate is the journal. Each file is replaced in one step, and merging a result
//! that is partly there yields the same files again, so after a crash this simply runs once more.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::holds::stopped;
use super::{Job, Route};
use crate::base::{Result, text};
use crate::delivery::Context;
use crate::git::{Change, Filters, obstacles};
use crate::model::{Arrival, Candidate, Delivered, Id, Reason, Record, Status, Work};
use crate::store::LockName;
use crate::workspace::{Owner, Root, checkout_tree};

pub(super) struct ToCheckout;

impl Route for ToCheckout {
    fn deliver(&self, job: &Job<'_>, result: &mut Candidate) -> Result<Delivered> {
        let work = result.work.clone();
        match stopped(job, result, result.kept, &work)? {
            Some(stopped) => Ok(stopped),
            None if !job.lock_delivery()? => Ok(Delivered::Interrupted),
            None if result.unchanged.is_some() => {
                Ok(Delivered::Arrived(Arrival::Unchanged { branch: None }))
            }
            None => apply(job.cx, &work),
        }
    }

    fn settle(&self, cx: &Context, record: &Record, result: &Candidate) -> Result<Option<Arrival>> {
        let may_be_halfway =
            matches!(record.status, Status::Running | Status::Pending | Status::MergeFailed);
        match may_be_halfway && record.progress.rework.is_none() {
            true => settle(cx, &result.work),
            false => Ok(None),
        }
    }
}

fn apply(cx: &Context, work: &Work) -> Result<Delivered> {
    let before = cx.repo()?.objects()?.tree_of(work.start)?;
    let in_the_way = write(cx, before, work.tree)?;
    if in_the_way.is_empty() {
        return Ok(Delivered::Arrived(Arrival::Applied));
    }
    let files = text::enumerate(in_the_way.iter().map(|path| path.display()));
    Ok(Delivered::Waits(Some(Reason::CheckoutEdited { files })))
}

/// Takes a result out of the checkout again, unless all of it is there.
fn settle(cx: &Context, work: &Work) -> Result<Option<Arrival>> {
    let (repo, now) = (cx.repo()?, checkout_tree(cx)?);
    let before = repo.objects()?.tree_of(work.start)?;
    let merged = repo.merge(before, now, work.tree)?;
    if before != work.tree && merged.tree == now && merged.conflicts.is_empty() {
        return Ok(Some(Arrival::Applied));
    }
    write(cx, work.tree, before).map(|_| None)
}

/// Whether the result can be written into the checkout as that is now.
pub(super) fn fits(cx: &Context, work: &Work) -> Result<bool> {
    let before = cx.repo()?.objects()?.tree_of(work.start)?;
    Ok(fit(cx, before, work.tree)?.in_the_way.is_empty())
}

/// The changes between two trees, merged with the checkout.
struct Fitted {
    now: Id,
    merged: Id,
    changes: Vec<Change>,
    in_the_way: Vec<PathBuf>,
}

fn fit(cx: &Context, before: Id, after: Id) -> Result<Fitted> {
    let (repo, checkout, now) = (cx.repo()?, cx.project().checkout(), checkout_tree(cx)?);
    let merged = repo.merge(before, now, after)?;
    let changes = repo.objects()?.changes(now, merged.tree)?;
    let mut in_the_way =
        if merged.conflicts.is_empty() { obstacles(checkout, &changes) } else { merged.conflicts };
    if let (Some(git), true) = (repo.git(), in_the_way.is_empty()) {
        in_the_way = git.hidden_edits(checkout, &changes)?;
    }
    Ok(Fitted { now, merged: merged.tree, changes, in_the_way })
}

/// Makes the changes from `before` to `after` in the checkout, or changes nothing and returns the
/// files that are in the way.
fn write(cx: &Context, before: Id, after: Id) -> Result<Vec<PathBuf>> {
    let (repo, checkout) = (cx.repo()?, cx.project().checkout());
    let objects = repo.objects()?;
    let _lock = cx.store().lock(LockName::Checkout)?;
    let Fitted { now, merged, changes, in_the_way } = fit(cx, before, after)?;
    if !in_the_way.is_empty() {
        return Ok(in_the_way);
    }
    let mut root = Root::open(checkout, Owner::User)?;
    let changed = changes.iter().map(|change| change.path.clone()).collect();
    let entries: Vec<_> =
        changes.iter().filter_map(|it| Some((it.path.clone(), it.new?))).collect();
    // A renamed file goes last where it can: a crash must not leave it under neither name, which
    // the next merge would take for the user's deletion.
    let fold = |path: &Path| path.as_os_str().to_ascii_lowercase();
    let files: HashSet<_> = entries.iter().map(|(path, _)| fold(path)).collect();
    let folders: HashSet<_> =
        entries.iter().flat_map(|(path, _)| path.ancestors().map(fold)).collect();
    let removed = changes.iter().filter(|change| change.new.is_none()).map(|change| &change.path);
    let (first, last): (Vec<_>, Vec<_>) = removed.partition(|path| {
        folders.contains(&fold(path)) || path.ancestors().any(|it| files.contains(&fold(it)))
    });
    first.into_iter().try_for_each(|path| root.remove(path))?;
    root.write_all(&objects, &mut Filters::new(repo, &objects, now), &entries, |_, _, _| ())?;
    last.into_iter().try_for_each(|path| root.remove(path))?;
    cx.checkout.expect(repo, merged);
    repo.git().map_or(Ok(()), |git| git.reveal(&changed)).map(|()| Vec::new())
}
