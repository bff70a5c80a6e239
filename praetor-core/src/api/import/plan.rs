//! Decides what an import changes. It writes nothing.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use praetor_graph::{Graph, Key, Node, Problem, State};

use super::defaults::Defaults;
use super::known::{Found, Known, is_set_by_import, is_unstarted, may_become};
use super::{Import, ImportAction, ImportedItem};
use crate::base::{Error, Result, digest};
use crate::model::{Listed, Origin, Status, Task, TaskId};
use crate::sources::{CYCLE_HINT, Listing, MAX_TASKS, queue};
use crate::store::ItemRow;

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
    /// Tasks whose files go, dependents first, each with the digest that its file must have.
    pub(super) removals: Vec<(Key, String)>,
    /// The rows to store, by their items.
    pub(super) rows: BTreeMap<usize, ItemRow>,
    /// Origins whose items are now found elsewhere.
    pub(super) moved: Vec<Origin>,
}

pub(super) struct Rewrite {
    pub(super) item: usize,
    pub(super) key: Key,
    pub(super) task: Task,
    /// The digest that the file must still have.
    pub(super) expected: String,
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
    plan: Plan,
}

pub(super) fn make(
    known: &Known<'_>,
    import: &Import,
    defaults: &Defaults,
    listing: &Listing,
) -> Result<Plan> {
    let listed = &listing.tasks;
    let now = Timestamp::now();
    let now = Timestamp::from_microsecond(now.as_microsecond()).unwrap_or(now);
    let (taken, matched, plan) = (known.taken_names(), HashSet::new(), Plan::default());
    let mut planner = Planner { known, import, defaults, taken, matched, now, plan };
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
        let as_parent = planner.item(&listed[place], place, origin, &own)?;
        parents.insert(task.id.as_str(), as_parent);
    }
    planner.withdraw_lost(&origins);
    planner.require_sound_queue().map(|()| planner.plan)
}

fn origin_of(import: &Import, task: &Task) -> Origin {
    task.origin.clone().unwrap_or_else(|| Origin::new(&import.name, task.id.as_str(), ""))
}

/// The items' places, each after its dependencies. What a finished or withheld item waits for does
/// not matter, so a cycle through one is no fault.
fn in_order(import: &Import, listing: &Listing) -> Result<Vec<usize>> {
    let listed = &listing.tasks;
    let nodes = listed.iter().enumerate().map(|(place, Listed { task, status, .. })| {
        let parents = task.depends_on.iter().filter(|_| *status == Status::Pending);
        Node::new(task.id.as_str(), place).after(parents)
    });
    let graph = Graph::new(nodes).map_err(|invalid| {
        let name = |id: &String| {
            let item = listed.iter().find(|item| item.task.id.as_str() == id);
            item.map_or_else(|| id.clone(), |item| origin_of(import, &item.task).id)
        };
        match invalid.problems.first() {
            Some(Problem::Cycle { path, node, .. }) => {
                let path: Vec<_> = path.iter().map(name).collect();
                let cycle = format!("{} has a dependency cycle: {}", import.name, path.join(" → "));
                let error = Error::invalid(cycle).with_hint(CYCLE_HINT);
                match listing.places.get(&listed[*node].task.id) {
                    Some((file, offset)) => file.place(error, *offset),
                    None => error,
                }
            }
            _ => Error::invalid(format!("{}: {invalid}", import.name)),
        }
    })?;
    // Depth first, which keeps the source's own order wherever it can.
    let (mut order, mut states) = (Vec::new(), vec![State::Pending; listed.len()]);
    for first in graph.keys() {
        let mut open = vec![first];
        while let Some(&key) = open.last() {
            let place = *graph.payload(key);
            if states[place] == State::Pending {
                states[place] = State::Running;
                open.extend(graph.dependencies(key).collect::<Vec<_>>().into_iter().rev());
                continue;
            }
            open.pop();
            if std::mem::replace(&mut states[place], State::Done) == State::Running {
                order.push(place);
            }
        }
    }
    Ok(order)
}

