//! Decides what an import changes. It writes nothing.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use praetor_graph::{Graph, Key};

use super::defaults::Defaults;
use super::known::{Found, Known, is_set_by_import, is_unstarted, may_become};
use super::matching::Pair;
use super::order::{in_order, origin_of};
use super::{Import, ImportAction, ImportedItem};
use crate::base::{Error, Result, digest};
use crate::model::{Listed, Origin, Status, Task, TaskId};
use crate::sources::queue::{self, Digests};
use crate::sources::{Listing, MAX_TASKS};
use crate::store::{ItemRow, Traits};

const FINISHED: &str = "it is finished";
const GONE: &str = "it is no longer listed";
pub(super) const STARTED: &str = "its task has started";
pub(super) const EDITED: &str = "you have edited its task";

/// Each `item` is a place in [`Plan::items`].
#[derive(Default)]
pub(super) struct Plan {
    pub(super) items: Vec<ImportedItem>,
    /// New tasks, each after its dependencies.
    pub(super) added: Vec<Task>,
    pub(super) rewrites: Vec<Rewrite>,
    pub(super) statuses: Vec<NewStatus>,
    /// Tasks whose files go, dependents first.
    pub(super) removals: Vec<Key>,
    /// The rows to store, by their items.
    pub(super) rows: BTreeMap<usize, ItemRow>,
    /// Origins whose items are now found elsewhere.
    pub(super) moved: Vec<Origin>,
}

pub(super) struct Rewrite {
    pub(super) item: usize,
    pub(super) key: Key,
    pub(super) task: Task,
}

pub(super) struct NewStatus {
    pub(super) item: usize,
    pub(super) key: Key,
    pub(super) status: Status,
    pub(super) why: Option<String>,
}

/// What an item means for those that depend on it.
#[derive(Clone)]
enum AsParent {
    Satisfied,
    Task(TaskId),
    /// They do not run, for this reason.
    Obstacle(String),
}

struct Planner<'p> {
    known: &'p Known<'p>,
    import: &'p Import,
    defaults: &'p Defaults,
    taken: HashSet<String>,
    /// The queue's tasks that stand for an item of the listing.
    matched: HashSet<Key>,
    now: Timestamp,
    /// The title and the traits to store for the item at hand.
    to_store: (String, Traits),
    plan: Plan,
}

