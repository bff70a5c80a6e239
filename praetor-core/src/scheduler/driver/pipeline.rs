//! One pass through a task, from its starting tree up to delivery. It runs on a thread of its own.

use std::sync::Arc;
use std::time::Instant;

use praetor_turn::Journal;

use super::judging::{judge, judge_again, screen_and_judge};
use super::repair::{kept_onto, merged_with_base, untouched};
use crate::base::{Log, Result, locked, text};
use crate::config::keys;
use crate::delivery::{self, Job, Stacked, pull_request, red_base};
use crate::farm::Begun;
use crate::model::{
    AttemptOutcome, AttemptSpec, Check, Evidence, Feedback, Id, Performer, Reason, Resume, Setback,
    Step, Talk, Unjudged, Work,
};
use crate::scheduler::outcome::{Finished, Pass};
use crate::scheduler::stall;
use crate::steps::ConversationDir;
use crate::workspace::starting_point;

/// Is told as soon as an executor has finished.
type OnFinished<'a> = &'a dyn Fn(Finished);

pub(super) fn run(job: &Job<'_>, on_finished: OnFinished<'_>) -> Result<Pass> {
    if let Some(Begun { work, feedback, stacked_on }) = job.begun()? {
        locked(&job.handle.stacked_on).clone_from(&stacked_on);
        let with_parents = |it| on_finished(Finished { stacked_on: stacked_on.clone(), ..it });
        let pass = attempt_and_judge(job, work, feedback, &with_parents)?;
        return Ok(unless_cancelled(job, Pass { stacked_on, ..pass }));
    }
    let rework = job.record.progress.rework.as_ref();
    let mut feedback = rework.map(|rework| rework.feedback.clone());
    let pass = match rework.map(|rework| &rework.from) {
        Some(Resume::Review(result)) => {
            let kept = job.unjudged(result.work.clone(), Evidence::of(result));
            judge(job, (**result).clone(), kept, &job.log(false)?)?
        }
        Some(Resume::Tree(work)) => {
            let pass = attempt_and_judge(job, work.clone(), feedback.clone(), on_finished)?;
            past_broken_server(job, pass, work, feedback, on_finished)?
        }
        Some(Resume::Merge(result)) => {
            let latest = feedback.as_mut().and_then(|all| all.last_mut());
            attempt_and_judge(job, merged_with_base(job, *result, latest)?, feedback, on_finished)?
        }
        Some(Resume::Check(kept) | Resume::Rebase(kept))
            if job.record.progress.revision.is_some() =>
        {
            let start = pull_request::start_of_revision(job, kept)?;
            let pass = from_start(job, start, feedback.clone(), on_finished)?;
            past_broken_server(job, pass, &kept.work, feedback, on_finished)?
        }
        Some(Resume::Check(_) | Resume::Rebase(_)) | None => {
            let (repo, start) = (job.cx.repo()?, starting_point(job.cx, &job.target)?);
            repo.fetch_missing(start)?;
            match delivery::stack(job, start)? {
                Stacked::On { start, parents } => {
                    *locked(&job.handle.stacked_on) = Some(parents.clone());
                    let with_parents =
                        |it| on_finished(Finished { stacked_on: Some(parents.clone()), ..it });
                    let pass = from_start(job, start, feedback, &with_parents)?;
                    // Kept work that has yet to move to this start still rests on the old one.
                    let kept = job.record.progress.unjudged().map(|it| &it.work);
                    let has_stayed = match &pass.resume {
                        Some(Resume::Check(it) | Resume::Rebase(it)) => kept == Some(&it.work),
                        _ => false,
                    };
                    Pass { stacked_on: (!has_stayed).then_some(parents), ..pass }
                }
                Stacked::Impossible(reason) => Pass::stopped(Setback::Postponed(reason)),
            }
        }
    };
    Ok(unless_cancelled(job, pass))
}

/// Earlier work stays on its old base, whose MCP servers it gets. If `pass` could not begin because
/// one of them is broken there, the work moves to the base as it is now, which may have mended that.
fn past_broken_server(
    job: &Job<'_>,
    pass: Pass,
    work: &Work,
    mut feedback: Option<Vec<Feedback>>,
    on_finished: OnFinished<'_>,
) -> Result<Pass> {
    let Err(Setback::Paused(Reason::ToolServerBroken { tree, .. })) = &pass.result else {
        return Ok(pass);
    };
    let (repo, base) = (job.cx.repo()?, starting_point(job.cx, &job.target)?);
    repo.fetch_missing(base)?;
    if repo.objects()?.tree_of(base)? == *tree {
        return Ok(pass);
    }
    let (start, parents) = match job.record.progress.revision {
        Some(_) => (pull_request::with_base(job, work.start)?, None),
        None => match delivery::stack(job, base)? {
            Stacked::On { start, parents } => (start, Some(parents)),
            Stacked::Impossible(_) => return Ok(pass),
        },
    };
    let (work, conflict) = kept_onto(job, work, start)?;
    feedback.get_or_insert_default().extend(conflict);
    let with_parents = |it| on_finished(Finished { stacked_on: parents.clone(), ..it });
    let pass = unless_cancelled(job, attempt_and_judge(job, work, feedback, &with_parents)?);
    let has_moved = match pass.result {
        Ok(_) => true,
        Err(Setback::Interrupted | Setback::Postponed(_)) => false,
        Err(_) => pass.resume.is_some(),
    };
    Ok(Pass { stacked_on: parents.filter(|_| has_moved), ..pass })
}

