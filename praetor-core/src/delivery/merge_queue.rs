//! Lands one commit on the base branch: merges it in memory, checks that tree, then moves the branch.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Gates, Host, Job, OwnChange, holds, journal, missing_parent, trailers};
use crate::base::{Log, Result, text};
use crate::git::{Advance, Branch, Objects};
use crate::model::{
    Arrival, Candidate, Check, ChecksOutcome, Delivered, EventKind, Feedback, Id, Landing, Reason,
    Step, Subject,
};

/// How often to start over because somebody else moved the branch during the checks.
const ROUNDS: usize = 10;

/// How one part of a landing ended.
enum Part<T> {
    Next(T),
    Ended(Delivered),
}

/// A result merged with one state of the base branch.
struct Prepared {
    tip: Id,
    tree: Id,
    is_rebased: bool,
}

/// One task's landing, while it has the base branch to itself.
struct Lander<'a> {
    job: &'a Job<'a>,
    base: &'a str,
    candidate: &'a mut Candidate,
    commit: Id,
    log: &'a Arc<Log>,
}

pub(super) fn land(
    job: &Job<'_>,
    base: &str,
    candidate: &mut Candidate,
    commit: Id,
    log: &Arc<Log>,
) -> Result<Delivered> {
    let _lock = journal::lock_branch(job.cx, base)?;
    job.emit(EventKind::MergeStarted);
    let mut lander = Lander { job, base, candidate, commit, log };
    for _ in 0..ROUNDS {
        let prepared = match lander.prepare()? {
            Part::Next(prepared) => prepared,
            Part::Ended(delivered) => return Ok(delivered),
        };
        let passed = match lander.check(&prepared)? {
            Part::Next(passed) => passed,
            Part::Ended(delivered) => return Ok(delivered),
        };
        if let Some(delivered) = lander.commit(&prepared, &passed)? {
            return Ok(delivered);
        }
    }
    Ok(Delivered::Waits(Some(Reason::BaseKeptMoving { base: base.into(), rounds: ROUNDS })))
}