pub(super) fn make(
    known: &Known<'_>,
    import: &Import,
    defaults: &Defaults,
    listing: &Listing,
    pairs: &[Option<Pair<'_>>],
) -> Result<Plan> {
    let listed = &listing.tasks;
    let now = Timestamp::now();
    let now = Timestamp::from_microsecond(now.as_microsecond()).unwrap_or(now);
    let (taken, matched, plan) = (known.taken_names(), HashSet::new(), Plan::default());
    let to_store = Default::default();
    let mut planner = Planner { known, import, defaults, taken, matched, now, to_store, plan };
    let (mut parents, mut origins) = (HashMap::new(), HashSet::new());
    for place in in_order(import, listing)? {
        let task = &listed[place].task;
        let origin = origin_of(import, task);
        if !origins.insert(origin.clone()) {
            return Err(Error::invalid(format!("{} has `{}` twice", import.name, origin.id))
                .with_hint("give one of them another id"));
        }
        let own: Vec<_> =
            task.depends_on.iter().filter_map(|id| parents.get(id.as_str())).collect();
        let as_parent = planner.item(&listed[place], place, origin, pairs[place], &own);
        parents.insert(task.id.as_str(), as_parent);
    }
    planner.withdraw_lost();
    planner.require_sound_queue().map(|()| planner.plan)
}

/// The title and the traits by which later imports, and write-back, are to know an item.
fn to_store(listed: &Listed, pair: Option<Pair<'_>>) -> (String, Traits) {
    let row = pair.and_then(|pair| pair.earlier.row.as_ref());
    let (title, fingerprints) = match row.filter(|_| pair.is_some_and(|pair| pair.is_guess)) {
        Some(row) => (row.title.clone(), row.traits.fingerprints.clone()),
        None => (listed.task.title().to_owned(), listed.fingerprints.clone()),
    };
    let copied_to = row.and_then(|row| row.traits.copied_to.clone());
    let is_deleted = pair.is_some_and(|it| it.earlier.found == Found::Deleted { was_done: false });
    (title, Traits { fingerprints, copied_to, is_deleted })
}

impl Planner<'_> {
    fn item(
        &mut self,
        listed: &Listed,
        place: usize,
        origin: Origin,
        pair: Option<Pair<'_>>,
        parents: &[&AsParent],
    ) -> AsParent {
        let found = pair.map_or(&Found::Nothing, |pair| &pair.earlier.found);
        let row = pair.and_then(|pair| pair.earlier.row.as_ref());
        self.to_store = to_store(listed, pair);
        let (mut depends_on, mut inherited) = (Vec::new(), None);
        for parent in parents {
            match parent {
                AsParent::Satisfied => {}
                AsParent::Task(id) => depends_on.push(id.to_string()),
                AsParent::Obstacle(why) => inherited = inherited.or(Some(why.clone())),
            }
        }
        let is_deleted = *found == Found::Deleted { was_done: false } && !self.import.restore;
        let own = match (listed.status, &listed.why_withheld) {
            (_, Some(why)) => Some(why.clone()),
            (Status::Pending, _) if is_deleted => {
                Some("its task's file was removed; `--restore` brings it back".into())
            }
            (Status::Pending, _) => match found {
                Found::OnBranch { name, has_started: true } if !self.import.restore => {
                    Some(format!("its task is on the branch {name}"))
                }
                _ => None,
            },
            (Status::Done, _) => None,
            (other, _) => Some(format!("it is {other}")),
        };
        let obstacle = own.as_ref().map(|why| format!("it waits for {}, and {why}", origin.id));
        let (obstacle, why_not) = (obstacle.or(inherited.clone()), own.or(inherited));
        let item = self.report(origin, listed.task.title());

        let Found::Task(key) = *found else {
            // A deleted task is remembered under its item's present origin.
            if let (Found::Deleted { .. } | Found::OnBranch { .. }, Some(row)) = (found, row) {
                self.remember(item, row.clone(), Some(row));
            }
            if listed.status == Status::Done || *found == (Found::Deleted { was_done: true }) {
                self.decide(item, ImportAction::Finished, None);
                return AsParent::Satisfied;
            }
            let Some(obstacle) = obstacle else {
                let is_copy = matches!(found, Found::OnBranch { has_started: false, .. });
                let same = row.filter(|_| is_copy);
                return AsParent::Task(self.add(item, &listed.task, place, depends_on, same));
            };
            self.decide(item, ImportAction::LeftOut, why_not.as_deref());
            return AsParent::Obstacle(obstacle);
        };
        self.matched.insert(key);
        let entry = self.known.board.entry(key);
        // What this import leaves out, such as a blocker with another label, may be another's to run.
        let is_anothers = |row: &ItemRow| {
            row.import != self.import.name && row.origin == self.plan.items[item].origin
        };
        if listed.why_withheld.is_some() && row.is_some_and(is_anothers) {
            let why = format!("its task came from {}", row.map_or("", |row| &row.import));
            self.decide(item, ImportAction::Kept, Some(&why));
            return AsParent::Task(entry.task.id.clone());
        }
        self.link(item, &entry.task, row.map(|row| row.digest.clone()).unwrap_or_default(), row);
        if listed.status == Status::Done {
            if self.set_status(item, key, Status::Done, Some(FINISHED.into()))
                || entry.record.status == Status::Cancelled
            {
                return AsParent::Satisfied;
            }
        } else if let Some(obstacle) = obstacle {
            if self.set_status(item, key, Status::Cancelled, why_not) {
                return AsParent::Obstacle(obstacle);
            }
        } else {
            self.set_status(item, key, Status::Pending, None);
            self.update(item, key, &listed.task, depends_on, row);
        }
        AsParent::Task(entry.task.id.clone())
    }

    /// Starts the report on an item, and returns its place.
    fn report(&mut self, origin: Origin, title: &str) -> usize {
        let (task, depends_on, why) = Default::default();
        let (title, action) = (title.into(), ImportAction::Unchanged);
        self.plan.items.push(ImportedItem { origin, title, task, depends_on, action, why });
        self.plan.items.len() - 1
    }

    fn decide(&mut self, item: usize, action: ImportAction, why: Option<&str>) {
        let item = &mut self.plan.items[item];
        (item.action, item.why) = (action, why.map(Into::into));
    }

    /// Notes that the item has this task, which an import wrote with this digest. `old` is its row so far.
    fn link(&mut self, item: usize, task: &Task, digest: String, old: Option<&ItemRow>) {
        let reported = &mut self.plan.items[item];
        (reported.task, reported.depends_on) = (Some(task.id.clone()), task.depends_on.clone());
        let (origin, import, title) = (reported.origin.clone(), String::new(), String::new());
        let (task, created) = (task.id.to_string(), task.created);
        let traits = Traits::default();
        self.remember(item, ItemRow { origin, import, task, created, digest, title, traits }, old);
    }

    /// Has a row stored with the item's present origin and title, in place of the `old` one.
    fn remember(&mut self, item: usize, row: ItemRow, old: Option<&ItemRow>) {
        let (origin, (title, traits)) =
            (self.plan.items[item].origin.clone(), self.to_store.clone());
        let row = ItemRow { origin, title, traits, import: self.import.name.clone(), ..row };
        self.plan.moved.extend(old.map(|old| old.origin.clone()).filter(|old| *old != row.origin));
        if old != Some(&row) {
            self.plan.rows.insert(item, row);
        }
    }

    /// With `same`, it is the task of that row once more, so that both branches have one task.
    fn add(
        &mut self,
        item: usize,
        wanted: &Task,
        place: usize,
        depends_on: Vec<String>,
        same: Option<&ItemRow>,
    ) -> TaskId {
        let origin = self.plan.items[item].origin.clone();
        let mut id =
            same.and_then(|row| row.task.parse().ok()).unwrap_or_else(|| wanted.id.clone());
        while !self.taken.insert(id.as_str().to_lowercase()) {
            let mark = format!("{origin:?} {id} {}", self.taken.len());
            id = TaskId::like(wanted.id.as_str(), &digest(mark.as_bytes()));
        }
        // Among equals, the queue starts the oldest first.
        let created = self.now.checked_add(SignedDuration::from_micros(place as i64)).ok();
        let created = same.map_or(created, |row| row.created);
        let traits = &mut self.to_store.1;
        (traits.copied_to, traits.is_deleted) = (same.map(|_| self.known.branch.clone()), false);
        let task = self.defaults.task_for(wanted, id.clone(), created, depends_on).origin(origin);
        self.link(item, &task, queue::digest_of(&task), None);
        self.decide(item, ImportAction::Added, None);
        self.plan.added.push(task);
        id
    }

    fn update(
        &mut self,
        item: usize,
        key: Key,
        wanted: &Task,
        after: Vec<String>,
        row: Option<&ItemRow>,
    ) {
        let entry = self.known.board.entry(key);
        let (id, created) = (entry.task.id.clone(), entry.task.created);
        let origin = self.plan.items[item].origin.clone();
        let mut task = self.defaults.task_for(wanted, id, created, after).origin(origin);
        let (id, plain) = (&entry.task.id, queue::digest_of(&task));
        let is_done = entry.record.status == Status::Done && !is_set_by_import(&entry.record);
        let again = || format!("its task is done; `praetor reset {id}` and an import run it again");
        if is_done && self.known.shown_done.contains(id.as_str()) {
            return self.decide(item, ImportAction::Kept, Some(&again()));
        }
        if row.is_some_and(|row| row.digest == plain) {
            return;
        }
        let asks = |task: &Task| (task.body.clone(), task.acceptance.clone());
        let is_reworded = asks(&task) != asks(&entry.task);
        if !is_unstarted(entry) {
            let why = if is_done { again() } else { STARTED.into() };
            if is_reworded {
                self.decide(item, ImportAction::Kept, Some(&why));
            }
            return;
        }
        self.defaults.carry_over(&entry.task, &mut task);
        let new = queue::digest_of(&task);
        match entry.task.path().and_then(Digests::of_file) {
            Some(file) if file.present == file.written => {
                self.link(item, &task, new.clone(), row);
                if new != file.written {
                    self.decide(item, ImportAction::Updated, None);
                    self.plan.rewrites.push(Rewrite { item, key, task });
                }
            }
            // Only the person has changed anything.
            Some(file) if file.written == plain || file.written == new => {}
            _ => self.decide(item, ImportAction::Kept, Some(EDITED)),
        }
    }

    /// Has the task follow its tracker, if it may. Returns whether it does.
    fn set_status(&mut self, item: usize, key: Key, status: Status, why: Option<String>) -> bool {
        let entry = self.known.board.entry(key);
        let is_so = entry.record.status == status;
        if !may_become(entry, status) {
            if status != Status::Pending
                && !matches!(entry.record.status, Status::Done | Status::Cancelled)
            {
                let why = format!("{}, but {STARTED}", why.unwrap_or_default());
                self.decide(item, ImportAction::Kept, Some(&why));
            }
            return false;
        }
        match status {
            Status::Cancelled if is_so => self.decide(item, ImportAction::LeftOut, why.as_deref()),
            Status::Cancelled => self.decide(item, ImportAction::Withdrawn, why.as_deref()),
            _ if is_so => self.decide(item, ImportAction::Finished, None),
            _ => self.decide(
                item,
                ImportAction::Updated,
                why.as_deref().or(Some("it is free again")),
            ),
        }
        if !is_so || entry.record.reason != super::apply::reason(why.as_deref()) {
            self.plan.statuses.push(NewStatus { item, key, status, why });
        }
        true
    }

    /// Stops the tasks whose items the source no longer lists, and removes those that nothing needs.
    fn withdraw_lost(&mut self) {
        let (known, board) = (self.known, self.known.board);
        let lost =
            known.earlier.iter().filter_map(|earlier| match (&earlier.found, &earlier.row) {
                (Found::Task(key), Some(row)) if row.import == self.import.name => {
                    Some((*key, row))
                }
                _ => None,
            });
        let mut lost: Vec<_> = lost.filter(|(key, _)| !self.matched.contains(key)).collect();
        lost.sort_by_key(|(_, row)| row.created);
        let mut removable = Vec::new();
        for (key, row) in lost {
            let entry = board.entry(key);
            let has_ended = matches!(entry.record.status, Status::Done | Status::Cancelled);
            if entry.record.status == Status::Done || has_ended && !is_set_by_import(&entry.record)
            {
                continue;
            }
            let item = self.report(row.origin.clone(), entry.task.title());
            self.plan.items[item].task = Some(entry.task.id.clone());
            if self.set_status(item, key, Status::Cancelled, Some(GONE.into()))
                && entry.record.attempts == 0
                && entry.task.path().is_some_and(queue::is_unedited)
            {
                removable.push(key);
            }
        }
        let rewritten: HashSet<_> = self.plan.rewrites.iter().map(|it| it.key).collect();
        let mut gone = HashSet::new();
        // Dependents are mostly younger. One that is not leaves its parent to the next import.
        for key in removable.into_iter().rev() {
            if board.graph.dependents(key).all(|it| rewritten.contains(&it) || gone.contains(&it)) {
                gone.insert(key);
                self.plan.removals.push(key);
            }
        }
    }

    /// Tasks that are kept as they were may not fit the new dependencies.
    fn require_sound_queue(&self) -> Result<()> {
        let (board, plan) = (self.known.board, &self.plan);
        if board.graph.keys().count() + plan.added.len() > MAX_TASKS {
            return Err(Error::invalid(format!(
                "the queue would be over the limit of {MAX_TASKS} tasks"
            ))
            .with_hint("import a part, or move finished tasks elsewhere"));
        }
        if plan.rewrites.is_empty() {
            return Ok(());
        }
        let rewritten: HashMap<_, _> = plan.rewrites.iter().map(|it| (it.key, &it.task)).collect();
        let old = board
            .graph
            .keys()
            .map(|key| rewritten.get(&key).map_or(&*board.entry(key).task, |it| it));
        Graph::new(old.chain(&plan.added).map(|task| task.node(()))).map(drop).map_err(|invalid| {
            Error::invalid(format!("{} does not fit the queue: {invalid}", self.import.name))
                .with_hint(
                    "remove one of these dependencies from the tracker, or from its task's file",
                )
        })
    }
}
