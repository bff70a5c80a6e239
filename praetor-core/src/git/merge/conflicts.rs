//! Puts git's conflicts into the form in which a task gets them to resolve.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use git2::{MergeFileInput, MergeFileOptions};

use super::scratch::Outcome;
use super::{Merged, OLDER_OURS, OURS, Sides, THEIRS};
use crate::base::{Cannot, Result, path_of};
use crate::git::{Entry, Objects, Repo};

/// Names every path in conflict, and makes sure that the tree shows the task's side of each.
pub(super) fn present(objects: &Objects, outcome: &Outcome, sides: &[Sides]) -> Result<Merged> {
    let mut changed = HashMap::<&Path, Vec<Entry>>::new();
    for change in sides.iter().flat_map(|sides| sides.own.iter().chain(&sides.incoming)) {
        changed.entry(&change.path).or_default().extend(change.new);
    }
    let (mut conflicts, mut edits) = (BTreeSet::new(), Vec::new());
    for (path, [_, ours, theirs]) in &outcome.unmerged {
        conflicts.insert(path.as_path());
        conflicts.extend(Repo::moved_aside_from(path).filter(|at| changed.contains_key(at)));
        let Some(now) = objects.entry(outcome.tree, path) else { continue };
        let shown = match (ours, theirs) {
            (Some(ours), Some(theirs)) if now.id == ours.id && ours.id != theirs.id => {
                with_both_sides(objects, *ours, *theirs)?
            }
            _ => now,
        };
        let written = changed.get(path.as_path()).map_or(&[][..], Vec::as_slice);
        let shown = with_usual_markers(objects, shown, written, outcome.our_label)?;
        edits.extend((shown != now).then_some((path.as_path(), Some(shown))));
    }
    if outcome.has_folder_conflict {
        let in_removed_folders =
            sides.iter().flat_map(|sides| &sides.in_removed_folders).map(|path| path.as_path());
        conflicts
            .extend(in_removed_folders.filter(|path| objects.entry(outcome.tree, path).is_some()));
    }
    let tree =
        if edits.is_empty() { outcome.tree } else { objects.edit(Some(outcome.tree), edits)? };
    Ok(Merged { tree, conflicts: conflicts.into_iter().map(Path::to_owned).collect() })
}

impl Repo {
    /// A file's original path, if a merge renamed it to `NAME~side` because a folder needed its
    /// place.
    pub(crate) fn moved_aside_from(path: &Path) -> Option<&Path> {
        let path = path.as_os_str().as_bytes();
        let bare = |label: &str| path.strip_suffix(label.as_bytes())?.strip_suffix(b"~");
        [OURS, OLDER_OURS, THEIRS].into_iter().find_map(bare).map(path_of)
    }
}

/// The entry to show for a file that git would not merge, such as one marked `-merge`. Git leaves
/// only our side there, which would lose the task's. Text gets markers around every difference;
/// anything else is the task's side, since the task can read the other from `HEAD`.
fn with_both_sides(objects: &Objects, ours: Entry, theirs: Entry) -> Result<Entry> {
    if !ours.is_file() || !theirs.is_file() {
        return Ok(theirs);
    }
    let (our_blob, their_blob) = (objects.blob(ours.id)?, objects.blob(theirs.id)?);
    if our_blob.is_binary() || their_blob.is_binary() {
        return Ok(theirs);
    }
    let marked = git2::merge_file(
        MergeFileInput::new().content(&[]),
        MergeFileInput::new().content(our_blob.content()),
        MergeFileInput::new().content(their_blob.content()),
        Some(MergeFileOptions::new().our_label(OURS).their_label(THEIRS)),
    );
    Ok(Entry { id: objects.write_blob(marked.cannot("mark a conflict")?.content())?, ..theirs })
}

/// The file with the markers that other code looks for. Git's are longer where renames meet, and an
/// older git has another name for our side. Lines that a side had `written` itself stay as they are.
fn with_usual_markers(
    objects: &Objects,
    file: Entry,
    written: &[Entry],
    our_label: &str,
) -> Result<Entry> {
    if !file.is_file() {
        return Ok(file);
    }
    let is_line_end = |&byte: &u8| byte == b'\n';
    let written = written.iter().filter(|side| side.is_file()).map(|side| objects.blob(side.id));
    let written = written.collect::<Result<Vec<_>>>()?;
    let own_lines: HashSet<_> =
        written.iter().flat_map(|blob| blob.content().split_inclusive(is_line_end)).collect();
    let (old, mut text) = (objects.blob(file.id)?, Vec::new());
    let markers = [
        (b'<', format!(" {our_label}"), format!("<<<<<<< {OURS}")),
        (b'=', String::new(), "=======".into()),
        (b'>', format!(" {THEIRS}"), format!(">>>>>>> {THEIRS}")),
    ];
    // The lengths of the markers that are open, since conflicts can nest.
    let mut open = Vec::new();
    for line in old.content().split_inclusive(is_line_end) {
        let usual = markers.iter().find_map(|(sign, label, usual)| {
            let length = line.iter().take_while(|&byte| byte == sign).count();
            let rest = line[length..].strip_prefix(label.as_bytes())?;
            match sign {
                _ if length < 7 || own_lines.contains(line) => return None,
                b'<' => open.push(length),
                b'>' => drop(open.pop()),
                _ if open.last() != Some(&length) => return None,
                _ => {}
            }
            Some([usual.as_bytes(), rest].concat())
        });
        text.extend(usual.as_deref().unwrap_or(line));
    }
    Ok(if text == old.content() { file } else { Entry { id: objects.write_blob(&text)?, ..file } })
}
