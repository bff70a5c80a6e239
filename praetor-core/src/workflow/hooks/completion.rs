//! What runs once a task is done or has failed, and the tasks that hooks add.
//!
//! The change that ends a task also marks its ending as due. The mark is cleared together with
//! storing the follow-ups, so a crash neither loses them nor adds them twice.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use praetor_turn::{Point, Stage, Urgency};
use serde_json::{Value, json};

use super::{HookRunner, NO_SESSION};
use crate::board::Board;
use crate::lock::Lock;
use crate::runtime::{Context, Shared};
use crate::settings::keys;
use crate::source::Listed;
use crate::store::{FollowUp, Record};
use crate::workflow::{Job, starting_point};
use crate::{Error, EventKind, Proposal, Result, Source, Status, Task, proposals};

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
    let hooks = (!points.is_empty()).then(|| cx.shared.hooks.fresh()).flatten();
    hooks.is_some_and(|hooks| points.iter().any(|point| hooks.watches(point)))
}

/// The hooks of an ending have run, and it is yet to be recorded.
pub(in crate::workflow) struct CompletionHooks {
    follow_ups: Vec<Value>,
    /// Keeps a `merge` beside the run from doing the same.
    _turn: Lock,
}

impl CompletionHooks {
    /// `None` if it is no longer due, or was interrupted.
    pub(in crate::workflow) fn run(job: &Job<'_>) -> Result<Option<Self>> {
        let (cx, source) = (job.cx, job.source.name());
        let _turn = Lock::take(&cx.project().state(format!("locks/{source}.ending")))?;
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
        let (added, complaints) = self.admit(cx, board, board.graph.id(key));
        let mut accepted = proposals::open(&cx.shared, board.source)?;
        accepted.retain(|proposal| added.iter().any(|added| added.id == proposal.id));
        let journal = board.update(key, |entry, events| {
            if !std::mem::take(&mut entry.record.progress.ending_due) {
                return None;
            }
            let journal = cx.journals.close(entry);
            entry.record.progress.scratch = Value::Null;
            let news = added.iter().map(|added| format!("added the follow-up {}", added.id));
            events.extend(news.chain(complaints).map(|message| EventKind::Notice { message }));
            let decided = |it: Proposal| EventKind::Decided { proposal: it.id, accepted: true };
            events.extend(accepted.into_iter().map(decided));
            entry.record.follow_ups.extend(added);
            journal
        })?;
        journal.map_or(Ok(()), |journal| journal.discard())
    }

    fn admit(&self, cx: &Context, board: &Board<'_>, parent: &str) -> (Vec<FollowUp>, Vec<String>) {
        let (mut added, mut complaints) = (Vec::<FollowUp>::new(), Vec::new());
        if self.follow_ups.is_empty() {
            return (added, complaints);
        }
        let earlier = || board.graph.keys().flat_map(|key| &board.entry(key).record.follow_ups);
        let root = earlier().find(|known| known.id == parent).map_or(parent, |known| &known.root);
        let limit = cx.settings.count(&keys::MAX_FOLLOW_UPS) as usize;
        let room = limit.saturating_sub(earlier().filter(|known| known.root == root).count());
        for object in &self.follow_ups {
            if added.len() == room {
                complaints.push(format!(
                    "no more follow-ups: {root} has led to {limit}, and max-follow-ups allows no more"
                ));
                break;
            }
            let exists = |id: &str| {
                board.graph.key(id).is_some()
                    || earlier().any(|known| known.id == id)
                    || added.iter().any(|known| known.id == id)
            };
            let sound = Task::from_json(object).and_then(|task| {
                task.agent.as_deref().map(|name| cx.shared.agent(name)).transpose()?;
                match task.depends_on.iter().find(|id| !exists(id)) {
                    _ if exists(task.id.as_str()) => {
                        Err(Error::invalid(format!("there is a task `{}` already", task.id)))
                    }
                    Some(id) => Err(Error::invalid(format!("it depends on unknown task `{id}`"))),
                    None => Ok(task.id.to_string()),
                }
            });
            match sound {
                Ok(id) => added.push(FollowUp { id, root: root.into(), task: object.clone() }),
                Err(why) => complaints.push(format!("a follow-up is not added: {}", why.brief())),
            }
        }
        (added, complaints)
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
        let open = proposals::open(&job.cx.shared, job.source)?.into_iter();
        let proposed: Vec<_> = (open.filter(|proposal| proposal.after == job.task.id.as_str()))
            .map(|it| json!({"id": it.id, "body": it.body, "depends_on": [it.after]}))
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

/// What a source lists, then the tasks that hooks define, then the follow-ups of all of those.
pub(crate) fn with_added_tasks(
    shared: &Shared,
    source: &Source,
    mut listed: Vec<Listed>,
    records: &HashMap<String, Record>,
) -> Result<Vec<Listed>> {
    if source.name() == Source::queue().name() {
        listed.extend(shared.hooks.tasks()?.into_iter().map(Listed::pending));
    }
    if source.is_submitted() || records.values().all(|record| record.follow_ups.is_empty()) {
        return Ok(listed);
    }
    let mut ids: HashSet<_> = listed.iter().map(|known| known.task.id.to_string()).collect();
    let (first_added, mut next) = (listed.len(), 0);
    while let Some(parent) = listed.get(next) {
        let stored = records.get(parent.task.id.as_str()).into_iter();
        for added in stored.flat_map(|record| &record.follow_ups) {
            if ids.insert(added.id.clone()) {
                listed.push(Listed::pending(Task::from_json(&added.task)?));
            }
        }
        next += 1;
    }
    // Nobody can edit a follow-up, so removing a task that it names must not break the graph.
    for added in &mut listed[first_added..] {
        Arc::make_mut(&mut added.task).depends_on.retain(|id| ids.contains(id));
    }
    Ok(listed)
}