impl Planner<'_> {
    fn item(
        &mut self,
        listed: &Listed,
        place: usize,
        origin: Origin,
        parents: &[&AsParent],
    ) -> Result<AsParent> {
        let mut found = self.known.find(&origin, listed.task.title())?;
        if matches!(found, Found::Task(key) if !self.matched.insert(key)) {
            found = Found::Nothing;
        }
        let (mut depends_on, mut inherited) = (Vec::new(), None);
        for parent in parents {
            match parent {
                AsParent::Satisfied => {}
                AsParent::Task(id) => depends_on.push(id.to_string()),
                AsParent::Obstacle(why) => inherited = inherited.or(Some(why.clone())),
            }
        }
        let is_deleted = found == Found::Deleted { was_done: false } && !self.import.restore;
        let own = match (listed.status, &listed.why_withheld) {
            (_, Some(why)) => Some(why.clone()),
            (Status::Pending, _) if is_deleted => {
                Some("you have deleted its task; `--restore` brings it back".into())
            }
            (Status::Pending | Status::Done, _) => None,
            (other, _) => Some(format!("it is {other}")),
        };
        let obstacle = own.as_ref().map(|why| format!("it waits for {}, and {why}", origin.id));
        let (obstacle, why_not) = (obstacle.or(inherited.clone()), own.or(inherited));
        let item = self.report(origin, listed.task.title());

        let Found::Task(key) = found else {
            if listed.status == Status::Done || found == (Found::Deleted { was_done: true }) {
                self.decide(item, ImportAction::Finished, None);
                return Ok(AsParent::Satisfied);
            }
            let Some(obstacle) = obstacle else {
                return Ok(AsParent::Task(self.add(item, &listed.task, place, depends_on)));
            };
            self.decide(item, ImportAction::LeftOut, why_not.as_deref());
            return Ok(AsParent::Obstacle(obstacle));
        };
        let entry = self.known.board.entry(key);
        let written = self.adopt(item, key);
        if listed.status == Status::Done {
            if self.set_status(item, key, Status::Done, Some(FINISHED.into()))
                || entry.record.status == Status::Cancelled
            {
                return Ok(AsParent::Satisfied);
            }
        } else if let Some(obstacle) = obstacle {
            if self.set_status(item, key, Status::Cancelled, why_not) {
                return Ok(AsParent::Obstacle(obstacle));
            }
        } else {
            self.set_status(item, key, Status::Pending, None);
            self.update(item, key, &listed.task, depends_on, written);
        }
        Ok(AsParent::Task(entry.task.id.clone()))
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

    /// Notes that the item has this task, whose file an import wrote with this digest.
    fn link(&mut self, item: usize, task: &Task, digest: String) {
        let reported = &mut self.plan.items[item];
        (reported.task, reported.depends_on) = (Some(task.id.clone()), task.depends_on.clone());
        let (origin, import) = (reported.origin.clone(), self.import.name.clone());
        let row =
            ItemRow { origin, import, task: task.id.to_string(), created: task.created, digest };
        if self.known.rows.get(&row.origin) != Some(&row) {
            self.plan.rows.insert(item, row);
        }
    }

    /// Links an item to a task of the queue, and returns the digest that an import gave its file.
    /// That is empty if the task came with a clone.
    fn adopt(&mut self, item: usize, key: Key) -> String {
        let (known, origin) = (self.known, &self.plan.items[item].origin);
        let task = &known.board.entry(key).task;
        let old = task.origin.as_ref().filter(|old| *old != origin && known.rows.contains_key(old));
        self.plan.moved.extend(old.cloned());
        let row = known.rows.get(origin).or_else(|| known.rows.get(old?));
        let written = row.map(|row| row.digest.clone()).unwrap_or_default();
        self.link(item, task, written.clone());
        written
    }

    fn add(&mut self, item: usize, wanted: &Task, place: usize, depends_on: Vec<String>) -> TaskId {
        let origin = self.plan.items[item].origin.clone();
        let mut id = wanted.id.clone();
        while !self.taken.insert(id.as_str().to_lowercase()) {
            let mark = format!("{origin:?} {id} {}", self.taken.len());
            id = TaskId::like(wanted.id.as_str(), &digest(mark.as_bytes()));
        }
        // Among equals, the queue starts the oldest first.
        let created = self.now.checked_add(SignedDuration::from_micros(place as i64)).ok();
        let task = self.defaults.task_for(wanted, id.clone(), created, depends_on).origin(origin);
        self.link(item, &task, digest(queue::render(&task).as_bytes()));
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
        written: String,
    ) {
        let entry = self.known.board.entry(key);
        let (id, created) = (entry.task.id.clone(), entry.task.created);
        let origin = self.plan.items[item].origin.clone();
        let task = self.defaults.task_for(wanted, id, created, after).origin(origin);
        let new = digest(queue::render(&task).as_bytes());
        if new == written {
            return;
        }
        let on_disk = entry.task.path().and_then(|path| queue::digest_of_file(path).ok());
        if on_disk.as_ref() == Some(&new) {
            self.link(item, &task, new);
        } else if !is_unstarted(entry) {
            let asks = |task: &Task| (task.body.clone(), task.acceptance.clone());
            if entry.record.status != Status::Done && asks(&task) != asks(&entry.task) {
                self.decide(item, ImportAction::Kept, Some(STARTED));
            }
        } else if on_disk.as_ref() == Some(&written) {
            self.link(item, &task, new);
            self.decide(item, ImportAction::Updated, None);
            self.plan.rewrites.push(Rewrite { item, key, task, expected: written });
        } else {
            self.decide(item, ImportAction::Kept, Some(EDITED));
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
    fn withdraw_lost(&mut self, listed: &HashSet<Origin>) {
        let (known, board) = (self.known, self.known.board);
        let rows = known.rows.values().filter(|row| row.import == self.import.name);
        let lost = rows.filter(|row| !listed.contains(&row.origin));
        let mut lost: Vec<_> = lost.filter_map(|row| Some((known.task_of(row)?, row))).collect();
        lost.retain(|(key, _)| !self.matched.contains(key));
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
            let on_disk = || entry.task.path().and_then(|path| queue::digest_of_file(path).ok());
            if self.set_status(item, key, Status::Cancelled, Some(GONE.into()))
                && entry.record.attempts == 0
                && on_disk().as_ref() == Some(&row.digest)
            {
                removable.push((key, row.digest.clone()));
            }
        }
        let rewritten: HashSet<_> = self.plan.rewrites.iter().map(|it| it.key).collect();
        let mut gone = HashSet::new();
        // Dependents are mostly younger. One that is not leaves its parent to the next import.
        for (key, digest) in removable.into_iter().rev() {
            if board.graph.dependents(key).all(|it| rewritten.contains(&it) || gone.contains(&it)) {
                gone.insert(key);
                self.plan.removals.push((key, digest));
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
