//! Splits source code into statements, without being misled by its comments and strings.

use std::ops::Range;
use std::path::Path;

/// How far a closing bracket is looked for. It keeps the time linear for any input.
const REACH: usize = 4096;
/// Stands for each byte of a string.
const FILLER: u8 = b'~';

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::steps) enum Language {
    Python,
    Ruby,
    Rust,
    Go,
    CSharp,
    JavaScript,
    /// Java, PHP and whatever else has braces and `//`.
    Other,
}

impl Language {
    pub(in crate::steps) fn of(path: &Path) -> Self {
        match path.extension().and_then(|end| end.to_str()).unwrap_or_default() {
            "py" => Self::Python,
            "rb" => Self::Ruby,
            "rs" => Self::Rust,
            "go" => Self::Go,
            "cs" => Self::CSharp,
            "js" | "jsx" | "mjs" | "cjs" | "ts" | "tsx" | "mts" | "cts" => Self::JavaScript,
            _ => Self::Other,
        }
    }
}

/// A line, an attribute, or in Python all the lines that brackets join.
pub(super) struct Statement {
    pub(super) span: Range<usize>,
    pub(super) indent: usize,
    /// Whether it is an attribute, an annotation or a decorator of what follows.
    pub(super) is_attribute: bool,
}

pub(in crate::steps) struct Code<'a> {
    pub(super) language: Language,
    written: &'a str,
    /// The same bytes, with comments blanked and strings filled.
    bare: String,
}

pub(super) fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

impl<'a> Code<'a> {
    pub(in crate::steps) fn new(written: &'a str, language: Language) -> Self {
        let written = written.trim_start_matches('\u{feff}');
        let (mut bare, mut at) = (written.as_bytes().to_vec(), 0);
        while at < bare.len() {
            let (before, rest) = (&bare[..at], &written.as_bytes()[at..]);
            if let Some(length) = comment(rest, language) {
                bare[at..at + length]
                    .iter_mut()
                    .filter(|it| **it != b'\n')
                    .for_each(|it| *it = b' ');
                at += length;
            } else if let Some(length) = string(before, rest, language) {
                bare[at..at + length].fill(FILLER);
                at += length;
            } else {
                at += 1;
            }
        }
        Self { language, written, bare: String::from_utf8(bare).unwrap_or_default() }
    }

    pub(in crate::steps) fn bare(&self, span: Range<usize>) -> &str {
        self.bare.get(span).unwrap_or_default()
    }

    /// The text with its strings, and without the spaces and quotes that a formatter may change.
    pub(super) fn squeezed(&self, span: Range<usize>) -> String {
        let pairs = self.written.bytes().zip(self.bare.bytes());
        let pairs = pairs.skip(span.start).take(span.len());
        let kept = pairs.filter(|(byte, bare)| {
            !(bare.is_ascii_whitespace() || byte.is_ascii_whitespace() || b"'\"`".contains(byte))
        });
        String::from_utf8_lossy(&kept.map(|(byte, _)| byte).collect::<Vec<_>>()).into_owned()
    }

    pub(in crate::steps) fn all(&self) -> Range<usize> {
        0..self.bare.len()
    }

    /// Whether the first thing at or after `at` is a string.
    pub(super) fn is_string(&self, at: usize) -> bool {
        self.bare(at..self.bare.len()).trim_start().as_bytes().first() == Some(&FILLER)
    }

    /// The code between the quotes, if `span` holds only a string.
    pub(super) fn in_string(&self, span: Range<usize>) -> Option<Self> {
        let is_one = self.bare(span.clone()).trim().bytes().all(|byte| byte == FILLER);
        let text = self.written.get(span).filter(|_| is_one)?.trim();
        let quote = text.chars().next().filter(|c| matches!(c, '"' | '\''))?;
        Some(Self::new(text.trim_matches(quote), self.language))
    }

    /// The argument that starts at `start`.
    pub(super) fn argument(&self, start: usize) -> Range<usize> {
        start..self.find_outside_brackets(start, b",", REACH)
    }

    /// The offset after the bracket that closes the one at `open`.
    pub(super) fn after_brackets(&self, open: usize) -> usize {
        (self.find_outside_brackets(open + 1, b"", REACH) + 1).min(self.bare.len())
    }

    /// The offset of one of `stops`, of a bracket that was opened before `start`, or of the end.
    fn find_outside_brackets(&self, start: usize, stops: &[u8], reach: usize) -> usize {
        let (end, mut depth) = (start.saturating_add(reach).min(self.bare.len()), 0_usize);
        let found = (start..end).find(|at| {
            let byte = self.bare.as_bytes()[*at];
            let is_found = depth == 0 && (stops.contains(&byte) || b")]}".contains(&byte));
            depth += usize::from(b"([{".contains(&byte));
            depth = depth.saturating_sub(b")]}".contains(&byte).into());
            is_found
        });
        found.unwrap_or(self.bare.floor_char_boundary(end))
    }

