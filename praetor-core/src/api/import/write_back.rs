//! Tells trackers where their items' tasks stand.
//!
//! A pass compares each task's record with what its tracker was last sent. So a pass that fails, or a
//! process that dies, leaves the rest to the next.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use praetor_turn::Urgency;

use super::landed::Landings;
use crate::base::beside::{Working, beside};
use crate::base::{Error, ErrorKind, Result};
use crate::delivery::Context;
use crate::model::{Reason, Record, Status, Task};
use crate::sources::{Source, StatusUpdate, TaskSource, queue};
use crate::store::{ItemRow, LockName, Shown};

const PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// Runs `work`, with passes on another thread meanwhile, and a last one after it.
pub(in crate::api) fn with_write_back<T>(
    cx: &Context,
    source: &Source,
    work: impl FnOnce() -> T,
) -> T {
    let follow = |working: &Working| {
        let (mut writer, mut pause, mut seen) = (Writer::new(cx), PAUSE, None);
        let mut look_at = None;
        while working.goes_on_after(pause) {
            let (now, began) = (cx.store().edition().ok(), Instant::now());
            // What an item waits for is a commit, a switch of branch or an import. None is a record.
            if seen.is_none() || now != seen || look_at.is_some_and(|at| began >= at) {
                let is_whole = writer.pass();
                seen = now.filter(|_| is_whole);
                look_at = writer
                    .is_waiting
                    .then(|| began + (began.elapsed() * 50).clamp(2 * PAUSE, 60 * PAUSE));
                // With very many tasks, comparing must not become the main work.
                let rest = (began.elapsed() * 4).clamp(PAUSE, 10 * PAUSE);
                pause = if is_whole { rest } else { (pause * 2).min(LONGEST_PAUSE) };
            }
        }
        writer.pass();
    };
    beside(source.is_queue().then_some(follow), work)
}

/// One pass, for a command that has changed statuses.
pub(in crate::api) fn write_back(cx: &Context, source: &Source) {
    if source.is_queue() {
        Writer::new(cx).pass();
    }
}

struct Writer<'c> {
    cx: &'c Context,
    queue: Source,
    opened: HashMap<String, Arc<dyn TaskSource>>,
    /// The items that their trackers have been found to lack, by their tasks.
    missed: HashMap<String, ItemRow>,
    landings: Landings,
    /// Whether the last pass has left a done task's item unmarked.
    is_waiting: bool,
    /// The imports whose failure has been reported.
    failing: HashSet<String>,
}

impl<'c> Writer<'c> {
    fn new(cx: &'c Context) -> Self {
        let (opened, missed, landings, is_waiting, failing) = Default::default();
        Self { cx, queue: Source::queue(), opened, missed, landings, is_waiting, failing }
    }

    /// Returns whether nothing is left to try again. No task depends on it, so an error is a notice.
    fn pass(&mut self) -> bool {
        // Whatever else needs the store says what is wrong with it.
        let Ok(imports) = self.cx.store().imports() else { return false };
        self.is_waiting = false;
        for import in imports.into_iter().filter(|import| import.write_back) {
            let Err(error) = self.write(&import.name) else {
                self.failing.remove(&import.name);
                continue;
            };
            // A token may have been renewed by the next time.
            self.opened.remove(&import.name);
            if self.failing.insert(import.name.clone()) {
                let message = format!(
                    "{} is not up to date, and is tried again: {}",
                    import.name,
                    error.brief()
                );
                self.cx.store().notice(self.queue.name(), None, message);
            }
        }
        self.failing.is_empty()
    }

