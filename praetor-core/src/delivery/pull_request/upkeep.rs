//! What an open pull request needs once the forge has its latest result.

use std::time::{Duration, SystemTime};

use super::follow::{Follower, is_open};
use super::lineage::Lineage;
use super::objections::Objections;
use super::{Result, foundation, revision};
use crate::base::text;
use crate::config::keys;
use crate::delivery::seam::State;
use crate::delivery::{Fault, PullRequest, Submission};
use crate::model::{Delivered, Id, Pull, Reason};

impl Follower<'_> {
    /// Takes back a request to merge, until the next result.
    pub(super) fn withhold(&self, pull: &mut Pull, found: &PullRequest) -> Result<()> {
        self.note_dropped_merge(pull, found)?;
        // After a crash the forge may have a request of which there is no record.
        if pull.is_merge_asked || self.job.settings.is_on(&keys::AUTO_MERGE) {
            self.to.forge.withhold(found, None)?;
            pull.is_merge_asked = false;
        }
        Ok(())
    }

    /// This must come before praetor takes its request back, which looks the same on the forge.
    pub(super) fn note_dropped_merge(&self, pull: &mut Pull, found: &PullRequest) -> Result<()> {
        if pull.is_merge_asked && self.to.forge.has_dropped_merge(found)? {
            (pull.is_merge_asked, pull.is_merge_dropped) = (false, true);
        }
        Ok(())
    }

    /// Asks the forge what stands against the result, and notes since when the base's CI is awaited.
    fn objections(
        &self,
        pull: &mut Pull,
        found: &PullRequest,
        submission: &Submission,
    ) -> Result<Objections> {
        let own = self.result.commit();
        let since = pull.undecided.filter(|(head, _)| *head == own).map(|(_, since)| since);
        let waited = since.and_then(|it| it.elapsed().ok()).unwrap_or_default();
        let awaits_base = self.job.settings.limit(&keys::BASE_CI_WAIT).is_none_or(|it| waited < it);
        let all = self.to.forge.objections(found, submission)?;
        let objections = Objections::sort(all, &pull.handled, awaits_base);
        if since.is_none() && !objections.undecided.is_empty() {
            pull.undecided = Some((own, SystemTime::now()));
        }
        Ok(objections)
    }

    pub(super) fn keep_up(
        &self,
        pull: &mut Pull,
        found: Option<&PullRequest>,
        (mut base, lineage): (Id, &Lineage),
        submission: &Submission,
    ) -> Result<Option<Delivered>> {
        let Self { job, result, to, .. } = *self;
        let (repo, own) = (job.cx.repo()?, result.commit());
        // What is wrong with it may be its parent's doing, and be mended there.
        if let Some(parent) = lineage.open.iter().find(|parent| !parent.is_settled) {
            return is_open(Some(format!("waits for the next result of {}", parent.id)));
        }
        let is_on_base = lineage.open.is_empty() && submission.base == to.base;
        let may_merge = job.settings.is_on(&keys::AUTO_MERGE)
            && !pull.is_merge_dropped
            && pull.opposed_on.is_none();
        let wants_merge = is_on_base && found.is_some() && may_merge;
        if wants_merge && !pull.is_merge_asked {
            base = to.base_tip(job.cx, Duration::ZERO)?;
        }
        let lacks = |commits: &[Id]| -> Result<bool> {
            let held = repo.objects()?.contained(own, commits)?;
            Ok(commits.iter().any(|commit| !held.contains(commit)))
        };
        let is_behind = is_on_base && lacks(&[base])?;
        let mut merges = lineage.merges.clone();
        merges.retain(|merge| repo.contains(base, *merge).unwrap_or(false));
        let needs_base = lacks(&merges)?
            || is_behind
                && (found.is_some_and(|it| it.state == State::Behind)
                    || wants_merge && !pull.is_merge_asked
                    || !repo.merge_commits(base, own)?.conflicts.is_empty());
        if needs_base || lacks(&lineage.heads())? {
            return self.update(pull, found, needs_base.then_some(base), lineage);
        }
        let Some(found) = found else { return is_open(Some("praetor does not follow it".into())) };
        let objections = self.objections(pull, found, submission)?;
        if let Some((feedback, ids)) = objections.feedback() {
            self.withhold(pull, found)?;
            return Ok(Some(match revision::without_agent(job, &feedback.reason) {
                None => revision::mend(job, result, feedback, ids),
                Some(reason) if objections.has_failures() => Delivered::Stuck(reason),
                Some(reason) => Delivered::Waits(Some(reason)),
            }));
        }
        if !objections.unmended.is_empty() {
            let jobs = text::enumerate(&objections.unmended);
            return Ok(Some(Delivered::Stuck(Reason::NotMended { jobs })));
        }
        if !objections.inherited.is_empty() {
            let (jobs, base_name) = (text::enumerate(&objections.inherited), &submission.base);
            return match is_behind {
                true => self.update(pull, Some(found), Some(base), lineage),
                false => is_open(Some(format!("CI fails on {base_name} too: {jobs}"))),
            };
        }
        if !objections.undecided.is_empty() {
            let (jobs, base_name) = (text::enumerate(&objections.undecided), &submission.base);
            return is_open(Some(format!(
                "CI failed, and has yet to finish on {base_name}: {jobs}"
            )));
        }
        self.note_dropped_merge(pull, found)?;
        let opposed = pull.opposed_on.as_ref().map(|url| {
            format!(
                "it replaces {url}, where changes were requested; merge it on the forge, or ask"
            )
        });
        let dropped = "auto-merge was turned off on the forge, or its queue ejected it; merge it \
                       there, or ask again";
        if let Some(why) = opposed.as_deref().or(pull.is_merge_dropped.then_some(dropped)) {
            return is_open(Some(format!(
                "{why} with `praetor merge {} --auto-merge`",
                job.source.qualify(&job.task.id)
            )));
        }
        if wants_merge && !pull.is_merge_asked {
            match to.forge.merge(found, submission) {
                Err(error) if error.fault == Fault::Request => {
                    return is_open(Some(format!("auto-merge is not on: {error}")));
                }
                other => other?,
            }
            pull.is_merge_asked = true;
            job.notice("asked the forge to merge it once its rules allow".into());
        }
        let note = "the forge was asked to merge it once its rules allow";
        is_open(pull.is_merge_asked.then(|| note.into()))
    }

    /// Brings the pull request up to date with its parents' heads, and with `base` if that is given.
    fn update(
        &self,
        pull: &mut Pull,
        found: Option<&PullRequest>,
        base: Option<Id>,
        lineage: &Lineage,
    ) -> Result<Option<Delivered>> {
        let Self { job, result, to, .. } = *self;
        let (own, below) = (result.commit(), result.work.start);
        // It may hold more of the base than its parent does, and must not give that up.
        let held = job.cx.repo()?.objects()?.fork_point(own, to.base_tip(job.cx, self.age)?)?;
        let onto = foundation::join(job, base.or(held).into_iter().chain(lineage.heads()))?;
        if !onto.is_sound {
            let parents = text::enumerate(lineage.open.iter().map(|parent| &parent.id));
            return is_open(Some(format!("waits for {parents}, which conflicts with {}", to.base)));
        }
        found.map_or(Ok(()), |found| self.withhold(pull, found))?;
        let side = lineage.side(job, base.is_some());
        Ok(Some(revision::update(job, result, (own, below), (onto.commit, &side))?))
    }
}
