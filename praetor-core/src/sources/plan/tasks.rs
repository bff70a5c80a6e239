//! Turns a plan's entries into the same tasks that the queue has.

use praetor_graph::{Graph, Node, Problem};
use serde_json::Value;

use super::document::Document;
use super::{list, text, texts};
use crate::base::{Error, Result, digest};
use crate::config::settings;
use crate::model::{Candidates, Listed, PickRule, Task, TaskId};
use crate::sources::CYCLE_HINT;

/// The task id for an id in a plan. A plan's ids may hold anything, while a task's must be safe in
/// a path.
pub(super) fn id(written: &str) -> TaskId {
    written.parse().unwrap_or_else(|_| TaskId::like(written, &digest(written.as_bytes())))
}

pub(super) fn read(
    require_agent: &dyn Fn(&str) -> Result<()>,
    plan: &Value,
    document: &mut Document<'_>,
) -> Vec<Listed> {
    let (agents, entries) = (&plan["settings"]["agents"], || list(&plan["tasks"]).enumerate());
    let mut known = |pointer: &str, name: Option<&str>| {
        let is_off =
            |name: &&str| pointer.contains("reviewer") && name.eq_ignore_ascii_case("none");
        if let Some(Err(unknown)) = name.filter(|name| !is_off(name)).map(require_agent) {
            let hint = unknown.hint().unwrap_or_default();
            document.fault(pointer, Error::invalid(unknown.message()).with_hint(hint));
        }
    };
    for role in ["planner", "executor", "reviewer"] {
        known(&format!("settings/agents/{role}/agent"), text(&agents[role]["agent"]));
    }
    for (n, entry) in entries().filter(|(_, entry)| entry["agents"].is_object()) {
        for role in ["executor", "reviewer"] {
            known(&format!("tasks/{n}/agents/{role}"), text(&entry["agents"][role]));
        }
    }
    for (n, entry) in entries() {
        for (place, name) in list(&entry["candidates"]).enumerate() {
            known(&format!("tasks/{n}/candidates/{place}"), text(name));
        }
    }
    for (n, entry) in entries() {
        if let Some(Err(fault)) = candidates(entry) {
            document.fault(&format!("tasks/{n}/candidates"), fault);
        }
        if let Some(Err(fault)) = text(&entry["pick"]).map(str::parse::<PickRule>) {
            document.fault(&format!("tasks/{n}/pick"), fault);
        }
        if list(&entry["acceptance"]).any(Value::is_string)
            && texts(&entry["acceptance"]).next().is_none()
        {
            let blank = Error::invalid("`acceptance` is blank")
                .with_hint("say how to tell that it is done");
            document.fault(&format!("tasks/{n}/acceptance"), blank);
        }
    }
    check_graph(plan, document);
    entries().map(|(_, entry)| Listed::pending(task(entry, agents))).collect()
}

fn candidates(entry: &Value) -> Option<Result<Candidates>> {
    Some(match &entry["candidates"] {
        Value::Number(count) => count.to_string().parse(),
        Value::Array(_) if entry["agents"]["executor"].is_string() => {
            Err(Error::invalid("`candidates` names agents, but the task has `agents.executor`")
                .with_hint("give a number of candidates, or remove `agents.executor`"))
        }
        Value::Array(names) => Candidates::by(names.iter().filter_map(Value::as_str)),
        _ => return None,
    })
}

fn task(entry: &Value, agents: &Value) -> Task {
    let body = text(&entry["description"]).unwrap_or_default().into();
    let mut task = Task::with_id(id(text(&entry["id"]).unwrap_or_default()), body);
    task.title = text(&entry["title"]).map(Into::into);
    task.depends_on = texts(&entry["depends_on"]).map(|parent| id(parent).to_string()).collect();
    task.acceptance = texts(&entry["acceptance"]).map(Into::into).collect();
    task.candidates = candidates(entry).and_then(Result::ok);
    task.pick = text(&entry["pick"]).and_then(|word| word.parse().ok());
    let constraints = &entry["constraints"];
    // A pattern such as `Bash(rm:*)` cannot be enforced, so it stands for its whole tool.
    let tools =
        |key| texts(&constraints[key]).filter_map(|name| name.split('(').next()).map(Into::into);
    task.allowed_tools = tools("allowed_tools").collect();
    task.denied_tools = tools("denied_tools").collect();
    task.may_change = texts(&constraints["may_change"]).map(Into::into).collect();
    task.timeout = text(&constraints["timeout"]).and_then(|time| settings::duration(time).ok());
    let agent_and_model = |role: &str| {
        let (own, shared) = (text(&entry["agents"][role]), text(&agents[role]["agent"]));
        let inherits = own.zip(shared).is_none_or(|(own, shared)| own.eq_ignore_ascii_case(shared));
        let inherited = text(&agents[role]["model"]).filter(|_| inherits);
        let model = text(&entry["agents"][format!("{role}_model")]).or(inherited);
        (
            own.or(shared).map(str::to_lowercase),
            model.filter(|model| *model != "default").map(Into::into),
        )
    };
    (task.agent, task.model) = agent_and_model("executor");
    (task.reviewer, task.reviewer_model) = agent_and_model("reviewer");
    task
}

/// Validates the graph with the ids as the plan writes them, so that the messages use those.
fn check_graph(plan: &Value, document: &mut Document<'_>) {
    let entries: Vec<_> = list(&plan["tasks"]).collect();
    let names: Vec<_> = (entries.iter().enumerate())
        .map(|(n, entry)| text(&entry["id"]).map_or_else(|| format!("#{}", n + 1), Into::into))
        .collect();
    let nodes = entries
        .iter()
        .zip(&names)
        .map(|(entry, name)| Node::new(name, ()).after(texts(&entry["depends_on"])));
    let Err(invalid) = Graph::new(nodes) else { return };
    for problem in invalid.problems.iter().take(100) {
        let (node, dependency, hint) = match problem {
            Problem::Duplicate { node, .. } => (*node, None, "give one of them another id".into()),
            Problem::Unknown { node, dependency, .. } => {
                let near = crate::base::text::nearest(dependency, names.iter().map(String::as_str));
                let hint = near.map_or("use the `id` of another task".into(), |id| {
                    format!("did you mean `{id}`?")
                });
                (*node, Some(dependency), hint)
            }
            Problem::Cycle { node, path, .. } => (*node, path.get(1), CYCLE_HINT.into()),
            _ => (0, None, String::new()),
        };
        let mut listed = entries.get(node).into_iter().flat_map(|entry| list(&entry["depends_on"]));
        let pointer =
            match dependency.and_then(|name| listed.position(|item| text(item) == Some(name))) {
                Some(n) => format!("tasks/{node}/depends_on/{n}"),
                None => format!("tasks/{node}/id"),
            };
        document.fault(&pointer, Error::invalid(problem.to_string()).with_hint(hint));
    }
}
