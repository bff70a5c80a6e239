//! Lands results on the base branch, in rounds.
//!
//! A round merges waiting results in memory into a `chain`, runs a `trial` of some of its prefixes,
//! and makes a `landing` of the longest that passed. `batching` decides how many results it takes and
//! which prefixes it checks. Each round starts afresh from the branch's tip, so none has to undo
//! anything when the base moves, a result is taken back or the process dies.

mod batching;
mod chain;
mod landing;
mod trial;

use std::collections::HashMap;
use std::time::Instant;

use self::batching::{Batching, Decision, Verdict};
use self::chain::{Chain, Offer};
use self::trial::Trial;
use super::{Job, branch, holds, journal, red_base};
use crate::base::{Error, ErrorKind, Result};
use crate::config::{Settings, keys};
use crate::model::{
    Candidate, Check, ChecksOutcome, Delivered, EventKind, Failure, Feedback, Id, Reason, Step,
    TaskId,
};

/// More prefixes than this shorten a search by too little.
const MOST_WORKERS: u64 = 8;

/// A result that waits in the merge queue, as one round has it.
pub(crate) struct Member<'a> {
    pub(crate) job: Job<'a>,
    pub(crate) candidate: Box<Candidate>,
    pub(crate) commit: Id,
    /// Whether a round has had it in its chain.
    pub(crate) has_started: bool,
    /// The files that it may not change yet, since other results are being repaired there.
    pub(crate) reserved: Vec<String>,
    pub(crate) fate: Fate,
}

/// What a round has made of a member.
pub(crate) enum Fate {
    /// It keeps its place. With a reason, its checks passed and the base had moved meanwhile.
    Stays(Option<Reason>),
    /// It keeps its place, until these reserved files are free.
    AwaitsTurn(Vec<String>),
    /// Its branch has changed or its parents have landed, so its delivery must begin again.
    Changed,
    Ends(Result<Delivered>),
}

impl Member<'_> {
    pub(crate) fn stays(&self) -> bool {
        matches!(self.fate, Fate::Stays(_))
    }

    pub(crate) fn end(&mut self, delivered: Result<Delivered>) {
        self.fate =
            Fate::Ends(branch::conclude(&self.job, &mut self.candidate, self.commit, delivered));
    }

    /// Whether its branch is no longer at its commit, going by [`branch_tips`]. A person who has
    /// merged that into `base` may well have deleted the branch.
    fn has_moved(&self, tips: &HashMap<String, Id>, base: Id) -> Result<bool> {
        let Some((name, _)) = &self.candidate.published else { return Ok(false) };
        match tips.get(name) {
            Some(tip) => Ok(*tip != self.commit),
            None => self.job.cx.repo()?.contains(base, self.commit).map(|is_merged| !is_merged),
        }
    }

    fn was_added_to(&self) -> bool {
        self.candidate.published.as_ref().is_some_and(|(_, made)| *made != self.commit)
    }
}

/// What one round passes on to the next.
#[derive(Clone)]
pub(crate) struct MergeQueue {
    batching: Batching<TaskId>,
    /// The tree of the shortest red prefix, and how it failed.
    failed: Option<(Id, Failure)>,
    /// The last tree that landed since that failure, and the checks that it passed.
    passed: Option<(Id, Vec<Check>)>,
}

impl MergeQueue {
    pub(crate) fn new(settings: &Settings) -> Self {
        let (most, workers) = (settings.count(&keys::MERGE_BATCH), workers(settings));
        Self {
            batching: Batching::new(most as usize, workers as usize),
            failed: None,
            passed: None,
        }
    }

    /// The most results that a round can use.
    pub(crate) fn reach(settings: &Settings) -> usize {
        settings.count(&keys::MERGE_BATCH).max(workers(settings)) as usize
    }