    fn write(&mut self, name: &str) -> Result<()> {
        let (cx, store) = (self.cx, self.cx.store());
        let _lock = store.lock(LockName::WriteBack(name))?;
        let (mut sent, mut faults) = (Vec::new(), Vec::new());
        let items = store.imported_with_records(name, self.queue.name())?;
        let newly_done = items.iter().filter_map(|(row, before, record)| {
            let record = record.as_ref().filter(|it| it.created == row.created)?;
            is_newly_done(before.as_ref(), record).then_some((&*row.task, record))
        });
        let newly_done: Vec<_> = newly_done.collect();
        for (row, before, record) in &items {
            let record = record.as_ref().filter(|record| record.created == row.created);
            let mut now = match record {
                Some(record) => shown(record),
                None if before.is_none() => Shown::default(),
                None => continue,
            };
            let done = record.filter(|record| is_newly_done(before.as_ref(), record));
            if done.is_none() {
                self.landings.forget(&row.task);
            } else if self.missed.get(&row.task) == Some(row) {
                self.is_waiting = true;
                continue;
            }
            if before.as_ref() == Some(&now) {
                continue;
            }
            if cx.cancel.is(Urgency::NextPhase) {
                break;
            }
            let Some(tracker) = self.tracker(name)? else { break };
            let awaited =
                done.map(|it| self.landings.awaited(cx, &*tracker, (&row.task, it), &newly_done));
            match awaited.transpose().map(Option::flatten) {
                Ok(None) => {}
                Ok(Some(awaited)) => {
                    let why = format!("{name} is told that it is done once {awaited}");
                    (now.status, now.reason) = (Status::PendingMerge, Some(why.clone()));
                    self.is_waiting = true;
                    if before.as_ref() == Some(&now) {
                        continue;
                    }
                    store.notice(self.queue.name(), Some(&row.task), why);
                }
                Err(error) => {
                    faults.push(error);
                    continue;
                }
            }
            let update = self.update(row, before.as_ref(), &now)?;
            match tracker.write_status(cx.project(), &update) {
                Ok(is_shown) => {
                    let is_missed = !is_shown && now.status == Status::Done;
                    if is_missed {
                        self.miss(row, before.as_ref());
                    }
                    sent.push((
                        row.origin.clone(),
                        Shown { is_missed, ..now },
                        update.edit.into_inner(),
                    ));
                }
                Err(error) => {
                    // One item's trouble must not hold up the others, but a tracker's own is theirs too.
                    let is_down = error.kind() == ErrorKind::Unavailable;
                    faults.push(error);
                    if is_down && faults.len() >= 3 {
                        break;
                    }
                }
            }
        }
        if !sent.is_empty() {
            store.note_shown(&sent)?;
        }
        Error::gather(faults)
    }

    fn tracker(&mut self, name: &str) -> Result<Option<Arc<dyn TaskSource>>> {
        if !self.opened.contains_key(name) {
            let opened = self.cx.seams.trackers.get(name, self.cx.project(), &self.cx.settings)?;
            self.opened.extend(opened.map(|source| (name.to_owned(), source)));
        }
        Ok(self.opened.get(name).cloned())
    }

    fn update(&self, row: &ItemRow, before: Option<&Shown>, now: &Shown) -> Result<StatusUpdate> {
        let filed = self.queue.tasks.task_at(&queue::path_of(self.cx.project(), &row.task));
        let task =
            filed.map_or_else(|| Task::new(&row.task, ""), |it| Ok(Task::clone(&it.task)))?;
        // The store names the item. A task's file may have come from anyone.
        let task = task.origin(row.origin.clone()).with_title(&row.title);
        let from = before.map_or(Status::Pending, |before| before.status);
        let mut update = StatusUpdate::new(task, from, now.status);
        (update.reason, update.pull_request) = (now.reason.clone(), now.pull_request.clone());
        update.fingerprints.clone_from(&row.traits.fingerprints);
        Ok(update)
    }

    /// Says once that a finished task's item was not found. Later commands and imports look again.
    fn miss(&mut self, row: &ItemRow, before: Option<&Shown>) {
        self.missed.insert(row.task.clone(), row.clone());
        self.is_waiting = true;
        if !before.is_some_and(|before| before.is_missed) {
            let message = format!(
                "it is done, but {} no longer has `{}` as it was imported; import again, or mark it yourself",
                row.import, row.origin.id
            );
            self.cx.store().notice(self.queue.name(), Some(&row.task), message);
        }
    }
}

fn is_newly_done(before: Option<&Shown>, record: &Record) -> bool {
    record.status == Status::Done
        && !before.is_some_and(|it| it.status == Status::Done && !it.is_missed)
}

/// Why a task is pending or running changes too often to be worth a write.
fn shown(record: &Record) -> Shown {
    let is_passing = matches!(record.status, Status::Pending | Status::Running);
    Shown {
        status: record.status,
        reason: record.reason.as_ref().filter(|_| !is_passing).map(Reason::to_string),
        pull_request: record.progress.pull.as_ref().and_then(|pull| pull.url.clone()),
        is_missed: false,
    }
}
