//! Backlog.md's folder: a Markdown file with front matter for each task.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use praetor_core::{Error, ErrorKind, Result};

use super::document::{self, Document};
use super::item::{Edit, Item, State, add_paragraph, folded, one_line};
use super::markdown::Outline;
use super::reading::Reading;
use super::yaml::{Fields, Scalar};
use super::{file_name, paths_in};

pub(super) const ROOT_CONFIG: &str = "backlog.config.yml";
const SHELVES: [&str; 3] = ["tasks", "completed", "drafts"];
/// Statuses of work that waits for a taker, wherever they stand among a project's statuses.
const OPEN: &[&str] = &["", "todo", "ready", "open", "new"];
/// Statuses of work that nobody is to take up, wherever they stand.
const SET_ASIDE: &[&str] = &[
    "wontfix",
    "wontdo",
    "cancelled",
    "canceled",
    "rejected",
    "dropped",
    "abandoned",
    "archived",
    "duplicate",
    "blocked",
    "deferred",
    "onhold",
    "icebox",
    "draft",
];

struct Statuses {
    /// The folded statuses that a new task may have.
    open: Vec<String>,
    /// The folded last status, which is the one that Backlog.md counts as finished.
    last: String,
    /// The status of a task that has landed.
    done: String,
}

impl Statuses {
    fn new(all: &[&str], default: &str) -> Self {
        let (first, last) = (all.first().unwrap_or(&"To Do"), all.last().unwrap_or(&"Done"));
        // In `[To Do, Done, Wontfix]`, the last status would be a false thing to say of landed work.
        let is_given_up = SET_ASIDE.contains(&folded(last).as_str());
        let done =
            all.iter().find(|status| is_given_up && folded(status) == "done").unwrap_or(last);
        let mut open = vec![folded(first), folded(default)];
        open.retain(|status| !SET_ASIDE.contains(&status.as_str()) && status != "inprogress");
        Self { open, last: folded(last), done: (*done).into() }
    }

    fn read(root: &Path, folder: &Path) -> Result<Self> {
        let Some(path) = config(folder) else { return Ok(Self::new(&[], "")) };
        let file = Document::read(root, &path)?;
        file.refuse_conflict(|_| false)?;
        let fields = Fields::parse(&file, 0..file.text.len())?;
        let all: Vec<_> = fields.list("statuses")?.iter().map(|it| it.text.as_str()).collect();
        Ok(Self::new(&all, fields.text("default_status")?))
    }

    fn state(&self, status: &str) -> State {
        match folded(status) {
            word if word == self.last || word == folded(&self.done) => State::Finished,
            word if OPEN.contains(&word.as_str()) || self.open.contains(&word) => State::Open,
            _ => State::taken(status),
        }
    }
}

fn config(folder: &Path) -> Option<PathBuf> {
    let own = ["config.yml", "config.yaml"].map(|name| folder.join(name));
    let above = folder.ancestors().skip(1).take(3).map(|above| above.join(ROOT_CONFIG));
    own.into_iter().chain(above).find(|path| path.is_file())
}

/// The folder that a project's `backlog.config.yml` names.
pub(super) fn configured_folder(project: &Path) -> Result<Option<PathBuf>> {
    let path = project.join(ROOT_CONFIG);
    if !path.is_file() {
        return Ok(None);
    }
    let file = Document::read(project, &path)?;
    let fields = Fields::parse(&file, 0..file.text.len())?;
    Ok(fields.get("backlog_directory")?.map(|name| project.join(&name.text)))
}

/// Whether Backlog.md keeps its tasks in this folder, whatever the folder is called.
pub(super) fn is_folder(folder: &Path) -> bool {
    let is_task =
        |path: &PathBuf| pattern!(r"^[A-Za-z]+-[0-9.]+ - .*\.md$").is_match(file_name(path));
    let has_config =
        || ["config.yml", "config.yaml"].iter().any(|name| folder.join(name).is_file());
    let has_tasks = folder.join("tasks").is_dir();
    matches!(file_name(folder), "backlog" | ".backlog") && (has_tasks || has_config())
        || paths_in(&folder.join("tasks")).is_ok_and(|paths| paths.iter().any(is_task))
}