/// A pass on the base as it is now, with whatever work of the task is kept.
fn from_start(
    job: &Job<'_>,
    start: Id,
    mut feedback: Option<Vec<Feedback>>,
    on_finished: OnFinished<'_>,
) -> Result<Pass> {
    let progress = &job.record.progress;
    let work = match progress.unjudged() {
        Some(kept) if progress.needs_only_judging() => return judge_again(job, kept, start),
        Some(Unjudged { work, .. }) if job.task.run.is_none() => {
            let (work, conflict) = kept_onto(job, work, start)?;
            feedback.get_or_insert_default().extend(conflict);
            work
        }
        kept => Work {
            resolves: kept.filter(|_| progress.revision.is_some()).and_then(|it| it.work.resolves),
            ..untouched(&*job.cx.repo()?.objects()?, start)?
        },
    };
    attempt_and_judge(job, work, feedback, on_finished)
}

/// `feedback` is `None` at the task's first attempt.
fn attempt_and_judge(
    job: &Job<'_>,
    work: Work,
    feedback: Option<Vec<Feedback>>,
    on_finished: OnFinished<'_>,
) -> Result<Pass> {
    let is_new = job.begun()?.is_none();
    let log = job.log(is_new && feedback.is_none())?;
    if is_new {
        log.line(&format!("praetor: attempt {} by {}", job.record.attempts, job.agent_name()));
    }
    if let Some(down) = red_base::find_again(job, work.start, &Check::services(), &log)? {
        return Ok(Pass::stopped(Setback::Paused(down)));
    }
    let (AttemptOutcome { evidence, setback, talk, .. }, red) =
        attempt_or_blame_base(job, &work, feedback.as_deref(), &log)?;
    let (answer, left_out) = evidence
        .as_ref()
        .map(|it| (it.answer.clone(), text::enumerate(&it.left_out)))
        .unwrap_or_default();
    let mut pass = match (evidence, red.map(Setback::Paused).or(setback)) {
        (None, setback) => Pass::stopped(setback.unwrap_or(Setback::Interrupted)),
        (Some(Evidence { tree, .. }), Some(setback)) => {
            Pass::new(Err(setback), Some(Resume::Tree(Work { tree, ..work })))
        }
        (Some(evidence), None) => {
            let work = Work { tree: evidence.tree, ..work };
            let (kept, scratch) =
                (job.unjudged(work.clone(), evidence.clone()), job.handle.journal.scratch());
            on_finished(Finished { kept, stacked_on: None, heard: talk.heard, scratch });
            screen_and_judge(job, work, evidence, &log)?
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
            // A result that lacks only proof ends with a person, and not as a stall.
            let may_stall = feedback.step != Step::Prove;
            pass.fingerprint = may_stall.then(|| stall::fingerprint(&answer, feedback));
        }
        Err(Setback::Paused(reason)) => log.line(&format!("praetor: paused: {reason}")),
        _ => {}
    }
    Ok(Pass { talk: Some(talk), ..pass })
}

/// Makes an attempt. If that cannot begin because the base cannot, says why the task waits.
fn attempt_or_blame_base(
    job: &Job<'_>,
    work: &Work,
    feedback: Option<&[Feedback]>,
    log: &Arc<Log>,
) -> Result<(AttemptOutcome, Option<Reason>)> {
    let (setup, mut may_lack_services) = (job.settings.text(&keys::SETUP), false);
    loop {
        let began = Instant::now();
        let outcome = attempt(job, work, feedback, may_lack_services, log)?;
        let Some(check) = &outcome.unready else { return Ok((outcome, None)) };
        let asked = (work.start, check, setup.map(Into::into));
        let red = red_base::find(job, asked, Some(began), log)?;
        // The base's services come up, so chance or the task's own changes kept one down.
        let is_worth_repeating = check.is_same(&Check::services())
            && red_base::may_blame_base(job, check)
            && red.is_none()
            && !job.is_cancelled();
        if may_lack_services || !is_worth_repeating {
            return Ok((outcome, red));
        }
        may_lack_services = true;
    }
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

/// Makes one attempt. `feedback` is `None` at the task's first.
fn attempt(
    job: &Job<'_>,
    work: &Work,
    feedback: Option<&[Feedback]>,
    may_lack_services: bool,
    log: &Arc<Log>,
) -> Result<AttemptOutcome> {
    let (project, task, progress) = (job.cx.project(), &job.task, &job.record.progress);
    let mut conversation_dir = ConversationDir::of_attempt(project, &job.attempt_id());
    if (feedback.is_none() || progress.stall.afresh) && job.begun()?.is_none() {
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
                unready: None,
                talk: Talk { heard, question: None },
            });
        }
    };
    for sentence in &prompt.not_shown {
        log.line(&format!("praetor: the context file {sentence}"));
    }
    let spec = AttemptSpec {
        step: job.spec()?,
        work: work.clone(),
        trusted: if task.run.is_some() { work.start } else { delivery::trusted_start(job, work)? },
        performer: task
            .run
            .clone()
            .map_or_else(|| Performer::Agent(job.executor()), Performer::Command),
        prompt: prompt.text,
        images: prompt.images,
        env: task.env.clone(),
        allowed_tools: task.allowed_tools.clone(),
        denied_tools: task.denied_tools.clone(),
        // Only the queue has a place for new tasks.
        may_propose: task.path().is_some(),
        in_session_conversation: job.session.has_conversation,
        heard,
        may_lack_services,
    };
    job.attempt(spec, feedback, log)
}
