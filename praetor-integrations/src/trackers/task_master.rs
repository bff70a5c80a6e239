//! Task Master's `tasks.json`: lists of tasks by tag, each task with its subtasks.

use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use praetor_core::Result;

use super::document::Document;
use super::item::{Item, State, add_paragraph, folded, one_line};
use super::json::{Json, Node, Object};
use super::markdown;
use super::reading::Reading;

const DEFAULT_TAG: &str = "master";

/// One of a file's lists of tasks.
#[derive(Clone, Debug)]
pub(super) struct Tag {
    pub(super) name: String,
    /// The user named it, and so needs no word of the others.
    pub(super) is_named: bool,
}

/// The tag that the user named, else the active one, else the only one.
pub(super) fn choose_tag(file: &Document, named: Option<&str>) -> Result<Tag> {
    let json = parse(file)?;
    let tags = tags(json.root())?;
    let name = match (named, tags.as_slice()) {
        (Some(name), _) => name.into(),
        (None, [(only, _)]) => (*only).into(),
        (None, _) => active_tag(file.path())?.unwrap_or_else(|| DEFAULT_TAG.into()),
    };
    tasks_of(file, &tags, &name)?;
    Ok(Tag { name, is_named: named.is_some() })
}

fn active_tag(tasks: &Path) -> Result<Option<String>> {
    let Some(above) = tasks.parent().and_then(Path::parent) else { return Ok(None) };
    let folder =
        if above.ends_with(".taskmaster") { above.into() } else { above.join(".taskmaster") };
    let path = folder.join("state.json");
    if !path.exists() {
        return Ok(None);
    }
    let state = Document::read(above, &path)?;
    let json = parse(&state)?;
    Ok(Some(json.root().object()?.text("currentTag")?.to_owned()).filter(|tag| !tag.is_empty()))
}

fn parse(file: &Document) -> Result<Json<'_>> {
    file.refuse_conflict(|_| false)?;
    Json::parse(file, 0..file.text.len())
}

/// Each tag with its list of tasks. A file from before there were tags has the default one.
fn tags(root: Node<'_>) -> Result<Vec<(&str, Node<'_>)>> {
    let (top, mut tags) = (root.object()?, Vec::new());
    tags.extend(top.get("tasks").filter(|tasks| tasks.is_list()).map(|tasks| (DEFAULT_TAG, tasks)));
    let is_untagged = !tags.is_empty();
    for (name, tag) in top.fields().filter(|(_, tag)| tag.is_object()) {
        match tag.object()?.get("tasks") {
            Some(tasks) if !tasks.is_list() => return Err(tasks.expected("a list")),
            Some(_) if is_untagged && name == DEFAULT_TAG => {
                return Err(tag.expected("no second list of the top-level tasks"));
            }
            tasks => tags.extend(tasks.map(|tasks| (name, tasks))),
        }
    }
    if tags.is_empty() {
        let error = root.expected("a list of `tasks`, at the top or under a tag");
        return Err(error.with_hint("name Task Master's tasks.json, or the issues.jsonl of beads"));
    }
    Ok(tags)
}

fn tasks_of<'a>(file: &Document, tags: &[(&str, Node<'a>)], name: &str) -> Result<Node<'a>> {
    tags.iter().find(|(tag, _)| *tag == name).map(|(_, tasks)| *tasks).ok_or_else(|| {
        let choices: Vec<_> = tags.iter().map(|(tag, _)| format!("#{tag}")).collect();
        let error = file.invalid(0, format!("there is no tag `{name}`"));
        error.with_hint(format!("end the path with one of: {}", choices.join(", ")))
    })
}

