//! Puts together what a forge is told of a result.

use crate::base::Result;
use crate::delivery::{Job, Submission};
use crate::model::{Candidate, CheckResult, EventKind, Id, Pull};

/// The submission of `result` for a pull request into the branch `base`, whose tip is `base_tip`.
pub(super) fn of(
    job: &Job<'_>,
    result: &Candidate,
    pull: &Pull,
    (base, base_tip): (&str, Id),
) -> Result<Submission> {
    let (tree, began) = (result.work.tree.to_string(), job.record.progress.began);
    let (mut checks, mut review, mut spent) = (Vec::<CheckResult>::new(), None, Vec::new());
    for event in job.cx.store().events(job.source.name(), job.task.id.as_str())? {
        match event.kind {
            _ if began.is_some_and(|began| event.time < began) => {}
            EventKind::Checked(check) if check.tree == tree => {
                checks.retain(|earlier| earlier.name != check.name);
                // Output can hold whatever the check printed, which is not for a forge.
                checks.push(CheckResult { output: String::new(), ..check });
            }
            EventKind::Reviewed { reviewer, passed: true, reason, .. } => {
                review = Some((reviewer, reason))
            }
            EventKind::Spent { usage, .. } => spent.push(usage.into()),
            _ => {}
        }
    }
    // A run that failed may have been followed by none, if its gate was dropped since.
    checks.retain(|check| !check.required || result.checks.contains(&check.name) && check.passed());
    let base_commit = job.cx.repo()?.objects()?.fork_point(result.commit(), base_tip)?;
    Ok(Submission {
        task: job.task.id.clone(),
        title: job.task.title().into(),
        description: job.task.body.clone(),
        origin: job.task.origin.clone(),
        summary: pull.summary.clone(),
        agent: result.agent.clone(),
        is_proved: result.is_proved,
        cautions: result.cautions(),
        checks,
        review,
        spent: spent.into_iter().sum(),
        commit: result.commit().into(),
        branch: pull.branch.clone(),
        base: base.into(),
        base_commit: base_commit.unwrap_or(base_tip).into(),
        base_tip: base_tip.into(),
        number: pull.number,
        replaces: job.record.progress.superseded.iter().flat_map(|it| it.pulls.clone()).collect(),
        squash: job.cx.squashes()?,
        answers: pull.answers.clone(),
    })
}
