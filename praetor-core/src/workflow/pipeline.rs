//! One pass through a task's life, from its starting tree up to delivery.

use praetor_turn::{Point, Stage};

use super::attempt::{Evidence, Worker};
use super::checks::{self, Checked, Gates, Subject};
use super::transcript::Setback;
use super::{Job, hooks, review, screen, stall};
use crate::base::{Error, Log, Result, text};
use crate::config::keys;
use crate::delivery::{self, Context, OwnChange, Stacked};
use crate::git::Objects;
use crate::model::{Candidate, Feedback, Id, MergeStrategy, Resume, Step, Target, Unchanged, Work};
use crate::workflow::verdict;
use crate::workspace::{Mirror, Owner};

pub(super) enum Verdict {
    Passed(Candidate),
    /// With the tree that a further attempt would go on from; without one, no retry can help.
    Rejected(Feedback, Option<Work>),
    /// It could not begin, for a reason that costs no attempt.
    Postponed(String),
    /// It must wait for a provider or for money, and then goes on from here at no cost.
    Paused(String, Resume),
    Interrupted,
}

pub(super) struct Pass {
    pub(super) verdict: Verdict,
    /// The unmerged parents that it started on, if it started afresh.
    pub(super) stacked_on: Option<Parents>,
    /// What a rejected attempt is compared with others by.
    pub(super) fingerprint: Option<String>,
}

impl Pass {
    pub(super) fn of(verdict: Verdict) -> Self {
        Self { verdict, stacked_on: None, fingerprint: None }
    }
}

/// Tasks, each with the commit that holds its result.
type Parents = Vec<(String, Id)>;

pub(super) fn run(job: &Job<'_>, worker: &dyn Worker) -> Result<Pass> {
    let rework = job.record.progress.rework.as_ref();
    let mut feedback = rework.map(|rework| rework.feedback.clone());
    let (work, stacked_on) = match rework.map(|rework| &rework.from) {
        Some(Resume::Review(result)) => {
            let verdict = judge(job, worker, (**result).clone(), &job.log(false)?)?;
            return Ok(Pass::of(unless_cancelled(job, verdict)));
        }
        Some(Resume::Tree(work)) => (work.clone(), None),
        Some(Resume::Merge(result)) => {
            let latest = feedback.as_mut().and_then(|all| all.last_mut());
            (merged_with_base(job, *result, latest)?, None)
        }
        None => {
            let (repo, start) = (job.cx.repo()?, starting_point(job.cx, &job.target)?);
            repo.complete(start)?;
            match delivery::stack(job, start)? {
                Stacked::On { start, parents } => {
                    (untouched(&*repo.objects()?, start)?, Some(parents))
                }
                Stacked::Impossible(reason) => return Ok(Pass::of(Verdict::Postponed(reason))),
            }
        }
    };
    let log = job.log(rework.is_none())?;
    log.line(&format!("praetor: attempt {} by {}", job.record.attempts, job.agent_name()));
    let (verdict, answer) = match worker.attempt(job, &work, feedback.as_deref(), &log)? {
        Err(feedback) => (Verdict::Rejected(feedback, None), String::new()),
        Ok(evidence) => {
            let (answer, left_out) = (evidence.answer.clone(), text::enumerate(&evidence.left_out));
            let mut verdict =
                match screened(job, Work { tree: evidence.tree, ..work }, evidence, &log)? {
                    Verdict::Passed(result) => judge(job, worker, result, &log)?,
                    other => other,
                };
            if let (Verdict::Rejected(feedback, _), false) = (&mut verdict, left_out.is_empty()) {
                feedback.hints.push(format!(
                    "These are ignored, so they are no part of the result: {left_out}"
                ));
            }
            (verdict, answer)
        }
    };
    let mut fingerprint = None;
    match &verdict {
        Verdict::Rejected(feedback, _) => {
            log.line(&format!("praetor: rejected: {}", feedback.reason));
            fingerprint = Some(stall::fingerprint(&answer, feedback));
        }
        Verdict::Paused(reason, _) => log.line(&format!("praetor: paused: {reason}")),
        _ => {}
    }
    Ok(Pass { verdict: unless_cancelled(job, verdict), stacked_on, fingerprint })
}

