//! Judges what an attempt left: the screen, the checks and the review, with the hooks around them.

use std::sync::Arc;
use std::time::Instant;

use praetor_turn::{Point, Stage};

use super::repair::kept_onto;
use super::screening::screened;
use super::{doubts, proof};
use crate::agents;
use crate::base::{Log, Result};
use crate::delivery::{Gates, Job, red_base};
use crate::model::{
    AgentSpec, Candidate, Check, CheckResult, Evidence, Failure, Id, Picked, Reason, Resume,
    ReviewSpec, Role, Setback, Step, Subject, Target, Unjudged, Work,
};
use crate::scheduler::outcome::Pass;
use crate::steps::{Keeper, OwnTests, for_reviewer, hooks};

pub(super) fn screen_and_judge(
    job: &Job<'_>,
    work: Work,
    evidence: Evidence,
    log: &Arc<Log>,
) -> Result<Pass> {
    let kept = job.unjudged(work.clone(), evidence.clone());
    let pass = screened(job, work, evidence, log).and_then(|pass| match pass {
        Pass { result: Ok(result), .. } => judge(job, *result, kept.clone(), log),
        refused => {
            let is_empty =
                matches!(&refused.result, Err(Setback::Rejected(it)) if it.step == Step::Execute);
            Ok(Pass { judged: (!is_empty).then(|| kept.clone()), ..refused })
        }
    });
    match pass.map_err(|error| job.cx.explained(error)) {
        Err(error) if error.is_shortage() => {
            let paused = Setback::Paused(Reason::Shortage { error: error.to_string() });
            Ok(Pass { shortage: Some(error), ..Pass::new(Err(paused), Some(Resume::Check(kept))) })
        }
        pass => pass,
    }
}

/// Judges kept work on top of `start`, with no executor.
pub(super) fn judge_again(job: &Job<'_>, kept: &Unjudged, start: Id) -> Result<Pass> {
    let (log, objects) = (job.log(false)?, job.cx.repo()?.objects()?);
    let waits = |reason, resume: fn(_) -> Resume| {
        Ok(Pass::new(Err(Setback::Paused(reason)), Some(resume(Box::new(kept.clone())))))
    };
    // All who wait for a base that has not moved share one run of the gate on it.
    if let Some(name) = kept
        .red_gate
        .as_ref()
        .filter(|_| objects.tree_of(start).ok() == objects.tree_of(kept.work.start).ok())
    {
        let gates = Gates::of(job, start, job.record.progress.candidate.as_deref())?;
        let mut known = gates.checks().chain([Check::setup(), Check::services()]);
        if let Some(gate) = known.find(|gate| gate.name == *name && gate.required)
            && let Some(red) = red_base::find(job, (start, &gate, gates.setup.clone()), None, &log)?
        {
            return waits(red, Resume::Check);
        }
    }
    let (work, conflict) = kept_onto(job, &kept.work, start)?;
    if let Some(conflict) = conflict {
        return waits(Reason::Outgrown { objection: conflict.reason }, Resume::Rebase);
    }
    log.line(&format!("praetor: the work of attempt {} is checked again", job.record.attempts));
    let mut evidence = Evidence { tree: work.tree, ..kept.evidence.clone() };
    if work != kept.work {
        evidence.kept = job.cx.keeper().keep(&job.attempt_id(), start, work.tree)?;
    }
    screen_and_judge(job, work, evidence, &log)
}

/// The checks, then the review. `kept` is the result as it was before the screen.
pub(super) fn judge(
    job: &Job<'_>,
    result: Candidate,
    kept: Box<Unjudged>,
    log: &Arc<Log>,
) -> Result<Pass> {
    Ok(Pass { judged: Some(kept.clone()), ..check_and_review(job, result, kept, log)? })
}

