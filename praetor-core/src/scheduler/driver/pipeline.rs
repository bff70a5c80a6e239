//! One pass through a task, from its starting tree up to delivery. It runs on a thread of its own,
//! and gives the attempt, the checks and the review to the worker.

use std::sync::Arc;

use praetor_turn::{Point, Stage};

use super::repair::{merged_with_base, untouched};
use super::screening::screened;
use crate::agents;
use crate::base::{Log, Result, text};
use crate::delivery::{self, Gates, Job, Stacked};
use crate::model::{
    AgentSpec, AttemptOutcome, AttemptSpec, Candidate, CheckResult, Evidence, Feedback, Performer,
    Picked, Resume, ReviewSpec, Role, Setback, Step, Subject, Talk, Work,
};
use crate::scheduler::outcome::Pass;
use crate::scheduler::stall;
use crate::steps::{ConversationDir, for_reviewer, hooks};
use crate::workspace::starting_point;

pub(super) fn run(job: &Job<'_>) -> Result<Pass> {
    let rework = job.record.progress.rework.as_ref();
    let mut feedback = rework.map(|rework| rework.feedback.clone());
    let (work, stacked_on) = match rework.map(|rework| &rework.from) {
        Some(Resume::Review(result)) => {
            return Ok(unless_cancelled(job, judge(job, (**result).clone(), &job.log(false)?)?));
        }
        Some(Resume::Tree(work)) => (work.clone(), None),
        Some(Resume::Merge(result)) => {
            let latest = feedback.as_mut().and_then(|all| all.last_mut());
            (merged_with_base(job, *result, latest)?, None)
        }
        None => {
            let (repo, start) = (job.cx.repo()?, starting_point(job.cx, &job.target)?);
            repo.fetch_missing(start)?;
            match delivery::stack(job, start)? {
                Stacked::On { start, parents } => {
                    (untouched(&*repo.objects()?, start)?, Some(parents))
                }
                Stacked::Impossible(reason) => {
                    return Ok(Pass::stopped(Setback::Postponed(reason)));
                }
            }
        }
    };
    let log = job.log(rework.is_none())?;
    log.line(&format!("praetor: attempt {} by {}", job.record.attempts, job.agent_name()));
    let AttemptOutcome { evidence, setback, talk } =
        attempt(job, &work, feedback.as_deref(), &log)?;
    let (answer, left_out) = evidence
        .as_ref()
        .map(|it| (it.answer.clone(), text::enumerate(&it.left_out)))
        .unwrap_or_default();
    let mut pass = match (evidence, setback) {
        (None, setback) => Pass::stopped(setback.unwrap_or(Setback::Interrupted)),
        (Some(Evidence { tree, .. }), Some(setback)) => {
            Pass::new(Err(setback), Some(Resume::Tree(Work { tree, ..work })))
        }
        (Some(evidence), None) => {
            match screened(job, Work { tree: evidence.tree, ..work }, evidence, &log)? {
                Pass { result: Ok(result), .. } => judge(job, *result, &log)?,
                stopped => stopped,
            }
        }
    };
    match &mut pass.result {
        Err(Setback::Rejected(feedback) | Setback::Fatal(feedback)) => {
            if !left_out.is_empty() {
                feedback.hints.push(format!(
                    "These are ignored, so they are no part of the result: {left_out}"
                ));
            }
            log.line(&format!("praetor: rejected: {}", feedback.reason));
            pass.fingerprint = Some(stall::fingerprint(&answer, feedback));
        }
        Err(Setback::Paused(reason)) => log.line(&format!("praetor: paused: {reason}")),
        _ => {}
    }
    Ok(unless_cancelled(job, Pass { stacked_on, talk: Some(talk), ..pass }))
}

/// A step that was cut off has not failed.
fn unless_cancelled(job: &Job<'_>, pass: Pass) -> Pass {
    match pass.result {
        Err(Setback::Rejected(_) | Setback::Fatal(_)) if job.is_cancelled() => {
            Pass { result: Err(Setback::Interrupted), ..pass }
        }
        _ => pass,
    }
}

