//! The merges that a person has confirmed on the page.

use std::collections::BTreeMap;

use praetor_core::{Cancel, Error, ErrorKind, Merge, Result, Status, Summary, TaskStatus, Urgency};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::sources::Sources;
use super::views;
use crate::locate::SourceName;
use crate::{progress, terminal};

/// How many outcomes of merges are kept for pages that have not fetched them yet.
const KEPT_OUTCOMES: usize = 100;

/// A person's request to merge.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct MergeRequest {
    /// Each task, and the attempt whose result the page showed.
    seen: BTreeMap<String, u32>,
    /// The commit that the page showed for each task. The default is the attempt's own commit.
    #[serde(default)]
    commits: BTreeMap<String, String>,
    #[serde(default)]
    accept_held: bool,
}

impl MergeRequest {
    /// How `praetor merge` names a task's result as the page showed it.
    fn name(&self, id: &str) -> Option<String> {
        Some(format!("{id}@{}", self.commits.get(id)?))
    }

    /// Says in the terminal that these tasks stay unmerged, and returns the same for the page.
    fn give_up<'i>(&self, plan: Option<&str>, ids: impl Iterator<Item = &'i str>) -> Vec<Value> {
        let (why, ids) = ("the dashboard was ended first", ids.collect::<Vec<_>>());
        let prefix = plan.map(|slug| format!("{slug}/")).unwrap_or_default();
        let name = |id: &&str| format!("{prefix}{}", self.name(id).unwrap_or((*id).into()));
        let names = ids.iter().map(name).collect::<Vec<_>>().join(" ");
        if !ids.is_empty() {
            let (ids, held) =
                (ids.join(", "), if self.accept_held { " --accept-held" } else { "" });
            terminal::note(format!(
                "not merged, since {why}: {ids}; `praetor merge --retry{held} {names}` goes on"
            ));
        }
        ids.iter().map(|id| refusal(id, why)).collect()
    }
}

fn refusal(id: &str, why: &str) -> Value {
    json!({"error": format!("{id} was not merged"), "hint": why, "task": id})
}

/// Merges run checks, and so outlast their requests and the page. They run one at a time, oldest first.
pub(super) struct Merges {
    state: watch::Sender<MergeState>,
}

#[derive(Default)]
pub(super) struct MergeState {
    /// The requests that have not ended, oldest first, each with its plan.
    open: Vec<(Option<String>, MergeRequest)>,
    /// The latest outcomes, each with a `number` that counts from 1.
    endings: Vec<Value>,
    count: u64,
    /// Whether the dashboard is ending, and takes no further request.
    is_closed: bool,
}

