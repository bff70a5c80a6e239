//! Runs checks because a person asks: on the base, or on a task's kept work.

use std::sync::Arc;

use praetor_graph::Key;

use super::diff::latest_result;
use super::run::dispatch;
use crate::api::Runtime;
use crate::base::{Error, Log, Result, text};
use crate::board::Board;
use crate::delivery::{Context, Gates, Job, merge_stacked};
use crate::model::{
    Check, CheckOutcome, CheckResult, Entry, Id, Record, Resume, Rework, Status, Subject, Target,
    Task,
};
use crate::reports::Summary;
use crate::scheduler::{Scope, change_settled};
use crate::sources::Source;
use crate::workspace::{default_target, starting_point};

/// What a list of checks made of one tree.
#[derive(Debug)]
#[doc(hidden)]
pub struct Verdicts {
    /// The tree, in words.
    pub subject: String,
    /// Each check, and why its failure counts, if it does.
    pub checks: Vec<(CheckResult, Option<String>)>,
}

/// What [`Runtime::check_task`] did.
#[derive(Debug)]
#[doc(hidden)]
pub enum Rechecked {
    /// The work was judged again, and has gone on from there.
    WentOn(Summary),
    /// The result waits for a person as before.
    Waits(Verdicts),
}

impl Runtime {
    /// Runs `setup` and every gate on the tree that a new task would start from.
    #[doc(hidden)]
    pub async fn check_base(&self) -> Result<Verdicts> {
        self.command(self.settings(), |mut cx| {
            cx.is_dry_run = true;
            cx.project().create_state()?;
            let (source, task, target) =
                (Source::queue(), Arc::new(Task::new("check", "")?), default_target(&cx)?);
            let (start, job) = (
                starting_point(&cx, &target)?,
                Job::new(&cx, &source, &task, &Record::default(), target),
            );
            cx.repo()?.fetch_missing(start)?;
            let gates = Gates::of(&job, start, [])?;
            gates.unreadable.clone().map_or(Ok(()), Err)?;
            let set_up = gates.setup.as_ref().map(|_| Check::setup());
            let services = cx.settings.services()?.first().map(|_| Check::services());
            let checks = set_up.or(services).into_iter().chain(gates.checks()).collect();
            let subject = Subject::new(start, cx.repo()?.objects()?.tree_of(start)?, start);
            let checks = run_each(&job, subject, (checks, gates.setup), &Arc::new(Log::discard()))?;
            Ok(Verdicts { subject: name_of(&job.target, start), checks })
        })
        .await
    }

    /// Checks the kept work of a task that has failed or waits for the base, with no executor, and
    /// takes it on from there. A result that waits for a person is checked as it would land now.
    #[doc(hidden)]
    pub async fn check_task(&self, source: &Source, name: &str) -> Result<Rechecked> {
        self.require_script_support()?;
        let (source, name) = (source.clone(), name.to_owned());
        self.command(&self.settings_for(&source), move |cx| {
            let mut board = Board::load(&cx.shared, &source)?;
            let key = board.find(&name)?;
            if !change_settled(&cx, &mut board, key, |entry, _| resume(entry, &source))? {
                return check_waiting(&cx, &board, key).map(Rechecked::Waits);
            }
            let summary =
                dispatch(&cx, &source, Scope::Task(board.entry(key).task.id.clone()), None);
            cx.store().ring(source.name()).and(summary).map(Rechecked::WentOn)
        })
        .await
    }
}

fn name_of(target: &Target, commit: Id) -> String {
    match target {
        Target::Branch(branch) | Target::PullRequest(branch) => format!("{branch} at {commit:.10}"),
        Target::Checkout => "your checkout".into(),
    }
}