pub(super) fn read(file: &Rc<Document>, tag: &Tag) -> Result<Reading> {
    let json = parse(file)?;
    let tags = tags(json.root())?;
    let tasks = objects(tasks_of(file, &tags, &tag.name)?.elements())?;
    let mut reading = Reading::default();
    // Whether each subtask is finished, by its task's index and its own id.
    let mut subtasks = HashMap::new();
    for (index, task) in tasks.iter().enumerate() {
        let mut item = read_task(file, *task, tag)?;
        reading.set_priority(&mut item, task.text("priority")?);
        for (id, subtask) in subtasks_of(*task)? {
            *subtasks.entry((index, id)).or_insert(true) &= is_finished(subtask)?;
        }
        reading.items.push(item);
    }
    let index = reading.index(0, canonical)?;
    // The task that an id is or is a part of, and whether that part is finished.
    let resolve = |id: &str| {
        let id = canonical(id);
        index.get(&id).map(|task| (*task, false)).or_else(|| {
            let (task, subtask) = id.rsplit_once('.')?;
            let task = *index.get(task)?;
            Some((task, *subtasks.get(&(task, subtask.to_owned()))?))
        })
    };
    // Dependencies of or on a subtask: the two tasks, and where it is stated.
    let mut lifted = Vec::new();
    for (this, task) in tasks.iter().enumerate() {
        for node in task.list("dependencies") {
            match resolve(node.text()?) {
                Some((other, _)) if other == this && node.text()?.contains('.') => {}
                Some((other, false)) if !index.contains_key(&canonical(node.text()?)) => {
                    lifted.push((this, other, node.at()))
                }
                Some((other, false)) => reading.items[this].after.push(other),
                Some((_, true)) => {}
                None => reading.withhold_for_unknown(this, node.at(), node.text()?),
            }
        }
        for (_, subtask) in subtasks_of(*task)? {
            if is_finished(subtask)? {
                continue;
            }
            for node in subtask.list("dependencies") {
                let id = canonical(node.text()?);
                // A bare number names a sibling. From 100 on, Task Master also reads it as a task.
                let is_bare = id.parse().is_ok_and(|number: u64| number < 100);
                match resolve(&id).filter(|_| !is_bare) {
                    _ if subtasks.contains_key(&(this, id.clone())) => {}
                    Some((other, false)) if other != this => lifted.push((this, other, node.at())),
                    Some(_) => {}
                    None if is_bare => {
                        let sibling = format!("{}.{id}", reading.items[this].key);
                        reading.warn_of_unknown(this, node.at(), &sibling);
                    }
                    None => reading.warn_of_unknown(this, node.at(), &id),
                }
            }
        }
    }
    // Steps of two tasks may take turns, which whole tasks cannot. The earlier task then goes first.
    lifted.sort_by_key(|(this, other, _)| this < other);
    for (this, other, at) in lifted {
        if !reading.waits_for(other, this) {
            reading.items[this].after.push(other);
        } else if !reading.items[this].is_finished() {
            let (this, other) = (&reading.items[this].key, &reading.items[other].key);
            let message = format!(
                "the steps of {this} and {other} wait for each other, so {this} runs first"
            );
            reading.warnings.at("tasks whose steps wait for each other", file, at, &message);
        }
    }
    for (name, tasks) in tags.iter().filter(|(name, _)| !tag.is_named && *name != tag.name) {
        let is_open = |task: &Node| !task.object().and_then(is_finished).unwrap_or(false);
        let count = tasks.elements().into_iter().filter(is_open).count();
        if count > 0 {
            reading.warnings.add("tags with unfinished tasks", || {
                let message =
                    format!("the tag `{name}` is left out, with unfinished tasks: {count}");
                file.invalid(tasks.at(), message)
                    .with_hint(format!("import `{}#{name}`", file.name))
            });
        }
    }
    Ok(reading)
}

fn read_task(file: &Rc<Document>, task: Object, tag: &Tag) -> Result<Item> {
    let (id, status) = (task.id()?, task.text("status")?);
    let mut item = Item::new(file, task.at(), id, task.text("title")?);
    item.location = format!("{}#{}", file.name, tag.name);
    item.id = match tag.name.as_str() {
        DEFAULT_TAG => format!("tm-{}", canonical(id)),
        tag => format!("tm-{tag}-{}", canonical(id)),
    };
    item.state = match folded(status).as_str() {
        _ if is_finished(task)? => State::Finished,
        "" | "pending" => State::Open,
        _ => State::taken(status),
    };
    item.finish = Some(task.status_edit("done"));
    item.labels = task.texts("tags")?.into_iter().map(String::from).collect();
    add_paragraph(&mut item.text, &prose(task, "description")?);
    item.add_section("Details", &prose(task, "details")?);
    item.add_section("Steps", &steps(task)?);
    item.add_section("Test strategy", &prose(task, "testStrategy")?);
    let criteria = prose(task, "acceptanceCriteria")?;
    item.add_section("Acceptance criteria", &criteria);
    item.acceptance = markdown::criteria(&criteria);
    item.add_section("Relevant files", &relevant_files(task)?);
    Ok(item)
}

