//! The YAML between a task file's `---` lines, with the position of everything in it.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use saphyr_parser::{Event, Parser, ScalarStyle, Span, StrInput};

use crate::base::{Error, Result, text};

const MAX_DEPTH: usize = 32;
/// The most values in one front matter: enough to depend on every other task. A value takes far
/// more memory than its text.
const MAX_VALUES: usize = 250_000;
/// How many bytes aliases may expand to. A few of them could otherwise fill any memory.
const ALIAS_BUDGET: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    Null,
    /// Any scalar, as written: the key decides what `off` or `007` means.
    Text(String),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

impl Value {
    /// A scalar that has no quotes.
    fn plain(text: Cow<'_, str>) -> Self {
        match &*text {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            _ => Self::Text(text.into_owned()),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Node {
    pub(crate) value: Value,
    /// Line and column in the file, from 1.
    pub(crate) at: (usize, usize),
}

impl Node {
    pub(crate) fn text(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value { Some(text) } else { None }
    }

    fn size_in_memory(&self) -> usize {
        size_of::<Self>()
            + match &self.value {
                Value::Null => 0,
                Value::Text(text) => text.len(),
                Value::List(items) => items.iter().map(Self::size_in_memory).sum(),
                Value::Map(pairs) => {
                    pairs.iter().map(|(k, v)| k.size_in_memory() + v.size_in_memory()).sum()
                }
            }
    }
}

/// The parts of a task file, as byte ranges of its text.
#[derive(Debug)]
pub(crate) struct Layout {
    /// What stands between the `---` lines, if the file has them.
    pub(crate) yaml: Option<Range<usize>>,
    pub(crate) body: usize,
}

/// Each line, with its offset and its line end: LF, CRLF or CR.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut offset = text.len() - text.trim_start_matches('\u{feff}').len();
    std::iter::from_fn(move || {
        let (start, rest) = (offset, &text[offset..]);
        let length = match rest.find(['\n', '\r']) {
            Some(end) if rest[end..].starts_with("\r\n") => end + 2,
            Some(end) => end + 1,
            None => rest.len(),
        };
        offset += length;
        (length > 0).then(|| (start, &rest[..length]))
    })
}

pub(crate) fn split(text: &str, path: &Path) -> Result<Layout> {
    let mut lines = lines(text).skip_while(|(_, line)| line.trim().is_empty());
    let Some((opening, line)) = lines.next().filter(|(_, line)| line.trim() == "---") else {
        return Ok(Layout { yaml: None, body: 0 });
    };
    match lines.find(|(_, line)| matches!(line.trim_end(), "---" | "...")) {
        Some((closing, last)) => {
            Ok(Layout { yaml: Some(opening + line.len()..closing), body: closing + last.len() })
        }
        None => Err(Error::invalid("the front matter is never closed")
            .at(path, text::position(text, opening))
            .with_hint("add a line with only `---` between the last key and the task's text")),
    }
}

/// The top-level keys and their values.
pub(crate) fn parse(text: &str, yaml: Range<usize>, path: &Path) -> Result<Vec<(Node, Node)>> {
    let source = text::plain(&text[yaml.clone()]);
    let lines_above = text::position(text, yaml.start).0 - 1;
    simple_pairs(&source, lines_above).map_or_else(|| any_pairs(&source, lines_above, path), Ok)
}

/// Reads the form that most files have, several times as fast as a YAML parser: on each line a key
/// and a few plain words, or a list of such in brackets. `None` for anything else.
pub(crate) fn simple_pairs(source: &str, lines_above: usize) -> Option<Vec<(Node, Node)>> {
    let words = |text: &str, at| {
        let is_simple = text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" _-./:+=".contains(&byte))
            && !(text.ends_with([' ', ':', '-']) || text.contains(": "));
        is_simple.then(|| Node { value: Value::plain(text.into()), at })
    };
    let mut pairs = Vec::with_capacity(16);
    // Long text goes to the parser, which enforces YAML's limit on the length of a key, and ours.
    let lines = Some(source).filter(|all| all.len() < 1000)?.lines();
    for (text, line) in lines.zip(lines_above + 1..) {
        let (key, value) = text.split_once(':')?;
        let (value, at) = (value.strip_prefix(' ')?, (line, key.len() + 3));
        let value = match value.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            None => words(value, at)?,
            Some(inner) => {
                let mut column = at.1 + 1;
                let items = inner.split(',').filter(|_| !inner.is_empty()).map(|padded| {
                    let item = padded.trim_start_matches(' ');
                    column += padded.len() + 1;
                    words(item, (line, column - item.len() - 1))
                });
                Node { value: Value::List(items.collect::<Option<_>>()?), at }
            }
        };
        pairs.push((words(key, (line, 1))?, value));
    }
    Some(pairs)
}

