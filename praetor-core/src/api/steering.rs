//! The commands that steer work while it runs, from this process or any other.

use crate::api::Runtime;
use crate::base::{Error, Result};
use crate::board::Board;
use crate::model::{Entry, EventKind, Status, TaskFilter, TaskId};
use crate::reports;
use crate::scheduler::{change_settled, withdraw_now};
use crate::sources::Source;
use crate::store::Durability;

/// The longest message or answer.
const MESSAGE_BYTES: usize = 1 << 20;

impl Runtime {
    /// Calls a task off: its processes are killed, and no result of it lands. What it had made stays
    /// under `refs/praetor/`. Its pull request is closed. Returns its id, and the status that it had.
    pub async fn cancel(&self, source: &Source, name: &str) -> Result<(TaskId, Status)> {
        let (cancelled, owes_withdrawal) = self
            .steer(source, name, |entry, _| {
                let was = entry.record.status;
                if was == Status::Done {
                    return Err(Error::invalid(format!(
                        "task `{}` is done already",
                        entry.task.id
                    ))
                    .with_hint("its result was delivered; undo that with git"));
                }
                call_off(entry)?;
                Ok(((entry.task.id.clone(), was), entry.record.owes_withdrawal()))
            })
            .await?;
        if owes_withdrawal {
            let source = source.clone();
            self.command(self.settings(), move |cx| {
                withdraw_now(&cx, &source)?;
                cx.store().ring(source.name())
            })
            .await?;
        }
        let source = source.clone();
        self.command(self.settings(), move |cx| {
            super::import::write_back(&cx, &source);
            Ok(cancelled)
        })
        .await
    }

    /// Calls off every task that `filter` chooses, but for those that are done or cancelled. Returns
    /// each, with the status that it had. One that cannot be called off stays, with a notice.
    pub async fn cancel_all(
        &self,
        source: &Source,
        filter: TaskFilter,
    ) -> Result<Vec<(TaskId, Status)>> {
        let source = source.clone();
        self.command(self.settings(), move |cx| {
            let (mut board, faults) = Board::load_sound(&cx.shared, &source)?;
            let filter = board
                .resolve(&filter)
                .or_else(|unknown| Error::gather(faults.clone()).and(Err(unknown)))?;
            for fault in faults {
                let message = format!("a task is left out: {}", fault.brief());
                cx.store().notice(source.name(), None, message);
            }
            let is_open = |status| !matches!(status, Status::Done | Status::Cancelled);
            let mut keys = board.chosen(&filter);
            keys.retain(|key| is_open(board.status(*key)));
            // Those under way are the nearest to landing.
            keys.sort_by_key(|key| board.status(*key) != Status::Running);
            let mut cancelled = Vec::new();
            board.in_bulk(keys.len(), |board| {
                keys.iter().try_for_each(|&key| {
                    let was = change_settled(&cx, board, key, |entry, events| {
                        let was = entry.record.status;
                        let outcome = is_open(was).then(|| call_off(entry));
                        if let Some(Err(error)) = &outcome {
                            let message = format!("it is not cancelled: {}", error.brief());
                            events.push(EventKind::Notice { message });
                        }
                        Ok(matches!(outcome, Some(Ok(()))).then_some(was))
                    })?;
                    if was == Some(Status::Running) {
                        cx.store().ring(source.name())?;
                    }
                    cancelled.extend(was.map(|was| (board.entry(key).task.id.clone(), was)));
                    Ok(())
                })
            })?;
            if board.graph.keys().any(|key| board.entry(key).record.owes_withdrawal()) {
                withdraw_now(&cx, &source)?;
            }
            cx.store().ring(source.name())?;
            super::import::write_back(&cx, &source);
            Ok(cancelled)
        })
        .await
    }

