//! What a parser found, and how that becomes a listing of tasks.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::path::Path;

use jiff::Timestamp;
use praetor_core::task_sources::{Listed, Listing, Origin};
use praetor_core::{Error, ErrorKind, Result, Status, Task, TaskId};

use super::document::Document;
use super::item::{self, Item, State, add_paragraph};
use super::{Format, identity};

/// How many warnings of one kind are shown with their place.
const SHOWN: usize = 5;
/// The most edges that one group of items gets to another. See [`Reading::link`].
const MAX_LINKS: usize = 1024;

#[derive(Default)]
pub(super) struct Reading {
    pub(super) items: Vec<Item>,
    pub(super) faults: Vec<Error>,
    pub(super) warnings: Warnings,
    /// When an item that is deferred until some time becomes open.
    pub(super) expires: Option<Timestamp>,
    /// For a tracker that is a folder, that folder's name. Otherwise each item's file is protected.
    pub(super) protected_folder: Option<String>,
}

/// Warnings by kind. A kind is a plural noun, such as "checkboxes without text".
#[derive(Default)]
pub(super) struct Warnings(Vec<(&'static str, Vec<Error>, usize)>);

impl Warnings {
    pub(super) fn add(&mut self, kind: &'static str, warning: impl FnOnce() -> Error) {
        let index = self.0.iter().position(|(known, ..)| *known == kind).unwrap_or_else(|| {
            self.0.push((kind, Vec::new(), 0));
            self.0.len() - 1
        });
        let (_, shown, more) = &mut self.0[index];
        if shown.len() < SHOWN { shown.push(warning()) } else { *more += 1 }
    }

    /// Warns of something at an offset.
    pub(super) fn at(&mut self, kind: &'static str, file: &Document, at: usize, message: &str) {
        self.add(kind, || file.invalid(at, message));
    }

    fn into_errors(self) -> Vec<Error> {
        let with_rest = |(kind, shown, more): (_, Vec<_>, usize)| {
            let rest = Error::new(ErrorKind::Invalid, format!("more {kind}: {more}"));
            shown.into_iter().chain((more > 0).then_some(rest))
        };
        self.0.into_iter().flat_map(with_rest).collect()
    }
}

impl Reading {
    /// The items from `first` on, by the canonical form of their keys. Fails if two share one.
    pub(super) fn index(
        &self,
        first: usize,
        canonical: impl Fn(&str) -> String,
    ) -> Result<HashMap<String, usize>> {
        let mut index = HashMap::with_capacity(self.items.len() - first);
        for (position, item) in self.items.iter().enumerate().skip(first) {
            if let Some(other) = index.insert(canonical(&item.key), position) {
                let other = &self.items[other];
                let line = other.file.text[..other.at].matches('\n').count() + 1;
                let message = format!(
                    "two items have the id `{}`; the other is at {}:{line}",
                    item.key, other.file.name
                );
                let error = item.file.invalid(item.at, message);
                return Err(error.with_hint("remove one of them, or give it an id of its own"));
            }
        }
        Ok(index)
    }

    /// Warns that an item depends on an id that no item has.
    pub(super) fn warn_of_unknown(&mut self, item: usize, at: usize, id: &str) {
        let item = &self.items[item];
        if !item.is_finished() {
            self.warnings.add("dependencies that do not exist", || {
                let message =
                    format!("`{}` depends on `{id:.100}`, which does not exist", item.key);
                item.file.invalid(at, message).with_hint("correct or remove the dependency")
            });
        }
    }

    /// Warns of such a dependency and withholds the item, as tools do that never count it as met.
    pub(super) fn withhold_for_unknown(&mut self, item: usize, at: usize, id: &str) {
        self.warn_of_unknown(item, at, id);
        self.items[item].withhold(format!("it depends on `{id:.100}`, which does not exist"));
    }

    /// Gives an item the priority that a word stands for.
    pub(super) fn set_priority(&mut self, item: &mut Item, word: &str) {
        match item::priority(word) {
            Some(priority) => item.priority = priority,
            None if item.is_finished() => {}
            None => {
                let message = format!("the unknown priority `{word:.60}` counts as normal");
                self.warnings.at("unknown priorities", &item.file, item.at, &message);
            }
        }
    }

    /// Makes each of `group` wait for all of `before`. Between two large groups the edges would
    /// number in the millions, so there the first of `group` waits, and the others wait for it.
    pub(super) fn link(&mut self, before: &[usize], group: &[usize]) {
        let is_large = before.len() > 1 && before.len() * group.len() > MAX_LINKS;
        for (position, &item) in group.iter().enumerate() {
            self.items[item].after.extend(if is_large && position > 0 {
                &group[..1]
            } else {
                before
            });
        }
    }

    /// Whether one item waits for another, by way of unfinished ones.
    pub(super) fn waits_for(&self, item: usize, other: usize) -> bool {
        let (mut open, mut seen) = (vec![item], HashSet::new());
        while let Some(next) = open.pop() {
            if next == other {
                return true;
            }
            if !self.items[next].is_finished() && seen.insert(next) {
                open.extend(&self.items[next].after);
            }
        }
        false
    }

    pub(super) fn into_listing(self, format: &Format) -> Result<Listing> {
        let fingerprints = identity::fingerprints(&self.items, format);
        let ids = task_ids(&self.items);
        let mut listing = Listing::default();
        listing.ids_may_shift = format.ids_may_shift();
        for ((mut item, id), fingerprints) in self.items.into_iter().zip(&ids).zip(fingerprints) {
            let protected = match &self.protected_folder {
                Some(folder) => protection(&item, folder, folder).map(|folder| folder + "/**"),
                None => protection(&item, &item.file.name, super::file_name(item.file.path())),
            };
            let mut body = format!("# {}", item.title);
            add_paragraph(&mut body, &item.text);
            if !item.context.is_empty() {
                add_paragraph(&mut body, "## Context");
                add_paragraph(&mut body, &item.context);
            }
            // JSON and YAML can spell characters that no task file may hold.
            let clean = |text: &str| {
                text.replace("\r\n", "\n").replace('\r', "\n").replace('\0', "\u{fffd}")
            };
            let origin = Origin::new(format.kind(), item.key, item.location);
            let mut task = Task::new(id, clean(&body))?.priority(item.priority).origin(origin);
            item.after.sort_unstable();
            item.after.dedup();
            task = item.after.iter().fold(task, |task, other| task.after(&ids[*other]));
            task = item.acceptance.iter().map(|text| clean(text)).fold(task, Task::acceptance);
            task =
                item.labels.iter().map(|text| clean(&item::one_line(text))).fold(task, Task::label);
            task = protected.into_iter().fold(task, Task::protect);
            let mut listed = match item.state {
                State::Open => Listed::pending(task),
                State::Finished => Listed::new(task, Status::Done),
                State::Withheld(why) => Listed::withheld(task, why),
            };
            listed.fingerprints = fingerprints;
            item.file.list(&mut listing, listed, item.at);
        }
        (listing.faults, listing.warnings) = (self.faults, self.warnings.into_errors());
        Ok(listing)
    }
}

/// A valid id for each item, unique even where file names ignore case.
fn task_ids(items: &[Item]) -> Vec<String> {
    let marked = |item: &Item, again: &str| {
        let mark = item::digest(&format!("{}\n{}{again}", item.location, item.key));
        format!("{}-{mark}", TaskId::slug(&item.id))
    };
    // Of two ids that differ in case, the same one stays as it is in whatever order they come.
    let mut owners: HashMap<String, usize> = HashMap::with_capacity(items.len());
    for (index, item) in items.iter().enumerate() {
        match owners.entry(item.id.to_lowercase()) {
            Entry::Occupied(mut owner) if items[*owner.get()].id < item.id => {
                *owner.get_mut() = index
            }
            entry => drop(entry.or_insert(index)),
        }
    }
    let mut made = HashSet::new();
    let id = |(index, item): (usize, &Item)| {
        if owners.get(&item.id.to_lowercase()) == Some(&index) && item.id.parse::<TaskId>().is_ok()
        {
            return item.id.clone();
        }
        let mut id = marked(item, "");
        while owners.contains_key(&id) || !made.insert(id.clone()) {
            id = marked(item, &format!("{index}{id}"));
        }
        id
    };
    items.iter().enumerate().map(id).collect()
}

/// The pattern for a path in the project, unless the item speaks of it as `mention`.
fn protection(item: &Item, path: &str, mention: &str) -> Option<String> {
    let is_mentioned = |text: &String| {
        let continues_name = |c: char| c.is_alphanumeric() || "_-".contains(c);
        text.match_indices(mention).any(|(at, _)| {
            !text[..at].ends_with(continues_name)
                && !text[at + mention.len()..].starts_with(continues_name)
        })
    };
    if Path::new(path).is_absolute() || [&item.title, &item.text].into_iter().any(is_mentioned) {
        return None;
    }
    let escaped = path.chars().flat_map(|c| match c {
        '\\' | '*' | '?' | '[' | ']' | '{' | '}' | ' ' => [Some('\\'), Some(c)],
        '\n' | '\r' => [None, Some('?')],
        _ => [None, Some(c)],
    });
    Some(std::iter::once('/').chain(escaped.flatten()).collect())
}
