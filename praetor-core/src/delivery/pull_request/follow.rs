//! Compares a waiting result with its pull request, and takes the next step.

use std::time::Duration;

use super::connection::Connection;
use super::dropped::Dropped;
use super::lineage::Lineage;
use super::{Result, foundation, merged, revision, submission};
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
                    merged::note(job, &to, known, (found, commit))?;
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

#[derive(Clone, Copy)]
pub(super) struct Follower<'a> {
    pub(super) job: &'a Job<'a>,
    pub(super) result: &'a Candidate,
    pub(super) to: &'a Connection,
    pub(super) age: Duration,
}

pub(super) fn waits(reason: Reason) -> Result<Option<Delivered>> {
    Ok(Some(Delivered::Waits(Some(reason))))
}

pub(super) fn is_open(note: Option<String>) -> Result<Option<Delivered>> {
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
        let dropped = Dropped::of(job, to, base, true)?;
        let from = dropped.by_parent(job, result.commit())?;
        if let Some(from) = from.or(dropped.by_base(job, result.work.start)?) {
            let (onto, side) = self.new_foundation(base, &lineage)?;
            if let Some(from) = dropped.by_parent(job, onto)? {
                return waits(Reason::HoldsDropped { from });
            }
            job.notice(format!(
                "it rests on a commit that {from} lacks on {}, so only its own change is pushed",
                to.remote
            ));
            return Ok(Some(revision::rebase(job, result, (onto, &side))?));
        }
        let plain = job.source.branch(&job.task.id);
        for number in 1..=MOST_NAMES {
            let branch = if number == 1 { plain.clone() } else { format!("{plain}-{number}") };
            let is_ours = job.record.remote_branches.iter().any(|it| it.name == branch);
            if !is_ours
                && to.forge.find(&branch, None)?.is_none()
                && to.fetch(job.cx, &branch)?.is_none()
            {
                let before = job.record.progress.superseded.as_deref();
                *pull = Some(Box::new(Pull {
                    is_merge_dropped: before.is_some_and(|it| it.is_merge_dropped),
                    opposed_on: before.and_then(|it| it.opposed_on.clone()),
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
            pull.note_dropped(|it| objects.contains(head, it).unwrap_or(false));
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
        let lineage = Lineage::of(job, base)?;
        // People may have mended the history themselves, so what they pushed is taken in first.
        let lacks_tip = has_moved || !is_stopped && !objects.contains(own, head)?;
        if !lacks_tip || lineage.why_not_open().is_some() {
            let dropped = Dropped::of(job, to, base, tip != Some(own))?;
            let mut from = dropped.by_parent(job, own)?;
            if lineage.lost.is_none() && lineage.hindrance.is_none() {
                from = from.or(dropped.by_base(job, result.work.start)?);
            }
            if let Some(from) = from {
                let has_failed = is_stopped || pull.rejected == Some(result.work.tree);
                let must_stay = has_failed || lacks_tip;
                let obstacle = match must_stay {
                    true => None,
                    false => self.why_not_replaced(pull, &from, (base, &lineage), &dropped)?,
                };
                let step =
                    self.supersede(pull, found.as_ref(), &from, must_stay || obstacle.is_some())?;
                return Ok(obstacle.or(step));
            }
        }
        if is_stopped && !(has_moved && pull.head.is_some()) {
            return Ok(None);
        }
        if let Some(parent) = lineage.lost {
            return Ok(Some(Delivered::Outdated(Reason::ParentDidNotLand { parent })));
        }
        if let Some(reason) = lineage.why_not_open() {
            found.as_ref().map_or(Ok(()), |found| self.withhold(pull, found))?;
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
}
