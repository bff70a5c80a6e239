//! Checks a listing's graph, and puts its items in order.

use praetor_graph::{Graph, Node, Problem, State};

use super::Import;
use crate::base::{Error, Result};
use crate::model::{Listed, Origin, Status, Task};
use crate::sources::{CYCLE_HINT, Listing};

pub(super) fn origin_of(import: &Import, task: &Task) -> Origin {
    task.origin.clone().unwrap_or_else(|| Origin::new(&import.name, task.id.as_str(), ""))
}

/// The items' places, each after its dependencies. What a finished or withheld item waits for does
/// not matter, so a cycle through one is no fault.
pub(super) fn in_order(import: &Import, listing: &Listing) -> Result<Vec<usize>> {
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
