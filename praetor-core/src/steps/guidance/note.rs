//! The note in a file whose changes are set aside.
//!
//! Such a file holds its old text already, so an agent that restores it from `HEAD` would change
//! nothing. With the note it does: the note is gone afterwards. Git's index has the note, as it has
//! any earlier edit, so discarding one turn's edits leaves it in place.

use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::base::Result;
use crate::git::{Entry, Git, Objects, Repo};

const WORDS: &str = "praetor: this file's unmerged changes are in the copy beside it, so edit that \
                     copy. Restoring this file from HEAD, or deleting it, undoes them.";
/// The note in a file that may have no comments. Few formats mind a blank line at the end.
const BLANK: &str = " \t \t \t \t";
/// What stands before the target of a link, which still leads to the same place.
const DETOUR: &str = "./././";

/// The file name endings of each style of comment, and what opens and closes one.
const COMMENTS: [(&[&str], &str, &str); 3] = [
    (&["md", "markdown", "mdc", "html"], "<!--", " -->"),
    (&["sh", "bash", "py", "rb", "toml", "yaml", "yml"], "#", ""),
    (&["js", "mjs", "cjs", "ts", "jsonc"], "//", ""),
];

/// The index of a file's style in [`COMMENTS`].
fn style(path: &Path) -> Option<usize> {
    let ending = path.extension()?;
    COMMENTS.iter().position(|(endings, ..)| endings.iter().any(|it| ending == *it))
}

/// Whether a file's note is only white space, which a formatter may remove.
pub(super) fn is_blank(path: &Path) -> bool {
    style(path).is_none()
}

fn line(path: &Path) -> String {
    let comment = style(path).map(|style| COMMENTS[style]);
    comment.map_or(BLANK.into(), |(_, open, close)| format!("{open} {WORDS}{close}"))
}

/// What stands in for a file that the trusted commit lacks, so that it can be deleted.
pub(super) fn placeholder(objects: &Objects, path: &Path) -> Result<Entry> {
    let start = if path.extension().is_some_and(|it| it == "json") { "{}\n" } else { "" };
    let id = objects.write_blob(format!("{start}{}\n", line(path)).as_bytes())?;
    Ok(Entry { id, mode: Entry::FILE })
}

/// The file with its note, if it can take one.
pub(super) fn added(repo: &Repo, path: &Path, file: Entry) -> Result<Entry> {
    if !file.is_file() && file.mode != Entry::LINK {
        return Ok(file);
    }
    let objects = repo.objects()?;
    let blob = objects.blob(file.id)?;
    let text = blob.content();
    // What a filter stores is not the file's text.
    let may_be_filtered = repo.git().is_some_and(Git::has_filters)
        && (text.contains(&0) || text.starts_with(b"version https://git-lfs"));
    let noted = match (file.mode, text.last()) {
        (Entry::LINK, _) if text.starts_with(b"/") => return Ok(file),
        (Entry::LINK, _) => [DETOUR.as_bytes(), text].concat(),
        _ if may_be_filtered => return Ok(file),
        (_, None | Some(b'\n')) => [text, line(path).as_bytes(), b"\n"].concat(),
        (_, Some(_)) => [text, b"\n", line(path).as_bytes()].concat(),
    };
    Ok(Entry { id: objects.write_blob(&noted)?, ..file })
}

/// The file without the note of the one at `origin`, if it has that note.
pub(super) fn removed(objects: &Objects, origin: &Path, file: Entry) -> Result<Option<Entry>> {
    if !file.is_file() && file.mode != Entry::LINK {
        return Ok(None);
    }
    let blob = objects.blob(file.id)?;
    let text = blob.content();
    let rest = match file.mode {
        Entry::LINK => text.strip_prefix(DETOUR.as_bytes()).map(<[u8]>::to_vec),
        _ => find(text, origin).map(|note| without(text, note)),
    };
    rest.map(|rest| Ok(Entry { id: objects.write_blob(&rest)?, ..file })).transpose()
}

/// Where the last note is, however a formatter has broken it into lines.
fn find(text: &[u8], origin: &Path) -> Option<Range<usize>> {
    static WRAPPED: LazyLock<[Option<Regex>; 3]> = LazyLock::new(|| {
        COMMENTS.map(|(_, open, close)| {
            let letters = WORDS.chars().chain(close.chars()).filter(|it| *it != ' ');
            let letters: Vec<_> = letters.map(|it| regex::escape(&it.to_string())).collect();
            Regex::new(&format!(r"(?-u)[ \t]*{open}\s*{}", letters.join(r"[\s#/]*"))).ok()
        })
    });
    let Some(style) = style(origin) else {
        let start = text.windows(BLANK.len()).rposition(|it| it == BLANK.as_bytes())?;
        return Some(start..start + BLANK.len());
    };
    WRAPPED[style].as_ref()?.find_iter(text).last().map(|it| it.range())
}

/// The text without a note, and without the line break that came with that.
fn without(text: &[u8], note: Range<usize>) -> Vec<u8> {
    let (before, after) = (&text[..note.start], &text[note.end..]);
    match after.strip_prefix(b"\n").or(after.strip_prefix(b"\r\n")) {
        Some(after) if matches!(before.last(), None | Some(b'\n')) => [before, after].concat(),
        _ => [before.strip_suffix(b"\n").unwrap_or(before), after].concat(),
    }
}
