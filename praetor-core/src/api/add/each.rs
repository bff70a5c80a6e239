//! The command that adds a task for each of many items, once.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};

use super::items;
use crate::api::Runtime;
use crate::base::{Error, Result, text};
use crate::model::{Listed, Status, Task};
use crate::sources::each::{Ids, Item, Template};
use crate::sources::{MAX_TASKS, queue};

/// Every other task names each canary in its file.
const MAX_CANARIES: usize = 100;

/// The items of [`Runtime::add_each`], and how they become tasks.
#[derive(Clone, Debug, Default)]
pub struct Each {
    /// Each file of the project that matches one of these is an item. They count from the working folder.
    pub globs: Vec<String>,
    /// Each line that is not blank is an item.
    pub lines: Option<String>,
    /// The prefix of the ids, or their pattern with `{item}`.
    pub id: Option<String>,
    /// How many items a task has; 0 counts as 1.
    pub chunk: usize,
    /// How many tasks land before the others start.
    pub canaries: usize,
    /// Whether nothing is written.
    pub dry_run: bool,
}

/// What [`Runtime::add_each`] wrote, or would write.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AddedEach {
    /// The new tasks, in the order of their items.
    pub tasks: Vec<Task>,
    /// How many items those have.
    pub items: usize,
    /// How many other items had such a task already.
    pub known_items: usize,
    /// The ids of the canaries that new tasks wait for.
    pub canaries: Vec<String>,
    /// What the user may not have meant.
    pub warnings: Vec<Error>,
}

impl Runtime {
    /// Writes a task like `model` for each item that has none yet, with the item in place of
    /// `{item}`. After an error nothing is written, and after a kill the same call adds the rest.
    #[doc(hidden)]
    pub fn add_each(&self, mut model: Task, each: &Each) -> Result<AddedEach> {
        if each.canaries > MAX_CANARIES {
            return Err(Error::usage(format!(
                "--canary is over the limit of {MAX_CANARIES} tasks"
            )));
        }
        let group = Template::new(&model, each.id.as_deref(), each.chunk > 1)?.group;
        let mut warnings = Vec::new();
        let mut items = match &each.lines {
            Some(lines) => items::of_lines(self.project(), lines, &mut warnings)?,
            None => items::of_globs(self.project(), &each.globs, &mut warnings)?,
        };

        let _lock = (!each.dry_run).then(|| self.lock_for_adding()).transpose()?;
        let known = self.known_tasks()?;
        let (earlier, others): (Vec<_>, Vec<_>) =
            known.iter().partition(|it| it.task.each.as_ref().is_some_and(|it| it.group == group));
        Error::gather(self.resolve_names(&mut model, others.iter().map(|it| &*it.task))?)?;
        let template = Template::new(&model, each.id.as_deref(), each.chunk > 1)?;
        if !template.names_item() {
            warnings.push(
                Error::usage("{item} appears nowhere, so each task's title ends with its item")
                    .with_hint("write {item} in --title or --body to place it yourself"),
            );
        }
        warnings.extend(other_flags(&template, &earlier, &items));
        let shares = earlier.iter().filter_map(|it| it.task.each.as_ref());
        let (covered, given): (HashSet<_>, _) =
            (shares.flat_map(|share| &share.items).collect(), items.len());
        items.retain(|item| !covered.contains(&item.text));
        let chunks = items.chunks(each.chunk.max(1));
        if known.len() + chunks.len() > MAX_TASKS {
            let message = format!("the queue would be over the limit of {MAX_TASKS} tasks");
            return Err(Error::invalid(message).with_hint("--chunk N gives each task N items"));
        }

        let known_tasks = known.iter().map(|listed| &*listed.task);
        let mut ids = Ids::new(each.id.as_deref(), model.title(), &group, known_tasks)?;
        let canaries = earlier.iter().filter(|it| it.task.canary && it.status != Status::Cancelled);
        let mut canaries: Vec<_> =
            canaries.take(each.canaries).map(|it| it.task.id.to_string()).collect();
        let (mut tasks, now) = (Vec::new(), Timestamp::now());
        for (place, chunk) in (0..).zip(chunks) {
            let mut task = template.task(ids.next(chunk)?, chunk)?;
            // Their age is what keeps tasks in order.
            task.created = now.checked_add(SignedDuration::from_micros(place)).ok();
            task.canary = canaries.len() < each.canaries;
            match task.canary {
                true => canaries.push(task.id.to_string()),
                false => task.depends_on.extend(canaries.iter().cloned()),
            }
            tasks.push(task);
        }
        if tasks.last().is_none_or(|task| task.canary) {
            canaries.clear();
        }
        if !each.dry_run && !tasks.is_empty() {
            queue::add_all(self.project(), &tasks)?;
        }
        let (items, known_items) = (items.len(), given - items.len());
        Ok(AddedEach { tasks, items, known_items, canaries, warnings })
    }
}

/// A warning if items keep tasks that were added with other flags than the present ones.
fn other_flags(template: &Template<'_>, earlier: &[&Listed], items: &[Item]) -> Option<Error> {
    let items: HashMap<_, _> = items.iter().map(|item| (&item.text, item)).collect();
    let (old, new) = earlier.iter().find_map(|Listed { task, .. }| {
        let own = task.each.as_ref()?.items.iter().map(|text| items.get(text).copied().cloned());
        Some((task, template.task(task.id.clone(), &own.collect::<Option<Vec<_>>>()?).ok()?))
    })?;
    let flags = [
        ("--verify", old.verify == new.verify),
        ("--prove", old.prove == new.prove),
        ("--depends-on", new.depends_on.iter().all(|id| old.depends_on.contains(id))),
        ("--agent", old.agent == new.agent),
        ("--pool", old.pool == new.pool),
        ("--priority", old.priority == new.priority),
        ("--retry", old.retry == new.retry),
        ("--candidates", old.candidates == new.candidates),
        ("--pick", old.pick == new.pick),
        ("--review", old.review == new.review),
        ("--merge-strategy", old.merge_strategy == new.merge_strategy),
        ("--may-change", old.may_change == new.may_change),
        ("--label", old.labels == new.labels),
        ("--no-parallel-ok", old.parallel_ok == new.parallel_ok),
    ];
    let differing = text::enumerate(flags.iter().filter(|(_, same)| !same).map(|(flag, _)| flag));
    (!differing.is_empty()).then(|| {
        Error::usage(format!("earlier tasks, such as `{}`, keep their own {differing}", old.id))
            .with_hint(
                "to replace them, remove their files from .praetor/tasks/ and add them again",
            )
    })
}
