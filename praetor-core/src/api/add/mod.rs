//! The commands that write new tasks into the queue.

mod each;
mod items;

use std::collections::HashMap;
use std::path::PathBuf;

pub use self::each::{AddedEach, Each};
use crate::api::Runtime;
use crate::base::{Error, ErrorKind, Result};
use crate::board::{self, Board, follow_ups};
use crate::model::{Listed, Status, Task, TaskId};
use crate::sources::{Source, queue};
use crate::store::{Held, LockName};

/// What [`Runtime::add`] wrote.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Added {
    /// The task's id.
    pub id: TaskId,
    /// Its file.
    pub path: PathBuf,
    /// Dependencies that no task has as its id yet. Nothing runs until one does.
    pub warnings: Vec<Error>,
}

impl Runtime {
    /// Writes a task into the queue. A dependency may be given as the start of an id.
    pub fn add(&self, mut task: Task) -> Result<Added> {
        let known = if task.depends_on.is_empty() { Vec::new() } else { self.known_tasks()? };
        let warnings = self.resolve_names(&mut task, known.iter().map(|it| &*it.task))?;
        Ok(Added { path: queue::add(self.project(), &task)?, id: task.id, warnings })
    }

    /// Like [`Runtime::add`], but fails and writes nothing if the queue has a fault, or if the task
    /// depends on an unknown one.
    pub fn add_checked(&self, mut task: Task) -> Result<TaskId> {
        let queue = Source::queue();
        let board = Board::load(&self.shared, &queue)?;
        let known: Vec<_> = board.graph.keys().map(|key| &*board.entry(key).task).collect();
        Error::gather(self.resolve_names(&mut task, known.into_iter())?)?;
        queue::add(self.project(), &task).map(|_| task.id)
    }

    /// Like [`Runtime::add`], but changes nothing and returns `None` if the queue has this task under
    /// its id already. Fails if the id is that of a task with other content.
    #[doc(hidden)]
    pub fn add_once(&self, mut task: Task) -> Result<Option<Added>> {
        let _lock = self.lock_for_adding()?;
        let (known, id) = (self.known_tasks()?, task.id.clone());
        let known = known.iter().map(|listed| &*listed.task);
        let warnings = self.resolve_names(&mut task, known.clone().filter(|it| it.id != id))?;
        let Some(earlier) = known.clone().find(|it| it.id == id) else {
            require_no_cycle(&task, known)?;
            return Ok(Some(Added { path: queue::add(self.project(), &task)?, id, warnings }));
        };
        let written = queue::read_back(&queue::render(&task))?;
        if *earlier == (Task { created: earlier.created, file: earlier.file.clone(), ..written }) {
            return Ok(None);
        }
        let error = Error::usage(format!("there is a task `{id}` already, with other content"))
            .with_hint("give another --id, or edit that task's file; nothing was changed");
        Err(match &earlier.file {
            Some(file) => error.at(&file.path, file.id),
            None => error,
        })
    }

    /// The oldest task file that has the same title and is not cancelled, with the status in it.
    #[doc(hidden)]
    pub fn twin_of(&self, task: &Task) -> Result<Option<(TaskId, Status)>> {
        let mut listed = Source::queue().tasks.list(self.project())?.tasks.into_iter();
        let twin =
            listed.find(|it| it.task.title() == task.title() && it.status != Status::Cancelled);
        Ok(twin.map(|it| (it.task.id.clone(), it.status)))
    }

    fn lock_for_adding(&self) -> Result<Held> {
        self.project().create_state()?;
        self.shared.store.lock(LockName::Import)
    }

    /// The queue's tasks, with those of hooks and the follow-ups. They need not make a sound graph.
    fn known_tasks(&self) -> Result<Vec<Listed>> {
        let source = Source::queue();
        let listing = board::list(&self.shared, &source)?;
        Error::gather(listing.faults)?;
        let records = self.shared.store.records(source.name(), &listing.tasks)?;
        follow_ups::with_follow_ups(&source, listing.tasks, &records)
    }

    /// Checks the task's agent, and completes its dependencies. Returns those that are unknown.
    fn resolve_names<'t>(
        &self,
        task: &mut Task,
        known: impl Iterator<Item = &'t Task> + Clone,
    ) -> Result<Vec<Error>> {
        task.check_candidates()?;
        task.named_agents().try_for_each(|name| self.shared.registry.admit(name))?;
        let mut unknown = Vec::new();
        for name in &mut task.depends_on {
            match board::complete(name, || known.clone().map(|task| task.id.as_str())) {
                Ok(id) => *name = id.into(),
                Err(error) if error.kind() == ErrorKind::Invalid => unknown.push(error),
                Err(ambiguous) => return Err(ambiguous),
            }
        }
        Ok(unknown)
    }
}

/// Other tasks may name an id before a task has it, so a new task can close a cycle.
fn require_no_cycle<'t>(task: &'t Task, known: impl Iterator<Item = &'t Task>) -> Result<()> {
    let mut parents: HashMap<_, _> = known.map(|it| (it.id.as_str(), &it.depends_on)).collect();
    let mut open: Vec<_> = task.depends_on.iter().collect();
    while let Some(id) = open.pop() {
        if id == task.id.as_str() {
            return Err(Error::invalid(format!("task `{id}` would wait for itself"))
                .with_hint("remove the dependency that leads back to it; nothing was added"));
        }
        open.extend(parents.remove(id.as_str()).into_iter().flatten());
    }
    Ok(())
}
