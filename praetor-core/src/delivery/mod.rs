//! Takes a result that has passed to where it belongs: the checkout, a branch, the base branch, or a
//! pull request.
//!
//! Nothing outside this module commits, moves a branch or pushes.

mod adopt;
mod apply;
mod archive;
mod branch;
mod branches;
mod conflicts;
mod context;
mod elsewhere;
mod gates;
mod holds;
mod job;
mod journal;
mod may_change;
pub(crate) mod merge_queue;
mod message;
pub(crate) mod obstacles;
mod own_change;
mod parents;
mod placement;
mod port;
pub(crate) mod pull_request;
mod push;
pub(crate) mod red_base;
mod seam;
mod sent_prompts;
mod stack;
mod step_journal;
mod tracker_edits;
mod trailers;
mod trusted;
mod upkeep;

pub(crate) use self::archive::release_archive;
pub(crate) use self::branch::present;
pub(crate) use self::branches::{Branches, branch_name, branch_of};
pub(crate) use self::conflicts::conflict_hints;
pub(crate) use self::context::{Context, Seams};
pub(crate) use self::elsewhere::{landed_as, note_copy};
pub(crate) use self::gates::{Gates, keep_gates, require_known_drops};
pub(crate) use self::job::{Job, SessionInfo};
pub(crate) use self::own_change::{OwnChange, fork};
pub(crate) use self::parents::{Parent, landed_parents, missing_parent, survives};
pub(crate) use self::placement::attempt_key;
pub(crate) use self::port::StepHandle;
pub use self::push::Unpushed;
pub(crate) use self::push::{fetch_first, mention_hook};
pub(crate) use self::seam::Fault;
pub use self::seam::{Delivery, DeliveryError, Objection, PullRequest, Remote, Submission};
pub(crate) use self::sent_prompts::SentPrompts;
pub(crate) use self::stack::{Stacked, merge_stacked, stack, trusted_start};
pub(crate) use self::trailers::landed_elsewhere;
pub(crate) use self::trusted::{commit_to_new_branch, push_branch};
pub(crate) use self::upkeep::with_upkeep;
use crate::base::Result;
use crate::git::Authority;
use crate::model::{Arrival, Candidate, Delivered, Record, Status};
use crate::sources::Source;

/// The user's own rights. It is private, so that only this module has them.
struct Host;

impl Authority for Host {}

/// One way in which a result gets to where it belongs. Any of its methods may run again after
/// a crash, and must then find out what the earlier call achieved.
pub(crate) trait Route: Send + Sync {
    /// Takes a result as far as it may go now, and notes in it what it learns. It must hold
    /// [`Job::lock_delivery`] before the result arrives.
    fn deliver(&self, job: &Job<'_>, result: &mut Candidate) -> Result<Delivered>;

    /// Ends a delivery of this task that was cut short, before a person takes the task back. Returns
    /// where the result has arrived, if it has; otherwise no part of it is left there.
    ///
    /// No live process has the task.
    fn settle(&self, cx: &Context, record: &Record, result: &Candidate) -> Result<Option<Arrival>>;

    /// Undoes whatever a dead process left halfway, without waiting for a live one.
    fn recover(&self, _cx: &Context) -> Result<()> {
        Ok(())
    }

    /// Passes on what has arrived, once a run has nothing left to do. It may wait on the network.
    fn push(&self, _cx: &Context, _source: &Source) -> Result<()> {
        Ok(())
    }
}

/// Fills in `candidate` as it learns more, so that an error loses none of that.
pub(crate) fn deliver(job: &Job<'_>, candidate: &mut Option<Box<Candidate>>) -> Result<Delivered> {
    let found = candidate.take().map_or_else(|| adopt::adopt(job).map(Box::new), Ok)?;
    let candidate = &mut **candidate.insert(found);
    candidate.held_at_delivery.clear();
    job.cx.delivery(&job.target).deliver(job, candidate)
}

/// See [`Route::settle`].
pub(crate) fn settle(cx: &Context, record: &Record) -> Result<Option<Arrival>> {
    match (&record.progress.candidate, &record.progress.target) {
        (Some(result), Some(target)) if record.status != Status::Done => {
            cx.delivery(target).settle(cx, record, result)
        }
        _ => Ok(None),
    }
}