fn check_and_review(
    job: &Job<'_>,
    result: Candidate,
    kept: Box<Unjudged>,
    log: &Arc<Log>,
) -> Result<Pass> {
    let earlier = job.record.progress.candidate.as_deref().into_iter().chain([&result]);
    let mut gates = Gates::of(job, result.work.start, earlier)?;
    let setup = gates.setup.clone().filter(|_| !gates.with_verify(&job.task).is_empty());
    let result = Candidate { gates: gates.required(), setup, ..result };
    let (work, mut held, step) = (result.work.clone(), result.held.clone(), job.step(log)?);
    let before = job.cx.repo()?.objects()?.tree_of(work.start)?;
    gates.narrow(job.cx, before, work.tree)?;
    // Work for the checkout or a pull request goes through no merge queue.
    let is_checked_later = matches!(job.target, Target::Branch(_)) && gates.defer_to_merge();
    let reviewed = agents::reviewer(&job.settings).map(|_| Stage::Review);
    let hooks = |held: &mut Vec<String>, ended: Option<Stage>, begins: Option<Stage>| {
        let points = ended.map(Point::After).into_iter().chain(begins.map(Point::Before));
        hooks::on_result(&step, &points.collect::<Vec<_>>(), &work, held)
    };
    let waits_for = |check: Check, red| {
        let kept = Box::new(Unjudged { red_gate: Some(check.name), ..(*kept).clone() });
        Pass::new(Err(Setback::Paused(red)), Some(Resume::Check(kept)))
    };
    // A hook's commands may have needed a service that is down.
    let hook_objects = |feedback| {
        let (services, since) = (Check::services(), Some(Instant::now()));
        let down = match job.settings.services()?.is_empty() {
            true => None,
            false => red_base::find(job, (work.start, &services, None), since, log)?,
        };
        Ok(down.map_or_else(|| Pass::rejected(&work, feedback), |red| waits_for(services, red)))
    };
    if let Some(feedback) = hooks(&mut held, None, Some(Stage::Check))? {
        return hook_objects(feedback);
    }
    let (checks, began) =
        (red_base::with_reruns(job, gates.with_verify(&job.task), before)?, Instant::now());
    let checked = job.check(
        Subject::new(work.start, work.tree, result.kept),
        checks,
        gates.setup.clone(),
        log,
    )?;
    if let Some(Failure { feedback, check, .. }) = checked.failure {
        return Ok(
            match red_base::find(job, (work.start, &check, gates.setup), Some(began), log)? {
                Some(red) => waits_for(check, red),
                None => Pass::rejected(&work, feedback),
            },
        );
    }
    let objects = job.cx.repo()?.objects()?;
    let changes = objects.changes(before, work.tree)?;
    let tests = OwnTests::of(&objects, &changes, job.cx.project().prefix())?;
    let doubts = doubts::of(job, &work, &changes, &tests)?;
    let mut judged = Candidate { held, doubts, ..result.clone() };
    if let Some(feedback) = proof::prove(job, &mut judged, &tests, log)? {
        return Ok(Pass::rejected(&work, feedback));
    }
    let mut held = [std::mem::take(&mut judged.held), checked.held].concat();
    if let Some(feedback) = hooks(&mut held, Some(Stage::Check), reviewed)? {
        return hook_objects(feedback);
    }
    match review(job, &work, &checked.results, log)? {
        Some(paused @ Setback::Paused(_)) => {
            return Ok(Pass::new(Err(paused), Some(Resume::Review(Box::new(result)))));
        }
        Some(setback) => return Ok(Pass::new(Err(setback), Some(Resume::Tree(work)))),
        None => {}
    }
    if let Some(feedback) = hooks(&mut held, reviewed, None)? {
        return hook_objects(feedback);
    }
    let is_checked = is_checked_later || checked.results.iter().any(|check| check.required);
    let unchecked = !job.settings.is_single_prompt && !is_checked;
    let checks = checked.results.into_iter().filter(|check| check.passed()).map(|check| check.name);
    Ok(Pass::new(
        Ok(Box::new(Candidate { checks: checks.collect(), held, unchecked, ..judged })),
        None,
    ))
}

/// Gets a review, if the settings ask for one. Returns the objection, if there is one.
fn review(
    job: &Job<'_>,
    work: &Work,
    checks: &[CheckResult],
    log: &Arc<Log>,
) -> Result<Option<Setback>> {
    // A pull request that only takes in other commits has no new work of an agent's to review.
    let preferred = agents::as_reviewer(&job.settings).filter(|_| !job.record.is_being_updated());
    let Some(preferred) = preferred else { return Ok(None) };
    let picked = job.cx.agents.pick_for(&job.settings, &preferred)?;
    let Picked { name, switch } = match picked.or_reason() {
        Ok(picked) => picked,
        Err(reason) => return Ok(Some(Setback::Paused(reason))),
    };
    let model = preferred.model.filter(|_| switch.is_none());
    if let Some(switch) = switch {
        job.emit(switch);
    }
    log.line(&format!("praetor: review by {name}"));
    let prompt = for_reviewer(&job.briefing()?, work, checks)?;
    job.emit(prompt.event(Role::Reviewer, &name));
    let spec = ReviewSpec {
        step: job.spec()?,
        work: work.clone(),
        trusted: crate::delivery::trusted_start(job, work)?,
        reviewer: AgentSpec { name, model },
        prompt: prompt.text,
        choices: Vec::new(),
    };
    job.review(spec, log).map(|outcome| outcome.setback)
}
