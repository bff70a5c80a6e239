//! What keeps a result that has passed from arriving: holds, and the last word of hooks.

use praetor_turn::{Point, Stage};

use super::Job;
use crate::base::Result;
use crate::model::{Candidate, Delivered, Id, Reason, Work};
use crate::steps::hooks;

/// What becomes of a result that is held, or that hooks stop.
pub(super) fn stopped(
    job: &Job<'_>,
    candidate: &mut Candidate,
    commit: Id,
    work: &Work,
) -> Result<Option<Delivered>> {
    let is_released = releases_holds(job, commit);
    if !is_released && !candidate.held.is_empty() {
        return Ok(Some(held(job, &candidate.held)));
    }
    let (points, mut holds) = ([Stage::Merge, Stage::Done].map(Point::Before), Vec::new());
    Ok(match hooks::on_result(&job.step(&job.log(false)?)?, &points, work, &mut holds)? {
        Some(_) if job.is_cancelled() => Some(Delivered::Interrupted),
        Some(failure) => Some(Delivered::Stuck(Reason::rejected(failure))),
        None if holds.is_empty() || is_released => None,
        None => {
            candidate.held_at_delivery = holds;
            Some(held(job, &candidate.held_at_delivery))
        }
    })
}

/// A person accepts what they saw, and not what an agent has made of it since.
pub(super) fn releases_holds(job: &Job<'_>, commit: Id) -> bool {
    job.record.progress.approval.is_some_and(|it| it.accept_held && it.commit == commit)
}

pub(super) fn held(job: &Job<'_>, causes: &[String]) -> Delivered {
    let name = job.source.qualify(&job.task.id);
    Delivered::Waits(Some(Reason::Held { causes: causes.to_vec(), name }))
}
