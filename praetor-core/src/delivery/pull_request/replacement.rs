//! Replaces a pull request whose history holds a commit that people have dropped.

use super::connection::Connection;
use super::dropped::Dropped;
use super::follow::{Follower, waits};
use super::lineage::Lineage;
use super::{Result, foundation, revision};
use crate::delivery::PullRequest;
use crate::model::{Delivered, Id, Pull, Reason};

impl Follower<'_> {
    /// The commit on which the result is made anew, and what people call that.
    pub(super) fn new_foundation(&self, base: Id, lineage: &Lineage) -> Result<(Id, String)> {
        let job = self.job;
        // Whatever more it had of the base would show in a stacked pull request as its own change.
        let is_only_stacked = lineage.merges.is_empty() && job.parents.is_empty();
        let base = Some(base).filter(|_| lineage.open.is_empty() || !is_only_stacked);
        let onto = foundation::join(job, base.into_iter().chain(lineage.heads()))?;
        Ok((onto.commit, lineage.side(job, base.is_some())))
    }

    /// A command resolves no conflict, and running it again would drop what people have added. So
    /// such a pull request stays open, where they can mend it, until it is known to move cleanly.
    pub(super) fn why_not_replaced(
        &self,
        pull: &Pull,
        from: &str,
        (base, lineage): (Id, &Lineage),
        dropped: &Dropped,
    ) -> Result<Option<Delivered>> {
        let Self { job, result, .. } = *self;
        if job.task.run.is_none() || !job.record.progress.was_added_to() || lineage.lost.is_some() {
            return Ok(None);
        }
        if let Some(reason) = lineage.why_not_open() {
            return waits(reason);
        }
        let (onto, side) = self.new_foundation(base, lineage)?;
        if let Some(from) = dropped.by_parent(job, onto)? {
            return waits(Reason::HoldsDropped { from });
        }
        Ok(revision::conflict(job, result, (onto, &side))?.map(|objection| {
            let (branch, name) = (pull.branch.clone(), job.source.qualify(&job.task.id));
            Delivered::Stuck(Reason::NeedsRebase { from: from.into(), objection, branch, name })
        }))
    }

    /// Gives up a pull request whose history has a commit that was forced off `from`. No push by
    /// force takes that out, so the result goes to a new branch. If it `must_stay`, since it cannot go
    /// anywhere yet, the pull request only loses its status.
    pub(super) fn supersede(
        &self,
        pull: &mut Pull,
        found: Option<&PullRequest>,
        from: &str,
        must_stay: bool,
    ) -> Result<Option<Delivered>> {
        let (job, Connection { forge, remote, .. }) = (self.job, self.to);
        let why = format!("it holds a commit that was forced off {from}");
        if let (Some(found), Some(commit)) = (found, pull.published) {
            self.note_dropped_merge(pull, found)?;
            forge.supersede(found, &commit.to_string(), &why)?;
            (pull.published, pull.is_merge_asked) = (None, false);
            job.notice(format!("{why}, so {} must not be merged", found.url));
        }
        if must_stay {
            return match job.record.reason {
                Some(Reason::InPullRequest { .. }) => {
                    waits(Reason::HoldsDropped { from: from.into() })
                }
                // A hold or a failure is what a person has to see to first.
                _ => Ok(None),
            };
        }
        // The forge's rules know nothing of a review on another pull request.
        if let Some(found) = found
            && forge.has_request_for_changes(found)?
        {
            pull.opposed_on = Some(found.url.clone());
        }
        if pull.was_added_to {
            job.notice(format!(
                "people's changes stay part of its result. {} stays on {remote} with their commits, and \
                 with the dropped one: delete it yourself",
                pull.branch
            ));
        }
        pull.is_superseded = true;
        waits(Reason::AwaitsPush)
    }
}
