//! Checks prefixes of a chain side by side.

use std::thread;

use praetor_turn::Urgency;

use super::Member;
use super::batching::Verdict;
use super::chain::{Chain, Link, Prefix};
use crate::base::{Cannot, Error, Result};
use crate::delivery::{Job, holds, red_base};
use crate::model::{ChecksOutcome, Failure, Id};

/// One prefix, and what its checks made of it.
pub(super) struct Trial {
    pub(super) length: usize,
    pub(super) prefix: Prefix,
    pub(super) verdict: Verdict,
    pub(super) outcome: Result<ChecksOutcome>,
}

impl Trial {
    pub(super) fn failure(&self) -> Option<&Failure> {
        self.outcome.as_ref().ok()?.failure.as_ref()
    }
}

/// `known` is a tree that has failed in an earlier round, and how.
pub(super) fn run_all(
    chain: &Chain<'_>,
    members: &[Member<'_>],
    lengths: &[usize],
    known: Option<&(Id, Failure)>,
) -> Result<Vec<Trial>> {
    // The events and the output of a prefix go to its last result.
    let owner = |length: usize| &members[chain.links[length - 1].member];
    let run = |length: usize| -> Result<Trial> {
        let (Member { job, commit, .. }, prefix) = (owner(length), chain.prefix(members, length)?);
        // A prefix is of no use once any of its results is taken back.
        let relay = |link: &Link| {
            let (member, all) =
                (members[link.member].job.handle.cancel.clone(), job.handle.cancel.clone());
            job.cx.spawn(async move {
                member.reached(Urgency::Kill).await;
                all.request(Urgency::Kill);
            })
        };
        let relays: Vec<_> = chain.links[..length - 1].iter().map(relay).collect();
        let outcome = match length {
            1 => alone(job, &prefix, known),
            _ => job.log(false).and_then(|log| {
                job.check(prefix.subject, prefix.checks.clone(), prefix.setup.clone(), &log)
            }),
        };
        relays.iter().for_each(|relay| relay.abort());
        let is_released = length == 1 && holds::releases_holds(job, *commit);
        let verdict = match &outcome {
            Ok(ChecksOutcome { failure: None, held, .. }) if held.is_empty() || is_released => {
                Verdict::Green
            }
            _ if job.is_cancelled() => Verdict::Unknown,
            _ => Verdict::Red,
        };
        if verdict == Verdict::Red {
            for longer in lengths.iter().filter(|longer| **longer > length) {
                owner(*longer).job.handle.cancel.request(Urgency::Kill);
            }
        }
        Ok(Trial { length, prefix, verdict, outcome })
    };
    let Some((first, others)) = lengths.split_first() else { return Ok(Vec::new()) };
    thread::scope(|scope| {
        let spawn = |length: &usize| {
            let (length, thread) = (*length, thread::Builder::new().stack_size(8 << 20));
            thread.spawn_scoped(scope, move || run(length)).cannot("start a thread")
        };
        let others = others.iter().map(spawn).collect::<Result<Vec<_>>>()?;
        let join = |it: thread::ScopedJoinHandle<'_, _>| {
            it.join().unwrap_or_else(|_| Err(Error::host("a check panicked")))
        };
        [run(*first)].into_iter().chain(others.into_iter().map(join)).collect()
    })
}

/// Checks a single result, whose failure will count. A failure of the same tree in an earlier round
/// was its first run.
fn alone(job: &Job<'_>, prefix: &Prefix, known: Option<&(Id, Failure)>) -> Result<ChecksOutcome> {
    let Prefix { subject, checks, setup } = prefix;
    let known = known.filter(|(tree, _)| *tree == subject.tree).map(|(_, failure)| failure);
    let base = job.cx.repo()?.objects()?.tree_of(subject.start)?;
    let mut checks = red_base::with_reruns(job, checks.clone(), base)?;
    for check in &mut checks {
        match known.filter(|failure| failure.check.is_same(check)) {
            Some(failure) if failure.timed_out || check.reruns == 0 => {
                let mut failure = failure.clone();
                failure.check = check.clone();
                return Ok(ChecksOutcome { failure: Some(failure), ..ChecksOutcome::default() });
            }
            Some(_) => check.has_failed = true,
            None => {}
        }
    }
    job.check(*subject, checks, setup.clone(), &job.log(false)?)
}
