//! The order that a spec-kit list implies: by phase, by position, and by the files that tasks share.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use super::references;
use crate::trackers::item::Item;
use crate::trackers::reading::Reading;

/// Tasks that run side by side: one task, or neighbours that are all marked `[P]`.
pub(super) type Step = Vec<usize>;

#[derive(Clone)]
pub(super) struct Phase {
    pub(super) heading: Option<usize>,
    /// The user story that it is for. Neighbouring stories run side by side.
    pub(super) story: Option<u64>,
    pub(super) steps: Vec<Step>,
}

/// Adds the implied edges among the unfinished items from `first` on. They pass over finished items,
/// and give way to stated edges that run against them.
pub(super) fn link_implied(
    reading: &mut Reading,
    first: usize,
    phases: &[Phase],
    story_needs: &HashMap<u64, Vec<u64>>,
) {
    let mut phases = phases.to_vec();
    for step in phases.iter_mut().flat_map(|phase| &mut phase.steps) {
        step.retain(|task| !reading.items[*task].is_finished());
    }
    let stated: Vec<_> = reading.items[first..].iter().map(|item| item.after.clone()).collect();
    let stated_order = sorted(&reading.items, first);
    link(reading, &phases, story_needs);
    // A cycle of stated edges is for the importer to report.
    let (Some(order), None) = (stated_order, sorted(&reading.items, first)) else { return };
    for (item, after) in reading.items[first..].iter_mut().zip(stated) {
        item.after = after;
    }
    postpone(reading, &mut phases, &order);
    link(reading, &phases, story_needs);
}

fn link(reading: &mut Reading, phases: &[Phase], story_needs: &HashMap<u64, Vec<u64>>) {
    // The tasks with which everything before the current stage ends.
    let mut before = Vec::new();
    for stage in phases.chunk_by(|a, b| a.story.is_some() && b.story.is_some()) {
        // The tasks with which each story ends so far.
        let mut ends: HashMap<Option<u64>, Vec<usize>> = HashMap::new();
        // The last task to name each file, with its story and its step.
        let mut users = HashMap::new();
        let steps =
            stage.iter().flat_map(|phase| phase.steps.iter().map(|step| (phase.story, step)));
        for (position, (story, step)) in steps.filter(|(_, step)| !step.is_empty()).enumerate() {
            let awaited = ends.remove(&story).unwrap_or_else(|| {
                let needs = story.and_then(|story| story_needs.get(&story)).into_iter().flatten();
                let needed: Vec<_> =
                    needs.filter_map(|it| ends.get(&Some(*it))).flatten().copied().collect();
                if needed.is_empty() { before.clone() } else { needed }
            });
            reading.link(&awaited, step);
            ends.insert(story, step.clone());
            for &task in step {
                for file in references::files(&reading.items[task]) {
                    let last = users.insert(file, (task, story, position));
                    let unordered = last
                        .filter(|last| last.0 != task && (last.1 != story || last.2 == position));
                    reading.items[task].after.extend(unordered.map(|(other, ..)| other));
                }
            }
        }
        if !ends.is_empty() {
            before = ends.into_values().flatten().collect();
            before.sort_unstable();
        }
    }
}

/// Moves each task that depends on a later one into that one's step, behind it.
fn postpone(reading: &mut Reading, phases: &mut [Phase], order: &[usize]) {
    let mut steps: Vec<_> = phases.iter_mut().flat_map(|phase| &mut phase.steps).collect();
    let mut step_of = HashMap::new();
    for (position, step) in steps.iter_mut().enumerate() {
        step_of.extend(step.drain(..).map(|task| (task, position)));
    }
    for &task in order {
        let item = &reading.items[task];
        let Some(&own) = step_of.get(&task) else { continue };
        let latest =
            item.after.iter().filter_map(|other| Some((*step_of.get(other)?, *other))).max();
        let later = latest.filter(|(position, _)| *position > own);
        if let Some((_, other)) = later {
            let other = &reading.items[other].key;
            let message = format!(
                "`{}` runs later than its place in the list, since it depends on `{other}`",
                item.key
            );
            reading.warnings.at(
                "tasks that run later than their place",
                &item.file,
                item.at,
                &message,
            );
        }
        let position = later.map_or(own, |(position, _)| position);
        step_of.insert(task, position);
        steps[position].push(task);
    }
}

/// The items from `first` on, each after the unfinished ones that it waits for, and otherwise in the
/// order of the list. `None` if there is a cycle.
fn sorted(items: &[Item], first: usize) -> Option<Vec<usize>> {
    let count = items.len() - first;
    let (mut waits, mut dependents) = (vec![0_usize; count], vec![Vec::new(); count]);
    for (this, item) in items[first..].iter().enumerate().filter(|(_, item)| !item.is_finished()) {
        for &other in item.after.iter().filter(|other| !items[**other].is_finished()) {
            waits[this] += 1;
            dependents[other - first].push(this);
        }
    }
    let mut ready: BinaryHeap<_> = (0..count).filter(|it| waits[*it] == 0).map(Reverse).collect();
    let mut order = Vec::with_capacity(count);
    while let Some(Reverse(next)) = ready.pop() {
        order.push(first + next);
        for &dependent in &dependents[next] {
            waits[dependent] -= 1;
            if waits[dependent] == 0 {
                ready.push(Reverse(dependent));
            }
        }
    }
    (order.len() == count).then_some(order)
}
