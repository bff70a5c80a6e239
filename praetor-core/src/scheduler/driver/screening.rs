//! Decides whether what an attempt left may go on to the checks.

use std::sync::Arc;

use crate::base::{Log, Result, text};
use crate::delivery::Job;
use crate::git::has_markers;
use crate::model::{Candidate, Evidence, Feedback, Step, Unchanged, Work};
use crate::scheduler::outcome::Pass;
use crate::steps::verdict;

/// Passes what an attempt left if it may go on to the checks.
pub(super) fn screened(
    job: &Job<'_>,
    work: Work,
    evidence: Evidence,
    log: &Arc<Log>,
) -> Result<Pass> {
    let repo = job.cx.repo()?;
    let rejected = |feedback| Ok(Pass::rejected(&work, feedback));
    let objects = repo.objects()?;
    let before = objects.tree_of(work.start)?;
    let screened = job.screen(before, &work, log)?;
    screened.noted.iter().for_each(|note| log.line(&format!("praetor: {note}")));
    let refused = [evidence.refused, screened.refused].concat();
    if !refused.is_empty() {
        return rejected(Feedback::new(
            Step::Screen,
            format!("the result is refused: {}", text::enumerate(refused)),
        ));
    }
    let unresolved = work
        .conflicts
        .iter()
        .filter(|path| objects.file(work.tree, path).is_some_and(|text| has_markers(&text)));
    let unresolved = text::enumerate(unresolved.map(|path| path.display()));
    if !unresolved.is_empty() {
        return rejected(Feedback::new(
            Step::Merge,
            format!("conflict markers are left in {unresolved}"),
        ));
    }
    let Evidence { kept, agent, answer, reports_result, .. } = evidence;
    let (quote, is_empty) = (verdict::quoted(&answer), before == work.tree);
    let is_reported = is_empty && must_report(job, &agent, reports_result)?;
    let unchanged =
        is_empty.then(|| Unchanged { reason: format!("no changes{quote}"), is_reported });
    if is_reported && verdict::reported(&answer) != Some(true) {
        let mut feedback =
            Feedback::new(Step::Execute, format!("the agent made no changes{quote}"));
        feedback
            .hints
            .push("If the task needs no change, end your answer with `RESULT: PASS`.".into());
        return rejected(feedback);
    }
    let mut held = screened.held;
    // Such a conflict has no markers, so an agent that does nothing would drop the other side.
    let earlier = job.record.progress.candidate.as_ref().map(|result| result.work.tree);
    let overwritten = work.conflicts.iter().filter(|path| {
        earlier
            .is_some_and(|earlier| objects.entry(earlier, path) == objects.entry(work.tree, path))
            && objects.file(before, path).is_some_and(|theirs| theirs.contains(&0))
    });
    held.extend(overwritten.map(|path| {
        format!("replaces the base branch's newer version of the binary file {}", path.display())
    }));
    // The answer to a conflict is about that conflict, and not about the task.
    let progress = &job.record.progress;
    let summary = match &progress.candidate {
        _ if job.task.run.is_some() => String::new(),
        // One to a pull request's reviewers is about the commit that it leads to.
        _ if progress.is_for_pull_request() && !job.record.is_being_updated() => {
            verdict::summary(&answer)
        }
        Some(repaired) if progress.is_being_repaired() => repaired.summary.clone(),
        _ => verdict::summary(&answer),
    };
    Ok(Pass::new(
        Ok(Box::new(Candidate { held, unchanged, summary, ..Candidate::new(work, kept, agent) })),
        None,
    ))
}

/// Whether an agent that changes nothing has to say that this is the task's result.
fn must_report(job: &Job<'_>, agent: &str, reports_result: Option<bool>) -> Result<bool> {
    // Kept work may have become empty only since, by the base's making the same change.
    let (progress, objects) = (&job.record.progress, job.cx.repo()?.objects()?);
    let kept = progress.unjudged().filter(|_| progress.needs_only_judging()).map(|it| &it.work);
    let had_changes = kept.is_some_and(|work| objects.tree_of(work.start).ok() != Some(work.tree));
    let is_task = job.task.run.is_none() && !job.settings.is_single_prompt && !had_changes;
    let ask = || Result::<_>::Ok(job.cx.agents.health(agent)?.is_ok_and(|it| it.reports_result));
    Ok(is_task && reports_result.map_or_else(ask, Ok)?)
}
