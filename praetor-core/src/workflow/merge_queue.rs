//! Lands one commit on the base branch: merge in memory, check that tree, then move the branch.

use std::path::Path;

use praetor_turn::Urgency;

use super::Job;
use super::checks::{self, Check};
use super::delivery::Delivered;
use crate::git::{Advance, Id, Objects};
use crate::lock::Lock;
use crate::log::Log;
use crate::project::digest;
use crate::roles::Authority;
use crate::runtime::Context;
use crate::settings::keys;
use crate::store::{Candidate, Landing};
use crate::{EventKind, Feedback, Result, Status, Step, queue, text};

/// How often to start over because somebody else moved the branch during the checks.
const ROUNDS: usize = 10;

/// Takes the branch's lock, and finishes any landing that a dead process left halfway.
pub(super) fn take_turn(cx: &Context, base: &str) -> Result<Lock> {
    let lock =
        Lock::take(&cx.project().state(format!("locks/branch-{:.16}", digest(base.as_bytes()))))?
            .lasting(true);
    for landing in cx.store().open_landings(base)? {
        let repo = cx.repo()?;
        let branch = repo.require_git()?.branch(base)?.filter(|branch| branch.tip == landing.from);
        let wanted = repo.objects()?.has_commit(landing.merge)
            && !is_cancelled(cx, &landing.source, &landing.task, landing.file.as_deref())?;
        if let Some(branch) = branch.filter(|_| wanted)
            && let Advance::Locked(_) =
                repo.advance(&Authority::HOST, &branch, landing.merge, true)?
        {
            // Git died with the machine. The landing goes on once a person has removed its lock.
            continue;
        }
        cx.store().close_landing(landing.merge)?;
    }
    Ok(lock)
}

/// Whether a person has called the task off, by a command or in its file.
pub(super) fn is_cancelled(
    cx: &Context,
    source: &str,
    id: &str,
    file: Option<&Path>,
) -> Result<bool> {
    let stored = cx.store().record(source, id)?.map(|record| record.status);
    let filed = file.and_then(|path| queue::read(path).ok()).map(|now| now.status);
    Ok([stored, filed].contains(&Some(Status::Cancelled)))
}

