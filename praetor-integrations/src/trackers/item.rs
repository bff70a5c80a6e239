//! One item of a tracker, in terms that all formats share.

use std::ops::Range;
use std::rc::Rc;

use praetor_core::Priority;
use sha2::{Digest, Sha256};

use super::document::Document;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum State {
    Open,
    Finished,
    /// It is not praetor's to run. The clause says why.
    Withheld(String),
}

impl State {
    /// The state of an unfinished item whose status is not one that waits for a taker.
    pub(super) fn taken(status: &str) -> Self {
        Self::Withheld(match folded(status).as_str() {
            "inprogress" | "doing" | "wip" | "hooked" => "it is in progress".into(),
            "review" | "inreview" => "it is in review".into(),
            "draft" => "it is a draft".into(),
            word @ ("blocked" | "deferred" | "pinned") => format!("it is {word}"),
            _ => format!("its status is `{:.60}`", one_line(status)),
        })
    }
}

/// A change to a range of a [`Document`].
#[derive(Clone, Debug)]
pub(super) struct Edit {
    pub(super) range: Range<usize>,
    pub(super) text: String,
}

pub(super) struct Item {
    pub(super) file: Rc<Document>,
    pub(super) at: usize,
    /// The tracker's id, as the tracker spells it.
    pub(super) key: String,
    /// What `key` is unique in.
    pub(super) location: String,
    /// The id for its task, which may yet be invalid or taken.
    pub(super) id: String,
    pub(super) title: String,
    /// Its title without what changes while it stays the same item, where the two differ.
    pub(super) plain_title: Option<String>,
    /// What tells it from another that has its title or once had its id: the headings and items above
    /// it, or when it was made.
    pub(super) setting: String,
    /// What the item itself says, below its title.
    pub(super) text: String,
    /// What an agent should know of the item's surroundings.
    pub(super) context: String,
    pub(super) acceptance: Vec<String>,
    pub(super) labels: Vec<String>,
    pub(super) priority: Priority,
    pub(super) state: State,
    /// The indexes of the items that it waits for.
    pub(super) after: Vec<usize>,
    /// The change that marks it done.
    pub(super) finish: Option<Edit>,
}

impl Item {
    pub(super) fn new(file: &Rc<Document>, at: usize, key: &str, title: &str) -> Self {
        Self {
            file: Rc::clone(file),
            at,
            key: key.into(),
            location: file.name.clone(),
            id: key.into(),
            title: one_line(if title.trim().is_empty() { key } else { title }),
            plain_title: None,
            setting: String::new(),
            text: String::new(),
            context: String::new(),
            acceptance: Vec::new(),
            labels: Vec::new(),
            priority: Priority::Normal,
            state: State::Open,
            after: Vec::new(),
            finish: None,
        }
    }

    /// Whether its task would have this title, which is cut short if it is long.
    pub(super) fn has_title(&self, title: &str) -> bool {
        let task = praetor_core::Task::new("item", format!("# {}", self.title));
        task.is_ok_and(|task| task.title() == title)
    }

    pub(super) fn is_finished(&self) -> bool {
        self.state == State::Finished
    }

    /// Withholds it, if it is open.
    pub(super) fn withhold(&mut self, why: impl Into<String>) {
        if self.state == State::Open {
            self.state = State::Withheld(why.into());
        }
    }

    /// Adds to its text under a heading, unless there is nothing to add.
    pub(super) fn add_section(&mut self, heading: &str, text: &str) {
        if !text.trim().is_empty() {
            add_paragraph(&mut self.text, &format!("## {heading}"));
            add_paragraph(&mut self.text, text);
        }
    }
}

pub(super) fn add_paragraph(text: &mut String, paragraph: &str) {
    let paragraph = paragraph.trim_end().trim_start_matches(['\r', '\n']);
    if !paragraph.is_empty() {
        text.extend([if text.is_empty() { "" } else { "\n\n" }, paragraph]);
    }
}

pub(super) fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A status or another keyword without its case, spaces and punctuation.
pub(super) fn folded(word: &str) -> String {
    let letters: String =
        word.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect();
    if letters.is_empty() { word.trim().into() } else { letters }
}

/// The priority that a word, or a number from 0 to 4, stands for.
pub(super) fn priority(word: &str) -> Option<Priority> {
    match folded(word).trim_start_matches('p') {
        "0" | "1" | "high" | "highest" | "critical" | "urgent" => Some(Priority::High),
        "2" | "medium" | "normal" | "" => Some(Priority::Normal),
        "3" | "4" | "low" | "lowest" => Some(Priority::Low),
        _ => None,
    }
}

/// Eight hex digits that tell texts apart. Task ids hold them, so they are a stored format.
pub(super) fn digest(text: &str) -> String {
    Sha256::digest(text).iter().take(4).map(|byte| format!("{byte:02x}")).collect()
}
