//! What a run would take and cost, going by the project's past tasks.
//!
//! Each task is likened to past ones. The run is then played through twice: with every task as fast
//! and cheap as the faster of those, and as slow and dear as the slower.

mod history;
mod schedule;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use praetor_graph::{Graph, Key, Node, State};
use praetor_turn::Usd;

use self::history::{History, PastTask};
use self::schedule::{Landing, Load};
use crate::base::{Error, Result};
use crate::board::Board;
use crate::config::{Settings, keys};
use crate::model::{MergeStrategy, Review, Spending, Target, Task};

/// How far back the log is read, and how many past tasks of one kind count.
const EVENTS: u32 = 100_000;
const LATEST_TASKS: usize = 200;

/// What a run would take and cost.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Estimate {
    /// Its length, from low to high. `None` if no task is like a past one.
    pub time: Option<[Duration; 2]>,
    /// What the tasks with a known cost would spend, from low to high. `None` if there are none.
    pub cost: Option<[Usd; 2]>,
    /// Whether no task calls an agent.
    pub is_free: bool,
    /// How many past tasks it rests on.
    pub past_tasks: usize,
    /// How many sessions it counts with.
    pub sessions: u64,
    /// How many tasks are like no past one, and so are not in `time`.
    pub without_time: usize,
    /// How many tasks call an agent at an unknown cost, and so are not in `cost`.
    pub without_cost: usize,
    /// How many tasks start only after a person has merged another. That wait is not in `time`.
    pub after_merge: usize,
    /// The run's budget, if it has one and `cost` reaches it.
    pub budget: Option<Usd>,
}

/// A task that would start, or one of its candidates.
pub(crate) struct Planned<'a> {
    pub(crate) key: Key,
    /// `run` for a command.
    pub(crate) agent: &'a str,
}

/// What tasks have in common, from the closest likeness to the loosest. Each also has one agent.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Likeness<'a> {
    Group(&'a str),
    Command(&'a str),
    Agent,
}

fn likenesses(task: Option<&Task>) -> impl Iterator<Item = Likeness<'_>> {
    let group = task.and_then(|task| Some(Likeness::Group(&task.each.as_ref()?.group)));
    let command = task.and_then(|task| task.run.as_deref()).map(Likeness::Command);
    group.into_iter().chain(command).chain([Likeness::Agent])
}

/// The low and the high figures for one task.
struct Forecast {
    session: [Duration; 2],
    verify: [Duration; 2],
    checks: [Duration; 2],
    dollars: Option<[f64; 2]>,
}

impl Forecast {
    /// For each of `count` tasks that are like the `past` ones, and may have this many attempts.
    fn new(past: &[&PastTask], count: usize, attempts: u64) -> Self {
        let replayed: Vec<_> = past.iter().map(|task| replay(task, attempts)).collect();
        let of_each =
            |time: fn(&PastTask) -> Duration| times(past.iter().map(|it| time(it)), count);
        Self {
            session: times(replayed.iter().map(|(time, _)| *time), count).unwrap_or_default(),
            verify: of_each(|task| task.verify).unwrap_or_default(),
            checks: of_each(|task| task.checks).unwrap_or_default(),
            dollars: range(replayed.iter().filter_map(|(_, dollars)| *dollars).collect(), count),
        }
    }
}

/// The time and the dollars that a past task would have taken, had it been `allowed` so many attempts.
/// One that failed would have used them all.
fn replay(task: &PastTask, allowed: u64) -> (Duration, Option<f64>) {
    let made = || task.attempts.iter().take(allowed.try_into().unwrap_or(usize::MAX));
    let factor = if task.has_failed { allowed as f64 / made().count().max(1) as f64 } else { 1.0 };
    let seconds: f64 = made().map(|attempt| attempt.time.as_secs_f64()).sum();
    let spent: Spending = made().map(|attempt| attempt.spent).sum();
    let cost = spent.cost.filter(|_| spent.unpriced_tokens == 0);
    (duration(seconds * factor), cost.map(|cost| cost.micros() as f64 / 1e6 * factor))
}

/// What each of `count` tasks takes on average, at the least and at the most: the mean of the lower
/// half of `past`, and of the upper. Fewer tasks than that half can all be extreme ones. The margin
/// around both is a half for one past task, and shrinks to a tenth for many.
fn range(mut past: Vec<f64>, count: usize) -> Option<[f64; 2]> {
    past.sort_by(f64::total_cmp);
    let part = past.len().div_ceil(2).min(count);
    let mean = |values: &[f64]| values.iter().sum::<f64>() / part as f64;
    let margin = 1.1 + 0.4 / past.len() as f64;
    (part > 0).then(|| [mean(&past[..part]) / margin, mean(&past[past.len() - part..]) * margin])
}

fn times(past: impl Iterator<Item = Duration>, count: usize) -> Option<[Duration; 2]> {
    range(past.map(|time| time.as_secs_f64()).collect(), count).map(|ends| ends.map(duration))
}

fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
}

/// A node for each of a task's candidates, and the task's own, which lands one of them.
fn side_by_side(task: &Task, loads: impl Iterator<Item = Load>) -> Vec<Node<Load>> {
    let (mut nodes, mut names, mut landing) = (Vec::new(), Vec::new(), None);
    for (load, number) in loads.zip(1..) {
        // No task's id has a space.
        let name = format!("{} {number}", task.id);
        nodes.push(Node::new(&name, Load { landing: None, ..load }).after(&task.depends_on));
        names.push(name);
        landing = landing.or(load.landing);
    }
    nodes.push(task.node(Load { session: Duration::ZERO, landing }).after(names));
    nodes
}

