//! Compares a waiting result with its pull request, and takes the next step.

use std::time::Duration;

use super::connection::Connection;
use super::lineage::Lineage;
use super::objections::Objections;
use super::{Result, foundation, merged, revision, submission};
use crate::base::text;
use crate::config::keys;
use crate::delivery::seam::State;
use crate::delivery::{DeliveryError, Fault, Job, PullRequest, Submission, landed_as};
use crate::model::{Arrival, Candidate, Delivered, Id, MergedAs, Pull, Reason};

/// How many names a task's branch may try on the remote.
const MOST_NAMES: u32 = 100;

/// What one look at a task's pull request has led to.
pub(crate) struct Followed {
    /// The pull request as far as it has got, also after an error.
    pub(crate) pull: Option<Box<Pull>>,
    /// `None` if the task stays as it is.
    pub(crate) step: Result<Option<Delivered>>,
}

/// The caller holds the task's delivery lock. What was fetched up to `age` ago counts as fresh.
pub(crate) fn follow(job: &Job<'_>, result: &Candidate, age: Duration) -> Followed {
    let mut pull = job.record.progress.pull.clone();
    let step = Connection::for_task(job.cx, job.branch_name()).and_then(|to| {
        let follower = Follower { job, result, to: &to, age };
        let Some(known) = &mut pull else { return follower.begin(&mut pull) };
        let found = to.forge.find(&known.branch, known.number)?;
        if job.record.was_closed() && found.as_ref().is_none_or(|it| it.state == State::Closed) {
            return Ok(None);
        }
        if let Some(found) = &found {
            follower.note(known, found);
            match &found.state {
                State::Closed => return Ok(Some(Delivered::Closed(Reason::PullRequestClosed))),
                State::Merged(commit) => {
                    merged::note(known, found, commit)?;
                    let concluded = merged::conclude(job, &to, result, known)?;
                    pull.take_if(|_| concluded.is_none());
                    return Ok(concluded.or(Some(Delivered::Waits(Some(Reason::AwaitsPush)))));
                }
                State::Open | State::Behind => {}
            }
        }
        follower.go_on(known, found)
    });
    // Nothing waits for a closed pull request, so a forge that cannot show it is no news.
    Followed { pull, step: if job.record.was_closed() { step.or(Ok(None)) } else { step } }
}

struct Follower<'a> {
    job: &'a Job<'a>,
    result: &'a Candidate,
    to: &'a Connection,
    age: Duration,
}

fn waits(reason: Reason) -> Result<Option<Delivered>> {
    Ok(Some(Delivered::Waits(Some(reason))))
}

fn is_open(note: Option<String>) -> Result<Option<Delivered>> {
    waits(Reason::InPullRequest { note })
}

