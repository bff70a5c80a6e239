//! The keys that an import gives every task, and the task that it makes of an item.

use jiff::Timestamp;

use super::Import;
use crate::base::{Result, text};
use crate::board::Board;
use crate::model::{Priority, Task, TaskId};
use crate::sources::queue;
use crate::store::ImportRow;

pub(super) struct Defaults {
    like: Task,
    /// What this very import gives.
    given: Option<Task>,
    pub(super) priority: Option<Priority>,
}

impl Defaults {
    /// The `earlier` import's, with this one's on top. So importing again without `--verify` does
    /// not take the tasks' check away.
    pub(super) fn new(
        board: &Board<'_>,
        earlier: Option<&ImportRow>,
        import: &Import,
    ) -> Result<Self> {
        let priority = import.priority.or(earlier.and_then(|row| row.priority));
        let earlier = earlier.map(|row| queue::read_back(&row.defaults));
        let mut all = earlier.unwrap_or_else(|| Task::new("defaults", ""))?;
        all.created = Some(Timestamp::UNIX_EPOCH);
        // A person may have removed a task that is done.
        all.depends_on.retain(|id| board.graph.key(id).is_some());
        if let Some(given) = &import.defaults {
            given.agent.as_deref().map(|name| board.shared.registry.admit(name)).transpose()?;
            overlay(&mut all, given);
            let full_id = |name: &String| Ok(board.graph.id(board.find(name)?).to_owned());
            let depends_on = given.depends_on.iter().map(full_id).collect::<Result<Vec<_>>>()?;
            for (list, new) in [
                (&mut all.depends_on, &depends_on),
                (&mut all.labels, &given.labels),
                (&mut all.may_change, &given.may_change),
            ] {
                if !new.is_empty() {
                    list.clone_from(new);
                }
            }
        }
        all.parallel_ok = import.parallel_ok.unwrap_or(all.parallel_ok);
        Ok(Self { like: all, given: import.defaults.clone(), priority })
    }

    pub(super) fn to_text(&self) -> String {
        queue::render(&self.like)
    }

    /// Keeps the command, the check and the like that the `old` task has, unless they are given anew.
    /// It may have them from an import under another name, or in another clone.
    pub(super) fn carry_over(&self, old: &Task, new: &mut Task) {
        overlay(new, old);
        self.given.iter().for_each(|given| overlay(new, given));
        if self.given.as_ref().is_none_or(|given| given.may_change.is_empty())
            && !old.may_change.is_empty()
        {
            new.may_change.clone_from(&old.may_change);
        }
    }

    /// The task for an item, which has its place in the queue by `id`, `created` and `depends_on`.
    pub(super) fn task_for(
        &self,
        item: &Task,
        id: TaskId,
        created: Option<Timestamp>,
        depends_on: Vec<String>,
    ) -> Task {
        let mut task = Task { id, created, depends_on, ..item.clone() };
        overlay(&mut task, &self.like);
        task.parallel_ok &= self.like.parallel_ok;
        task.priority = self.priority.unwrap_or(task.priority);
        for parent in &self.like.depends_on {
            if parent != task.id.as_str() && !task.depends_on.contains(parent) {
                task.depends_on.push(parent.clone());
            }
        }
        self.like.labels.iter().for_each(|label| task.add_labels(label));
        task.may_change.extend(self.like.may_change.iter().cloned());

        // Under a heading, no line of the item's text can be taken for a misplaced key.
        if !task.body.starts_with("# ") {
            task.body = format!("# {}\n\n{}", task.title(), task.body);
        }
        task.body = text::plain(&task.body).trim_end().to_owned();
        let texts = task.title.iter_mut().chain([&mut task.body]);
        for text in texts.chain(&mut task.acceptance).chain(&mut task.labels) {
            if text.contains('\0') {
                *text = text.replace('\0', "\u{fffd}");
            }
        }
        task
    }
}

/// Gives `task` each single value that `over` sets.
fn overlay(task: &mut Task, over: &Task) {
    if over.agent.is_some() {
        task.run = None;
    } else if over.run.is_some() {
        task.agent = None;
    }
    for (text, new) in [
        (&mut task.run, &over.run),
        (&mut task.verify, &over.verify),
        (&mut task.agent, &over.agent),
        (&mut task.model, &over.model),
        (&mut task.pool, &over.pool),
    ] {
        if new.is_some() {
            *text = new.clone().filter(|new| !new.trim().is_empty());
        }
    }
    task.prove = over.prove.or(task.prove);
    task.retry = over.retry.or(task.retry);
    task.pick = over.pick.or(task.pick);
    task.candidates = over.candidates.clone().or(task.candidates.take());
    // Of two words on who does the work, the later counts.
    match (task.check_candidates().is_err(), over.candidates.is_some()) {
        (true, true) => (task.run, task.agent) = (over.run.clone(), over.agent.clone()),
        (true, false) => task.candidates = None,
        (false, _) => {}
    }
    task.review = over.review.or(task.review);
    task.merge_strategy = over.merge_strategy.or(task.merge_strategy);
}