impl Lander<'_> {
    fn prepare(&self) -> Result<Part<Prepared>> {
        let Self { job, base, commit, .. } = *self;
        let (repo, progress) = (job.cx.repo()?, &job.record.progress);
        let tip = repo.require_git()?.base(base)?.tip;
        repo.fetch_missing(tip)?;
        let objects = repo.objects()?;
        // This comes first since it reads the history of `tip`, which the questions after it reuse.
        let elsewhere =
            trailers::landed_elsewhere(job.cx, job.source, &job.task, &job.record, tip)?;
        if let Some(commit) =
            journal::landed(job.cx, self.candidate, commit, (base, tip))?.or(elsewhere)
        {
            return Ok(Part::Ended(Delivered::Arrived(Arrival::Landed {
                branch: base.into(),
                commit,
            })));
        }
        for (parent, result) in &progress.stacked_on {
            let landed_as =
                job.parents.iter().filter(|it| it.id == *parent).map(|it| it.result.commit());
            if ![tip]
                .into_iter()
                .chain(landed_as)
                .any(|it| objects.contains(it, *result).unwrap_or(false))
            {
                let reason = Reason::ParentDidNotLand { parent: parent.clone() };
                return Ok(Part::Ended(Delivered::Outdated(reason)));
            }
        }
        if let Some(reason) = missing_parent(job.cx, job.source, &job.parents, (base, tip), None)? {
            return Ok(Part::Ended(Delivered::Waits(Some(reason))));
        }
        let OwnChange { merged, is_rebased } =
            OwnChange::onto(repo, (base, tip), (self.candidate, &progress.stacked_on), commit)?;
        if merged.conflicts.is_empty() {
            return Ok(Part::Next(Prepared { tip, tree: merged.tree, is_rebased }));
        }
        let conflicts: Vec<_> =
            merged.conflicts.iter().map(|it| it.display().to_string()).collect();
        let reason = format!("it conflicts with {base} in {}", text::enumerate(&conflicts));
        let feedback = Feedback { conflicts, ..Feedback::new(Step::Merge, reason) };
        Ok(Part::Ended(Delivered::Bounced(feedback, commit)))
    }

    /// Returns the names of the checks that the merged tree passed.
    fn check(&mut self, &Prepared { tip, tree, .. }: &Prepared) -> Result<Part<Vec<String>>> {
        let Self { job, base, commit, .. } = *self;
        let gates = Gates::of(job, tip, [&*self.candidate])?;
        if let Some(error) = &gates.unreadable {
            let reason = Reason::GatesUnreadable { base: base.into(), error: error.to_string() };
            return Ok(Part::Ended(Delivered::Waits(Some(reason))));
        }
        if !gates.dropped.is_empty() {
            job.notice(format!("drop-gate leaves out {}", text::enumerate(&gates.dropped)));
        }
        let checks = checks_for(job, &gates, &*job.cx.repo()?.objects()?, commit, tip)?;
        let was_added_to =
            self.candidate.published.as_ref().is_some_and(|(_, made)| *made != commit);
        let subject = Subject { start: tip, tree, commit, was_added_to };
        let names: Vec<_> = checks.iter().map(|check| check.name.clone()).collect();
        let ChecksOutcome { failure, held, .. } =
            job.check(subject, checks, gates.setup, self.log)?;
        Ok(match failure {
            Some(_) if job.is_cancelled() => Part::Ended(Delivered::Interrupted),
            Some(failure) => {
                let reason = format!("once merged with {base}, {}", failure.reason);
                Part::Ended(Delivered::Bounced(
                    Feedback { step: Step::Merge, reason, ..failure },
                    commit,
                ))
            }
            None if !held.is_empty() && !holds::releases_holds(job, commit) => {
                self.candidate.held_at_delivery = held;
                Part::Ended(holds::held(job, &self.candidate.held_at_delivery))
            }
            None => {
                self.candidate.unchecked = names.is_empty();
                Part::Next(names)
            }
        })
    }

    /// Moves the branch. `None` if somebody else moved it first.
    fn commit(&self, prepared: &Prepared, passed: &[String]) -> Result<Option<Delivered>> {
        let (Self { job, base, .. }, &Prepared { tip, tree, is_rebased }) = (self, prepared);
        let (cx, task, candidate) = (job.cx, &job.task, &*self.candidate);
        let own = match is_rebased {
            true => trailers::task_commit(job, candidate, tree, &[tip])?,
            false => self.commit,
        };
        let merge = trailers::merge_commit(job, candidate, passed, tree, [tip, own])?;
        // The checks may have taken long enough for a person to call the task off.
        if !job.lock_delivery()? {
            return Ok(Some(Delivered::Interrupted));
        }
        let landing = Landing {
            from: tip,
            merge,
            kept: candidate.kept,
            task: task.id.to_string(),
            source: job.source.name().into(),
            verify: task.verify.clone(),
            env: task.env.clone(),
        };
        cx.store().open_landing(base, &landing)?;
        // The user may have switched branches meanwhile, without moving this one.
        let branch = Branch { tip, ..cx.repo()?.require_git()?.base(base)? };
        let advance = cx.repo()?.advance(&Host, &branch, merge).inspect_err(|_| {
            // If this fails as well, the landing stays open, and the next command tries again.
            let _ = journal::roll_back(cx, base, &landing);
        })?;
        cx.store().close_landing(merge)?;
        let reason = match advance {
            Advance::Moved => {
                cx.has_landed.store(true, Relaxed);
                if is_rebased {
                    job.notice(format!("it started from a commit that {base} lacks, so only its own change has landed"));
                }
                let branch = branch.name;
                return Ok(Some(Delivered::Arrived(Arrival::Landed { branch, commit: merge })));
            }
            Advance::Overtaken => {
                job.unlock_delivery();
                return Ok(None);
            }
            Advance::Busy(operation) => {
                Reason::GitBusy { operation: operation.into(), base: (*base).into() }
            }
            Advance::Locked(lock) => Reason::GitLocked { lock: lock.display().to_string() },
            Advance::InTheWay(files) => Reason::EditsInTheWay {
                files: text::enumerate(files.iter().map(|path| path.display())),
            },
        };
        Ok(Some(Delivered::Waits(Some(reason))))
    }
}

/// The task's own checks and the required gates. With no such gates, also the `verify` of each
/// task that landed since this one started, which nothing else would protect.
fn checks_for(
    job: &Job<'_>,
    gates: &Gates,
    objects: &Objects,
    commit: Id,
    tip: Id,
) -> Result<Vec<Check>> {
    let mut checks = gates.with_verify(&job.task);
    checks.retain(|check| check.required);
    if gates.checks().any(|gate| gate.required) {
        return Ok(checks);
    }
    let first_start = job.record.progress.first_start.filter(|it| objects.has_commit(*it));
    for merge in objects.commits_since(first_start.unwrap_or(commit), tip)? {
        if let Some(Landing { task, verify: Some(command), env, .. }) =
            job.cx.store().landing(merge)?
            && !checks.iter().any(|check| (&check.command, &check.env) == (&command, &env))
        {
            checks.push(Check::verify(format!("verify of {task}"), command, env));
        }
    }
    Ok(checks)
}
