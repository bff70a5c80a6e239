//! Readable ids for the tasks of items.

use std::collections::HashMap;

use super::{Item, PLACEHOLDER, has_placeholder, replace, short_form};
use crate::base::{Error, Result, digest};
use crate::model::{Task, TaskId};

/// How much of an id comes from the title, and how much from an item.
const TITLE_BYTES: usize = 32;
const ITEM_BYTES: usize = 60;

pub(crate) struct Ids {
    /// An id with `{item}` in it.
    pattern: String,
    /// Whether the user gave the pattern.
    is_given: bool,
    group: String,
    /// The ids in use, each with whether its task is of this group. They are in lower case, since a
    /// file system may know no other.
    taken: HashMap<String, bool>,
}

impl Ids {
    /// `given` is a prefix or a pattern. Without it, the prefix is the start of the title.
    pub(crate) fn new<'t>(
        given: Option<&str>,
        title: &str,
        group: &str,
        known: impl Iterator<Item = &'t Task>,
    ) -> Result<Self> {
        let pattern = match given {
            Some(pattern) if has_placeholder(pattern) => pattern.to_owned(),
            Some(prefix) => format!("{}-{PLACEHOLDER}", prefix.trim_end_matches('-')),
            None => {
                let title = title.replace(PLACEHOLDER, " ");
                let length = |words: &[String]| words.join("-").len();
                let mut words = words(&title);
                words.truncate(TITLE_BYTES);
                while length(&words) > TITLE_BYTES {
                    words.pop();
                }
                words.push(PLACEHOLDER.into());
                words.join("-")
            }
        };
        replace(&pattern, |_| "item".into()).parse::<TaskId>()?;
        let is_ours = |task: &Task| task.each.as_ref().is_some_and(|share| share.group == group);
        let taken = known.map(|task| (task.id.as_str().to_lowercase(), is_ours(task))).collect();
        Ok(Self { pattern, is_given: given.is_some(), group: group.into(), taken })
    }

    /// An id that no task has. Items that differ only in what an id cannot hold get a mark.
    pub(crate) fn next(&mut self, items: &[Item]) -> Result<TaskId> {
        let texts: Vec<_> = items.iter().map(|item| item.text.as_str()).collect();
        let mark = |round: u32| {
            let text = serde_json::json!([self.group, texts.first(), round]).to_string();
            format!("{:.6}", digest(text.as_bytes()))
        };
        let all = words(&short_form(&texts)).join("-");
        // The end of a path says the most.
        let cut = all.len().saturating_sub(ITEM_BYTES);
        let end =
            all[cut..].split_once('-').filter(|_| cut > 0).map_or(&all[cut..], |(_, end)| end);
        let mut round = u32::from(end.is_empty());
        loop {
            let slug = if round == 0 { end.to_owned() } else { format!("{end}-{}", mark(round)) };
            let id = replace(&self.pattern, |_| slug.trim_start_matches('-').into());
            match self.taken.get(&id.to_lowercase()) {
                Some(false) if self.is_given => {
                    let message = format!("there is a task `{id}` already, with other content");
                    return Err(
                        Error::usage(message).with_hint("give another --id; nothing was added")
                    );
                }
                Some(_) => round += 1,
                None => {
                    self.taken.insert(id.to_lowercase(), true);
                    return id.parse();
                }
            }
        }
    }
}

fn words(text: &str) -> Vec<String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.map(str::to_ascii_lowercase).collect()
}
