//! One change to many items: a task with `{item}` in it, and the tasks that are made from that.

mod ids;
mod shell;

#[cfg(any(test, fuzzing))]
pub(crate) use shell::fuzz;

use std::ops::Range;

pub(crate) use self::ids::Ids;
use self::shell::Command;
use crate::base::{Error, Result, digest};
use crate::model::{Share, Task, TaskId};

const PLACEHOLDER: &str = "{item}";
/// Linux takes no longer argument for `sh -c`.
const MAX_COMMAND_BYTES: usize = 128 * 1024 - 1;

#[derive(Clone, Debug)]
pub(crate) struct Item {
    pub(crate) text: String,
    /// Whether it is the path of a file, from the project's folder.
    pub(crate) is_file: bool,
}

/// Where `{item}` stands in a text. `${item}` belongs to a shell or a program, and does not count.
fn placeholders(text: &str) -> impl Iterator<Item = usize> {
    let found = text.match_indices(PLACEHOLDER).map(|(at, _)| at);
    found.filter(|at| !text[..*at].ends_with('$'))
}

fn has_placeholder(text: &str) -> bool {
    placeholders(text).next().is_some()
}

/// The text with each `{item}` replaced. What is put in is not searched again.
fn replace(text: &str, mut with: impl FnMut(Range<usize>) -> String) -> String {
    let (mut replaced, mut done) = (String::new(), 0);
    for at in placeholders(text) {
        replaced += &text[done..at];
        done = at + PLACEHOLDER.len();
        replaced += &with(at..done);
    }
    replaced + &text[done..]
}

/// The task from which those of the items are made. The first line of its body is its title.
pub(crate) struct Template<'a> {
    task: &'a Task,
    heading: &'a str,
    text: &'a str,
    run: Option<Command<'a>>,
    verify: Option<Command<'a>>,
    /// What tells this change from others: what it asks for, and not how or when that is to run.
    /// Task files hold it, so it is a stored format.
    pub(crate) group: String,
}

impl<'a> Template<'a> {
    /// With `several`, a task may get more than one item.
    pub(crate) fn new(task: &'a Task, id: Option<&str>, several: bool) -> Result<Self> {
        let command = |name, text: &'a Option<String>| {
            text.as_deref().map(|text| Command::parse(name, text, several)).transpose()
        };
        let (heading, text) = task.body.split_once('\n').unwrap_or((&task.body, ""));
        let asked = serde_json::json!([id, task.body, task.run]).to_string();
        let template = Self {
            task,
            heading,
            text,
            run: command("--run", &task.run)?,
            verify: command("--verify", &task.verify)?,
            group: format!("{:.16}", digest(asked.as_bytes())),
        };
        if task.run.is_some() && !template.names_item() {
            return Err(Error::usage("every task would run the same command")
                .with_hint("write {item} in --run where the item belongs, with no `$` before it"));
        }
        if task.labels.iter().chain(&task.depends_on).any(|name| has_placeholder(name)) {
            return Err(Error::usage("{item} has no meaning in --label or --depends-on")
                .with_hint(
                    "it stands in --title, --body, --run, --verify, --may-change and --id",
                ));
        }
        Ok(template)
    }

    /// Whether the user has said where an item goes.
    pub(crate) fn names_item(&self) -> bool {
        let mut commands = self.run.iter().chain(&self.verify);
        has_placeholder(&self.task.body) || commands.any(Command::names_item)
    }

    /// The task of these items, of which there is at least one.
    pub(crate) fn task(&self, id: TaskId, items: &[Item]) -> Result<Task> {
        let texts: Vec<_> = items.iter().map(|item| item.text.clone()).collect();
        let mut task = Task { id, body: self.body(&texts), ..self.task.clone() };
        task.run = self.run.as_ref().map(|command| command.fill(items));
        task.verify = self.verify.as_ref().map(|command| command.fill(items));
        if task.run.iter().chain(&task.verify).any(|it| it.len() > MAX_COMMAND_BYTES) {
            let message = format!("a command of `{}` is over the limit of 128 KiB", task.id);
            return Err(
                Error::invalid(message).with_hint("use a smaller --chunk, or shorter items")
            );
        }
        task.paths.extend(items.iter().filter(|it| it.is_file).map(|it| literal(&it.text)));
        let patterns = self.task.may_change.iter();
        task.may_change = patterns.flat_map(|pattern| approved(pattern, &texts)).collect();
        task.each = Some(Box::new(Share { group: self.group.clone(), items: texts }));
        Ok(task)
    }

    /// The prompt always names every item, and the title the first.
    fn body(&self, items: &[String]) -> String {
        let short = short_form(items);
        let heading = match has_placeholder(self.heading) {
            true => replace(self.heading, |_| short.clone()),
            false => format!("{}: {short}", self.heading),
        };
        let list = || items.iter().map(|item| format!("- {item}")).collect::<Vec<_>>().join("\n");
        let text = replace(self.text, |place| {
            let before = self.text[..place.start].rsplit('\n').next().unwrap_or_default();
            let after = self.text[place.end..].split('\n').next().unwrap_or_default();
            let is_alone = before.trim().is_empty() && after.trim().is_empty();
            if items.len() > 1 && is_alone { list() } else { items.join(", ") }
        });
        let body = format!("{heading}\n{text}").trim_end().to_owned();
        match has_placeholder(self.text) || items == [short] {
            true => body,
            false => format!("{body}\n\nThis task is for:\n\n{}", list()),
        }
    }
}

/// The items on one line, for a title or an id.
fn short_form(items: &[impl AsRef<str>]) -> String {
    let first = items.first().map_or("", AsRef::as_ref);
    let first = first.split_whitespace().collect::<Vec<_>>().join(" ");
    match items.len() {
        0 | 1 => first,
        all => format!("{first} and {} more", all - 1),
    }
}

/// The glob that matches only this path.
fn literal(path: &str) -> String {
    let mut glob = String::new();
    for character in path.chars() {
        glob.extend(r"\*?[{".contains(character).then_some('\\'));
        glob.push(character);
    }
    glob
}

/// A pattern of `may_change`, once for each item if it has a place for one.
fn approved(pattern: &str, items: &[String]) -> Vec<String> {
    if !has_placeholder(pattern) {
        return vec![pattern.into()];
    }
    // Without a slash, a file's name would match in every folder.
    let top = if pattern.starts_with(PLACEHOLDER) { "/" } else { "" };
    items.iter().map(|item| top.to_owned() + &replace(pattern, |_| literal(item))).collect()
}
