//! Says what a run would do, and does none of it.

use std::sync::Arc;

use praetor_graph::State;
use praetor_turn::Journal;

use crate::base::{Log, Result};
use crate::board::Board;
use crate::config::keys;
use crate::delivery::{Context, Job, SessionInfo};
use crate::model::{Entry, Id, Status, Target, TaskFilter, TaskId};
use crate::reports::{Estimate, Planned, estimate};
use crate::sources::Source;
use crate::steps::hooks::{self, DryRunJournal};
use crate::workspace::{default_target, starting_point};

/// What a run would do for one task, if every step and every effect succeeded.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DryRun {
    /// The task.
    pub id: TaskId,
    /// Its title.
    pub title: String,
    /// The agent that it would get, or `run`.
    pub agent: String,
    /// The agent of each of its candidates, if it would have several tries.
    pub candidates: Vec<String>,
    /// What that agent would be sent, or the command.
    pub prompt: String,
    /// The effects that hooks would fire, each after its place, and what else they did.
    pub script: Vec<String>,
}

/// The tasks that would start, in the order that one session would take them, and what they would take.
pub(super) fn dry_run(
    cx: &Context,
    source: &Source,
    only: Option<&TaskFilter>,
) -> Result<(Vec<DryRun>, Estimate)> {
    let (mut board, target) = (Board::load(&cx.shared, source)?, default_target(cx)?);
    let taken =
        only.map(|it| board.resolve(it).map(|it| board.chosen_and_needed(&it))).transpose()?;
    let stacks = target != Target::Checkout && cx.settings.is_on(&keys::STACK);
    for key in board.graph.keys() {
        let entry = board.entry(key);
        let (state, Entry { task, record, .. }) = (entry.state(), entry);
        let is_stackable = (stacks || record.progress.stacks) && !task.canary;
        let may_start = state == State::Pending || state == State::Running && !board.is_live(entry);
        let is_taken = taken.as_ref().is_none_or(|taken| taken.contains(&key));
        if may_start {
            board.graph.set(key, if is_taken { State::Pending } else { State::Parked });
        } else if record.status == Status::PendingMerge && is_stackable {
            board.graph.set(key, State::Done);
        }
    }
    let (start, mut keys, mut all) = (starting_point(cx, &target)?, Vec::new(), Vec::new());
    while let Some(key) = board.graph.start_next(usize::MAX) {
        board.graph.set(key, State::Done);
        let Entry { task, record, .. } = board.entry(key);
        all.push(of_task(Job::new(cx, source, task, record, target.clone()), start)?);
        keys.push(key);
    }
    let planned = keys.into_iter().zip(&all).flat_map(|(key, task)| {
        let alone = task.candidates.is_empty().then_some(&task.agent);
        task.candidates.iter().chain(alone).map(move |agent| Planned { key, agent })
    });
    let estimate = estimate(&board, &cx.settings, &target, &planned.collect::<Vec<_>>())?;
    Ok((all, estimate))
}

fn of_task(mut job: Job<'_>, start: Id) -> Result<DryRun> {
    let journal = Arc::new(DryRunJournal::default());
    journal.set_scratch(job.record.progress.scratch.clone());
    job.agent = job.ask_for_choice().map(|choice| choice.agent).unwrap_or_else(|error| {
        journal.say(&error.brief());
        None
    });
    if let Some(agent) = &job.agent {
        job.cx.shared.registry.agent(agent)?;
    }
    let feedback = job.record.progress.rework.as_ref().map(|rework| &*rework.feedback);
    // A file that the prompt quotes may be one that an earlier task has yet to write.
    let mut prompt = job
        .executor_prompt(start, feedback, false)
        .map(|prompt| prompt.text)
        .unwrap_or_else(|error| format!("(it cannot be built yet: {})", error.brief()));
    job.session = SessionInfo::numbered(1);
    hooks::dry_run(
        &job.step(&Arc::new(Log::discard()))?,
        &journal,
        job.task.run.is_some(),
        &mut prompt,
    );
    let progress = &job.record.progress;
    let tries = job
        .task
        .candidates
        .iter()
        .filter(|_| progress.identity.is_none())
        .flat_map(|it| it.agents());
    let tries =
        tries.map(|own| job.settings.unless_flagged(own).unwrap_or(job.agent_name()).to_owned());
    let candidates: Vec<_> = tries.collect();
    candidates
        .iter()
        .filter(|_| job.task.run.is_none())
        .try_for_each(|it| job.cx.shared.registry.agent(it).map(drop))?;
    Ok(DryRun {
        candidates,
        id: job.task.id.clone(),
        title: job.task.title().into(),
        agent: job.agent_name().into(),
        prompt: job.task.run.clone().unwrap_or(prompt),
        script: journal.said(),
    })
}
