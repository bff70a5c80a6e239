//! The event bus: an event reaches subscribers only once it is in the store.

use std::time::SystemTime;

use tokio::sync::mpsc;

use super::{Durability, Record, Store};
use crate::base::{Result, locked};
use crate::model::{Event, EventKind};

/// The events of a [`Runtime`](crate::Runtime), from the moment of subscribing.
#[derive(Debug)]
pub struct Events(mpsc::UnboundedReceiver<Event>);

impl Events {
    /// Waits for the next event; `None` once the runtime is gone.
    pub async fn next(&mut self) -> Option<Event> {
        self.0.recv().await
    }

    /// The next event, if one is waiting.
    pub fn try_next(&mut self) -> Option<Event> {
        self.0.try_recv().ok()
    }
}

impl Store {
    pub(crate) fn subscribe(&self) -> Events {
        let (sender, receiver) = mpsc::unbounded_channel();
        locked(&self.subscribers).push(sender);
        Events(receiver)
    }

    /// Commits events, with the task's new record if there is one, and only then tells subscribers.
    pub(crate) fn commit(
        &self,
        source: &str,
        task: Option<&str>,
        record: Option<&Record>,
        kinds: Vec<EventKind>,
        durability: Durability,
    ) -> Result<()> {
        self.commit_about(source, (task, None), record, kinds, durability)
    }

    /// The same for events of one candidate. A change of status is always the whole task's.
    pub(crate) fn commit_about(
        &self,
        source: &str,
        (task, candidate): (Option<&str>, Option<u32>),
        record: Option<&Record>,
        kinds: Vec<EventKind>,
        durability: Durability,
    ) -> Result<()> {
        let time = SystemTime::now();
        let mut events: Vec<_> = kinds
            .into_iter()
            .map(|kind| Event {
                seq: 0,
                time,
                source: source.into(),
                task: task.map(Into::into),
                candidate: candidate.filter(|_| !matches!(kind, EventKind::Status { .. })),
                kind,
            })
            .collect();
        // Held throughout, so that subscribers see the store's order.
        let mut subscribers = locked(&self.subscribers);
        self.append(source, task.zip(record), &mut events, durability)?;
        events.iter().for_each(|event| tracing::info!(source, task, event = ?event.kind));
        subscribers
            .retain(|subscriber| events.iter().all(|event| subscriber.send(event.clone()).is_ok()));
        Ok(())
    }

    /// Records an event that changes no state. If the store fails, the next change will say so.
    /// A notice then reaches subscribers without a number, since it may tell of a full disk.
    pub(crate) fn emit(&self, source: &str, task: Option<&str>, kind: EventKind) {
        self.emit_about(source, (task, None), kind);
    }

    /// The same for an event of one candidate.
    pub(crate) fn emit_about(
        &self,
        source: &str,
        about @ (task, candidate): (Option<&str>, Option<u32>),
        kind: EventKind,
    ) {
        let notice = matches!(kind, EventKind::Notice { .. }).then(|| kind.clone());
        let Err(error) = self.commit_about(source, about, None, vec![kind], Durability::Deferred)
        else {
            return;
        };
        tracing::warn!(%error, "an event was not stored");
        if let Some(kind) = notice {
            let (time, source, task) = (SystemTime::now(), source.into(), task.map(Into::into));
            let event = Event { seq: 0, time, source, task, candidate, kind };
            locked(&self.subscribers).retain(|subscriber| subscriber.send(event.clone()).is_ok());
        }
    }

    pub(crate) fn notice(&self, source: &str, task: Option<&str>, message: String) {
        self.emit(source, task, EventKind::Notice { message });
    }

    pub(crate) fn restore_with_notice(&self) -> Result<()> {
        self.restore().map(|what_happened| self.notice("", None, what_happened))
    }
}
