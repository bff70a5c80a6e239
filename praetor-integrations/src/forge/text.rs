//! Makes untrusted text safe to post.
//!
//! Forges and their bots read a text both as Markdown and raw, as when a body becomes a commit
//! message. Escapes and code spans protect only the first reading. An invisible character inside
//! each piece of active syntax protects both, and needs no parser that agrees with the forge's.

use regex::Regex;

/// U+2060 WORD JOINER, which has no width and is neither a space nor a letter.
const JOINER: char = '\u{2060}';

/// Where a text will stand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// The title of a pull request: one line of at most 250 bytes.
    Title,
    /// Within a line or a table cell of a body or a comment: at most 1,000 bytes.
    Line,
    /// Paragraphs of a body or a comment, set off as a quotation: at most 16,000 bytes. Leave a
    /// blank line after it.
    Block,
}

/// `text`, reading the same but unable to make a forge do anything.
///
/// It mentions nobody, refers to no issue and so closes none, and has no slash command, HTML,
/// hidden marker, link or image. As a title it does not make a draft. Lists, emphasis and code
/// still show in a block, and end with it.
pub fn inert(text: &str, place: Place) -> String {
    let text = text.replace("\r\n", "\n").replace(['\r', '\u{2028}', '\u{2029}'], "\n");
    let text: String = text.chars().filter(|&c| !is_hidden(c)).collect();
    let one_line = || defuse(&text.split_whitespace().collect::<Vec<_>>().join(" "));
    match place {
        Place::Title => {
            let mut title = one_line();
            let lower = title.to_ascii_lowercase();
            if ["wip", "draft", "[", "("].iter().any(|prefix| lower.starts_with(prefix)) {
                title.insert(1, JOINER);
            }
            cut(if title.is_empty() { "Untitled" } else { &title }, 250)
        }
        Place::Line => {
            let escaped = one_line().replace('\\', r"\\").replace('|', r"\|");
            cut(&escaped.replace('`', r"\`").replace("~~~", r"\~\~\~"), 1_000)
        }
        Place::Block => {
            let lines = text.trim_matches('\n').lines().map(|line| format!("> {}", defuse(line)));
            cut(&lines.collect::<Vec<_>>().join("\n"), 16_000)
        }
    }
}

/// Control characters, those that reorder text, and joiners from an earlier pass.
fn is_hidden(c: char) -> bool {
    (c.is_control() && !matches!(c, '\n' | '\t'))
        || matches!(c, JOINER | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn defuse(line: &str) -> String {
    let mut out = String::with_capacity(line.len());
    for (at, c) in line.char_indices() {
        let (before, after) = (&line[..at], &line[at + c.len_utf8()..]);
        let follows = |word: &str| {
            let end = before.get(at.saturating_sub(word.len())..);
            end.is_some_and(|end| end.eq_ignore_ascii_case(word))
        };
        let joined = after.starts_with(|next: char| next != ' ');
        let active = match c {
            '@' | '<' => joined,
            '#' => joined && !after.starts_with('#'),
            '&' => after.starts_with(|next: char| next == '#' || next.is_ascii_alphabetic()),
            '!' => after.starts_with(|next: char| next == '[' || next.is_ascii_digit()),
            ']' => after.starts_with(['(', '[', ':']),
            // Gitea's `[[link]]`, and `[skip ci]` and its like in a commit message.
            '[' => joined && !after.starts_with("x]"),
            ':' => after.starts_with(['/', '\\']),
            '.' => follows("www"),
            '-' => follows("gh"),
            // A command, or the path of an issue.
            '/' => {
                before.chars().next_back().is_none_or(char::is_whitespace)
                    || after.starts_with(|next: char| next.is_ascii_digit())
            }
            _ => false,
        };
        out.push(c);
        if active {
            out.push(JOINER);
        }
    }
    out
}

/// The start of `text` in at most `limit` bytes, with an ellipsis if some is lost.
pub(crate) fn cut(text: &str, limit: usize) -> String {
    match limit.checked_sub('…'.len_utf8()) {
        _ if text.len() <= limit => text.to_owned(),
        Some(room) => format!("{}…", &text[..text.floor_char_boundary(room)]),
        None => String::new(),
    }
}

/// Compiles a pattern that is written in this crate.
#[expect(clippy::expect_used, reason = "no input reaches a pattern, and tests compile each one")]
pub(crate) fn pattern(pattern: &'static str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}