/// The Backlog.md folder that holds a task's file.
pub(super) fn folder_of(file: &Path) -> Option<&Path> {
    let shelf = file.parent().filter(|shelf| SHELVES.contains(&file_name(shelf)))?;
    shelf.parent().filter(|folder| is_folder(folder))
}

/// Whether a file's front matter has an id such as `task-12`, and a status.
pub(super) fn is_task(file: &Document) -> bool {
    let yaml = match file.front_matter() {
        Some((yaml, _)) => &file.text[yaml],
        None if file.text.trim_start().starts_with("---") => &file.text,
        None => return false,
    };
    pattern!(r#"(?mi)^\s*id\s*:\s*["']?[a-z]+-[0-9]"#).is_match(yaml)
        && pattern!(r"(?mi)^\s*status\s*:").is_match(yaml)
}

/// Every file on which the tracker at `path` depends.
pub(super) fn files(path: &Path) -> Result<Vec<PathBuf>> {
    let Some(folder) = Some(path).filter(|path| path.is_dir()).or_else(|| folder_of(path)) else {
        return Ok(vec![path.into()]);
    };
    let mut files = Vec::from_iter(config(folder));
    for shelf in SHELVES {
        files.extend(paths_in(&folder.join(shelf))?);
    }
    Ok(files)
}

/// A task before its dependencies are looked up.
struct Unlinked {
    item: Item,
    dependencies: Vec<Scalar>,
    parent: String,
}

/// Reads a folder, or one task's file and the tasks that it depends on.
pub(super) fn read(root: &Path, path: &Path) -> Result<Reading> {
    if path.is_dir() {
        return read_folder(root, path);
    }
    let file = Document::read(root, path)?;
    let Some(folder) = folder_of(path) else { return read_alone(file) };
    let mut reading = read_folder(root, folder)?;
    let Some(named) = reading.items.iter().position(|item| item.file.path() == path) else {
        return read_alone(file);
    };
    let (mut kept, mut needed) = (Vec::new(), reading.items[named].after.clone());
    needed.push(named);
    needed.sort_unstable();
    needed.dedup();
    for (index, mut item) in reading.items.into_iter().enumerate() {
        if index == named {
            item.after = item.after.iter().filter_map(|it| needed.binary_search(it).ok()).collect();
        } else if needed.binary_search(&index).is_ok() {
            item.after.clear();
            item.withhold(format!("only {} was asked for", file.name));
        } else {
            continue;
        }
        kept.push(item);
    }
    (reading.items, reading.warnings) = (kept, Default::default());
    Ok(reading)
}

/// Reads a task's file that is outside any Backlog.md folder.
pub(super) fn read_alone(file: Document) -> Result<Reading> {
    let mut reading = Reading::default();
    let task = read_task(file, &Statuses::new(&[], ""), &mut reading)?;
    link(vec![task], &mut reading)?;
    Ok(reading)
}

fn read_folder(root: &Path, folder: &Path) -> Result<Reading> {
    let statuses = Statuses::read(root, folder)?;
    let protected_folder = Some(document::name(root, &folder.join("tasks")));
    let mut reading = Reading { protected_folder, ..Reading::default() };
    let (mut tasks, mut drafts) = (Vec::new(), HashMap::new());
    for shelf in SHELVES {
        let location = document::name(
            root,
            &if shelf == "drafts" { folder.join(shelf) } else { folder.into() },
        );
        for path in paths_in(&folder.join(shelf))? {
            let mut task = match read_file(root, &path, &statuses, &mut reading) {
                Ok(Some(task)) => task,
                Ok(None) => continue,
                Err(fault) if shelf == "drafts" => {
                    reading.warnings.add("drafts that cannot be read", || fault);
                    continue;
                }
                Err(fault) => {
                    reading.faults.push(fault);
                    continue;
                }
            };
            task.item.location.clone_from(&location);
            if shelf == "completed" {
                task.item.state = State::Finished;
            }
            if shelf != "drafts" {
                tasks.push(task);
            } else if let Some(Item { file, at, .. }) =
                drafts.insert(canonical(&task.item.key), task.item)
            {
                reading.warnings.at(
                    "drafts that are left out",
                    &file,
                    at,
                    "another draft has this id",
                );
            }
        }
    }
    tasks.sort_by_cached_key(|task| sort_key(&task.item.key));
    link(tasks, &mut reading)?;
    // Older versions numbered drafts as tasks, and did not keep the two apart.
    let mut drafts: Vec<_> = drafts.into_values().collect();
    drafts.sort_by_cached_key(|draft| sort_key(&draft.key));
    for draft in drafts {
        let id = format!("draft-{}", number(&canonical(&draft.key)));
        reading.items.push(Item { id, state: State::taken("draft"), ..draft });
    }
    Ok(reading)
}

/// Reads a file in the folder. `None` if it is not meant as a task.
fn read_file(
    root: &Path,
    path: &Path,
    statuses: &Statuses,
    reading: &mut Reading,
) -> Result<Option<Unlinked>> {
    let name = file_name(path).to_lowercase();
    if name == "readme.md" {
        return Ok(None);
    }
    if name.ends_with(".md") {
        let file = Document::read(root, path)?;
        if pattern!(r"^[a-z]+-[0-9]").is_match(&name) || is_task(&file) {
            return read_task(file, statuses, reading).map(Some);
        }
    }
    reading.warnings.add("files that are not tasks", || {
        Error::new(ErrorKind::Invalid, "this is not a task's file, so it is left out")
            .at(path, (1, 1))
    });
    Ok(None)
}

fn read_task(file: Document, statuses: &Statuses, reading: &mut Reading) -> Result<Unlinked> {
    let file = Rc::new(file);
    let outline = Outline::of(&file)?;
    let incomplete = |message| {
        file.invalid(0, message)
            .with_hint("start the file with `---`, lines for `id`, `title` and `status`, and `---`")
    };
    let (yaml, body) =
        file.front_matter().ok_or_else(|| incomplete("this task has no front matter"))?;
    let fields = Fields::parse(&file, yaml)?;
    let id = fields.get("id")?.filter(|id| !id.text.is_empty());
    let id = id.ok_or_else(|| incomplete("this task has no `id`"))?;
    let mut item = Item::new(&file, id.at, &id.text, fields.text("title")?);
    item.id = canonical(&id.text);
    // Backlog.md gives the id of a deleted task to the next.
    item.setting = fields.text("created_date").unwrap_or_default().into();
    item.state = statuses.state(fields.text("status")?);
    item.finish =
        fields.get("status")?.and_then(|status| status_edit(&file, status, &statuses.done));
    item.labels = fields.list("labels")?.iter().map(|label| label.text.clone()).collect();
    reading.set_priority(&mut item, fields.text("priority")?);

    let markers = pattern!(r"(?m)^<!-- [A-Z_:]+:(?:BEGIN|END) -->[ \t]*\n?");
    add_paragraph(&mut item.text, fields.text("description")?);
    add_paragraph(&mut item.text, &markers.replace_all(&file.text[body..], ""));
    for (key, heading) in [
        ("references", "References"),
        ("documentation", "Documentation"),
        ("modified_files", "Files"),
    ] {
        let lines: String = fields.list(key)?.iter().map(|it| format!("- {}\n", it.text)).collect();
        item.add_section(heading, &lines);
    }
    item.acceptance = criteria(&outline);

    let ids = fields.list("dependencies")?.iter().flat_map(|Scalar { text, at }| {
        let ids = text.split([',', ' ']).filter(|id| !id.is_empty());
        ids.map(|id| Scalar { text: id.into(), at: *at })
    });
    Ok(Unlinked {
        item,
        dependencies: ids.collect(),
        parent: fields.text("parent_task_id")?.into(),
    })
}

/// The items of the lists under "Acceptance Criteria" and "Definition of Done".
fn criteria(outline: &Outline) -> Vec<String> {
    let names_criteria = |heading: usize| {
        let heading = folded(&outline.headings[heading].text);
        heading.starts_with("acceptancecriteria") || heading == "definitionofdone"
    };
    let bullets = outline
        .bullets
        .iter()
        .filter(|it| it.parent.is_none() && outline.above(it.heading).any(names_criteria));
    let texts = bullets.map(|bullet| {
        let text = outline.file.text[bullet.content..bullet.range.end].trim();
        one_line(&pattern!(r"^#[0-9]+\s").replace(text, ""))
    });
    texts.filter(|text| !text.is_empty()).collect()
}

/// The change that sets a status, which keeps its quotes where it can.
fn status_edit(file: &Document, old: &Scalar, new: &str) -> Option<Edit> {
    let source = &file.text[old.at..];
    let quote =
        source.chars().next().filter(|c| "'\"".contains(*c)).map(String::from).unwrap_or_default();
    let written = format!("{quote}{}{quote}", old.text);
    let is_plain = new.starts_with(char::is_alphabetic)
        && new.chars().all(|c| c.is_alphanumeric() || " -_".contains(c));
    let text = if is_plain {
        format!("{quote}{new}{quote}")
    } else {
        serde_json::Value::from(new).to_string()
    };
    (!written.is_empty() && source.starts_with(&written))
        .then(|| Edit { range: old.at..old.at + written.len(), text })
}

/// Adds the tasks with their dependencies. A parent and its subtasks do not wait for each other.
fn link(tasks: Vec<Unlinked>, reading: &mut Reading) -> Result<()> {
    let (items, links): (_, Vec<_>) =
        tasks.into_iter().map(|it| (it.item, (it.dependencies, it.parent))).unzip();
    reading.items = items;
    let index = reading.index(0, canonical)?;
    // A project that changed its prefix keeps the old one in its dependencies.
    let mut by_number = HashMap::new();
    for (id, item) in &index {
        by_number.entry(number(id)).and_modify(|only| *only = None).or_insert(Some(*item));
    }
    let resolve = |id: &str| {
        let id = canonical(id);
        let is_task =
            !["draft-", "doc-", "decision-", "m-"].iter().any(|prefix| id.starts_with(prefix));
        index.get(&id).copied().or_else(|| *by_number.get(number(&id)).filter(|_| is_task)?)
    };
    for (this, (dependencies, parent)) in links.iter().enumerate() {
        for Scalar { text, at } in dependencies {
            match resolve(text) {
                Some(other) => reading.items[this].after.push(other),
                // The file that cannot be read may be the one that is meant.
                None if !reading.faults.is_empty() => {
                    reading.items[this].withhold("a task cannot be read")
                }
                None => reading.withhold_for_unknown(this, *at, text),
            }
        }
        if let Some(parent) = resolve(parent) {
            let line = |item: &Item| format!("{}: {:.500}", item.key, item.title);
            let (above, below) = (line(&reading.items[parent]), line(&reading.items[this]));
            add_paragraph(&mut reading.items[this].context, &format!("It is a part of {above}"));
            add_paragraph(
                &mut reading.items[parent].context,
                &format!("A task of its own does the part {below}"),
            );
        }
    }
    Ok(())
}

/// An id in lower case, without zeros before its numbers.
fn canonical(id: &str) -> String {
    pattern!(r"(^|[-.])0+([0-9])").replace_all(&id.trim().to_lowercase(), "$1$2").into_owned()
}

/// An id without its prefix.
fn number(id: &str) -> &str {
    id.split_once('-').map_or(id, |(_, number)| number)
}

fn sort_key(id: &str) -> (Vec<Option<u64>>, String) {
    (number(id).split('.').map(|part| part.parse().ok()).collect(), id.into())
}