/// The subtasks as a checklist.
fn steps(task: Object) -> Result<String> {
    let (parent, mut steps) = (canonical(task.id()?), String::new());
    for (id, subtask) in subtasks_of(task)? {
        let mut notes = Vec::new();
        let status = subtask.text("status")?;
        if !matches!(folded(status).as_str(), "" | "pending") {
            notes.push(one_line(status));
        }
        let in_full = |id: &&str| {
            if id.contains('.') || id.len() > 2 { (*id).into() } else { format!("{parent}.{id}") }
        };
        let after: Vec<String> = subtask.texts("dependencies")?.iter().map(in_full).collect();
        if !after.is_empty() {
            notes.push(format!("after {}", after.join(", ")));
        }
        let mark = if is_finished(subtask)? { 'x' } else { ' ' };
        let mut step = format!("- [{mark}] {parent}.{id} {}", one_line(subtask.text("title")?));
        if !notes.is_empty() {
            step = format!("{} ({})", step.trim_end(), notes.join("; "));
        }
        for (label, text) in [
            ("", prose(subtask, "description")?),
            ("", prose(subtask, "details")?),
            ("Test strategy: ", prose(subtask, "testStrategy")?),
            ("Acceptance criteria: ", prose(subtask, "acceptanceCriteria")?),
            ("Relevant files:\n", relevant_files(subtask)?),
            (
                "Steps:\n",
                if subtask.get("id").is_some() { self::steps(subtask)? } else { String::new() },
            ),
        ] {
            if !text.trim().is_empty() {
                add_paragraph(
                    &mut step,
                    &format!("  {label}{}", text.trim()).replace('\n', "\n  "),
                );
            }
        }
        add_paragraph(&mut steps, &step);
    }
    Ok(steps)
}

fn relevant_files(task: Object) -> Result<String> {
    let line = |file: Node| -> Result<String> {
        if !file.is_object() {
            return Ok(format!("- {}\n", file.text()?));
        }
        let file = file.object()?;
        let parts = [file.text("path")?, file.text("action")?, file.text("description")?];
        Ok(format!(
            "- {}\n",
            parts.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join(": ")
        ))
    };
    task.list("relevantFiles").into_iter().map(line).collect()
}

/// A field of text. A model sometimes writes it as a list of lines.
fn prose(task: Object, name: &str) -> Result<String> {
    Ok(task.texts(name)?.join("\n"))
}

/// Each subtask with its id inside the task. One without an id is known by its position.
fn subtasks_of(task: Object<'_>) -> Result<Vec<(String, Object<'_>)>> {
    let prefix = canonical(task.id()?) + ".";
    let mut subtasks = Vec::new();
    for (subtask, position) in objects(task.list("subtasks"))?.into_iter().zip(1..) {
        let id = subtask
            .get("id")
            .map_or_else(|| Ok(format!("{position}")), |id| id.text().map(canonical))?;
        subtasks.push((id.strip_prefix(&prefix).unwrap_or(&id).into(), subtask));
    }
    Ok(subtasks)
}

fn objects(nodes: Vec<Node<'_>>) -> Result<Vec<Object<'_>>> {
    nodes.into_iter().map(Node::object).collect()
}

fn is_finished(task: Object) -> Result<bool> {
    let status = folded(task.text("status")?);
    Ok(matches!(status.as_str(), "done" | "completed" | "cancelled" | "canceled"))
}

fn canonical(id: &str) -> String {
    id.trim().into()
}
