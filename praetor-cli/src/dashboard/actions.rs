//! What a person can do from the page. Each is one of the runtime's commands.

use std::collections::BTreeMap;

use praetor_core::{Cancel, Merge, Reset, Result, Runtime, Source, Status, Summary, TaskStatus};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};

use super::sources::Sources;
use super::views;
use crate::locate::Owner;
use crate::progress;

/// How many endings of merges are kept for pages that have yet to ask.
const ENDINGS: usize = 100;

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Action {
    Reject { id: String, text: String },
    Answer { id: String, text: String },
    Tell { id: String, text: String },
    Retry { id: String },
    Cancel { id: String },
    Accept { id: String },
    Dismiss { id: String },
    Pause {},
    Resume {},
}

impl Action {
    /// Returns what to tell the person.
    pub(super) async fn take(self, runtime: &Runtime, source: &Source) -> Result<String> {
        let when = if runtime.is_up(source)? { "in this run" } else { "in the next run" };
        Ok(match self {
            Self::Reject { id, text } => {
                runtime.reject(source, &id, &text).await?;
                format!("{id} goes back to work {when}")
            }
            Self::Answer { id, text } => {
                format!("{} gets your answer {when}", runtime.answer(source, &id, &text).await?)
            }
            Self::Tell { id, text } => {
                format!("{} gets your message {when}", runtime.tell(source, &id, &text).await?)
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
pub(super) struct Order {
    /// Each task, and the attempt whose result the page showed.
    seen: BTreeMap<String, u32>,
    /// The commit that it showed of each. Without these, each is its attempt's own commit.
    #[serde(default)]
    commits: BTreeMap<String, String>,
    #[serde(default)]
    accept_held: bool,
}

/// Merges run checks, and so outlast their requests and the page. They go in the order asked for.
pub(super) struct Merges {
    line: mpsc::UnboundedSender<(Option<String>, Order)>,
    news: watch::Sender<News>,
}

#[derive(Default)]
pub(super) struct News {
    /// The orders that have not ended, oldest first, each with its plan.
    open: Vec<(Option<String>, Order)>,
    /// The latest endings, each with a `number` that counts from 1.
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
        let ((line, mut orders), news) = (mpsc::unbounded_channel(), watch::Sender::default());
        let merges = Self { line, news: news.clone() };
        let work = async move {
            loop {
                let (plan, order) = tokio::select! {
                    biased;
                    () = cancel.reached(praetor_core::Urgency::Drain) => return,
                    Some(next) = orders.recv() => next,
                };
                let endings = merge(&sources, &flags, &cancel, plan, order).await;
                let endings = endings.unwrap_or_else(|why| vec![views::fault(&why)]);
                news.send_modify(|news| news.close(endings));
            }
        };
        (merges, work)
    }

    pub(super) fn order(&self, plan: Option<String>, order: Order) {
        // Inside the lock, so that both lists have one order.
        self.news.send_modify(|news| {
            news.open.push((plan.clone(), order.clone()));
            let _ = self.line.send((plan, order));
        });
    }

    pub(super) fn subscribe(&self) -> watch::Receiver<News> {
        self.news.subscribe()
    }

    /// The tasks of a source that are in line, and how the latest merges of any source ended.
    pub(super) fn view(&self, plan: &Option<String>) -> Value {
        let news = self.news.borrow();
        let ours = news.open.iter().filter(|(of, _)| of == plan);
        let open: Vec<_> = ours.flat_map(|(_, order)| order.seen.keys()).collect();
        json!({"open": open, "endings": news.endings})
    }
}

impl News {
    fn close(&mut self, endings: Vec<Value>) {
        self.open.drain(..self.open.len().min(1));
        for mut ending in endings {
            self.count += 1;
            ending["number"] = self.count.into();
            self.endings.push(ending);
        }
        self.endings.drain(..self.endings.len().saturating_sub(ENDINGS));
    }
}

/// Returns what to tell the person: what landed, and why each of the others did not.
async fn merge(
    sources: &Sources,
    flags: &[(&str, String)],
    cancel: &Cancel,
    plan: Option<String>,
    order: Order,
) -> Result<Vec<Value>> {
    let project = sources.project(plan.as_deref())?;
    let runtime = sources.wiring.runtime_for_work(project, flags, cancel.clone())?;
    let (source, mut events) = (Owner(plan).source(&runtime)?, runtime.subscribe());
    let commit = |id| Some(format!("{id}@{}", order.commits.get(id)?));
    let named = order.seen.keys().map(commit).collect::<Option<Vec<_>>>();
    let merge = named.map_or_else(|| Merge::seen(order.seen), Merge::tasks);
    let merge = merge.retry(true).accept_held(order.accept_held);
    let merged = runtime.merge(&source, merge).await;
    std::iter::from_fn(|| events.try_next()).for_each(|event| progress::announce(&event));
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