/// Has the worker make one attempt. `feedback` is `None` at the task's first.
fn attempt(
    job: &Job<'_>,
    work: &Work,
    feedback: Option<&[Feedback]>,
    log: &Arc<Log>,
) -> Result<AttemptOutcome> {
    let (project, task, progress) = (job.cx.project(), &job.task, &job.record.progress);
    let mut conversation_dir = ConversationDir::of_task(project, job.source.name(), &task.id);
    if feedback.is_none() || progress.stall.afresh {
        conversation_dir.forget()?;
    }
    if job.session.has_conversation {
        conversation_dir = ConversationDir::of_session(project, &job.session.name);
    }
    let continuing =
        feedback.is_some() && !conversation_dir.load(job.agent_name()).messages().is_empty();
    let heard = if continuing { progress.heard } else { 0 };
    let prompt = match job.executor_prompt(work.start, feedback, continuing) {
        Ok(prompt) => prompt,
        Err(error) => {
            let setback = Some(Setback::Fatal(Feedback::new(Step::Setup, error.brief())));
            return Ok(AttemptOutcome {
                evidence: None,
                setback,
                talk: Talk { heard, question: None },
            });
        }
    };
    let spec = AttemptSpec {
        step: job.spec()?,
        work: work.clone(),
        performer: task
            .run
            .clone()
            .map_or_else(|| Performer::Agent(job.executor()), Performer::Command),
        prompt,
        env: task.env.clone(),
        allowed_tools: task.allowed_tools.clone(),
        denied_tools: task.denied_tools.clone(),
        // Only the queue has a place for new tasks.
        may_propose: task.path().is_some(),
        in_session_conversation: job.session.has_conversation,
        heard,
    };
    job.cx.worker.attempt(spec, job.port(log))
}

/// The checks, then the review, with the hooks around each.
fn judge(job: &Job<'_>, result: Candidate, log: &Arc<Log>) -> Result<Pass> {
    let earlier = job.record.progress.candidate.as_deref().into_iter().chain([&result]);
    let gates = Gates::of(job, result.work.start, earlier)?;
    let checks = gates.with_verify(&job.task);
    let setup = gates.setup.clone().filter(|_| !checks.is_empty());
    let result = Candidate { gates: gates.required(), setup, ..result };
    let (work, mut held, step) = (result.work.clone(), result.held.clone(), job.step(log)?);
    let reviewed = agents::reviewer(&job.settings).map(|_| Stage::Review);
    let hooks = |held: &mut Vec<String>, ended: Option<Stage>, begins: Option<Stage>| {
        let points = ended.map(Point::After).into_iter().chain(begins.map(Point::Before));
        hooks::on_result(&step, &points.collect::<Vec<_>>(), &work, held)
    };
    if let Some(feedback) = hooks(&mut held, None, Some(Stage::Check))? {
        return Ok(Pass::rejected(&work, feedback));
    }
    let subject =
        Subject { start: work.start, tree: work.tree, commit: result.kept, was_added_to: false };
    let checked = job.check(subject, checks, gates.setup, log)?;
    if let Some(feedback) = checked.failure {
        return Ok(Pass::rejected(&work, feedback));
    }
    held.extend(checked.held);
    if let Some(feedback) = hooks(&mut held, Some(Stage::Check), reviewed)? {
        return Ok(Pass::rejected(&work, feedback));
    }
    match review(job, &work, &checked.results, log)? {
        Some(paused @ Setback::Paused(_)) => {
            return Ok(Pass::new(Err(paused), Some(Resume::Review(Box::new(result)))));
        }
        Some(setback) => return Ok(Pass::new(Err(setback), Some(Resume::Tree(work)))),
        None => {}
    }
    if let Some(feedback) = hooks(&mut held, reviewed, None)? {
        return Ok(Pass::rejected(&work, feedback));
    }
    let unchecked =
        !job.settings.is_single_prompt && checked.results.iter().all(|check| !check.required);
    let checks = checked.results.into_iter().filter(|check| check.passed()).map(|check| check.name);
    Ok(Pass::new(
        Ok(Box::new(Candidate { checks: checks.collect(), held, unchecked, ..result })),
        None,
    ))
}

/// Has the worker get a review, if the settings ask for one. Returns the objection, if there is one.
fn review(
    job: &Job<'_>,
    work: &Work,
    checks: &[CheckResult],
    log: &Arc<Log>,
) -> Result<Option<Setback>> {
    let Some(preferred) = agents::as_reviewer(&job.settings) else { return Ok(None) };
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
        reviewer: AgentSpec { name, model },
        prompt: prompt.text,
    };
    job.cx.worker.review(spec, job.port(log)).map(|outcome| outcome.setback)
}
