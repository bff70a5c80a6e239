//! Leaves a result in the user's checkout, uncommitted, around whatever they have changed meanwhile.
//!
//! The stored candidate is the journal. Each file is replaced in one step, and merging a result
//! that is partly there yields the same files again, so after a crash this simply runs once more.

use super::delivery::Delivered;
use super::life::checkout_tree;
use crate::git::{Filters, obstacles};
use crate::lock::Lock;
use crate::runtime::Context;
use crate::store::Work;
use crate::workspace::{Owner, Root};
use crate::{Result, text};

pub(super) fn apply(cx: &Context, work: &Work) -> Result<Delivered> {
    let (repo, checkout) = (cx.repo()?, cx.project().checkout());
    let objects = repo.objects()?;
    let before = objects.tree_of(work.start)?;
    if before == work.tree {
        return Ok(Delivered::Applied);
    }
    let _lock = Lock::take(&cx.project().state("locks/checkout"))?.lasting(true);
    let now = checkout_tree(cx)?;
    let merged = repo.merge(before, now, work.tree)?;
    let changes = objects.changes(now, merged.tree)?;
    let mut in_the_way =
        if merged.conflicts.is_empty() { obstacles(checkout, &changes) } else { merged.conflicts };
    if let (Some(git), true) = (repo.git(), in_the_way.is_empty()) {
        in_the_way = git.hidden_edits(checkout, &changes)?;
    }
    if !in_the_way.is_empty() {
        let files = text::enumerate(in_the_way.iter().map(|path| path.display()));
        return Ok(Delivered::Waits(Some(format!(
            "your own edits overlap it in {files}; set them aside, then `praetor merge`"
        ))));
    }
    let mut root = Root::open(checkout, Owner::User)?;
    for change in changes.iter().filter(|change| change.new.is_none()) {
        root.remove(&change.path)?;
    }
    let changed = changes.iter().map(|change| change.path.clone()).collect();
    let entries: Vec<_> =
        changes.into_iter().filter_map(|change| Some((change.path, change.new?))).collect();
    root.write_all(&objects, &mut Filters::new(repo, &objects, now), &entries, |_, _, _| ())?;
    cx.checkout.expect(repo, merged.tree);
    repo.git().map_or(Ok(()), |git| git.reveal(&changed))?;
    Ok(Delivered::Applied)
}