pub(super) fn land(
    job: &Job<'_>,
    base: &str,
    candidate: &Candidate,
    commit: Id,
    log: &Log,
) -> Result<Delivered> {
    let (cx, task) = (job.cx, &job.task);
    let (repo, store) = (cx.repo()?, cx.store());
    let _turn = take_turn(cx, base)?;
    job.emit(EventKind::MergeStarted);
    let landed = |commit| Ok(Delivered::Landed { branch: base.into(), commit });
    for _ in 0..ROUNDS {
        let branch = repo.require_git()?.base(base)?;
        repo.complete(branch.tip)?;
        let objects = repo.objects()?;
        let earlier = store.landings_of(candidate.kept)?.into_iter().map(|landing| landing.merge);
        for present in earlier.chain([commit]).filter(|commit| objects.has_commit(*commit)) {
            if objects.contains(branch.tip, present)? {
                return landed(present);
            }
        }
        for (parent, result) in &job.record.progress.stacked_on {
            if !objects.contains(branch.tip, *result)? {
                return Ok(Delivered::Outdated(format!(
                    "it was built on a result of {parent} that did not land"
                )));
            }
        }

        let merged = repo.merge_commits(branch.tip, commit)?;
        if !merged.conflicts.is_empty() {
            let conflicts: Vec<_> =
                merged.conflicts.iter().map(|path| path.display().to_string()).collect();
            let reason = format!("it conflicts with {base} in {}", text::enumerate(&conflicts));
            let feedback = Feedback { conflicts, ..Feedback::new(Step::Merge, reason) };
            return Ok(Delivered::Bounced(feedback, commit));
        }
        let checks = checks_for(job, &objects, commit, branch.tip)?;
        if let Err(failure) = checks::run(job, branch.tip, merged.tree, &checks, log)? {
            if job.reins.cancel.is(Urgency::NextPhase) {
                return Ok(Delivered::Interrupted);
            }
            let reason = format!("once merged with {base}, {}", failure.reason);
            return Ok(Delivered::Bounced(
                Feedback { step: Step::Merge, reason, ..failure },
                commit,
            ));
        }

        let name = candidate
            .published
            .as_ref()
            .map_or_else(|| job.source.branch(&task.id), |(name, _)| name.clone());
        let subject = format!("praetor: merge task {} (branch {name})", task.id);
        let message = message(
            job,
            &subject,
            &candidate.agent,
            checks.iter().map(|check| check.name.as_str()),
        );
        let limit = job.settings.limit(&keys::SIGN_TIMEOUT);
        let merge =
            repo.commit(&Authority::HOST, merged.tree, &[branch.tip, commit], &message, limit)?;
        // The checks may have taken long enough for a person to call the task off.
        if !job.may_arrive()? {
            return Ok(Delivered::Interrupted);
        }
        let (verify, env) = (task.verify.clone(), task.env.clone());
        store.open_landing(
            base,
            &Landing {
                from: branch.tip,
                merge,
                kept: candidate.kept,
                task: task.id.to_string(),
                source: job.source.name().into(),
                file: task.path().filter(|path| path.to_str().is_some()).map(Into::into),
                verify,
                env,
            },
        )?;
        // The user may have switched branches meanwhile, without moving this one.
        let branch = crate::git::Branch { tip: branch.tip, ..repo.require_git()?.base(base)? };
        let advance = repo.advance(&Authority::HOST, &branch, merge, false)?;
        store.close_landing(merge)?;
        let reason = match advance {
            Advance::Moved => return landed(merge),
            Advance::Overtaken => {
                job.not_arriving();
                continue;
            }
            Advance::Busy(operation) => {
                format!("finish your {operation} on {base}, then `praetor merge`")
            }
            Advance::Locked(lock) => format!(
                "git has left {}; remove it if no git command is running, then `praetor merge`",
                lock.display()
            ),
            Advance::InTheWay(files) => format!(
                "your uncommitted edits overlap it in {}; commit or stash just those, then `praetor merge`",
                text::enumerate(files.iter().map(|path| path.display()))
            ),
        };
        return Ok(Delivered::Waits(Some(reason)));
    }
    Ok(Delivered::Waits(Some(format!(
        "{base} moved during each of {ROUNDS} rounds of checks; `praetor merge` tries again"
    ))))
}

/// The task's own checks and the required gates. With no such gates, also the `verify` of each
/// task that landed since this one started, which nothing else would protect.
fn checks_for(job: &Job<'_>, objects: &Objects, commit: Id, tip: Id) -> Result<Vec<Check>> {
    let mut checks = checks::of_task(job);
    checks.retain(|check| check.required);
    if job.settings.gates().iter().any(|gate| gate.required) {
        return Ok(checks);
    }
    let progress = &job.record.progress;
    for merge in objects.commits_since(progress.first_start.unwrap_or(commit), tip)? {
        if let Some(Landing { task, verify: Some(command), env, .. }) =
            job.cx.store().landing(merge)?
            && !checks.iter().any(|check| (&check.command, &check.env) == (&command, &env))
        {
            checks.push(Check::verify(format!("verify of {task}"), command, env));
        }
    }
    Ok(checks)
}

/// A commit message with the task's title, and trailers for the task, the agent and the checks.
pub(super) fn message<'a>(
    job: &Job<'_>,
    subject: &str,
    agent: &str,
    checks: impl Iterator<Item = &'a str>,
) -> String {
    let checks = Some(text::enumerate(checks))
        .filter(|names| !names.is_empty())
        .unwrap_or_else(|| "none".into());
    let (title, id) = (job.task.title(), &job.task.id);
    crate::printable(&format!(
        "{subject}\n\n{title}\n\nPraetor-Task: {id}\nPraetor-Agent: {agent}\nPraetor-Checks: {checks}\n"
    ))
}
