//! Copies a source's tasks into the queue, keeps them up to date, and tells the source of their ends.
//!
//! Each import compares the whole listing with the whole queue, so the next one finishes what a
//! crash has left.

mod apply;
mod branches;
mod defaults;
mod feed;
mod known;
mod landed;
mod matching;
mod order;
mod plan;
mod write_back;

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use self::branches::Followed;
use self::defaults::Defaults;
use self::known::Known;
pub(super) use self::write_back::{with_write_back, write_back};
use super::run::dispatch;
use crate::api::Runtime;
use crate::base::{Error, Result};
use crate::board::Board;
use crate::delivery::Context;
use crate::model::{Origin, Priority, Task, TaskId};
use crate::reports::Summary;
use crate::scheduler::Scope;
use crate::sources::{Source, TaskSource};
use crate::store::{ImportRow, LockName};

/// A source to copy into the queue, for [`Runtime::import`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Import {
    name: String,
    source: Arc<dyn TaskSource>,
    defaults: Option<Task>,
    priority: Option<Priority>,
    parallel_ok: Option<bool>,
    write_back: Option<bool>,
    writes_back_at_first: bool,
    restore: bool,
    dry_run: bool,
}

impl Import {
    /// `name` stands for the source in messages and in the store. Use the same one each time.
    pub fn new(name: impl Into<String>, source: impl TaskSource + 'static) -> Self {
        let (name, source) = (name.into(), Arc::new(source));
        let (defaults, write_back, writes_back_at_first, restore, dry_run) = Default::default();
        let (priority, parallel_ok) = (None, None);
        Self {
            name,
            source,
            defaults,
            priority,
            parallel_ok,
            write_back,
            writes_back_at_first,
            restore,
            dry_run,
        }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Gives every task the command, check, agent, model, retries, review, merge strategy,
    /// dependencies, labels and `may_change` that this one has. Each holds for later
    /// imports of the same name too, until it is given anew. An empty command or check removes it.
    pub fn defaults(self, like: Task) -> Self {
        Self { defaults: Some(like), ..self }
    }

    /// Gives every task this priority in place of its item's. It lasts as [`Import::defaults`] do.
    pub fn priority(self, priority: Priority) -> Self {
        Self { priority: Some(priority), ..self }
    }

    /// With `false`, every task runs while no other does. It lasts as [`Import::defaults`] do.
    pub fn parallel_ok(self, parallel_ok: bool) -> Self {
        Self { parallel_ok: Some(parallel_ok), ..self }
    }

    /// The same import, with nothing chosen anew.
    fn again(&self) -> Self {
        let (defaults, priority, parallel_ok, write_back, restore) = Default::default();
        Self { defaults, priority, parallel_ok, write_back, restore, ..self.clone() }
    }

    /// Whether commands [tell the source](TaskSource::write_status) of its tasks' statuses. The
    /// choice lasts until it is made anew. A later process needs
    /// [`RuntimeBuilder::task_sources`](crate::RuntimeBuilder::task_sources) for it.
    pub fn write_back(self, write_back: bool) -> Self {
        Self { write_back: Some(write_back), ..self }
    }

    /// Writes back unless [`Import::write_back`] has ever said otherwise.
    pub fn write_back_by_default(self) -> Self {
        Self { writes_back_at_first: true, ..self }
    }

    /// Also brings back unfinished tasks whose files a person has deleted.
    pub fn restore(self, restore: bool) -> Self {
        Self { restore, ..self }
    }

    /// Says what the import would do, and changes nothing.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }
}

/// What an import did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Imported {
    /// Every item, each after those that it waits for. Last come those that the source has lost.
    pub items: Vec<ImportedItem>,
    /// What a person should know.
    pub warnings: Vec<Error>,
}

/// What an import did with one item.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ImportedItem {
    /// The item.
    pub origin: Origin,
    /// Its title.
    pub title: String,
    /// The id of its task, if it has or had one.
    pub task: Option<TaskId>,
    /// The ids of the tasks that its task waits for.
    pub depends_on: Vec<String>,
    /// What was done.
    pub action: ImportAction,
    /// Why, as a clause such as "it is in progress".
    pub why: Option<String>,
}

/// What an import can do with an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ImportAction {
    /// It got a task.
    Added,
    /// Its task was rewritten, made pending again, or marked done.
    Updated,
    /// Its task needed no change.
    Unchanged,
    /// It has changed, but its task has started or a person has edited that.
    Kept,
    /// Its task was cancelled or removed, until the item is free again.
    Withdrawn,
    /// It is unfinished, and does not run.
    LeftOut,
    /// It is finished, and needs no task.
    Finished,
}