impl Merges {
    /// The future does the merging. Once `cancel` asks, it gives up the requests that have not begun,
    /// and ends with the one that is under way.
    pub(super) fn new(
        sources: Sources,
        flags: Vec<(&'static str, String)>,
        cancel: Cancel,
    ) -> (Self, impl Future<Output = ()>) {
        let state = watch::Sender::<MergeState>::default();
        let (merges, mut changes) = (Self { state: state.clone() }, state.subscribe());
        let work = async move {
            while !cancel.is(Urgency::Drain) {
                let first = changes.borrow_and_update().open.first().cloned();
                let Some((plan, order)) = first else {
                    tokio::select! {
                        () = cancel.reached(Urgency::Drain) => break,
                        _ = changes.changed() => continue,
                    }
                };
                let mut merging = std::pin::pin!(merge(&sources, &flags, &cancel, plan, order));
                let endings = tokio::select! {
                    endings = &mut merging => endings,
                    () = cancel.reached(Urgency::Drain) => {
                        state.send_modify(|state| state.close(1));
                        merging.await
                    }
                };
                state.send_modify(|state| {
                    state.open.drain(..state.open.len().min(1));
                    state.note(endings.unwrap_or_else(|why| vec![views::fault(&why)]));
                });
            }
            state.send_modify(|state| state.close(0));
        };
        (merges, work)
    }

    pub(super) fn enqueue(&self, plan: Option<String>, order: MergeRequest) -> Result<()> {
        let is_taken = self.state.send_if_modified(|state| {
            state.open.extend((!state.is_closed).then_some((plan, order)));
            !state.is_closed
        });
        is_taken.then_some(()).ok_or_else(|| {
            Error::new(ErrorKind::Busy, "the dashboard is ending, and starts no further merge")
                .with_hint("start `praetor ui` again, or use `praetor merge`")
        })
    }

    pub(super) fn subscribe(&self) -> watch::Receiver<MergeState> {
        self.state.subscribe()
    }

    /// The tasks of a source that are in line, and how the latest merges of any source ended.
    pub(super) fn view(&self, plan: &Option<String>) -> Value {
        let state = self.state.borrow();
        let ours = state.open.iter().filter(|(of, _)| of == plan);
        let open: Vec<_> = ours.flat_map(|(_, order)| order.seen.keys()).collect();
        json!({"open": open, "endings": state.endings})
    }
}

impl MergeState {
    /// Gives up all requests but the first `kept`.
    fn close(&mut self, kept: usize) {
        self.is_closed = true;
        for (plan, order) in self.open.split_off(kept.min(self.open.len())) {
            self.note(order.give_up(plan.as_deref(), order.seen.keys().map(String::as_str)));
        }
    }

    fn note(&mut self, endings: Vec<Value>) {
        for mut ending in endings {
            self.count += 1;
            ending["number"] = self.count.into();
            self.endings.push(ending);
        }
        self.endings.drain(..self.endings.len().saturating_sub(KEPT_OUTCOMES));
    }
}

/// Returns what to tell the person: what landed, and why each of the others did not.
async fn merge(
    sources: &Sources,
    flags: &[(&str, String)],
    cancel: &Cancel,
    plan: Option<String>,
    order: MergeRequest,
) -> Result<Vec<Value>> {
    let project = sources.project(plan.as_deref())?;
    let runtime = sources.wiring.runtime_for_work(project, flags, cancel.clone())?;
    let (source, mut events) = (SourceName(plan.clone()).source(&runtime)?, runtime.subscribe());
    let named = order.seen.keys().map(|id| order.name(id)).collect::<Option<Vec<_>>>();
    let merge = named.map_or_else(|| Merge::seen(order.seen.clone()), Merge::tasks);
    let merge = merge.retry(true).accept_held(order.accept_held);
    let merged = runtime.merge(&source, merge).await;
    std::iter::from_fn(|| events.try_next()).for_each(|event| progress::print_event(&event));
    let (summary, skipped) = match &merged {
        Ok(merged) => (&merged.summary, &merged.skipped[..]),
        Err(error) => (Summary::before(error).ok_or_else(|| error.clone())?, &[][..]),
    };
    let (landed, left): (Vec<_>, Vec<_>) =
        summary.tasks.iter().partition(|task| task.status == Status::Done);
    let landed = match landed[..] {
        [] => None,
        [task] => Some(format!("Merged {}", task.id)),
        _ => Some(format!("Merged {} results", landed.len())),
    };
    let (cut_short, left): (Vec<_>, Vec<_>) = left
        .into_iter()
        .partition(|task| summary.interrupted && task.status != Status::MergeFailed);
    let cut_short = order.give_up(plan.as_deref(), cut_short.iter().map(|task| task.id.as_str()));
    let left = left.into_iter().chain(skipped).map(|TaskStatus { id, status, reason, .. }| {
        refusal(id.as_str(), &reason.clone().unwrap_or_else(|| format!("it is {status}")))
    });
    Ok(landed
        .map(|message| json!({"message": message}))
        .into_iter()
        .chain(left)
        .chain(cut_short)
        .chain(merged.as_ref().err().map(views::fault))
        .collect())
}
