//! Moves the base branch to a prefix that has passed, with a merge commit or a squashed commit for
//! each result.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use super::batching::Verdict;
use super::chain::{Chain, Link};
use super::trial::Trial;
use super::{Fate, Member, branch_tips};
use crate::base::{Result, files, text};
use crate::delivery::trailers::{self, Checked};
use crate::delivery::{Gates, journal};
use crate::git::Advance;
use crate::model::{Arrival, Delivered, Landing, Reason};

/// Lands the first `length` results of the chain, and sets the fate of each member that this concerns.
pub(super) fn land(
    chain: &Chain<'_>,
    members: &mut [Member<'_>],
    trials: &[Trial],
    length: usize,
) -> Result<()> {
    let (links, base) = (&chain.links[..length], chain.base);
    let greens: Vec<_> = trials.iter().filter(|it| it.verdict == Verdict::Green).collect();
    // The trial on the strength of which each result lands.
    let trial_of = |at: usize| greens.iter().find(|trial| trial.length > at);
    let mut landings: Vec<Landing> = Vec::new();
    for (at, Link { member, tree, is_rebased, .. }) in links.iter().enumerate() {
        let (Member { job, candidate, commit, .. }, Some(trial)) =
            (&members[*member], trial_of(at))
        else {
            return Ok(());
        };
        let below = landings.last().map_or(chain.tip, |last| last.merge);
        let names: Vec<_> = trial.prefix.checks.iter().map(|check| check.name.clone()).collect();
        let checked = match trial.length == at + 1 || names.is_empty() {
            true => Checked::Itself(&names),
            false => Checked::With(members[links[trial.length - 1].member].job.task.id.as_str()),
        };
        let (squashes, result) = (job.cx.squashes()?, (&**candidate, *commit));
        let merge = if squashes {
            trailers::squashed_commit(job, result, checked, *tree, below)?
        } else {
            let passed = Checked::Itself(&candidate.checks);
            let own = match is_rebased {
                true => trailers::squashed_commit(job, result, passed, *tree, below)?,
                false => *commit,
            };
            trailers::merge_commit(job, candidate, checked, *tree, [below, own])?
        };
        landings.push(Landing {
            copy_of: (squashes || *is_rebased).then_some(*commit),
            ..Landing::of(job.source.name(), &job.task, candidate, chain.tip, merge)
        });
    }
    let cx = members[links[0].member].job.cx;
    // The checks may have taken long enough for a person to call a task off, or to add to it.
    let tips = branch_tips(members)?;
    for link in links {
        if members[link.member].has_moved(&tips, chain.tip)? {
            members[link.member].fate = Fate::Changed;
            return Ok(());
        }
        if !members[link.member].job.lock_delivery()? {
            members[link.member].end(Ok(Delivered::Interrupted));
            return Ok(());
        }
    }
    let advance = journal::advance(cx, base, chain.tip, &mut landings)?;
    let mut all_wait = |reason: Reason| {
        for member in members.iter_mut().filter(|member| member.stays()) {
            member.end(Ok(Delivered::Waits(Some(reason.clone()))));
        }
    };
    match advance {
        Advance::Moved => {
            cx.has_landed.store(true, Relaxed);
            for (at, (link, landing)) in links.iter().zip(&landings).enumerate() {
                let Some(trial) = trial_of(at) else { continue };
                let is_inner = trial.length > at + 1 && !trial.prefix.checks.is_empty();
                let checked_as = is_inner.then(|| landings[trial.length - 1].merge);
                let arrival =
                    Arrival::Landed { branch: base.into(), commit: landing.merge, checked_as };
                arrive(&mut members[link.member], (link, chain), trial, arrival);
            }
        }
        Advance::Overtaken => {
            for link in links {
                members[link.member].fate =
                    Fate::Stays(Some(Reason::BaseIsMoving { base: base.into() }));
            }
        }
        Advance::Busy(operation) => {
            all_wait(Reason::GitBusy { operation: operation.into(), base: base.into() })
        }
        Advance::Locked(lock) => all_wait(Reason::GitLocked { lock: lock.display().to_string() }),
        Advance::InTheWay(edited) => {
            let objects = cx.repo()?.objects()?;
            let (mut below, mut is_explained) = (objects.tree_of(chain.tip)?, false);
            for link in links {
                let changes =
                    objects.changes(std::mem::replace(&mut below, link.tree), link.tree)?;
                let is_touched =
                    |file: &&Path| changes.iter().any(|it| files::are_nested(file, &it.path));
                let touched = edited.iter().map(|file| file.as_path()).filter(is_touched);
                let files = text::enumerate(touched.map(Path::display));
                if !files.is_empty() {
                    members[link.member]
                        .end(Ok(Delivered::Waits(Some(Reason::EditsInTheWay { files }))));
                    is_explained = true;
                }
            }
            if !is_explained {
                let files = text::enumerate(edited.iter().map(|file| file.display()));
                members[links[0].member]
                    .end(Ok(Delivered::Waits(Some(Reason::EditsInTheWay { files }))));
            }
        }
    }
    Ok(())
}

fn arrive(
    member: &mut Member<'_>,
    (link, chain): (&Link, &Chain<'_>),
    trial: &Trial,
    arrival: Arrival,
) {
    let (job, base) = (&member.job, chain.base);
    if link.is_rebased && !link.is_on_copy {
        job.notice(format!(
            "it started from a commit that {base} lacks, so only its own change has landed"
        ));
    }
    let dropped = Gates::of(job, chain.tip, [&*member.candidate])
        .map(|gates| gates.dropped)
        .unwrap_or_default();
    if !dropped.is_empty() {
        job.notice(format!("drop-gate leaves out {}", text::enumerate(dropped)));
    }
    member.candidate.unchecked = trial.prefix.checks.is_empty();
    member.end(Ok(Delivered::Arrived(arrival)));
}
