//! What runs once a task is done or has failed, and the tasks that hooks add.
//!
//! The change that ends a task also marks its ending as due. The mark is cleared together with
//! storing the follow-ups, so a crash neither loses them nor adds them twice.

use praetor_turn::{Point, Stage, Urgency};
use serde_json::Value;

use super::{HookRunner, NO_SESSION};
use crate::base::{Error, Result};
use crate::board::{Board, follow_ups};
use crate::config::keys;
use crate::delivery::Context;
use crate::model::{EventKind, Status};
use crate::store::{Held, LockName};
use crate::workflow::{Job, starting_point};

fn points(status: Status) -> Vec<Point> {
    match status {
        Status::Done => {
            vec![Point::After(Stage::Merge), Point::After(Stage::Done), Point::FollowUp]
        }
        Status::Failed => {
            vec![Point::Before(Stage::Failed), Point::After(Stage::Failed), Point::FollowUp]
        }
        _ => Vec::new(),
    }
}

/// Whether anything is to run for a task that has come to this status.
pub(in crate::workflow) fn is_watched(cx: &Context, status: Status) -> bool {
    let points = points(status);
    let hooks = (!points.is_empty()).then(|| cx.shared.registry.hooks.fresh()).flatten();
    hooks.is_some_and(|hooks| points.iter().any(|point| hooks.watches(point)))
}

/// The hooks of an ending have run, and it is yet to be recorded.
pub(in crate::workflow) struct CompletionHooks {
    follow_ups: Vec<Value>,
    /// Keeps a `merge` beside the run from doing the same.
    _turn: Held,
}

impl CompletionHooks {
    /// `None` if it is no longer due, or was interrupted.
    pub(in crate::workflow) fn run(job: &Job<'_>) -> Result<Option<Self>> {
        let (cx, source) = (job.cx, job.source.name());
        let _turn = cx.store().lock(LockName::Completion(source))?;
        let stored = cx.store().record(source, job.task.id.as_str())?;
        if !stored.is_some_and(|record| record.progress.ending_due) {
            return Ok(None);
        }
        let follow_ups = HookRunner::of(job, NO_SESSION).map(|hook_runner| hook_runner.end());
        let follow_ups = follow_ups.transpose()?.unwrap_or_default();
        Ok((!cx.cancel.is(Urgency::NextPhase)).then_some(Self { follow_ups, _turn }))
    }

    /// Clears the mark, and adds those follow-ups that are sound and within the bound.
    pub(in crate::workflow) fn record(
        self,
        cx: &Context,
        board: &mut Board<'_>,
        key: praetor_graph::Key,
    ) -> Result<()> {
        let (added, complaints) = follow_ups::admit(
            board,
            board.graph.id(key),
            &self.follow_ups,
            cx.settings.count(&keys::MAX_FOLLOW_UPS) as usize,
        );
        let mut accepted = follow_ups::open_proposals(&cx.shared, board.source)?;
        accepted.retain(|proposal| added.iter().any(|added| added.id == proposal.id));
        let journal = board.update(key, |entry, events| {
            if !std::mem::take(&mut entry.record.progress.ending_due) {
                return None;
            }
            let journal = cx.journals.close(entry);
            entry.record.progress.scratch = Value::Null;
            let news = added.iter().map(|added| format!("added the follow-up {}", added.id));
            events.extend(news.chain(complaints).map(|message| EventKind::Notice { message }));
            events.extend(accepted.iter().map(|proposal| proposal.decided(true)));
            entry.record.follow_ups.extend(added);
            journal
        })?;
        journal.map_or(Ok(()), |journal| journal.discard())
    }
}

impl HookRunner<'_> {
    /// The task's status stands, so a hook that fails here can only be reported.
    fn end(&self) -> Result<Vec<Value>> {
        let (job, record) = (self.job, &self.job.record);
        let result = record.progress.candidate.as_ref().filter(|_| record.status == Status::Done);
        let result = result.map(|result| (result.work.start, result.work.tree));
        let changed = result.map(|result| self.changed(result)).transpose()?;
        let base = || {
            let start = starting_point(job.cx, &job.target)?;
            Ok::<_, Error>((start, job.cx.repo()?.objects()?.tree_of(start)?))
        };
        let open = follow_ups::open_proposals(&job.cx.shared, job.source)?.into_iter();
        let proposed: Vec<_> = (open.filter(|proposal| proposal.after == job.task.id.as_str()))
            .map(|proposal| proposal.task())
            .collect();
        self.on_tree(result.map_or_else(base, Ok)?, |site, host| {
            let mut tasks = Vec::new();
            for point in points(record.status) {
                let mut context = self.context(point);
                (context.sandbox, context.host) = (Some(&site.sandbox as _), host);
                (context.changed, context.proposals) = (changed.clone(), Some(proposed.clone()));
                context.failure = (record.status == Status::Failed)
                    .then(|| record.reason.clone().unwrap_or_default());
                match self.run(&mut context) {
                    Ok(_) => tasks.append(&mut context.tasks),
                    Err(reason) => self.journal.say(&reason),
                }
            }
            Ok(tasks)
        })
    }
}