/// A step that was cut off has not failed.
fn unless_cancelled(job: &Job<'_>, verdict: Verdict) -> Verdict {
    match verdict {
        Verdict::Rejected(..) if job.is_cancelled() => Verdict::Interrupted,
        other => other,
    }
}

impl Setback {
    fn verdict(self, work: Work, resume: impl FnOnce(Work) -> Resume) -> Verdict {
        match self {
            Self::Rejected(feedback) => Verdict::Rejected(feedback, Some(work)),
            Self::Fatal(feedback) => Verdict::Rejected(feedback, None),
            Self::Paused(reason) => Verdict::Paused(reason, resume(work)),
            Self::Held(reason) => Verdict::Postponed(reason),
        }
    }
}

/// Passes what an attempt left if it may go on to the checks.
fn screened(job: &Job<'_>, work: Work, evidence: Evidence, log: &Log) -> Result<Verdict> {
    if let Some(setback) = evidence.setback {
        return Ok(setback.verdict(work, Resume::Tree));
    }
    let repo = job.cx.repo()?;
    let rejected = |feedback| Ok(Verdict::Rejected(feedback, Some(work.clone())));
    let objects = repo.objects()?;
    let (before, protect) = (objects.tree_of(work.start)?, job.settings.list(&keys::PROTECT));
    let screened = screen(repo, before, work.tree, job.cx.project().prefix(), protect)?;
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
    let Evidence { kept, agent, answer, .. } = evidence;
    let (quote, is_empty) = (verdict::quoted(&answer), before == work.tree);
    let is_reported = is_empty && must_report(job, &agent)?;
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
    Ok(Verdict::Passed(Candidate { held, unchanged, ..Candidate::new(work, kept, agent) }))
}

/// Whether an agent that changes nothing has to say that this is the task's result.
fn must_report(job: &Job<'_>, agent: &str) -> Result<bool> {
    let is_task = job.agent.is_some() && !job.settings.is_single_prompt;
    Ok(is_task && job.cx.agents.health(agent)?.is_ok_and(|needs| needs.reports_result))
}

/// The checks, then the review.
fn judge(job: &Job<'_>, worker: &dyn Worker, result: Candidate, log: &Log) -> Result<Verdict> {
    let earlier = job.record.progress.candidate.as_deref().into_iter().chain([&result]);
    let gates = Gates::of(job, result.work.start, earlier)?;
    let setup = gates
        .setup
        .clone()
        .filter(|_| gates.checks().next().is_some() || job.task.verify.is_some());
    let result = Candidate { gates: gates.required(), setup, ..result };
    let (work, mut held) = (result.work.clone(), result.held.clone());
    let reviewed = review::reviewer(&job.settings).map(|_| Stage::Review);
    let hooks = |held: &mut Vec<String>, ended: Option<Stage>, begins: Option<Stage>| {
        let points = ended.map(Point::After).into_iter().chain(begins.map(Point::Before));
        let points: Vec<_> = points.collect();
        let failure = hooks::on_result(job, worker.name(), &points, &work, held, log);
        failure.map(|it| it.map(|feedback| Verdict::Rejected(feedback, Some(work.clone()))))
    };
    if let Some(rejected) = hooks(&mut held, None, Some(Stage::Check))? {
        return Ok(rejected);
    }
    let (Work { start, tree, .. }, setup) = (work.clone(), gates.setup.as_deref());
    let subject = Subject { start, tree, commit: result.kept, was_added_to: false, setup };
    let results = match checks::run(job, subject, &checks::of_task(job, &gates), log)? {
        Checked::Passed { results, held: more } => {
            held.extend(more);
            results
        }
        Checked::Failed(feedback) => return Ok(Verdict::Rejected(feedback, Some(work))),
    };
    if let Some(rejected) = hooks(&mut held, Some(Stage::Check), reviewed)? {
        return Ok(rejected);
    }
    if let Some(setback) = review::run(job, worker.name(), &work, &results, log)? {
        return Ok(setback.verdict(work, |_| Resume::Review(Box::new(result))));
    }
    if let Some(rejected) = hooks(&mut held, reviewed, None)? {
        return Ok(rejected);
    }
    let unchecked = !job.settings.is_single_prompt && results.iter().all(|check| !check.required);
    let checks = results.into_iter().filter(|check| check.passed()).map(|check| check.name);
    Ok(Verdict::Passed(Candidate { checks: checks.collect(), held, unchecked, ..result }))
}

