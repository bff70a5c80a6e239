//! Finds keys that were meant as front matter and stand elsewhere, where they would only be text.

use std::path::Path;

use super::task_file::KEYS;
use crate::base::front_matter::{self, Layout, Node, Value};
use crate::base::{Error, text};

/// The keys whose loss would skip a check, a command or an ordering.
const CRITICAL_KEYS: [&str; 3] = ["depends_on", "run", "verify"];
/// How many lines a chat assistant's introduction to a pasted file may have.
const MAX_INTRODUCTION_LINES: usize = 3;

/// What the author put above a task's text.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Above {
    Nothing,
    /// Front matter without keys.
    DoubledRule,
    Keys,
}

pub(super) fn find(
    source: &str,
    layout: &Layout,
    pairs: &[(Node, Node)],
    path: &Path,
) -> Option<Error> {
    // praetor itself adds a status, so that says nothing about where the author's keys are.
    let given: Vec<_> = pairs.iter().filter(|(key, _)| !is(key, &["status"])).collect();
    if let Some(key) = given.iter().find_map(|pair| nested(pair, given.len() == 1)) {
        let error = Error::invalid("this key stands inside another, where it has no effect");
        return Some(
            error.at(path, key.at).with_hint("move it to the top level of the front matter"),
        );
    }
    let body = &source[layout.body..];
    let above = match (pairs.len(), given.len()) {
        (0, _) => Above::DoubledRule,
        (_, 0) => Above::Nothing,
        _ => Above::Keys,
    };
    let (offset, message) = match layout.yaml {
        None => (
            unfenced_key(body).or_else(|| leading_keys(body, Above::Nothing))?,
            "this looks like a key, but the file does not start with front matter",
        ),
        Some(_) => (
            leading_keys(body, above)?,
            "this looks like a key, but the front matter has ended above it",
        ),
    };
    let mut hint =
        "put the keys at the very top, between two lines that hold only `---`".to_owned();
    if layout.yaml.is_some() || unfenced_key(body).is_none() {
        hint += ", with no code fence or further `---` around them. If this is part of the task's \
                 text, put a heading above it";
    }
    Some(
        Error::invalid(message)
            .at(path, text::position(source, layout.body + offset))
            .with_hint(hint),
    )
}

fn is(node: &Node, names: &[&str]) -> bool {
    matches!(&node.value, Value::Text(name) if names.contains(&name.as_str()))
}

/// A critical key under YAML's merge key, which is not supported, or under a wrapper such as
/// `task:`.
fn nested((key, value): &(Node, Node), is_alone: bool) -> Option<&Node> {
    let (Value::Text(name), Value::Map(inner)) = (&key.value, &value.value) else { return None };
    let is_wrapper = name == "<<" || is_alone && !is(key, KEYS) && !name.starts_with("x-");
    inner.iter().map(|(key, _)| key).find(|key| is_wrapper && is(key, &CRITICAL_KEYS))
}

/// The offset of a line, anywhere outside a code fence, that starts with a key.
fn unfenced_key(text: &str) -> Option<usize> {
    let mut fenced = false;
    let found = front_matter::lines(text).find(|(_, line)| {
        fenced ^= line.starts_with(['`', '~']) && is_fence(line);
        let key = line.split_once([':', '=']).map(|(key, _)| key.trim_end());
        !fenced
            && key.is_some_and(|key| CRITICAL_KEYS.contains(&key) || matches!(key, "id" | "status"))
    });
    found.map(|(offset, _)| offset)
}

/// The offset of a critical key in something like front matter at the start of the text. Whatever
/// follows a heading, or a fence after real front matter, is an example.
fn leading_keys(text: &str, above: Above) -> Option<usize> {
    let has_keys = above == Above::Keys;
    let lines = front_matter::lines(text).map(|(offset, line)| (offset, unquoted(line)));
    let mut lines = lines.filter(|(_, line)| !matches!(*line, "" | "{")).peekable();
    let is_delimiter = |line: &str| is_rule(line) || is_fence(line);
    let is_introduction = |line: &str| {
        let is_heading = line.starts_with('#') && !line.contains(".md");
        let is_key =
            key_of(line).is_some_and(|key| KEYS.contains(&&*key) || line.starts_with(&key));
        !(has_keys || is_heading || is_key || is_delimiter(line))
    };
    let introduction = std::iter::from_fn(|| lines.next_if(|(_, line)| is_introduction(line)));
    let is_introduced = introduction.take(MAX_INTRODUCTION_LINES).count() > 0;
    let (mut is_fenced, mut is_opened) = (false, false);
    while let Some((_, line)) = lines.next_if(|(_, line)| is_delimiter(line)) {
        is_fenced |= is_fence(line);
        is_opened |= is_rule(line);
    }

    let (mut critical, mut are_all_ours, mut is_closed, mut has_seen_key) =
        (None, true, false, false);
    for (offset, line) in lines.by_ref() {
        let is_indented = text[offset..].starts_with([' ', '\t']);
        match key_of(line) {
            _ if is_delimiter(line) => {
                is_closed = is_rule(line);
                break;
            }
            Some(key) if KEYS.contains(&&*key) => {
                // Prose has `Run: the tests`, so another spelling counts only after a `---`.
                let is_exact = line.trim_start_matches(['-', '{', '"', ' ']).starts_with(&key);
                if CRITICAL_KEYS.contains(&&*key) && (is_exact || is_opened) && critical.is_none() {
                    critical = Some((offset, key));
                }
                has_seen_key = true;
            }
            _ if has_seen_key && (is_indented || line.starts_with("- ")) => {}
            Some(_) => are_all_ours = false,
            None if line.starts_with('#') && (is_opened || is_fenced) => {}
            // A comment if a rule follows, and otherwise a heading.
            None if line.starts_with('#') && above == Above::DoubledRule => are_all_ours = false,
            None => break,
        }
    }
    let (offset, key) = critical?;
    let is_meant = if is_fenced && has_keys {
        false
    } else if is_introduced {
        // A whole task file, with text of its own.
        is_opened && is_closed && lines.next().is_some_and(|(_, line)| !is_fence(line))
    } else if is_closed || is_opened && !is_fenced {
        true
    } else {
        let adjoins_front_matter = !text.starts_with(['\n', '\r']);
        are_all_ours && (!has_keys || adjoins_front_matter || key == "depends_on")
    };
    is_meant.then_some(offset)
}

/// A line without its indentation, quotation marks of mail, and Markdown's escape.
fn unquoted(line: &str) -> &str {
    line.trim_start_matches(|c: char| c.is_whitespace() || ">\\\u{feff}\u{200b}".contains(c))
        .trim_end()
}

fn is_fence(line: &str) -> bool {
    line.starts_with("~~~")
        || line.starts_with("```") && !line.trim_start_matches('`').contains('`')
}

/// `---`, or what a typo or a word processor makes of it.
fn is_rule(line: &str) -> bool {
    line.len() > 1 && line.chars().all(|c| "-–—+.\\ ".contains(c))
}

/// The word before a colon, spelled as our keys are.
fn key_of(line: &str) -> Option<String> {
    let line = line.strip_prefix("---").unwrap_or(line);
    let word = line.split_once(':')?.0.trim_matches(['{', '"', '\'', ' ']);
    let is_word = word.chars().all(|c| c.is_alphanumeric() || "_-\\".contains(c));
    (is_word && !word.is_empty()).then(|| word.to_lowercase().replace('\\', "").replace('-', "_"))
}
