//! A diff as text, for a terminal and for MCP clients.

use anstyle::{AnsiColor, Style};
use praetor_core::{ChangedFile, Diff, DiffKind, FileStatus, LastReview, printable};
use unicode_width::UnicodeWidthStr;

use crate::terminal::{BAD, BOLD, DIM, GOOD, Text, WARNING};

/// Longer names do not push every other row's counts aside.
const NAME_COLUMNS: usize = 60;

/// The patches. With `hides_crlf`, a file whose lines all end in CRLF, before and after, reads like any other.
pub(crate) fn patches(diff: &Diff, hides_crlf: bool) -> Text {
    diff.files.iter().fold(Text::new(), |text, file| {
        let is_crlf = hides_crlf && file.old.iter().chain(&file.new).all(|side| side.crlf);
        let text = file.header.lines().fold(text, |text, line| styled_line(text, BOLD, line));
        let text = file.patch.split_terminator('\n').fold(text, |text, line| {
            let style = match line.as_bytes() {
                [b'@', ..] => AnsiColor::Cyan.on_default(),
                [b'+', ..] => GOOD,
                [b'-', ..] => BAD,
                _ => Style::new(),
            };
            let shows_end = hides_crlf && !is_crlf;
            styled_line(text, style, line.strip_suffix('\r').filter(|_| !shows_end).unwrap_or(line))
        });
        match file.left_out {
            0 => text,
            bytes => styled_line(text, DIM, &format!("[… {bytes} bytes left out …]")),
        }
    })
}

/// A reviewer must see every byte that is there, colour codes and bare returns included.
fn styled_line(text: Text, style: Style, line: &str) -> Text {
    text.styled(style, line.replace('\x1b', r"\x1b").replace('\r', r"\x0d")).line("")
}

/// A row for each of the first `most` files, held ones before all others, and the totals.
pub(crate) fn stat(diff: &Diff, most: usize) -> Text {
    let mut files: Vec<_> = diff.files.iter().collect();
    files.sort_by_key(|file| file.held.is_empty());
    files.truncate(most);
    let widths = files.iter().map(|file| name(file).width()).filter(|it| *it <= NAME_COLUMNS);
    let width = widths.max().unwrap_or(0);
    let mut text = files.iter().fold(Text::new(), |text, file| row(text, file, width));
    if let more @ 1.. = diff.files.len() - files.len() {
        text = text.line(format!("  … and {more} more"));
    }
    let sum = |count: fn(&ChangedFile) -> usize| diff.files.iter().map(count).sum::<usize>();
    let (count, plural) = (diff.files.len(), if diff.files.len() == 1 { "" } else { "s" });
    let text = text.plain(format!("  {count} file{plural} changed, "));
    counts(text, sum(|it| it.added), sum(|it| it.removed)).line("")
}

fn name(file: &ChangedFile) -> String {
    let from = file.renamed_from.as_ref().map(|old| format!("{old} => ")).unwrap_or_default();
    printable(
        &format!("{from}{}", file.path)
            .replace('\n', r"\n")
            .replace('\r', r"\x0d")
            .replace('\x1b', r"\x1b"),
    )
}

fn counts(text: Text, added: usize, removed: usize) -> Text {
    text.styled(GOOD, format!("+{added}")).plain(' ').styled(BAD, format!("-{removed}"))
}

fn row(text: Text, file: &ChangedFile, width: usize) -> Text {
    let letter = match file.status {
        FileStatus::Added => 'A',
        FileStatus::Deleted => 'D',
        FileStatus::Renamed => 'R',
        _ => 'M',
    };
    let name = name(file);
    let padding = " ".repeat(width.saturating_sub(name.width()));
    let mut text = text.plain(format!("  {letter} {name}{padding}  "));
    text = match (file.binary, file.too_large) {
        (true, _) => text.plain("binary"),
        (_, true) => text.plain("over 8 MiB"),
        _ => counts(text, file.added, file.removed),
    };
    if file.generated {
        text = text.styled(DIM, "  generated");
    }
    if !file.held.is_empty() {
        text = text.styled(WARNING, "  held");
    }
    text.line("")
}

/// What a reader needs first. For a diff that was asked for `since_review`, that is where it starts.
pub(crate) fn notes(diff: &Diff, since_review: bool) -> Vec<String> {
    let is_one = diff.kind != DiffKind::Combined;
    let start = (since_review && is_one).then(|| match &diff.review {
        None => "No earlier result was read, so this is all of it.".into(),
        Some(LastReview { attempt, rejected: false, .. }) => {
            format!("This is what changed since attempt {attempt} was read.")
        }
        Some(LastReview { attempt, text, comments, .. }) => {
            let start =
                format!("This is what changed since attempt {attempt} was rejected: {text}");
            comments.iter().fold(start, |all, comment| format!("{all}\n{comment}"))
        }
    });
    start.into_iter().chain(diff.notes.iter().cloned()).collect()
}