/// Makes the task pending with its kept work. Returns false if its result waits for a person.
fn resume(entry: &mut Entry, source: &Source) -> Result<bool> {
    let (status, name) = (entry.record.status, source.qualify(&entry.task.id));
    let (is_obstructed, progress) = (entry.record.obstacle().is_some(), &mut entry.record.progress);
    let is_open = matches!(status, Status::Failed | Status::Pending);
    let has_candidates = is_open && crate::scheduler::judge_again(progress);
    match (status, progress.failed_with.take_if(|_| status == Status::Failed)) {
        _ if has_candidates => {}
        (_, Some(kept)) => {
            let feedback = progress.rework.take().map(|it| it.feedback).unwrap_or_default();
            progress.rework = Some(Box::new(Rework { feedback, from: Resume::Check(kept) }));
        }
        (Status::Pending, _) if progress.needs_only_judging() => {}
        (Status::PendingMerge, _) if is_obstructed => {}
        (Status::MergeFailed, _) if progress.automatic => {}
        (Status::PendingMerge | Status::MergeFailed, _) => return Ok(false),
        _ => {
            let hint = match status {
                Status::Failed => format!(
                    "its last attempt did not get as far as the checks; `praetor reset {name}` starts it again"
                ),
                Status::Done => "`praetor check` checks the base".into(),
                _ => format!("`praetor show {name}` says where it stands"),
            };
            return Err(Error::invalid(format!(
                "task `{name}` is {status}, with no kept work to check"
            ))
            .with_hint(hint));
        }
    }
    entry.set(Status::Pending, None);
    Ok(true)
}

fn check_waiting(cx: &Context, board: &Board<'_>, key: Key) -> Result<Verdicts> {
    let (Entry { task, record, .. }, result) = (board.entry(key), latest_result(cx, board, key)?);
    let target =
        record.progress.target.clone().map_or_else(|| cx.base().map(Target::Branch), Ok)?;
    let (tip, job) =
        (starting_point(cx, &target)?, Job::new(cx, board.source, task, record, target));
    let (repo, objects, base) = (cx.repo()?, cx.repo()?.objects()?, name_of(&job.target, tip));
    // A stacked result needs its parents' work too.
    let is_stacked =
        board.graph.dependencies(key).any(|parent| board.status(parent) != Status::Done);
    let merged = match is_stacked {
        true => merge_stacked(cx, board.source, task.id.as_str(), tip, result.commit)?,
        false => repo.merge(
            objects.tree_of(result.start)?,
            objects.tree_of(tip)?,
            objects.tree_of(result.commit)?,
        )?,
    };
    if !merged.conflicts.is_empty() {
        let files = text::enumerate(merged.conflicts.iter().map(|path| path.display()));
        return Err(Error::host(format!(
            "the result of `{}` conflicts with {base} in {files}",
            task.id
        ))
        .with_hint("`praetor merge` has it repaired"));
    }
    let mut gates = Gates::of(&job, tip, record.progress.candidate.as_deref())?;
    gates.narrow(cx, objects.tree_of(tip)?, merged.tree)?;
    let (subject, checks) =
        (Subject::new(tip, merged.tree, result.commit), gates.with_verify(task));
    let checks = run_each(&job, subject, (checks, gates.setup), &job.log(false)?)?;
    Ok(Verdicts { subject: format!("{} merged with {base}", task.id), checks })
}

/// Runs every check, whatever it has passed before. Only a failure of `setup` ends the list early.
fn run_each(
    job: &Job<'_>,
    subject: Subject,
    (checks, setup): (Vec<Check>, Option<String>),
    log: &Arc<Log>,
) -> Result<Vec<(CheckResult, Option<String>)>> {
    let mut verdicts = Vec::new();
    for check in job.with_reruns(checks)? {
        let mut outcome =
            job.check(subject, vec![Check { is_fresh: true, ..check }], setup.clone(), log)?;
        if job.is_cancelled() {
            return Err(Error::host("the checks were interrupted"));
        }
        match (outcome.results.pop(), outcome.failure) {
            (Some(result), failure) => {
                // A gate that judges a change has none to judge on the base.
                let failure =
                    failure.filter(|it| !it.judges_change || subject.commit != subject.start);
                verdicts.push((result, failure.map(|it| it.feedback.reason)));
            }
            (None, Some(failure)) => {
                let how =
                    if failure.timed_out { CheckOutcome::TimedOut } else { CheckOutcome::Failed };
                let result = CheckResult {
                    output: failure.feedback.output,
                    ..CheckResult::new(&failure.check, subject, how)
                };
                verdicts.push((result, Some(failure.feedback.reason)));
                break;
            }
            (None, None) => {}
        }
    }
    Ok(verdicts)
}
