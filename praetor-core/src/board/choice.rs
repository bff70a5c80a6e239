//! The tasks that a [`TaskFilter`] chooses.

use std::collections::{HashMap, HashSet};

use praetor_graph::Key;

use super::Board;
use crate::base::Result;
use crate::model::{Status, TaskFilter};

impl Board<'_> {
    /// The filter with whole ids. Fails if it names a task or a label that is not there.
    pub(crate) fn resolve(&self, filter: &TaskFilter) -> Result<TaskFilter> {
        filter.require_labels(self.graph.keys().flat_map(|key| &self.entry(key).task.labels))?;
        let ids = filter.ids.iter().map(|name| Ok(self.graph.id(self.find(name)?).to_owned()));
        Ok(TaskFilter { ids: ids.collect::<Result<_>>()?, labels: filter.labels.clone() })
    }

    /// The tasks that a filter with whole ids chooses, oldest first.
    pub(crate) fn chosen(&self, filter: &TaskFilter) -> Vec<Key> {
        let named: HashSet<_> = filter.ids.iter().filter_map(|id| self.graph.key(id)).collect();
        let is_chosen =
            |key: &Key| named.contains(key) || filter.has_any_of(&self.entry(*key).task.labels);
        self.graph.keys().filter(is_chosen).collect()
    }

    /// Every task, after all those that it depends on.
    pub(crate) fn parents_first(&self) -> Vec<Key> {
        let graph = &self.graph;
        let mut waiting: HashMap<_, _> =
            graph.keys().map(|key| (key, graph.dependencies(key).count())).collect();
        // Depth first, so that a chain stays together.
        let mut free: Vec<_> = graph.keys().filter(|key| waiting.get(key) == Some(&0)).collect();
        free.reverse();
        let mut order = Vec::new();
        while let Some(key) = free.pop() {
            order.push(key);
            let freed = graph.dependents(key).filter(|child| {
                waiting.get_mut(child).is_some_and(|left| {
                    *left -= 1;
                    *left == 0
                })
            });
            free.extend(freed);
        }
        order
    }

    /// The chosen tasks, and all that are not done and that those wait for, at any depth.
    pub(crate) fn chosen_and_needed(&self, filter: &TaskFilter) -> HashSet<Key> {
        let mut open = self.chosen(filter);
        let mut found: HashSet<_> = open.iter().copied().collect();
        while let Some(key) = open.pop() {
            if !matches!(self.status(key), Status::Done | Status::Cancelled) {
                let parents = self.graph.dependencies(key);
                open.extend(
                    parents.filter(|it| self.status(*it) != Status::Done && found.insert(*it)),
                );
            }
        }
        found
    }
}
