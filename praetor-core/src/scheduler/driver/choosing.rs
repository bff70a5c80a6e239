//! Has the reviewer choose among the candidates that passed, without knowing who made which.

use super::threads::{Report, guarded};
use crate::agents;
use crate::base::{ErrorKind, Result};
use crate::delivery::{Job, trusted_start};
use crate::model::{AgentSpec, Picked, ReviewOutcome, ReviewSpec, Role, Setback, Why, Work};
use crate::scheduler::contest;
use crate::scheduler::outcome::Pass;
use crate::steps::for_choice;

/// Every finalist has passed a review, so an answer that is of no use leaves the choice to their
/// sizes. A reviewer that cannot be reached is waited for.
pub(super) fn run(job: &Job<'_>) -> Result<Report> {
    let mut finalists = contest::finalists(&job.record.progress);
    let (Some(reviewer), &[(smallest, _), _, ..]) =
        (agents::as_reviewer(&job.settings), &finalists[..])
    else {
        return Ok(Report::Chose(None));
    };
    // The order of their trees' ids says nothing of their agents, their speed or their size.
    finalists.sort_by_key(|(_, result)| result.work.tree.to_string());
    let labels: Vec<_> = ('A'..='Z').take(finalists.len()).map(String::from).collect();
    let works = finalists.iter().map(|(_, result)| &result.work);
    let changes: Vec<_> = labels.iter().map(String::as_str).zip(works).collect();
    let no_verdict = |cause| Ok(Report::Chose(Some((smallest, Why::NoVerdict { cause }))));
    let stopped = |setback| Ok(Report::Attempted(Pass::stopped(setback)));
    match guarded(|| ask(job, reviewer, &changes)).map_err(|error| job.cx.explained(error)) {
        Ok(ReviewOutcome { preference: Some(preference), .. }) => {
            let place = labels.iter().position(|label| *label == preference.choice);
            let why = Why::Reviewer { reason: preference.reason };
            Ok(Report::Chose(
                place.and_then(|it| finalists.get(it)).map(|(number, _)| (*number, why)),
            ))
        }
        _ if job.is_cancelled() => stopped(Setback::Interrupted),
        Ok(ReviewOutcome { setback, .. }) => match setback.unwrap_or(Setback::Interrupted) {
            Setback::Rejected(failure) | Setback::Fatal(failure) => no_verdict(failure.reason),
            wait => stopped(wait),
        },
        Err(error) if error.kind() == ErrorKind::Host => {
            no_verdict(format!("the reviewer failed: {}", error.brief()))
        }
        Err(error) => Err(error),
    }
}

fn ask(job: &Job<'_>, preferred: AgentSpec, changes: &[(&str, &Work)]) -> Result<ReviewOutcome> {
    let paused = |setback| Ok(ReviewOutcome { setback: Some(setback), preference: None });
    let Some((_, first)) = changes.first() else { return paused(Setback::Interrupted) };
    let Picked { name, switch } =
        match job.cx.agents.pick_for(&job.settings, &preferred)?.or_reason() {
            Ok(picked) => picked,
            Err(reason) => return paused(Setback::Paused(reason)),
        };
    let (log, model) = (job.log(false)?, preferred.model.filter(|_| switch.is_none()));
    if let Some(switch) = switch {
        job.emit(switch);
    }
    log.line(&format!("praetor: {name} chooses among {} candidates", changes.len()));
    let prompt = for_choice(&job.briefing()?, changes)?;
    job.emit(prompt.event(Role::Reviewer, &name));
    let work = Work::new(first.start, job.cx.repo()?.objects()?.tree_of(first.start)?);
    let spec = ReviewSpec {
        step: job.spec()?,
        trusted: trusted_start(job, &work)?,
        work,
        reviewer: AgentSpec { name, model },
        prompt: prompt.text,
        choices: changes.iter().map(|(label, _)| label.to_string()).collect(),
    };
    job.review(spec, &log)
}
