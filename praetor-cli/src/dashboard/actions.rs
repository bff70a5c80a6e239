//! What a person can do from the page. Each is one of the runtime's commands.

use std::collections::BTreeMap;

use praetor_core::{
    Cancel, LineComment, Merge, Rejection, Reset, Result, Runtime, Source, Status, Summary,
    TaskStatus,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};

use super::sources::Sources;
use super::views;
use crate::locate::SourceName;
use crate::progress;

/// How many outcomes of merges are kept for pages that have not fetched them yet.
const KEPT_OUTCOMES: usize = 100;

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Action {
    Reject {
        id: String,
        text: String,
        commit: Option<String>,
        #[serde(default)]
        comments: Vec<LineComment>,
    },
    Read {
        id: String,
        commit: String,
    },
    Answer {
        id: String,
        text: String,
    },
    Tell {
        id: String,
        text: String,
    },
    Pick {
        id: String,
        candidate: u32,
    },
    Retry {
        id: String,
    },
    Cancel {
        id: String,
    },
    Accept {
        id: String,
    },
    Dismiss {
        id: String,
    },
    Pause {},
    Resume {},
}

impl Action {
    /// Returns what to tell the person.
    pub(super) async fn apply(self, runtime: &Runtime, source: &Source) -> Result<String> {
        let when = if runtime.is_running(source)? { "in this run" } else { "in the next run" };
        Ok(match self {
            Self::Reject { id, text, commit, comments } => {
                let rejection = commit.into_iter().fold(Rejection::new(text), Rejection::commit);
                match runtime.reject_with(source, &id, rejection.comments(comments)).await? {
                    it if it.starts_afresh => format!("The command of {id} starts afresh {when}"),
                    _ => format!("{id} goes back to work {when}"),
                }
            }
            Self::Read { id, commit } => {
                runtime.mark_read(source, [(id, commit)]).await.map(|()| String::new())?
            }
            Self::Answer { id, text } => {
                format!("{} gets your answer {when}", runtime.answer(source, &id, &text).await?)
            }
            Self::Tell { id, text } => {
                format!("{} gets your message {when}", runtime.tell(source, &id, &text).await?)
            }
            Self::Pick { id, candidate } => {
                let is_new = !runtime.pick(source, &id, candidate).await?.is_empty();
                crate::commands::candidates::outcome(runtime, source, &id, candidate, is_new)?
            }
            Self::Retry { id } => {
                runtime.reset(source, Reset::tasks([&id])).await?;
                format!("{id} starts again {when}")
            }
            Self::Cancel { id } => format!("Cancelled {}", runtime.cancel(source, &id).await?.0),
            Self::Accept { id } => format!("Created task {}", runtime.accept(&id)?.id),
            Self::Dismiss { id } => format!("Dismissed {}", runtime.dismiss(&id)?.id),
            Self::Pause {} => {
                runtime.pause(source).map(|()| "Paused; attempts under way finish")?.into()
            }
            Self::Resume {} => runtime.resume(source).map(|()| "Resumed")?.into(),
        })
    }
}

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

/// Merges run checks, and so outlast their requests and the page. They run one at a time, oldest first.
pub(super) struct Merges {
    sender: mpsc::UnboundedSender<(Option<String>, MergeRequest)>,
    state: watch::Sender<MergeState>,
}

#[derive(Default)]
pub(super) struct MergeState {
    /// The requests that have not ended, oldest first, each with its plan.
    open: Vec<(Option<String>, MergeRequest)>,
    /// The latest outcomes, each with a `number` that counts from 1.
    endings: Vec<Value>,
    count: u64,
}

impl Merges {
    /// The future does the merging. Once `cancel` asks, it ends with the merge that is under way.
    pub(super) fn new(
        sources: Sources,
        flags: Vec<(&'static str, String)>,
        cancel: Cancel,
    ) -> (Self, impl Future<Output = ()>) {
        let ((sender, mut orders), state) = (mpsc::unbounded_channel(), watch::Sender::default());
        let merges = Self { sender, state: state.clone() };
        let work = async move {
            loop {
                let (plan, order) = tokio::select! {
                    biased;
                    () = cancel.reached(praetor_core::Urgency::Drain) => return,
                    Some(next) = orders.recv() => next,
                };
                let endings = merge(&sources, &flags, &cancel, plan, order).await;
                let endings = endings.unwrap_or_else(|why| vec![views::fault(&why)]);
                state.send_modify(|state| state.close(endings));
            }
        };
        (merges, work)
    }

    pub(super) fn enqueue(&self, plan: Option<String>, order: MergeRequest) {
        // Inside the lock, so that both lists have one order.
        self.state.send_modify(|state| {
            state.open.push((plan.clone(), order.clone()));
            let _ = self.sender.send((plan, order));
        });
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
    fn close(&mut self, endings: Vec<Value>) {
        self.open.drain(..self.open.len().min(1));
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
    let (source, mut events) = (SourceName(plan).source(&runtime)?, runtime.subscribe());
    let commit = |id| Some(format!("{id}@{}", order.commits.get(id)?));
    let named = order.seen.keys().map(commit).collect::<Option<Vec<_>>>();
    let merge = named.map_or_else(|| Merge::seen(order.seen), Merge::tasks);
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
    let left = left.into_iter().chain(skipped).map(|TaskStatus { id, status, reason, .. }| {
        let hint = reason.clone().unwrap_or_else(|| format!("it is {status}"));
        json!({"error": format!("{id} was not merged"), "hint": hint})
    });
    Ok(landed
        .map(|message| json!({"message": message}))
        .into_iter()
        .chain(left)
        .chain(merged.as_ref().err().map(views::fault))
        .collect())
}