impl Runtime {
    /// Gives each item that is free to run a task in the queue, and updates those that have not
    /// started. It never doubles a task or overwrites a person's edit. If the source, the queue or
    /// the graph that they would make has a fault, it writes nothing.
    pub async fn import(&self, import: Import) -> Result<Imported> {
        self.command(self.settings(), move |cx| {
            let imported = run(&cx, &import, None)?;
            if !import.dry_run {
                write_back(&cx, &Source::queue());
            }
            Ok(imported)
        })
        .await
    }

    /// Like [`Runtime::serve`], and imports each source at the start and whenever its
    /// [stamp](TaskSource::stamp) changes. An import that fails is a notice, and is tried again.
    /// Files that git tracks are imported only while the branch is checked out that was at the start.
    pub async fn serve_importing(&self, rescan: Duration, imports: Vec<Import>) -> Result<Summary> {
        self.serve_only(rescan, imports, None).await
    }

    /// Like [`Runtime::serve_importing`], for the tasks that [`Runtime::run_only`] would take. An
    /// import may have yet to bring a label, so with imports the filter's labels are not checked.
    #[doc(hidden)]
    pub async fn serve_only(
        &self,
        rescan: Duration,
        imports: Vec<Import>,
        mut only: Option<crate::model::TaskFilter>,
    ) -> Result<Summary> {
        self.require_script_support()?;
        self.command(self.settings(), move |cx| {
            let queue = Source::queue();
            if let Some(filter) = only.as_mut().filter(|_| imports.is_empty()) {
                *filter = Board::load_sound(&cx.shared, &queue)?.0.resolve(filter)?;
            }
            let only = only.map(crate::scheduler::Chosen::new);
            let serve = || dispatch(&cx, &queue, Scope::Loop { rescan, only }, None);
            feed::during(&cx, &imports, rescan, serve)
        })
        .await
    }
}

fn run(cx: &Context, import: &Import, followed: Option<&Followed>) -> Result<Imported> {
    let (queue, store) = (Source::queue(), cx.store());
    // Before the listing, so that an item that is marked meanwhile is not taken for one opened again.
    let shown_done = store.shown_done()?;
    let require_branch = || followed.map_or(Ok(()), |it| it.require(cx, &*import.source));
    let listing = require_branch().and_then(|()| import.source.list(cx.project()))?;
    require_branch()?;
    Error::gather(listing.faults.clone())?;
    let lock = || cx.project().create_state().and_then(|()| store.lock(LockName::Import));
    let _lock = (!import.dry_run).then(lock).transpose()?;

    let mut board = Board::load(&cx.shared, &queue)?;
    let known = Known::read(cx, &board, shown_done)?;
    let origins: Vec<_> =
        listing.tasks.iter().map(|it| order::origin_of(import, &it.task)).collect();
    let pairs = matching::pair(&known, &listing, &origins);
    // A part of a tracker, or one that has moved, begins with the choices that its items had.
    let rows = pairs.iter().zip(&listing.tasks).filter(|(_, listed)| listed.why_withheld.is_none());
    let other =
        rows.filter_map(|(pair, _)| (*pair)?.earlier.row.as_ref()).map(|row| &row.import).next();
    let imports = store.imports()?;
    let named = |name: &String| imports.iter().find(|row| row.name == *name).cloned();
    let earlier = named(&import.name).or_else(|| named(other?));
    let defaults = Defaults::new(&board, earlier.as_ref(), import)?;
    let write_back = import.write_back.or(earlier.as_ref().map(|row| row.write_back));
    let row = ImportRow {
        name: import.name.clone(),
        defaults: defaults.to_text(),
        priority: defaults.priority,
        write_back: write_back.unwrap_or(import.writes_back_at_first),
    };
    let mut plan = plan::make(&known, import, &defaults, &listing, &pairs)?;
    let mut warnings = listing.warnings;
    if plan.added.iter().any(|task| task.verify.is_none()) && cx.settings.gates().is_empty() {
        let unchecked = Error::invalid("the new tasks have no check, and the project has no gate");
        warnings.push(unchecked.with_hint("import again with `--verify COMMAND`, or set `gates`"));
    }
    if !import.dry_run {
        cx.seams.trackers.remember(&import.name, &import.source);
        // The choices first, so that a bare import finishes one that was killed.
        if earlier.as_ref() != Some(&row) {
            store.save_import(&row, &[], &[])?;
        }
        apply::apply(&mut board, &mut plan)?;
        if !plan.rows.is_empty() {
            store.save_import(&row, &plan.rows.into_values().collect::<Vec<_>>(), &plan.moved)?;
        }
    }
    Ok(Imported { items: plan.items, warnings })
}
