//! The note in a file whose changes are set aside.
//!
//! Such a file holds its old text already, so an agent that restores it would change nothing. With
//! the note it does: the note is gone afterwards.

use std::path::Path;

use praetor_turn::Command;

use crate::base::{Result, path_of};
use crate::git::{Entry, Git, Objects, Repo};

const WORDS: &str = "praetor: this file's unmerged changes are in the copy beside it, so edit that \
                     copy. Restoring or deleting this file undoes them.";
/// The note in a file that may have no comments. Few formats mind a blank line at the end.
const BLANK: &str = " \t \t \t \t";
/// What stands before the target of a link, which still leads to the same place.
const DETOUR: &str = "./././";

/// The file name endings of each style of comment, and what opens and closes one.
const COMMENTS: &[(&[&str], &str, &str)] = &[
    (&["md", "markdown", "mdc", "html"], "<!-- ", " -->"),
    (&["sh", "bash", "py", "rb", "toml", "yaml", "yml"], "# ", ""),
    (&["js", "mjs", "cjs", "ts", "jsonc"], "// ", ""),
];

fn line(path: &Path) -> String {
    let ending = path.extension().unwrap_or_default();
    let style = COMMENTS.iter().find(|(endings, ..)| endings.iter().any(|it| ending == *it));
    style.map_or(BLANK.into(), |(_, open, close)| format!("{open}{WORDS}{close}"))
}

/// What stands in for a file that the trusted commit lacks, so that it can be deleted.
pub(super) fn placeholder(objects: &Objects, path: &Path) -> Result<Entry> {
    let start = if path.extension().is_some_and(|it| it == "json") { "{}\n" } else { "" };
    let id = objects.write_blob(format!("{start}{}\n", line(path)).as_bytes())?;
    Ok(Entry { id, mode: Entry::FILE })
}

/// The command that puts the note into a file at the top of a workspace, if the file can take one.
pub(super) fn adding(repo: &Repo, top: &Path, path: &Path, file: Entry) -> Result<Option<Command>> {
    if !file.is_file() && file.mode != Entry::LINK {
        return Ok(None);
    }
    let objects = repo.objects()?;
    let blob = objects.blob(file.id)?;
    let (text, place) = (blob.content(), top.join(path));
    if file.mode == Entry::LINK {
        let target = [DETOUR.as_bytes(), text].concat();
        let command = Command::shell(r#"rm -f -- "$1" && ln -s -- "$2" "$1""#);
        let command = command.arg("sh").arg(place).arg(path_of(&target));
        return Ok(Some(command).filter(|_| !text.starts_with(b"/")));
    }
    // What a filter stores does not show the note.
    let may_be_filtered = repo.git().is_some_and(Git::has_filters)
        && (text.contains(&0) || text.starts_with(b"version https://git-lfs"));
    let note = match text.last() {
        None | Some(b'\n') => line(path) + "\n",
        Some(_) => format!("\n{}", line(path)),
    };
    let command = Command::shell(r#"printf %s "$2" >> "$1""#).arg("sh").arg(place).arg(note);
    Ok(Some(command).filter(|_| !may_be_filtered))
}

/// The file without the note of the one at `origin`, if it has that note.
pub(super) fn removed(objects: &Objects, origin: &Path, file: Entry) -> Result<Option<Entry>> {
    if !file.is_file() && file.mode != Entry::LINK {
        return Ok(None);
    }
    let blob = objects.blob(file.id)?;
    let rest = match file.mode {
        Entry::LINK => blob.content().strip_prefix(DETOUR.as_bytes()).map(<[u8]>::to_vec),
        _ => without(blob.content(), line(origin).as_bytes()),
    };
    rest.map(|rest| Ok(Entry { id: objects.write_blob(&rest)?, ..file })).transpose()
}

/// The text without the last `note`, and without the line break that came with that.
fn without(text: &[u8], note: &[u8]) -> Option<Vec<u8>> {
    let (before, after) = text.split_at(text.windows(note.len()).rposition(|it| it == note)?);
    let after = &after[note.len()..];
    Some(match after.strip_prefix(b"\n").or(after.strip_prefix(b"\r\n")) {
        Some(after) => [before, after].concat(),
        None => [before.strip_suffix(b"\n").unwrap_or(before), after].concat(),
    })
}