/// `planned` has each task after its dependencies, and once for each of its candidates.
pub(crate) fn estimate(
    board: &Board<'_>,
    settings: &Settings,
    target: &Target,
    planned: &[Planned<'_>],
) -> Result<Estimate> {
    let history = History::of(board.shared.store.latest_work(EVENTS)?);
    let mut alike = HashMap::<_, Vec<_>>::new();
    for past in history.tasks.iter().rev() {
        let key = board.graph.key(&past.id).filter(|_| past.source == board.source.name());
        for likeness in likenesses(key.map(|key| &*board.entry(key).task)) {
            let known = alike.entry((past.agent.as_str(), likeness)).or_default();
            known.extend((known.len() < LATEST_TASKS).then_some(past));
        }
    }
    let kinds = planned.iter().map(|Planned { key, agent }| {
        let mut kinds =
            likenesses(Some(&board.entry(*key).task)).map(|likeness| (*agent, likeness));
        kinds.find(|kind| alike.contains_key(kind))
    });
    let (kinds, mut counts): (Vec<_>, _) = (kinds.collect(), HashMap::<_, usize>::new());
    kinds.iter().flatten().for_each(|kind| *counts.entry(*kind).or_default() += 1);
    let used = counts.keys().filter_map(|kind| alike.get(kind)).flatten();
    let past_tasks = used.map(|past| std::ptr::from_ref(*past)).collect::<HashSet<_>>().len();
    let rounds = times(history.rounds.iter().rev().take(LATEST_TASKS).copied(), planned.len());

    let sessions = settings.count(&keys::MAX_PARALLEL);
    let mut estimate = Estimate { past_tasks, sessions, is_free: true, ..Estimate::default() };
    let (mut forecasts, mut loads, mut dollars) = (HashMap::new(), HashMap::new(), None);
    // The tasks whose dependents cannot start before a person has merged something.
    let mut need_person = HashSet::new();
    let (mut without_time, mut without_cost) = (HashSet::new(), HashSet::new());
    for (Planned { key, .. }, kind) in planned.iter().zip(kinds) {
        let task = &board.entry(*key).task;
        let own = settings.for_task(task);
        let attempts = own.count(&keys::RETRY).saturating_add(1);
        let forecast = kind.map(|kind| {
            let forecast = || Forecast::new(&alike[&kind], counts[&kind], attempts);
            &*forecasts.entry((kind, attempts)).or_insert_with(forecast)
        });
        without_time.extend(forecast.is_none().then_some(*key));
        if task.run.is_none() || own.review() != Review::Off {
            estimate.is_free = false;
            match forecast.and_then(|it| it.dollars) {
                Some([low, high]) => {
                    let [lows, highs] = dollars.unwrap_or([0.0; 2]);
                    dollars = Some([lows + low, highs + high]);
                }
                None => _ = without_cost.insert(*key),
            }
        }

        let strategy = own.merge_strategy();
        let is_applied = *target == Target::Checkout && strategy != MergeStrategy::Pr;
        let lands = !is_applied && strategy == MergeStrategy::Auto;
        let waits = board.graph.dependencies(*key).any(|parent| need_person.contains(&parent));
        estimate.after_merge += usize::from(waits && !loads.contains_key(key));
        if waits || !is_applied && !lands && (task.canary || !settings.is_on(&keys::STACK)) {
            need_person.insert(*key);
        }
        let load = |end: usize| {
            forecast.map_or_else(Load::default, |it| Load {
                session: it.session[end],
                landing: lands.then(|| Landing {
                    round: rounds.unwrap_or(it.checks)[end],
                    verify: task.verify.as_ref().map_or(Duration::ZERO, |_| it.verify[end]),
                }),
            })
        };
        loads.entry(*key).or_insert_with(Vec::new).push([load(0), load(1)]);
    }
    (estimate.without_time, estimate.without_cost) = (without_time.len(), without_cost.len());

    let length = |end: usize| {
        let nodes = board.graph.keys().flat_map(|key| {
            let task = &board.entry(key).task;
            match loads.get(&key).map(Vec::as_slice) {
                None => vec![task.node(Load::default()).state(State::Done)],
                Some([load]) => vec![task.node(load[end])],
                Some(several) => side_by_side(task, several.iter().map(|load| load[end])),
            }
        });
        let graph = Graph::new(nodes).map_err(|invalid| Error::invalid(invalid.to_string()))?;
        let batch = settings.count(&keys::MERGE_BATCH);
        Result::<_>::Ok(schedule::length(graph, sessions as usize, batch as usize))
    };
    if past_tasks > 0 {
        // A longer task can shorten a run, by changing the order of the others.
        let (fast, slow) = (length(0)?, length(1)?);
        estimate.time = Some([fast.min(slow), fast.max(slow)]);
    }
    let budget = settings.number(&keys::RUN_DOLLARS);
    let is_reached = budget > 0.0 && dollars.is_some_and(|[_, high]: [f64; 2]| high >= budget);
    estimate.budget = is_reached.then(|| Usd::from_dollars(budget));
    estimate.cost = dollars.map(|ends| ends.map(Usd::from_dollars));
    Ok(estimate)
}
