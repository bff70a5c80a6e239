//! One pass through a task's life, from its starting tree up to delivery.

use praetor_turn::{Point, Stage, Urgency};

use super::attempt::{Evidence, Worker};
use super::transcript::Setback;
use super::{Job, checks, hooks, review, screen, stall};
use crate::git::{Id, Objects};
use crate::log::Log;
use crate::report::CANNOT_STACK;
use crate::roles::Authority;
use crate::runtime::Context;
use crate::settings::keys;
use crate::store::{Candidate, Resume, Target, Work};
use crate::workspace::{Mirror, Owner};
use crate::{Error, Feedback, MergeStrategy, Result, Step, text};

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

pub(super) fn pass(job: &Job<'_>, worker: &dyn Worker) -> Result<Pass> {
    let rework = job.record.progress.rework.as_ref();
    let mut feedback = rework.map(|rework| rework.feedback.clone());
    let (work, stacked_on) = match rework.map(|rework| &rework.from) {
        Some(Resume::Review(result)) => {
            let verdict = judge(job, worker, result.clone(), &job.log(false)?)?;
            return Ok(Pass::of(unless_cancelled(job, verdict)));
        }
        Some(Resume::Tree(work)) => (work.clone(), None),
        Some(Resume::Merge(result)) => {
            let latest = feedback.as_mut().and_then(|all| all.last_mut());
            (merged_with_base(job, *result, latest)?, None)
        }
        None => match stacked(job)? {
            Ok((work, parents)) => (work, Some(parents)),
            Err(reason) => return Ok(Pass::of(Verdict::Postponed(reason))),
        },
    };
    let log = job.log(rework.is_none())?;
    log.line(&format!("praetor: attempt {} by {}", job.record.attempts, job.agent_name()));
    let (verdict, answer) = match worker.attempt(job, &work, feedback.as_deref(), &log)? {
        Err(feedback) => (Verdict::Rejected(feedback, None), String::new()),
        Ok(mut evidence) => {
            let (answer, work) =
                (std::mem::take(&mut evidence.answer), Work { tree: evidence.tree, ..work });
            let verdict = match screened(job, work, evidence, &log)? {
                Verdict::Passed(result) => judge(job, worker, result, &log)?,
                other => other,
            };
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
        Verdict::Rejected(..) if job.reins.cancel.is(Urgency::NextPhase) => Verdict::Interrupted,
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
    let Evidence { kept, agent, .. } = evidence;
    let (mut held, checks) = (screened.held, Vec::new());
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
    let (held_at_delivery, published) = Default::default();
    Ok(Verdict::Passed(Candidate { work, kept, held, held_at_delivery, agent, checks, published }))
}

/// The checks, then the review.
fn judge(job: &Job<'_>, worker: &dyn Worker, result: Candidate, log: &Log) -> Result<Verdict> {
    let (work, mut held) = (result.work.clone(), result.held.clone());
    let reviewed = review::reviewer(&job.settings).map(|_| Stage::Review);
    let mut hooks = |ended: Option<Stage>, begins: Option<Stage>| {
        let points = ended.map(Point::After).into_iter().chain(begins.map(Point::Before));
        let points: Vec<_> = points.collect();
        let failure = hooks::on_result(job, worker.name(), &points, &work, &mut held, log);
        failure.map(|it| it.map(|feedback| Verdict::Rejected(feedback, Some(work.clone()))))
    };
    if let Some(rejected) = hooks(None, Some(Stage::Check))? {
        return Ok(rejected);
    }
    let results = match checks::run(job, work.start, work.tree, &checks::of_task(job), log)? {
        Ok(results) => results,
        Err(feedback) => return Ok(Verdict::Rejected(feedback, Some(work))),
    };
    if let Some(rejected) = hooks(Some(Stage::Check), reviewed)? {
        return Ok(rejected);
    }
    if let Some(setback) = review::run(job, worker.name(), &work, &results, log)? {
        return Ok(setback.verdict(work, |_| Resume::Review(result)));
    }
    if let Some(rejected) = hooks(reviewed, None)? {
        return Ok(rejected);
    }
    let checks = results.into_iter().filter(|check| check.passed()).map(|check| check.name);
    Ok(Verdict::Passed(Candidate { checks: checks.collect(), held, ..result }))
}

fn has_markers(text: &[u8]) -> bool {
    text.split(|&byte| byte == b'\n')
        .any(|line| line.starts_with(b"<<<<<<< base") || line.starts_with(b">>>>>>> task"))
}

fn untouched(objects: &Objects, start: Id) -> Result<Work> {
    Ok(Work { start, tree: objects.tree_of(start)?, resolves: None, conflicts: Vec::new() })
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
pub(super) fn checkout_tree(cx: &Context) -> Result<Id> {
    let (project, repo) = (cx.project(), cx.repo()?);
    if let Some(git) = repo.git() {
        return cx.checkout.tree(repo, git);
    }
    let _lock = crate::lock::Lock::take(&project.state("locks/checkout-index"))?;
    let mirror =
        Mirror::new(project.checkout().into(), project.state("git/checkout-index"), Owner::User);
    let imported = mirror.import(repo, repo.objects()?.empty_tree()?, &[], &cx.settings)?;
    if imported.too_many {
        return Err(Error::unavailable("the folder has more files than max-changed-files allows")
            .with_hint("list what tasks do not need in a .gitignore, or raise that setting"));
    }
    Ok(imported.tree)
}

/// The starting point with the results of unmerged parents on top, and those results.
fn stacked(job: &Job<'_>) -> Result<Result<(Work, Parents), String>> {
    let (repo, mut start, mut parents) =
        (job.cx.repo()?, starting_point(job.cx, &job.target)?, Vec::new());
    repo.complete(start)?;
    let objects = repo.objects()?;
    for (parent, branch) in &job.unmerged {
        let Some(tip) = repo.require_git()?.branch(branch)?.map(|branch| branch.tip) else {
            return Ok(Err(format!("{CANNOT_STACK} {parent}: its branch {branch} is gone")));
        };
        parents.push((parent.clone(), tip));
        if objects.contains(tip, start)? {
            start = tip;
        } else if !objects.contains(start, tip)? {
            let merged = repo.merge_commits(start, tip)?;
            if !merged.conflicts.is_empty() {
                let files = text::enumerate(merged.conflicts.iter().map(|path| path.display()));
                return Ok(Err(format!(
                    "{CANNOT_STACK} {parent}, which conflicts in {files}; merge it first"
                )));
            }
            let message = format!("praetor: stack task {} on {parent}\n", job.task.id);
            start = repo.commit(
                &Authority::HOST,
                merged.tree,
                &[start, tip],
                &message,
                job.settings.limit(&keys::SIGN_TIMEOUT),
            )?;
        }
    }
    Ok(Ok((untouched(&objects, start)?, parents)))
}

/// What the task gets after its result did not merge: the merge as it would be now, markers and all.
fn merged_with_base(job: &Job<'_>, result: Id, feedback: Option<&mut Feedback>) -> Result<Work> {
    let (repo, tip) = (job.cx.repo()?, starting_point(job.cx, &job.target)?);
    repo.complete(tip)?;
    let objects = repo.objects()?;
    // Others may have built on a result that waited for a person, so it stays in the history.
    let resolves = Some(result).filter(|_| job.settings.merge_strategy() == MergeStrategy::Manual);
    if job.task.run.is_some() {
        return Ok(Work { resolves, ..untouched(&objects, tip)? });
    }
    let merged = repo.merge_commits(tip, result)?;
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