    pub(super) fn statements(&self) -> Vec<Statement> {
        let (mut all, mut at, mut indent) = (Vec::new(), 0, 0);
        loop {
            let rest = self.bare(at..self.bare.len());
            let (text, start) = (rest.trim_start(), self.bare.len() - rest.trim_start().len());
            if text.is_empty() {
                return all;
            }
            if let Some((_, spaces)) = self.bare(at..start).rsplit_once('\n') {
                indent = spaces.len();
            }
            let attribute = self.attribute_end(start, text);
            let end = attribute.unwrap_or_else(|| match self.language {
                Language::Python => self.find_outside_brackets(start, b"\n", usize::MAX),
                _ => start + text.find('\n').unwrap_or(text.len()),
            });
            at = self.bare.ceil_char_boundary(end.max(start + 1));
            let span = start..start + self.bare(start..at).trim_end().len();
            all.push(Statement { span, indent, is_attribute: attribute.is_some() });
        }
    }

    /// Where the attribute ends with which `text` begins, if it begins with one.
    fn attribute_end(&self, start: usize, text: &str) -> Option<usize> {
        match self.language {
            Language::Python if text.starts_with('@') => {
                Some(self.find_outside_brackets(start, b"\n", usize::MAX))
            }
            Language::CSharp if text.starts_with('[') => Some(self.after_brackets(start)),
            Language::Rust | Language::Other if text.starts_with("#[") => {
                Some(self.after_brackets(start + 1))
            }
            Language::Other | Language::JavaScript => {
                let rest = text.strip_prefix('@')?.trim_start_matches(|c| is_word(c) || c == '.');
                let end = self.bare.len() - rest.len();
                Some(if rest.starts_with('(') { self.after_brackets(end) } else { end })
            }
            _ => None,
        }
    }
}

/// The length of the comment with which `text` begins.
fn comment(text: &[u8], language: Language) -> Option<usize> {
    let line = || text.iter().position(|byte| *byte == b'\n').unwrap_or(text.len());
    match (language, text) {
        (Language::Python | Language::Ruby, [b'#', ..]) => Some(line()),
        (Language::Python | Language::Ruby, _) => None,
        (_, [b'/', b'/', ..]) => Some(line()),
        (_, [b'/', b'*', rest @ ..]) => {
            Some(rest.windows(2).position(|end| end == b"*/").map_or(text.len(), |at| at + 4))
        }
        _ => None,
    }
}

/// The length of the string, character or regular expression with which `text` begins.
fn string(before: &[u8], text: &[u8], language: Language) -> Option<usize> {
    use Language::{CSharp, Go, JavaScript, Other, Python, Rust};
    // A string that is not closed ends with its line, or with the file if it may span lines.
    let until = |open: usize, close: &[u8], has_escapes: bool, spans_lines: bool| {
        let mut at = open;
        while at < text.len() && (spans_lines || text[at] != b'\n') {
            if text[at..].starts_with(close) {
                return Some(at + close.len());
            }
            at += if has_escapes && text[at] == b'\\' { 2 } else { 1 };
        }
        Some(at.min(text.len()))
    };
    match (language, text) {
        (Python | CSharp | Other, [b'"', b'"', b'"', ..]) => until(3, b"\"\"\"", true, true),
        (Python, [b'\'', b'\'', b'\'', ..]) => until(3, b"'''", true, true),
        (CSharp, [b'@', b'"', ..]) => until(2, b"\"", false, true),
        (Rust, [b'r', rest @ ..]) => {
            let hashes = rest.iter().take_while(|byte| **byte == b'#').count();
            rest.get(hashes).filter(|byte| **byte == b'"')?;
            until(hashes + 2, &[b"\"", &rest[..hashes]].concat(), false, true)
        }
        (Rust, [b'\'', b'\\', ..] | [b'\'', _, b'\'', ..]) => until(1, b"'", true, false),
        // A lifetime.
        (Rust, [b'\'', ..]) => None,
        (_, [quote @ (b'"' | b'\''), ..]) => until(1, &[*quote], true, language == Rust),
        (Go | JavaScript, [b'`', ..]) => until(1, b"`", language == JavaScript, true),
        (JavaScript, [b'/', ..]) => {
            before.trim_ascii_end().last().filter(|byte| b"(,=:[!&|?".contains(byte))?;
            until(1, b"/", true, false)
        }
        _ => None,
    }
}