fn has_markers(text: &[u8]) -> bool {
    text.split(|&byte| byte == b'\n')
        .any(|line| line.starts_with(b"<<<<<<< base") || line.starts_with(b">>>>>>> task"))
}

fn untouched(objects: &Objects, start: Id) -> Result<Work> {
    Ok(Work::new(start, objects.tree_of(start)?))
}

/// The base branch's tip, or a commit that holds the checkout as it is.
pub(crate) fn starting_point(cx: &Context, target: &Target) -> Result<Id> {
    let repo = cx.repo()?;
    if let Target::Branch(base) = target {
        return Ok(repo.require_git()?.base(base)?.tip);
    }
    let (tree, head) =
        (checkout_tree(cx)?, repo.git().map(|git| git.head()).transpose()?.flatten());
    let objects = repo.objects()?;
    match head {
        Some(head) if objects.tree_of(head)? == tree => Ok(head),
        _ => objects.keep_tree(
            tree,
            head.as_slice(),
            "praetor: the checkout, with its uncommitted edits\n",
        ),
    }
}

/// The checkout as it is now.
pub(crate) fn checkout_tree(cx: &Context) -> Result<Id> {
    let (project, repo) = (cx.project(), cx.repo()?);
    if let Some(git) = repo.git() {
        return cx.checkout.tree(repo, git);
    }
    let _lock = crate::base::Lock::take(&project.state("locks/checkout-index"))?;
    let mirror =
        Mirror::new(project.checkout().into(), project.state("git/checkout-index"), Owner::User);
    let imported = mirror.import(repo, repo.objects()?.empty_tree()?, &[], &cx.settings)?;
    if imported.too_many {
        return Err(Error::unavailable("the folder has more files than max-changed-files allows")
            .with_hint("list what tasks do not need in a .gitignore, or raise that setting"));
    }
    Ok(imported.tree)
}

/// What the task gets after its result did not merge: the merge as it would be now, markers and all.
fn merged_with_base(job: &Job<'_>, result: Id, feedback: Option<&mut Feedback>) -> Result<Work> {
    let (repo, tip) = (job.cx.repo()?, starting_point(job.cx, &job.target)?);
    repo.complete(tip)?;
    let objects = repo.objects()?;
    let progress = &job.record.progress;
    let earlier =
        progress.candidate.as_deref().ok_or_else(|| Error::host("its result is not recorded"))?;
    let OwnChange { merged, is_rebased } =
        OwnChange::onto(repo, (job.branch_name(), tip), (earlier, &progress.stacked_on), result)?;
    // Others may have built on a result that waited for a person, so it stays in the history.
    let resolves = Some(result)
        .filter(|_| job.settings.merge_strategy() == MergeStrategy::Manual && !is_rebased);
    if job.task.run.is_some() {
        return Ok(Work { resolves, ..untouched(&objects, tip)? });
    }
    if let Some(feedback) = feedback {
        feedback.hints.push(
            "The base branch has moved, and the working tree is now your result merged with it."
                .into(),
        );
        feedback.hints.extend(merged.conflicts.iter().map(|path| {
            if !objects.file(merged.tree, path).is_some_and(|text| has_markers(&text)) {
                return format!(
                    "Both sides changed {}, in a way that markers cannot show: it is binary, or one \
                     side moved or deleted it. HEAD has the base branch's side. Keep the intent of both.",
                    path.display()
                );
            }
            format!("Resolve the conflict in {}, keeping the intent of both sides, and remove its markers.", path.display())
        }));
    }
    Ok(Work { start: tip, tree: merged.tree, resolves, conflicts: merged.conflicts })
}