    /// Runs one round on results for one branch, in their order, and sets the fate of each.
    pub(crate) fn round(&mut self, members: &mut [Member<'_>]) -> Result<()> {
        let Some(first) = members.first() else { return Ok(()) };
        let (cx, base) = (first.job.cx, first.job.branch_name().to_owned());
        let _lock = journal::lock_branch(cx, &base)?;
        let chain = self.chain(&base, members)?;
        if chain.links.is_empty() {
            return Ok(());
        }
        let (began, lengths) = (Instant::now(), self.batching.prefixes(chain.links.len()));
        let trials = trial::run_all(&chain, members, &lengths, self.failed.as_ref())?;
        if let Some(error) = trials
            .iter()
            .filter_map(|it| it.outcome.as_ref().err())
            .find(|it| it.kind() != ErrorKind::Host)
        {
            return Err(error.clone());
        }
        let ids: Vec<_> =
            chain.links.iter().map(|link| members[link.member].job.task.id.clone()).collect();
        let verdicts: Vec<_> = trials.iter().map(|trial| (trial.length, trial.verdict)).collect();
        let decision = self.batching.apply(&ids, &verdicts);
        let landed = if let Decision::Land(length) = decision { length } else { 0 };
        let red = trials.iter().find(|it| it.verdict == Verdict::Red && it.length > landed);
        if let (Decision::Blame, Some(trial)) = (decision, red) {
            let member = &mut members[chain.links[0].member];
            let delivered = self.blame(member, &chain, trial, began);
            member.end(delivered);
            (self.failed, self.passed) = (None, None);
            return Ok(());
        }
        if let Some(trial) = red {
            self.failed =
                trial.failure().map(|failure| (trial.prefix.subject.tree, failure.clone()));
            self.passed = None;
        }
        if let Some(Trial { prefix, .. }) = trials.iter().find(|trial| trial.length == landed) {
            self.failed.take_if(|(tree, _)| *tree == prefix.subject.tree);
            self.passed = Some((prefix.subject.tree, prefix.checks.clone()));
            return landing::land(&chain, members, &trials, landed);
        }
        Ok(())
    }

    /// Ends the members that cannot land, and puts the next batch of the others together.
    fn chain<'b>(&mut self, base: &'b str, members: &mut [Member<'_>]) -> Result<Chain<'b>> {
        let repo = members.first().ok_or_else(|| Error::host("no result waits"))?.job.cx.repo()?;
        let (git, objects) = (repo.require_git()?, repo.objects()?);
        let mut chain = Chain { base, tip: git.base(base)?.tip, links: Vec::new() };
        repo.fetch_missing(chain.tip)?;
        let tips = branch_tips(members)?;
        let waiting: Vec<_> = members.iter().map(|member| member.job.task.id.clone()).collect();
        let (chosen, length) = self.batching.choose(&waiting);
        for at in (0..members.len()).filter(|at| chosen.contains(&waiting[*at])) {
            if chain.links.len() == length {
                break;
            }
            let member = &mut members[at];
            if !member.job.is_still_claimed()? {
                member.fate = Fate::Ends(Ok(Delivered::Interrupted));
                continue;
            }
            // It changes nothing, and is here only to wait for its parents.
            if member.candidate.unchanged.is_some() && member.commit == member.candidate.work.start
            {
                if member.job.unmerged.is_empty() || !member.job.follows_parents {
                    member.fate = Fate::Changed;
                }
                continue;
            }
            if !objects.has_commit(member.commit) || member.has_moved(&tips, chain.tip)? {
                member.fate = Fate::Changed;
                continue;
            }
            let (offer, member) = (chain.offer(members, at), &mut members[at]);
            if !matches!(offer, Ok(Offer::Later | Offer::Reserved(_)))
                && !std::mem::replace(&mut member.has_started, true)
            {
                member.job.emit(EventKind::MergeStarted);
            }
            match offer {
                Ok(Offer::Taken | Offer::Later) => {}
                Ok(Offer::Reserved(files)) => member.fate = Fate::AwaitsTurn(files),
                Ok(Offer::Ended(delivered)) => member.end(Ok(delivered)),
                Err(error) => member.end(Err(error)),
            }
        }
        if chain.links.is_empty() {
            self.batching.forget_suspects();
        }
        Ok(chain)
    }

    /// What follows for a result that has failed alone on the base, in checks that began at `since`.
    fn blame(
        &mut self,
        member: &mut Member<'_>,
        chain: &Chain<'_>,
        trial: &Trial,
        since: Instant,
    ) -> Result<Delivered> {
        let (job, ChecksOutcome { failure, held, .. }) = (&member.job, trial.outcome.clone()?);
        let Some(Failure { feedback, check, .. }) = failure else {
            member.candidate.held_at_delivery = held;
            return Ok(holds::held(job, &member.candidate.held_at_delivery));
        };
        let base = job.cx.repo()?.objects()?.tree_of(chain.tip)?;
        let failed_before =
            self.failed.as_ref().is_some_and(|(tree, _)| *tree == trial.prefix.subject.tree);
        let has_just_passed = failed_before
            && self.passed.as_ref().is_some_and(|(tree, checks)| {
                *tree == base && checks.iter().any(|passed| passed.is_same(&check))
            });
        let asked = (chain.tip, &check, trial.prefix.setup.clone());
        if !has_just_passed
            && let Some(reason) = red_base::find(job, asked, Some(since), &job.log(false)?)?
        {
            self.batching.acquit();
            return Ok(Delivered::Waits(Some(reason)));
        }
        if job.is_cancelled() {
            return Ok(Delivered::Interrupted);
        }
        let reason = format!("once merged with {}, {}", chain.base, feedback.reason);
        Ok(Delivered::Bounced(Feedback { step: Step::Merge, reason, ..feedback }, member.commit))
    }
}

/// The tips of the repository's branches, unless no member has one.
fn branch_tips(members: &[Member<'_>]) -> Result<HashMap<String, Id>> {
    let published = members.iter().find(|member| member.candidate.published.is_some());
    published
        .map_or_else(|| Ok(HashMap::new()), |it| it.job.cx.repo()?.require_git()?.branch_tips())
}

/// How many prefixes a round may check at once. With no cap on checks, the merge queue adds a quarter
/// to what the sessions may run.
fn workers(settings: &Settings) -> u64 {
    match settings.count(&keys::MAX_PARALLEL_CHECKS) {
        0 => settings.count(&keys::MAX_PARALLEL) / 4,
        cap => cap,
    }
    .clamp(1, MOST_WORKERS)
}