pub(crate) fn any_pairs(
    source: &str,
    lines_above: usize,
    path: &Path,
) -> Result<Vec<(Node, Node)>> {
    let mut reader = Reader {
        parser: Parser::new_from_str(source),
        path,
        lines_above,
        anchors: HashMap::new(),
        expanded: 0,
        values: 0,
    };
    let Some(top) = reader.node(0)? else { return Ok(Vec::new()) };
    if let Some(second) = reader.node(0)? {
        return Err(reader.malformed("it holds more than one document", second.at));
    }
    match top.value {
        Value::Map(pairs) => Ok(pairs),
        Value::Null => Ok(Vec::new()),
        _ => Err(reader.malformed("it must be lines of `key: value`", top.at)),
    }
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    path: &'a Path,
    lines_above: usize,
    anchors: HashMap<usize, Node>,
    expanded: usize,
    values: usize,
}

impl<'a> Reader<'a> {
    /// The next node; `None` where a list, a map or the text ends.
    fn node(&mut self, depth: usize) -> Result<Option<Node>> {
        let Some((event, span)) = self.event()? else { return Ok(None) };
        let at = (self.lines_above + span.start.line(), span.start.col() + 1);
        if depth > MAX_DEPTH {
            return Err(self.malformed("it is nested too deeply", at));
        }
        self.values += 1;
        if self.values > MAX_VALUES {
            let message = format!("the front matter is over the limit of {MAX_VALUES} values");
            return Err(Error::invalid(message).at(self.path, at).with_hint("split the task"));
        }
        let (value, anchor) = match event {
            // `verify: ! grep x` would otherwise lose its `!` and check the opposite.
            Event::Scalar(.., Some(tag)) if !tag.is_yaml_core_schema() => {
                return Err(self.malformed("a value that starts with `!` needs quotes", at));
            }
            Event::Scalar(text, ScalarStyle::Plain, anchor, _) => (Value::plain(text), anchor),
            Event::Scalar(text, _, anchor, _) => (Value::Text(text.into_owned()), anchor),
            Event::SequenceStart(anchor, _) => {
                let items = std::iter::from_fn(|| self.node(depth + 1).transpose());
                (Value::List(items.collect::<Result<_>>()?), anchor)
            }
            Event::MappingStart(anchor, _) => {
                let mut pairs = Vec::new();
                while let Some(key) = self.node(depth + 1)? {
                    let Some(value) = self.node(depth + 1)? else { break };
                    pairs.push((key, value));
                }
                (Value::Map(pairs), anchor)
            }
            Event::Alias(anchor) => {
                let value =
                    self.anchors.get(&anchor).map_or(Value::Null, |node| node.value.clone());
                (value, 0)
            }
            _ => return Ok(None),
        };
        let node = Node { value, at };
        if anchor != 0 || !self.anchors.is_empty() {
            self.expanded += node.size_in_memory();
            if self.expanded > ALIAS_BUDGET {
                return Err(self.malformed("its anchors and aliases expand to too much", at));
            }
        }
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(Some(node))
    }

    fn event(&mut self) -> Result<Option<(Event<'a>, Span)>> {
        loop {
            match self.parser.next_event().transpose() {
                Ok(Some((
                    Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd,
                    _,
                ))) => {}
                Ok(event) => return Ok(event),
                Err(error) => {
                    let at = (self.lines_above + error.marker().line(), error.marker().col() + 1);
                    return Err(self.malformed(error.info(), at));
                }
            }
        }
    }

    fn malformed(&self, why: &str, at: (usize, usize)) -> Error {
        Error::invalid(format!("cannot read the front matter: {why}")).at(self.path, at).with_hint(
            "write one `key: value` on each line, indent with spaces, put quotes around a value \
             that holds `: ` or starts with a symbol, and end with a `---` line",
        )
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_usual_form_takes_the_shortcut() {
        let source = "id: a-1\ndepends_on: [b, c,d]\npaths: []\nverify: null\ncreated: 12:00Z\n";
        assert_eq!(simple_pairs(source, 1), Some(any_pairs(source, 1, Path::new("")).unwrap()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, ..crate::seeded() })]

        #[test]
        fn the_shortcut_agrees_with_the_parser(
            source in r"([ab][a ._-]?: (\[((null|[a1])[a :.=/+-]{0,2}, ?){0,2}[a1][a :#-]{0,2}\]|\[\]|(null|[a1~])[a1 :#.,_=/+-]{0,4})\n){0,2}",
        ) {
            if let Some(quick) = simple_pairs(&source, 3) {
                prop_assert_eq!(Some(quick), any_pairs(&source, 3, Path::new("")).ok());
            }
        }
    }
}