impl Follower<'_> {
    /// Chooses the branch. That is recorded before anything is pushed, so a crash cannot leave a
    /// branch or a pull request that nothing knows of.
    fn begin(&self, pull: &mut Option<Box<Pull>>) -> Result<Option<Delivered>> {
        let Self { job, result, to, .. } = *self;
        if !result.is_cleared || job.record.has_failed_revision() {
            return Ok(None);
        }
        let base = to.base_tip(job.cx, self.age)?;
        let lineage = Lineage::of(job, base)?;
        if let Some(parent) = lineage.lost {
            return Ok(Some(Delivered::Outdated(Reason::ParentDidNotLand { parent })));
        }
        if result.unchanged.is_some() {
            return match job.unmerged.is_empty() {
                true => Ok(Some(Delivered::Arrived(Arrival::Unchanged {
                    branch: Some(to.base.clone()),
                }))),
                false => waits(job.builds_on()),
            };
        }
        if let Some(reason) = lineage.why_not_open() {
            return waits(reason);
        }
        if self.has_foreign_history(base, &lineage)? {
            job.notice(format!(
                "it started from a commit that {} lacks, so only its own change is pushed",
                to.remote
            ));
            let onto = foundation::join(job, [base].into_iter().chain(lineage.heads()))?;
            return Ok(Some(revision::rebase(job, result, onto.commit)?));
        }
        let plain = job.source.branch(&job.task.id);
        for number in 1..=MOST_NAMES {
            let branch = if number == 1 { plain.clone() } else { format!("{plain}-{number}") };
            let is_ours = job.record.remote_branches.iter().any(|it| it.name == branch);
            if !is_ours
                && to.forge.find(&branch, None)?.is_none()
                && to.fetch(job.cx, &branch)?.is_none()
            {
                *pull = Some(Box::new(Pull {
                    branch,
                    summary: result.summary.clone(),
                    ..Pull::default()
                }));
                return waits(Reason::AwaitsPush);
            }
        }
        Err(DeliveryError::refused(format!(
            "{} has {MOST_NAMES} branches named like {plain}",
            to.remote
        )))
    }

    /// Whether the result rests on a commit that is not on the remote, as after a rewrite of the base
    /// branch. The merges that stack it on its parents are its own.
    fn has_foreign_history(&self, base: Id, lineage: &Lineage) -> Result<bool> {
        let objects = self.job.cx.repo()?.objects()?;
        let mut below = objects.commits_since(base, self.result.work.start)?;
        below.retain(|commit| objects.parents(*commit).len() < 2);
        for pushed in &lineage.pushed {
            let known = objects.contained(*pushed, &below)?;
            below.retain(|commit| !known.contains(commit));
        }
        Ok(!below.is_empty())
    }

    fn note(&self, pull: &mut Pull, found: &PullRequest) {
        (pull.number, pull.url) = (Some(found.number), Some(found.url.clone()));
    }

    /// `found` is the open pull request, unless there is none yet or the forge cannot be asked.
    fn go_on(&self, pull: &mut Pull, found: Option<PullRequest>) -> Result<Option<Delivered>> {
        let Self { job, result, to, .. } = *self;
        let (objects, own) = (job.cx.repo()?.objects()?, result.commit());
        // A forge's word for the head lags behind a push, so it can only save a fetch.
        let is_as_known = found.as_ref().is_some_and(|it| it.head == own.to_string());
        let tip = match is_as_known && pull.head == Some(own) {
            true => Some(own),
            false => to.fetch(job.cx, &pull.branch)?,
        };
        let is_unfollowed = found.is_none() && pull.published.is_some();
        let base = to.base_tip(
            job.cx,
            if is_unfollowed && tip.is_none() { Duration::ZERO } else { self.age },
        )?;
        let head = tip.unwrap_or(own);
        if is_unfollowed
            && let Some(commit) = landed_as(
                job.cx,
                job.source,
                (&job.task, &job.record),
                (result, head),
                (&to.base, base),
            )?
        {
            pull.merged = Some(MergedAs { into: to.base.clone(), commit });
            return merged::conclude(job, to, result, pull);
        }
        if tip.is_none() && !pull.passed.is_empty() {
            let (branch, remote) = (pull.branch.clone(), to.remote.clone());
            return waits(Reason::RemoteBranchGone { branch, remote });
        }
        // A push of which a crash has left no record is no move, but a rewind to it is.
        let has_moved = tip != pull.head && (tip != Some(own) || pull.passed.contains(&own));
        if let Some(found) = found.as_ref().filter(|_| has_moved) {
            self.withhold(pull, found)?;
        }
        // What people push may end a hold or a failure.
        let is_stopped = !result.is_cleared || job.record.has_failed_revision();
        if is_stopped && !(has_moved && pull.head.is_some()) {
            return Ok(None);
        }
        let lineage = Lineage::of(job, base)?;
        if let Some(parent) = lineage.lost {
            return Ok(Some(Delivered::Outdated(Reason::ParentDidNotLand { parent })));
        }
        if let Some(reason) = lineage.why_not_open() {
            return waits(reason);
        }
        if let Some(tip) = tip.filter(|tip| has_moved || *tip != own)
            && (has_moved || pull.passed.contains(&own) || !objects.contains(own, tip)?)
        {
            return self.take_in(pull, tip, &lineage);
        }
        if pull.rejected == Some(result.work.tree) {
            return Ok(Some(Delivered::Stuck(Reason::RejectedUnchanged)));
        }
        if let Some((parent, commit)) = self.dropped_by_parent(&lineage)? {
            job.notice(format!(
                "{parent} has dropped {commit:.10}. Its changes go from this task too, but it stays in \
                 the history unless you squash or `praetor reset` this task"
            ));
            return self.update(pull, found.as_ref(), None, &lineage);
        }
        let (into, into_tip) =
            lineage.open.first().map_or((&to.base, base), |it| (&it.branch, it.head));
        // A person may have chosen another base, which stands until praetor has cause for a new one.
        let chosen = found.as_ref().filter(|_| pull.base == *into).map_or(into, |it| &it.base);
        let mut submission = submission::of(job, result, pull, (chosen, into_tip))?;
        if tip != Some(own) {
            self.push(pull, &submission)?;
        }
        pull.head = Some(own);
        if pull.passed.last() != Some(&own) {
            pull.passed.push(own);
        }
        let is_current =
            pull.published == Some(own) && pull.base == *into && pull.answers.is_empty();
        if !is_current {
            let published = to.forge.publish(&submission)?;
            published.iter().for_each(|found| self.note(pull, found));
            (pull.published, pull.base) = (Some(own), into.clone());
            (pull.answers, pull.is_rejected) = (Vec::new(), false);
            return is_open(None);
        }
        submission.number = pull.number;
        self.keep_up(pull, found.as_ref(), (base, &lineage), &submission)
    }

    /// A parent whose branch was rewound, and a commit that it has lost and this result rests on.
    fn dropped_by_parent<'l>(&self, lineage: &'l Lineage) -> Result<Option<(&'l str, Id)>> {
        let objects = self.job.cx.repo()?.objects()?;
        let held = objects.contained(self.result.work.start, &lineage.pushed)?;
        let mut settled = lineage.open.iter().filter(|parent| parent.is_settled);
        Ok(settled.find_map(|parent| {
            let is_later = |it: &&Id| {
                **it != parent.head && objects.contains(**it, parent.head).unwrap_or(false)
            };
            let mut own = parent.passed.iter().filter(|it| held.contains(*it));
            own.find(is_later).map(|commit| (&*parent.id, *commit))
        }))
    }

    fn push(&self, pull: &mut Pull, submission: &Submission) -> Result<()> {
        let (job, own) = (self.job, self.result.commit());
        let said = match self.to.push(job.cx, own, submission) {
            // Somebody has pushed since the fetch. The next look takes their commits in.
            Err(error)
                if error.fault == Fault::Request
                    && self.to.fetch(job.cx, &pull.branch)? != pull.head =>
            {
                return Err(DeliveryError::unavailable("its branch moved during the push", None));
            }
            other => other?,
        };
        job.log(false)?.line(&format!("praetor: pushed {own:.10} to {}", pull.branch));
        // A forge that opens a request from push options answers with its address.
        let is_address = |word: &&str| {
            word.starts_with("http")
                && word.rsplit('/').next().is_some_and(|it| it.parse::<u64>().is_ok())
        };
        if let Some(url) = said.split_whitespace().find(is_address).filter(|_| pull.url.is_none()) {
            pull.url = Some(url.into());
        }
        Ok(())
    }

    /// Has the commits that people pushed screened and checked, with any result that is yet to go.
    fn take_in(&self, pull: &mut Pull, tip: Id, lineage: &Lineage) -> Result<Option<Delivered>> {
        let Self { job, result, .. } = *self;
        // A result may rest on people's commits that never passed. Those are not its own either.
        let rests_on = |head: &&Id| {
            job.cx.repo().and_then(|it| it.contains(result.commit(), **head)).unwrap_or(false)
        };
        let Some(&pushed) = pull.head.as_ref().filter(rests_on).or(pull.passed.last()).or(job
            .cx
            .repo()?
            .contains(tip, result.commit())?
            .then_some(&result.commit()))
        else {
            // Somebody else has taken the name since it was chosen.
            let (branch, remote) = (&pull.branch, &self.to.remote);
            return Err(DeliveryError::refused(format!(
                "{branch} on {remote} is somebody else's; `praetor reset` starts the task again"
            )));
        };
        self.to.base_tip(job.cx, Duration::ZERO)?;
        let below = foundation::under(job, tip, result.work.start, &lineage.heads())?;
        if pull.head != Some(tip) {
            job.notice(format!(
                "its branch has moved to {tip:.10}, which is screened and checked next"
            ));
        }
        if pull.passed.is_empty() {
            pull.passed.push(pushed);
        }
        (pull.head, pull.was_added_to) = (Some(tip), true);
        Ok(Some(revision::take_in(job, result, pushed, (tip, below))?))
    }

    fn withhold(&self, pull: &mut Pull, found: &PullRequest) -> Result<()> {
        // After a crash the forge may have a request of which there is no record.
        if pull.is_merge_asked || self.job.settings.is_on(&keys::AUTO_MERGE) {
            self.to.forge.withhold(found, None)?;
            pull.is_merge_asked = false;
        }
        Ok(())
    }

    /// The forge has the latest result. This finds out what else its pull request needs.
    fn keep_up(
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
        let wants_merge = is_on_base && found.is_some() && job.settings.is_on(&keys::AUTO_MERGE);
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
        let objections = Objections::sort(to.forge.objections(found, submission)?, &pull.handled);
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
        if pull.is_merge_asked && to.forge.has_dropped_merge(found)? {
            let note =
                "auto-merge was turned off on the forge, or its queue ejected it; merge it there";
            return is_open(Some(note.into()));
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
        Ok(Some(revision::update(job, result, (own, below), onto.commit)?))
    }
}
