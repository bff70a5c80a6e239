//! What is wrong with the name of a task, or with a graph of them, in words that lead to the remedy.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use praetor_graph::Problem;

use crate::base::{Error, Result, text};
use crate::model::Task;
use crate::sources::CYCLE_HINT;

pub(super) const NO_SUGGESTION: &str = "each file in .praetor/tasks/ names its id";

/// The id that `name` is, or is the start of.
pub(crate) fn complete<'i, I: Iterator<Item = &'i str>>(
    name: &str,
    ids: impl Fn() -> I,
) -> Result<&'i str> {
    let matching: Vec<_> = ids().filter(|id| !name.is_empty() && id.starts_with(name)).collect();
    match (matching.iter().find(|id| **id == name), matching.as_slice()) {
        (Some(id), _) | (None, [id]) => Ok(id),
        (None, []) => {
            Err(Error::invalid(format!("there is no task `{name}`")).with_hint(suggest(name, ids)))
        }
        (None, several) => {
            Err(Error::usage(format!("`{name}` could be {}", text::enumerate(several)))
                .with_hint("give more of the id"))
        }
    }
}

fn suggest<'i, I: Iterator<Item = &'i str>>(name: &str, ids: impl Fn() -> I) -> String {
    let near = text::nearest(name, ids())
        .or_else(|| ids().find(|id| !name.is_empty() && id.starts_with(name)));
    near.map_or(NO_SUGGESTION.into(), |id| format!("did you mean `{id}`?"))
}

/// The ids of the tasks that have these problems, and of all that depend on them.
pub(super) fn unsound<'t>(problems: &[Problem], tasks: &'t [Arc<Task>]) -> HashSet<&'t str> {
    let mut dependents = HashMap::<_, Vec<_>>::new();
    for task in tasks {
        for parent in &task.depends_on {
            dependents.entry(parent.as_str()).or_default().push(task.id.as_str());
        }
    }
    let faulty = problems.iter().filter_map(|problem| match problem {
        Problem::Duplicate { node, .. }
        | Problem::Unknown { node, .. }
        | Problem::Cycle { node, .. } => Some(tasks[*node].id.as_str()),
        _ => None,
    });
    let (mut next, mut found) = (faulty.collect::<Vec<_>>(), HashSet::new());
    while let Some(id) = next.pop() {
        found.insert(id);
        next.extend(dependents.remove(id).unwrap_or_default());
    }
    found
}

/// Points a fault of the graph at the line that causes it.
pub(super) fn explain(problem: &Problem, tasks: &[Arc<Task>]) -> Error {
    let error = Error::invalid(problem.to_string());
    let (node, dependency, hint) = match problem {
        Problem::Duplicate { first, node, .. } => {
            let other = tasks[*first].path().and_then(|path| path.file_name());
            let other =
                other.map(|name| format!("{} has it too; ", name.display())).unwrap_or_default();
            (*node, None, format!("{other}give one of them another id"))
        }
        Problem::Unknown { node, dependency, .. } => (
            *node,
            Some(dependency),
            suggest(dependency, || tasks.iter().map(|task| task.id.as_str())),
        ),
        Problem::Cycle { node, path, .. } => (*node, path.get(1), CYCLE_HINT.into()),
        _ => return error,
    };
    let (task, error) = (&tasks[node], error.with_hint(hint));
    let Some(origin) = &task.file else { return error };
    let position =
        dependency.and_then(|name| task.depends_on.iter().position(|listed| listed == name));
    error.at(
        &origin.path,
        position.and_then(|n| origin.depends_on.get(n).copied()).unwrap_or(origin.id),
    )
}
