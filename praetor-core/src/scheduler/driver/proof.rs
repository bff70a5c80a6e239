//! `prove`: finds out whether a task's `verify` would have passed without the change.

use std::sync::Arc;

use crate::base::{Log, Result, text};
use crate::config::keys;
use crate::delivery::Job;
use crate::model::{Candidate, Check, Doubt, EventKind, Feedback, Layer, Step, Subject};
use crate::steps::OwnTests;

const NAME: &str = "verify without the change";

/// Notes on a result that has passed its checks what its `verify` proves. Returns the objection, if
/// it proves nothing and is to go back. If it cannot go back, it is held for a person.
pub(super) fn prove(
    job: &Job<'_>,
    result: &mut Candidate,
    tests: &OwnTests,
    log: &Arc<Log>,
) -> Result<Option<Feedback>> {
    // A pull request that only takes in other commits has no new work to prove.
    if job.record.is_being_updated() {
        result.is_proved = job.record.progress.candidate.as_ref().is_some_and(|it| it.is_proved);
        return Ok(None);
    }
    // A repair is empty if the base has gained the same change meanwhile.
    let is_moot = result.unchanged.is_some() && job.record.progress.is_being_repaired();
    let Some(command) = job.task.verify.clone().filter(|_| is_asked(job) && !is_moot) else {
        return Ok(None);
    };
    let (objects, start) = (job.cx.repo()?.objects()?, result.work.start);
    let tree = tests.onto(&objects, objects.tree_of(start)?)?;
    let commit = objects.keep_tree(tree, &[start], &format!("praetor: task {}\n", job.task.id))?;
    let check = Check {
        is_quiet: true,
        pool: job.task.pool.clone(),
        ..Check::verify(NAME.into(), command.clone(), job.task.env.clone())
    };
    log.line(&format!("praetor: {NAME}, and with only its tests"));
    // With reruns, a failure by chance is no proof.
    let checks = job.with_reruns(vec![check.clone()])?;
    let subject = Subject::new(start, tree, commit);
    let failure = job.check(subject, checks, result.setup.clone(), log)?.failure;
    let output = match failure {
        Some(failure) if job.is_cancelled() => return Ok(Some(failure.feedback)),
        Some(failure) if !failure.check.is_same(&check) => {
            job.notice(format!("{NAME} could not run: {}", failure.feedback.reason));
            result.doubts.push(Doubt::Unproved { was_tried: false });
            return Ok(None);
        }
        failure => failure.map(|failure| failure.feedback.output),
    };
    result.is_proved = output.is_some();
    job.emit(EventKind::Proved {
        command: command.clone(),
        failed_before: result.is_proved,
        output: output.unwrap_or_default(),
    });
    if result.is_proved {
        return Ok(None);
    }
    if may_go_back(job) {
        return Ok(Some(objection(&command, tests)));
    }
    result
        .held
        .push("has a check that proves nothing: verify passes without the change too".into());
    result.doubts.push(Doubt::Unproved { was_tried: true });
    Ok(None)
}

/// What is made of a result that was tried is tried too, unless the task or this command says no.
fn is_asked(job: &Job<'_>) -> bool {
    let was_tried = job.record.progress.candidate.as_ref().is_some_and(|earlier| {
        earlier.is_proved || earlier.doubts.iter().any(|it| matches!(it, Doubt::Unproved { .. }))
    });
    job.settings.is_on(&keys::PROVE) || was_tried && job.settings.layer(&keys::PROVE) < Layer::Task
}

/// Whether `retry` has an attempt left. An agent is told once in any case.
fn may_go_back(job: &Job<'_>) -> bool {
    let progress = &job.record.progress;
    let mut feedback = progress.rework.iter().flat_map(|rework| &rework.feedback);
    let is_news = job.task.run.is_none() && !feedback.any(|it| it.step == Step::Prove);
    let has_retry = u64::from(progress.retries_used) < job.settings.count(&keys::RETRY);
    !progress.is_being_repaired() && (is_news || has_retry)
}

fn objection(command: &str, tests: &OwnTests) -> Feedback {
    let reason = format!(
        "verify (`{command}`) proves nothing: it also passes on the starting tree with only the \
         result's test files"
    );
    let mut hints =
        vec!["Add a test that this command runs, and that fails without your change.".to_owned()];
    if !tests.inseparable.is_empty() {
        hints.push(format!(
            "The tests in {} cannot run without the code beside them. Put one in a test file.",
            text::enumerate(tests.inseparable.iter().map(|path| path.display()))
        ));
    }
    hints.push(
        "If no test can show the change, leave your work as it is, say why, and end with \
         `RESULT: PASS`. A person will decide."
            .into(),
    );
    Feedback { hints, ..Feedback::new(Step::Prove, reason) }
}
