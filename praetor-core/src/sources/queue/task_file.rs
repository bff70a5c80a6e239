//! Reads a Markdown task file.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::str::FromStr;

use jiff::Timestamp;

use super::misplaced;
use crate::base::front_matter::{self, Node, Value};
use crate::base::{Error, Result, text};
use crate::config::settings;
use crate::model::{Candidates, KeyPlaces, Listed, Origin, Review, Share, Status, Task, TaskId};
use crate::sources::MAX_TASKS;

pub(super) const KEYS: &[&str] = &[
    "acceptance",
    "agent",
    "allowed_tools",
    "candidates",
    "context_files",
    "created",
    "denied_tools",
    "depends_on",
    "env",
    "id",
    "may_change",
    "merge_strategy",
    "model",
    "parallel_ok",
    "paths",
    "pick",
    "priority",
    "protect",
    "retry",
    "review",
    "run",
    "status",
    "timeout",
    "title",
    "verify",
];

/// Keys that files may have had as a person's own before praetor read them. So a key that only
/// resembles one is ignored, and so is a value of another shape, unless that would drop a check.
const LENIENT_KEYS: &[&str] = &["canary", "each", "labels", "origin", "pool", "prove"];

pub(super) fn is_key(name: &str) -> bool {
    KEYS.contains(&name) || LENIENT_KEYS.contains(&name)
}

/// Words that other tools use for our keys. Ignoring one would drop a check or an ordering.
const SYNONYMS: &[(&str, &[&str])] = &[
    ("depends_on", &["after", "dependencies", "depends", "deps", "needs", "requires"]),
    ("verify", &["check", "test", "verification", "verify_cmd", "verify_command"]),
    ("prove", &["proove", "prove"]),
    ("retry", &["max_retries", "retries"]),
    ("run", &["cmd", "command"]),
    ("env", &["environment"]),
    ("denied_tools", &["disallowed_tools", "deny_tools"]),
];

pub(super) fn read(path: &Path) -> Result<Listed> {
    parse(&text::read_exact(path)?.0, path)
}

pub(super) fn parse(source: &str, path: &Path) -> Result<Listed> {
    let layout = front_matter::split(source, path)?;
    let pairs = match layout.yaml.clone() {
        Some(yaml) => front_matter::parse(source, yaml, path)?,
        None if text::plain(source).trim().is_empty() => {
            let empty = Error::invalid("this task file is empty").at(path, (1, 1));
            return Err(empty.with_hint("write the task in it, or remove it"));
        }
        None => Vec::new(),
    };
    let mut fields = Fields { path, values: Vec::with_capacity(KEYS.len()), errors: Vec::new() };
    let mut foreign = HashSet::new();
    for (key, value) in &pairs {
        fields.add_key(key, value, &mut foreign);
    }

    let id_at = fields.get("id").map_or((1, 1), |node| node.at);
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let id = fields.text("id").unwrap_or_else(|| stem.into_owned());
    let id = fields.keep(id.trim().parse::<TaskId>(), id_at);
    let body = text::plain(&source[layout.body..]).trim_matches('\n').trim_end().to_owned();
    let mut task = Task::with_id(id.map_or_else(|| "invalid".parse(), Ok)?, body);

    let mut places = Vec::new();
    for (names, at) in fields.list("depends_on") {
        // An id never holds a comma, so `a, b` without brackets can only mean two.
        for name in names.split(',').map(str::trim).filter(|name| !name.is_empty()) {
            if places.len() == MAX_TASKS {
                let message = format!("`depends_on` is over the limit of {MAX_TASKS} tasks");
                return Err(Error::invalid(message).at(path, at).with_hint("split the task"));
            }
            task.depends_on.push(name.to_owned());
            places.push(at);
        }
    }
    let agent = fields.get("agent").or(fields.get("candidates")).map_or(id_at, |node| node.at);
    task.file = Some(KeyPlaces { path: path.to_owned(), id: id_at, agent, depends_on: places });
    task.title = fields.text("title");
    task.run = fields.text("run");
    task.verify = fields.text("verify");
    task.prove = fields.read("prove", switch);
    let pool = fields.get("pool").and_then(Node::text).map(|name| name.trim().to_lowercase());
    task.pool = pool.filter(|name| !name.is_empty());
    task.agent = fields.text("agent");
    task.model = fields.text("model");
    task.acceptance = fields.texts("acceptance");
    task.context_files = fields.texts("context_files");
    task.paths = fields.texts("paths");
    task.protect = fields.texts("protect");
    task.may_change = fields.may_change();
    task.allowed_tools = fields.names("allowed_tools");
    task.denied_tools = fields.names("denied_tools");
    task.timeout = fields.read("timeout", settings::duration);
    task.env = fields.env();
    fields.labels().for_each(|labels| task.add_labels(labels));
    task.origin = fields.origin();
    task.each = fields.share();
    task.canary =
        fields.get("canary").and_then(Node::text).and_then(settings::switch) == Some(true);
    task.created = fields.read("created", time);
    task.retry = fields.read("retry", count);
    task.candidates = fields.candidates();
    fields.keep(task.check_candidates(), fields.get("candidates").map_or(id_at, |node| node.at));
    task.pick = fields.read("pick", FromStr::from_str);
    task.parallel_ok = fields.read("parallel_ok", switch).unwrap_or(true);
    task.priority = fields.read("priority", FromStr::from_str).unwrap_or_default();
    task.merge_strategy = fields.read("merge_strategy", FromStr::from_str);
    task.review = fields.read("review", review);
    let status = fields.read("status", status).unwrap_or_default();
    // A finished task no longer needs its keys, and must not stop the queue.
    if !matches!(status, Status::Done | Status::Cancelled) {
        fields.errors.extend(misplaced::find(source, &layout, &pairs, path));
        let at = fields.get("prove").map_or(id_at, |node| node.at);
        fields.keep(task.require_verify_to_prove(), at);
    }
    fields.errors.sort_by_key(|error| error.place().map(|place| place.line));
    Error::gather(fields.errors).map(|()| Listed::new(task, status))
}

