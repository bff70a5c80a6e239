//! Tells the person when a run ends, stalls or needs them, and keeps the machine awake meanwhile.
//!
//! It only follows the run's events, so nothing that goes wrong here can hold the run up.

mod awake;
mod channel;
mod message;
mod outbox;
mod tracker;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use praetor_core::{ErrorKind, Events, Proposal, Result, Runtime, Source, Summary, TaskStatus};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};

use self::awake::Awake;
use self::channel::Channel;
use self::message::{Item, Kind, Message, Occasion};
use self::tracker::Tracker;

/// How long the last message waits for the one before it, so that they arrive in order.
const ORDER_PATIENCE: Duration = Duration::from_secs(2);

/// Follows `run`, a run of `source` that has not begun, and returns its outcome once that is told.
pub(crate) async fn during(
    runtime: &Runtime,
    source: &Source,
    run: impl Future<Output = Result<Summary>>,
) -> Result<Summary> {
    let notifier = Notifier {
        channels: Channel::all(runtime).into_iter().map(Arc::new).collect(),
        awake: Awake::new(runtime.settings()),
        runtime: runtime.clone(),
        source: source.clone(),
        tracker: Tracker::default(),
        sending: JoinSet::new(),
    };
    let ((end, ended), mut following) = (oneshot::channel(), JoinSet::new());
    following.spawn(notifier.follow(runtime.subscribe(), ended));
    let ran = run.await;
    let _ = end.send(ran.clone());
    following.join_next().await;
    ran
}

struct Notifier {
    runtime: Runtime,
    source: Source,
    channels: Vec<Arc<Channel>>,
    awake: Awake,
    tracker: Tracker,
    sending: JoinSet<()>,
}

impl Notifier {
    async fn follow(mut self, mut events: Events, mut ended: oneshot::Receiver<Result<Summary>>) {
        let ran = loop {
            let due =
                self.tracker.due().filter(|_| !self.channels.is_empty() && self.sending.is_empty());
            tokio::select! {
                biased;
                ran = &mut ended => break ran,
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => self.send_due().await,
                Some(event) = events.next() => {
                    self.tracker.apply(&event, Instant::now());
                    self.awake.set(self.tracker.has_work());
                }
                Some(_) = self.sending.join_next() => {}
            }
        };
        let Some(ran) = ran.ok().filter(|_| !self.channels.is_empty()) else { return };
        // The run that is in the way tells its own end.
        if !self.tracker.has_started()
            && ran.as_ref().is_err_and(|error| error.kind() == ErrorKind::Busy)
        {
            return;
        }
        std::iter::from_fn(|| events.try_next())
            .for_each(|it| self.tracker.apply(&it, Instant::now()));
        let message = self.last_message(&ran).await;
        let _ = timeout(ORDER_PATIENCE, self.finish_sending()).await;
        self.send(message);
        self.finish_sending().await;
    }

    async fn send_due(&mut self) {
        let now = Instant::now();
        let waiting = self.tracker.take_waiting_results(now);
        if !waiting.is_empty() {
            // Only a task's status tells a hold from any other wait.
            let tasks = self.tasks().await;
            let tasks = tasks.iter().filter(|task| waiting.contains(task.id.as_str()));
            let held = tasks.filter_map(Item::of_task).filter(|item| item.kind == Kind::Held);
            self.tracker.add_held(held, now);
        }
        let Some((mut items, is_drained)) = self.tracker.take_due(now) else { return };
        let mut message = Message::new(&self.runtime, &self.source, Occasion::NeedsPerson);
        if is_drained {
            let tasks = self.tasks().await;
            items.retain(|item| item.kind.is_stall());
            // A loop has drained only when it cannot start these.
            items.extend(tasks.iter().filter(|task| task.ready).filter_map(Item::of_ready_task));
            items.extend(self.open_items(&tasks).await);
            // A loop that has only started, and found nothing to do, has no news.
            if !self.tracker.take_has_worked() && !items.iter().any(|item| item.kind.is_stall()) {
                return self.tracker.drain_not_told();
            }
            message = message.occasion(Occasion::Drained).counts(&tasks);
        }
        if items.iter().any(|item| item.kind.is_stall()) {
            message = message.occasion(Occasion::Stalled);
        }
        self.send(message.items(items));
    }

    async fn last_message(&mut self, ran: &Result<Summary>) -> Message {
        let summary = ran.as_ref().map_or_else(Summary::before, Some);
        let tasks = match summary {
            Some(summary) => summary.tasks.clone(),
            None => self.tasks().await,
        };
        let halted = summary.and_then(|summary| summary.halted.as_ref());
        let mut items: Vec<_> = match halted {
            Some((halt, words)) => vec![Item::of_halt(*halt, words)],
            None => self.tracker.take_stalls(&tasks),
        };
        let open = self.open_items(&tasks).await;
        items.retain(|stall| open.iter().all(|item| item.text != stall.text));
        items.extend(open);
        let message = Message::new(&self.runtime, &self.source, Occasion::RunEnded);
        message
            .ending(summary.map(Summary::outcome), ran.as_ref().err())
            .counts(&tasks)
            .items(items)
    }

    /// All that waits for a person.
    async fn open_items(&self, tasks: &[TaskStatus]) -> Vec<Item> {
        let ids: HashSet<_> = tasks.iter().map(|task| task.id.as_str()).collect();
        let proposals: Vec<Proposal> = self.query(|runtime, _| runtime.proposals()).await;
        let proposals = proposals.iter().filter(|proposal| ids.contains(&*proposal.after));
        tasks.iter().filter_map(Item::of_task).chain(proposals.map(Item::of_proposal)).collect()
    }

    async fn tasks(&self) -> Vec<TaskStatus> {
        self.query(Runtime::status).await
    }

    /// A query that fails, as on a broken task file, leaves the message less to say.
    async fn query<T: Send + 'static>(
        &self,
        ask: fn(&Runtime, &Source) -> Result<Vec<T>>,
    ) -> Vec<T> {
        let (runtime, source) = (self.runtime.clone(), self.source.clone());
        let answer = tokio::task::spawn_blocking(move || ask(&runtime, &source)).await;
        answer.ok().and_then(Result::ok).unwrap_or_default()
    }

    fn send(&mut self, message: Message) {
        let message = Arc::new(message);
        for channel in &self.channels {
            let (channel, message) = (Arc::clone(channel), Arc::clone(&message));
            self.sending.spawn(async move { channel.send(&message).await });
        }
    }

    async fn finish_sending(&mut self) {
        while self.sending.join_next().await.is_some() {}
    }
}
