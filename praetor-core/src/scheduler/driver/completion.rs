//! What runs once a task is done or has failed, and the tasks that hooks add.
//!
//! The change that ends a task also marks its ending as due. The mark is cleared together with
//! storing the follow-ups, so a crash neither loses them nor adds them twice.

use std::sync::Arc;

use praetor_graph::Key;
use praetor_turn::Urgency;
use serde_json::Value;

use crate::base::{Log, Result};
use crate::board::{Board, follow_ups};
use crate::config::keys;
use crate::delivery::{Context, Job, StepHandle};
use crate::model::{EventKind, Proposal, Reason, Record, Status};
use crate::steps::hooks::{self, Ending};
use crate::store::{Held, LockName};
use crate::workspace::starting_point;

/// The hooks of an ending have run, and that is yet to be recorded.
pub(super) struct Completion {
    follow_ups: Vec<Value>,
    /// Keeps a `merge` beside the run from doing the same.
    _lock: Held,
}

impl Completion {
    /// `None` if the hooks are no longer due, or were interrupted.
    pub(super) fn run(job: &Job<'_>) -> Result<Option<Self>> {
        let (cx, source) = (job.cx, job.source.name());
        let _lock = cx.store().lock(LockName::Completion(source))?;
        let stored = cx.store().record(source, job.task.id.as_str())?;
        if !stored.is_some_and(|record| record.progress.ending_due) {
            return Ok(None);
        }
        let follow_ups = hooks::at_end(&job.step(&Arc::new(Log::discard()))?, &ending(job)?)?;
        Ok((!cx.cancel.is(Urgency::NextPhase)).then_some(Self { follow_ups, _lock }))
    }

    /// Clears the mark, and adds those follow-ups that are sound and within the bound.
    pub(super) fn record(
        self,
        cx: &Context,
        board: &mut Board<'_>,
        key: Key,
        handle: &StepHandle,
    ) -> Result<()> {
        let (added, complaints) = follow_ups::admit(
            board,
            board.graph.id(key),
            &self.follow_ups,
            cx.settings.count(&keys::MAX_FOLLOW_UPS) as usize,
        );
        let mut accepted = follow_ups::open_proposals(&cx.shared, board.source)?;
        accepted.retain(|proposal| added.iter().any(|added| added.id == proposal.id));
        let is_closed = board.update(key, |entry, events| {
            if !std::mem::take(&mut entry.record.progress.ending_due) {
                return false;
            }
            let is_closed = handle.journal.close(&mut entry.record.progress);
            entry.record.progress.scratch = Value::Null;
            let news = added.iter().map(|added| format!("added the follow-up {}", added.id));
            events.extend(news.chain(complaints).map(|message| EventKind::Notice { message }));
            events.extend(accepted.iter().map(|proposal| proposal.decided(true)));
            entry.record.follow_ups.extend(added);
            is_closed
        })?;
        if is_closed { handle.journal.discard() } else { Ok(()) }
    }
}

fn ending(job: &Job<'_>) -> Result<Ending> {
    let Record { status, reason, progress, .. } = &job.record;
    let result = progress.candidate.as_ref().filter(|_| *status == Status::Done);
    let (start, tree) = match result {
        Some(result) => (result.work.start, result.work.tree),
        None => {
            let start = starting_point(job.cx, &job.target)?;
            (start, job.cx.repo()?.objects()?.tree_of(start)?)
        }
    };
    let mut proposals = follow_ups::open_proposals(&job.cx.shared, job.source)?;
    proposals.retain(|proposal| proposal.after == job.task.id.as_str());
    let failure = reason.as_ref().map(Reason::for_agent).unwrap_or_default();
    Ok(Ending {
        status: *status,
        failure: (*status == Status::Failed).then_some(failure),
        start,
        tree,
        is_result: result.is_some(),
        proposals: proposals.iter().map(Proposal::task).collect(),
    })
}