struct Fields<'a> {
    path: &'a Path,
    values: Vec<(&'a str, &'a Node)>,
    errors: Vec<Error>,
}

impl<'a> Fields<'a> {
    fn get(&self, key: &str) -> Option<&'a Node> {
        self.values.iter().find(|(name, _)| *name == key).map(|(_, node)| *node)
    }

    /// Keeps a known key, ignores an unknown one, and refuses one that looks like a misspelling.
    fn add_key(&mut self, key: &'a Node, value: &'a Node, foreign: &mut HashSet<&'a str>) {
        let Value::Text(name) = &key.value else { return };
        let is_ours = is_key(name);
        let is_repeated = if is_ours { self.get(name).is_some() } else { !foreign.insert(name) };
        let fault = if is_repeated {
            Error::invalid(format!("the key `{name}` is given twice")).with_hint("remove one")
        } else if is_ours {
            self.values.push((name, value));
            return;
        } else if name.starts_with("x-") {
            return;
        } else {
            // Text copied from a terminal may bring its colour codes along.
            let bare = crate::base::printable(name);
            let folded = bare.to_lowercase().replace('-', "_");
            let synonym = SYNONYMS.iter().find(|(_, others)| others.contains(&folded.as_str()));
            let meant = synonym.map(|(key, _)| *key).or(text::nearest(&bare, KEYS.iter().copied()));
            let Some(meant) = meant else { return };
            Error::invalid(format!("unknown key `{name}`")).with_hint(format!(
                "did you mean `{meant}`? A key of your own can be named `x-{name}`"
            ))
        };
        self.errors.push(fault.at(self.path, key.at));
    }

    fn keep<T>(&mut self, result: Result<T>, at: (usize, usize)) -> Option<T> {
        result.map_err(|error| self.errors.push(error.at(self.path, at))).ok()
    }

    fn scalar(&mut self, key: &str, node: &Node) -> Option<String> {
        let text = match &node.value {
            Value::Null => return None,
            Value::Text(text) if !text.contains('\0') => Ok(text.clone()),
            _ => Err(Error::invalid(format!("`{key}` needs plain text here"))
                .with_hint("put quotes around text that starts with `[` or `{`, or holds `: `")),
        };
        self.keep(text, node.at)
    }

    fn text(&mut self, key: &str) -> Option<String> {
        self.scalar(key, self.get(key)?).filter(|text| !text.trim().is_empty())
    }

    fn read<T>(&mut self, key: &str, convert: fn(&str) -> Result<T>) -> Option<T> {
        let (at, text) = (self.get(key)?.at, self.text(key)?);
        self.keep(convert(text.trim()), at)
    }

    /// A list, or a single item written without brackets.
    fn list(&mut self, key: &str) -> Vec<(String, (usize, usize))> {
        let nodes = match self.get(key) {
            Some(Node { value: Value::List(items), .. }) => items.as_slice(),
            Some(single) => std::slice::from_ref(single),
            None => &[],
        };
        nodes.iter().filter_map(|node| Some((self.scalar(key, node)?, node.at))).collect()
    }

    fn texts(&mut self, key: &str) -> Vec<String> {
        self.list(key).into_iter().map(|(text, _)| text).filter(|text| !text.is_empty()).collect()
    }

    /// Text that comes from no file is a script's or an agent's, and so approves nothing.
    fn may_change(&mut self) -> Vec<String> {
        let patterns = self.texts("may_change");
        if patterns.is_empty() || !self.path.as_os_str().is_empty() {
            return patterns;
        }
        self.keep(Err(Task::may_change_refusal()), (1, 1)).unwrap_or_default()
    }

    /// The tools' names hold no comma, so `a, b` without brackets can only mean two.
    fn names(&mut self, key: &str) -> Vec<String> {
        let (at, listed) = (self.get(key).map_or((1, 1), |node| node.at), self.texts(key));
        let names = listed.iter().flat_map(|names| names.split(',')).map(str::trim);
        let names = names.filter(|name| !name.is_empty()).map(|name| {
            match name.contains(['(', '*', ' ']) {
                true => Err(Error::invalid(format!("`{name}` is not the name of a tool"))
                    .with_hint(
                        "name whole tools, such as `shell` or `edit`; patterns would not hold",
                    )),
                false => Ok(name.to_owned()),
            }
        });
        self.keep(names.collect(), at).unwrap_or_default()
    }

    fn candidates(&mut self) -> Option<Candidates> {
        let Node { value: Value::List(_), at, .. } = self.get("candidates")? else {
            return self.read("candidates", FromStr::from_str);
        };
        let names = self.list("candidates").into_iter().map(|(name, _)| name);
        self.keep(Candidates::by(names), *at)
    }

    fn labels(&self) -> impl Iterator<Item = &'a str> {
        let nodes = match self.get("labels") {
            Some(Node { value: Value::List(items), .. }) => items.as_slice(),
            other => other.map_or(&[][..], std::slice::from_ref),
        };
        nodes.iter().filter_map(Node::text)
    }

    fn origin(&self) -> Option<Origin> {
        let Value::Map(pairs) = &self.get("origin")?.value else { return None };
        let get = |name| pairs.iter().find(|(key, _)| key.text() == Some(name))?.1.text();
        Some(Origin::new(get("source")?, get("id")?, get("location").unwrap_or_default()))
    }

    fn share(&self) -> Option<Box<Share>> {
        let Value::Map(pairs) = &self.get("each")?.value else { return None };
        let get = |name| Some(&pairs.iter().find(|(key, _)| key.text() == Some(name))?.1);
        let Value::List(items) = &get("items")?.value else { return None };
        let items = items.iter().filter_map(Node::text).map(String::from).collect();
        Some(Box::new(Share { group: get("group")?.text()?.into(), items }))
    }

    fn env(&mut self) -> BTreeMap<String, String> {
        let misshapen = || {
            Error::invalid("`env` must map names to values").with_hint("write `env: {NAME: value}`")
        };
        let pairs = match self.get("env") {
            Some(Node { value: Value::Map(pairs), .. }) => pairs.as_slice(),
            Some(Node { value: Value::Null, .. }) | None => &[],
            Some(other) => self.keep(Err(misshapen()), other.at).unwrap_or_default(),
        };
        let mut env = BTreeMap::new();
        for (key, value) in pairs {
            let name =
                self.scalar("env", key).filter(|name| !name.is_empty() && !name.contains('='));
            if let Some(name) = self.keep(name.ok_or_else(misshapen), key.at) {
                env.insert(name, self.scalar("env", value).unwrap_or_default());
            }
        }
        env
    }
}

