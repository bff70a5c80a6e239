//! How a run learns what others have done: by the bell, by watching its source, and by looking.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use praetor_turn::Urgency;

use super::Driver;
use super::threads::{Message, guarded};
use crate::base::{Error, Result, Watch};
use crate::board::{self, Board};
use crate::model::{AttemptId, Listed, Target, Task};
use crate::scheduler::state::{Flight, Input, News};
use crate::scheduler::{Scope, recovery};
use crate::sources::Listing;
use crate::workspace::revision;

impl<'env> Driver<'_, 'env> {
    fn stays_up(&self) -> bool {
        matches!(self.run.scope, Scope::Loop { .. })
    }

    /// Changes arrive as messages until the result is dropped.
    pub(super) fn watch(&self) -> Vec<Watch> {
        let (store, source) = (self.cx.store(), self.board.source);
        if self.run.session.is_some() {
            return Vec::new();
        }
        let (bells, changes) = (self.sender.clone(), self.sender.clone());
        let tasks = Arc::clone(&source.tasks);
        let bell = store.listen(source.name(), move || {
            // Whoever rings may have changed a task where no watch sees it.
            tasks.doubt();
            drop(bells.send(Message::Bell));
        });
        let report = Box::new(move |change| drop(changes.send(Message::Change(change))));
        let watches = [bell.map(Some), source.tasks.watch(self.cx.project(), report)];
        if let Some(error) =
            watches.iter().find_map(|watch| watch.as_ref().err()).filter(|_| self.stays_up())
        {
            let message = format!("{}; they are found by looking from time to time", error.brief());
            store.notice(source.name(), None, message);
        }
        watches.into_iter().flatten().flatten().collect()
    }

    /// Obeys what people have put in the store: a pause, and the end of a task under way.
    pub(super) fn apply_control(&mut self) -> Result<()> {
        let (store, source) = (self.cx.store(), self.board.source.name());
        self.feed(Input::Paused(store.is_paused(source)?));
        let steps = self.handles.iter().filter_map(|(flight, handle)| match flight {
            Flight::Attempt(AttemptId { task, .. }) | Flight::Delivery(task) => {
                Some((task, handle))
            }
            _ => None,
        });
        for (task, handle) in
            steps.chain(self.rounds.handles.iter().map(|(task, handle)| (task, handle)))
        {
            if store.record(source, task.as_str())?.is_some_and(|record| record.owner.is_none()) {
                handle.cancel.request(Urgency::Kill);
            }
        }
        Ok(())
    }

    /// Most changes to files are the status lines that this run has written itself.
    pub(super) fn news(&self, file: &Path) -> News {
        let Some(Listed { task, status, .. }) = self.board.source.tasks.task_at(file) else {
            return News::Unreadable;
        };
        let is_known = self.key(&task.id).map(|key| self.board.entry(key)).is_some_and(|known| {
            (known.record.mirrored, known.task.path()) == (status, Some(file))
                && *known.task == Task { file: known.task.file.clone(), ..Task::clone(&task) }
        });
        if is_known { News::None } else { News::Task(task.id.clone()) }
    }

    pub(super) fn poll(&mut self) {
        let (shared, source) = (self.board.shared, self.board.source);
        // Somebody may merge a result that waits, which only a move of the base branch shows.
        let mut entries = self.board.graph.keys().map(|key| self.board.entry(key));
        let base =
            entries.find_map(|entry| Some(Target::Branch(recovery::waits_on(entry)?.0.into())));
        let cx = self.cx;
        let take_stamps = move || {
            let edition = guarded(|| Ok(shared.registry.hooks.edition())).unwrap_or_default();
            let began = Instant::now();
            let bell = shared.store.bell_stamp(source.name()).wrapping_add(edition);
            let source = guarded(|| Ok(source.tasks.stamp(&shared.project))).unwrap_or_default();
            let tip = base.and_then(|base| revision(cx, &base));
            let source = BuildHasherDefault::<DefaultHasher>::new().hash_one((source, tip));
            Message::Polled { bell, source, took: began.elapsed() }
        };
        if self.spawn(take_stamps).is_err() {
            self.end_without_outcome(Flight::Poll);
        }
    }

    pub(super) fn on_polled(&mut self, bell: u64, source: u64, took: Duration) {
        let has_orphans = recovery::orphans(&self.board, self.run.owner).next().is_some();
        self.feed(Input::Polled { bell, source, has_orphans, took });
    }

    pub(super) fn look(&mut self, being_written: Vec<PathBuf>) {
        let (shared, source) = (self.board.shared, self.board.source);
        self.board.take_sent();
        // Only a run that stays up polls for what the watch has missed.
        if !self.stays_up() {
            source.tasks.doubt();
        }
        let list = move || {
            let began = Instant::now();
            Message::Listed(
                guarded(|| board::list_again(shared, source, &being_written)),
                began.elapsed(),
            )
        };
        if let Err(error) = self.spawn(list) {
            self.on_listed(Err(error), Duration::ZERO);
        }
    }

    pub(super) fn on_listed(&mut self, listing: Result<Listing>, took: Duration) {
        let (began, mut tasks) = (Instant::now(), None);
        let complaints = match listing.and_then(|listing| self.board_of(listing)) {
            Ok((board, faults)) => {
                // A task under way keeps its place even if it has left its source.
                let graph = &board.as_ref().unwrap_or(&self.board).graph;
                if self.scheduler.claimed().all(|id| graph.key(id.as_str()).is_some()) {
                    if let Some(board) = board {
                        self.board = board;
                    }
                    self.or_stop(|driver| {
                        driver.board.reconcile()?;
                        recovery::recognise_waiting(
                            driver.cx,
                            &mut driver.board,
                            &mut driver.base_tips,
                        )?;
                        recovery::take_back_orphans(
                            driver.cx,
                            &mut driver.board,
                            driver.run.owner,
                            &driver.run.target,
                        )
                    });
                    tasks = Some(self.run.standings(self.cx, &self.board));
                }
                faults
                    .iter()
                    .map(|fault| format!("a task is left out: {}", fault.brief()))
                    .collect()
            }
            Err(error) => {
                vec![format!("changes to the tasks are not picked up: {}", error.brief())]
            }
        };
        let known = std::mem::replace(&mut self.complaints, complaints.iter().cloned().collect());
        for complaint in complaints.into_iter().filter(|complaint| !known.contains(complaint)) {
            self.cx.store().notice(self.board.source.name(), None, complaint);
        }
        self.feed(Input::Looked { tasks, took: took + began.elapsed() });
    }

    /// A run that stays up leaves out the tasks that have faults, and returns those. Any other run
    /// takes all of a listing or none. There is no new board if the present one could be brought up to date.
    fn board_of(
        &mut self,
        Listing { mut tasks, faults, .. }: Listing,
    ) -> Result<(Option<Board<'env>>, Vec<Error>)> {
        let source = self.board.source;
        // The listing may be older than a status that this run has written, which is no person's edit.
        let sent = self.board.take_sent();
        for listed in tasks.iter_mut().filter(|listed| sent.contains(&listed.task.id)) {
            if let Ok(Some(now)) = source.reread(&listed.task) {
                *listed = now;
            }
        }
        if !self.stays_up() {
            Error::gather(faults)?;
            let (board, faults) = self.board.refreshed(tasks)?;
            return Error::gather(faults).map(|()| (board, Vec::new()));
        }
        let mut missing: BTreeSet<_> = self.scheduler.claimed().collect();
        for listed in &tasks {
            missing.remove(&listed.task.id);
        }
        let entries =
            missing.into_iter().filter_map(|id| self.key(id)).map(|key| self.board.entry(key));
        // Those without a file come from hooks, and are added again.
        let entries = entries.filter(|entry| entry.task.path().is_some());
        tasks.extend(
            entries.map(|entry| Listed::new(Arc::clone(&entry.task), entry.record.mirrored)),
        );
        let (board, unsound) = self.board.refreshed(tasks)?;
        Ok((board, faults.iter().flat_map(Error::all).cloned().chain(unsound).collect()))
    }
}