    /// Gives a task's agent a message, which it has before any result of it is accepted.
    pub async fn tell(&self, source: &Source, name: &str, text: &str) -> Result<TaskId> {
        let (text, plan) = (message(text)?, source.clone());
        self.steer(source, name, move |entry, events| {
            let (id, progress) = (&entry.task.id, &mut entry.record.progress);
            let (status, name) = (entry.record.status, plan.qualify(id));
            let refusal = |why: &str, hint: String| {
                Err(Error::invalid(format!("task `{id}` {why}")).with_hint(hint))
            };
            if entry.task.run.is_some() {
                let hint = format!("`praetor cancel {name}` stops it");
                return refusal("runs a command, and has no agent to tell", hint);
            }
            if matches!(status, Status::Done | Status::Failed | Status::Cancelled) {
                let hint = format!("`praetor reset {name}` starts it again");
                return refusal(&format!("is {status}"), hint);
            }
            if progress.candidate.is_some() && progress.rework.is_none() {
                let hint = format!("`praetor reject {name} -m TEXT` sends a waiting result back");
                return refusal("has a result already", hint);
            }
            progress.told.push(text.clone());
            events.push(EventKind::Told { text });
            Ok(id.clone())
        })
        .await
    }

    /// Answers the question that a task waits with. It goes on in the same conversation.
    pub async fn answer(&self, source: &Source, name: &str, text: &str) -> Result<TaskId> {
        let text = message(text)?;
        self.steer(source, name, move |entry, events| {
            let (id, progress) = (&entry.task.id, &mut entry.record.progress);
            let waits = entry.record.status == Status::Pending;
            let question = progress.question.take_if(|_| waits).ok_or_else(|| {
                Error::invalid(format!("task `{id}` waits for no answer"))
                    .with_hint("`praetor tell` gives its agent a message")
            })?;
            progress.told.push(format!("You asked: {question}\nThe answer: {text}"));
            entry.record.reason = None;
            events.push(EventKind::Told { text });
            Ok(id.clone())
        })
        .await
    }

    /// Keeps the source's live run from starting attempts. Those under way go on, and are delivered.
    pub fn pause(&self, source: &Source) -> Result<()> {
        self.signal(source, EventKind::Paused)
    }

    /// Ends a pause, and has the run try the tasks that it had put off again.
    pub fn resume(&self, source: &Source) -> Result<()> {
        self.signal(source, EventKind::Resumed)
    }

    fn signal(&self, source: &Source, kind: EventKind) -> Result<()> {
        if reports::live_run(&self.shared, source)?.is_none() {
            return Err(Error::invalid("no runtime is up for these tasks")
                .with_hint("`praetor loop` or `praetor run` starts one"));
        }
        self.shared.store.commit(source.name(), None, None, vec![kind], Durability::Synced)?;
        self.shared.store.ring(source.name())
    }

    async fn steer<T: Send + 'static>(
        &self,
        source: &Source,
        name: &str,
        change: impl FnOnce(&mut Entry, &mut Vec<EventKind>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (source, name) = (source.clone(), name.to_owned());
        self.command(self.settings(), move |cx| {
            // A broken file elsewhere must not keep a person from stopping a task.
            let (mut board, faults) = Board::load_sound(&cx.shared, &source)?;
            let key =
                board.find(&name).or_else(|unknown| Error::gather(faults).and(Err(unknown)))?;
            let value = change_settled(&cx, &mut board, key, change)?;
            cx.store().ring(source.name()).map(|()| value)
        })
        .await
    }
}

fn call_off(entry: &mut Entry) -> Result<()> {
    entry.record.require_own_pull_request()?;
    entry.set(Status::Cancelled, None);
    entry.record.progress.end_approval();
    Ok(())
}

fn message(text: &str) -> Result<String> {
    match text.trim() {
        "" => Err(Error::usage("the text is empty")),
        text if text.len() > MESSAGE_BYTES => {
            Err(Error::usage("the text is over the limit of 1 MiB")
                .with_hint("put it in a file of the project, and name that"))
        }
        text => Ok(text.into()),
    }
}