fn status(word: &str) -> Result<Status> {
    match word.to_lowercase().as_str() {
        // Written by later versions of the Python task queue.
        "review_failed" => Ok(Status::Failed),
        "canceled" => Ok(Status::Cancelled),
        "ready" => Err(Error::invalid("`ready` is not a status that a file can have")
            .with_hint("write `pending`: a pending task is ready once its dependencies are done")),
        _ => word.parse(),
    }
}

fn review(word: &str) -> Result<Review> {
    // YAML 1.1 tools read a bare `off` as false, and write it back that way.
    if settings::switch(word) == Some(false) { Ok(Review::Off) } else { word.parse() }
}

fn switch(word: &str) -> Result<bool> {
    settings::switch(word).ok_or_else(|| {
        Error::invalid(format!("`{word}` is neither true nor false"))
            .with_hint("write true or false")
    })
}

fn count(word: &str) -> Result<u32> {
    word.parse().map_err(|_| {
        Error::invalid(format!("`{word}` is not a count"))
            .with_hint("write a whole number, 0 or more")
    })
}

/// A time without a zone is taken as UTC: it only orders tasks.
fn time(word: &str) -> Result<Timestamp> {
    let parsed = word.parse().or_else(|_| format!("{word}Z").parse());
    parsed.or_else(|_| format!("{word}T00:00Z").parse()).map_err(|_: jiff::Error| {
        Error::invalid(format!("`{word}` is not a time"))
            .with_hint("write it as 2026-06-08T14:22:00Z, or leave `created` out")
    })
}

#[test]
fn the_manual_lists_exactly_the_keys() {
    let page =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/tasks.md")).unwrap();
    let table = page.split("\n## ").find(|section| section.starts_with("Keys")).unwrap();
    let cells = table.lines().filter_map(|row| row.strip_prefix('|')?.split('|').next());
    let mut listed: Vec<_> = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    listed.sort_unstable();
    let mut keys = [KEYS, LENIENT_KEYS].concat();
    keys.sort_unstable();
    assert_eq!(listed, keys);
}
