//! Makes a diff's list of files, with what a reader should know of each.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use imagesize::ImageType;
use praetor_graph::Key;

use super::generated::Generated;
use super::{
    Blob, ChangedFile, Diff, DiffKind, DiffQuery, DiffedTask, FileKind, FileSide, FileStatus,
    combine,
};
use crate::base::{Error, Result, text};
use crate::board::Board;
use crate::config::keys;
use crate::delivery::Context;
use crate::git::{Entry, FileDiff, Objects};
use crate::model::{Id, Status};
use crate::steps::screen;

/// The largest file that is read for a front end.
const MOST_BYTES: usize = 8 << 20;

/// One task's share of a diff. Its ids are those of trees.
pub(super) struct Part {
    pub(super) task: DiffedTask,
    /// What the task started from.
    pub(super) start: Id,
    pub(super) old: Id,
    pub(super) new: Id,
    /// The files that have conflict markers in `old`.
    pub(super) conflicts: Vec<PathBuf>,
    pub(super) held: Vec<Hold>,
    /// Where it is in the order of landings.
    pub(super) landed: Option<u64>,
}

/// Why a result is held, and the files or folders that this is about.
pub(super) type Hold = (String, Vec<String>);

/// The holds of a waiting result. Its record names only the first few paths of each, so the screen
/// is asked again.
pub(super) fn holds(
    cx: &Context,
    board: &Board<'_>,
    key: Key,
    (start, tree): (Id, Id),
) -> Result<Vec<Hold>> {
    let (task, record) = (&board.entry(key).task, &board.entry(key).record);
    let result = record.progress.candidate.as_ref().filter(|_| record.status != Status::Done);
    let causes = result.map(|it| [&it.held[..], &it.held_at_delivery].concat()).unwrap_or_default();
    if causes.is_empty() {
        return Ok(Vec::new());
    }
    let settings = cx.settings.for_task(task);
    let screened = screen(cx, start, tree, settings.list(&keys::PROTECT), &task.may_change, None)?;
    let hold = |cause: String| {
        let found =
            screened.held_paths.iter().find(|(what, _)| cause.starts_with(&format!("{what}:")));
        // A hook or a check has words of its own, which may name files.
        found.cloned().unwrap_or_else(|| {
            let words = cause.split(|it: char| it.is_whitespace() || ",;:`()".contains(it));
            let paths = words.filter(|word| word.contains(['/', '.']) || cause.ends_with(word));
            let paths = paths.filter(|word| !word.is_empty()).map(String::from).collect();
            (cause, paths)
        })
    };
    Ok(causes.into_iter().map(hold).collect())
}

/// The diff of these parts, without a commit or a review.
pub(super) fn assemble(
    cx: &Context,
    kind: DiffKind,
    parts: &[Part],
    query: &DiffQuery,
) -> Result<Diff> {
    let objects = cx.repo()?.objects()?;
    let (mut files, mut notes, mut compared) = (Vec::new(), Vec::new(), Vec::new());
    if let [part] = parts {
        files = list(&objects, (part.old, part.new), query, parts, |_| vec![0])?;
        compared.push((part.old, part.new));
    } else {
        let changes: Vec<_> = parts.iter().map(|part| (part.old, part.new)).collect();
        for (index, layer) in combine::layers(&objects, &changes)?.iter().enumerate() {
            let changes_of = |path: &Path| layer.changes_of(path).to_vec();
            let trees = layer.trees(&objects)?;
            let more = list(&objects, trees, query, parts, changes_of)?;
            compared.push(trees);
            if index > 0 && !more.is_empty() {
                notes.push(format!(
                    "Changes that overlap earlier ones are shown apart: {}.",
                    text::enumerate(more.iter().map(|file| &file.path))
                ));
            }
            let undone = text::enumerate(layer.undone().map(Path::display));
            if !undone.is_empty() {
                notes.push(format!(
                    "One task changes these and a later one puts them back, so they are not \
                     shown: {undone}. The change lands if only the earlier task does."
                ));
            }
            files.extend(more);
        }
        files.sort_by(|one, other| one.path.cmp(&other.path));
    }
    if let Some(path) = query.path.as_ref().filter(|_| files.is_empty()) {
        return Err(Error::invalid(format!("{path} is not among the changed files"))
            .with_hint("name it as the diff does, from the top of the repository"));
    }
    let (tasks, commit, text) =
        (parts.iter().map(|part| part.task.clone()).collect(), String::new(), String::new());
    let patches = compared.into_iter().map(|(old, new)| objects.exact_patch(old, new));
    let raw = query.raw.then(|| patches.collect::<Result<Vec<_>>>()).transpose()?;
    let raw = raw.map(|patches| patches.concat());
    let diff = Diff { commit, text, raw, kind, tasks, review: None, notes, files };
    Ok(match query.limit.filter(|_| query.path.is_none()) {
        Some(bytes) => diff.limit(bytes),
        None => diff.with_text(),
    })
}

fn paths(file: &FileDiff) -> impl Iterator<Item = &Path> {
    file.new.iter().chain(&file.old).map(|(path, _)| path.as_path())
}

/// The files that differ between two trees. `parts_of` gives the indexes of those that touch a path.
fn list(
    objects: &Objects,
    (old, new): (Id, Id),
    query: &DiffQuery,
    parts: &[Part],
    parts_of: impl Fn(&Path) -> Vec<usize>,
) -> Result<Vec<ChangedFile>> {
    let is_asked = |file: &FileDiff| {
        query.path.as_ref().is_none_or(|asked| paths(file).any(|it| it.to_string_lossy() == *asked))
    };
    let is_too_large = |file: &FileDiff| {
        let mut sides = file.old.iter().chain(&file.new);
        query.limit.is_some() && sides.any(|(_, it)| objects.blob_size(it.id) > Some(MOST_BYTES))
    };
    let mut generated: Vec<_> = parts.iter().map(|it| Generated::new(objects, it.start)).collect();
    let describe = |file: FileDiff| {
        let indexes: BTreeSet<_> = paths(&file).flat_map(&parts_of).collect();
        let own = || indexes.iter().filter_map(|index| parts.get(*index));
        let holds = own().flat_map(|part| &part.held).filter(|(_, held)| {
            held.iter().any(|held| paths(&file).any(|path| path.starts_with(held)))
        });
        let attributes = indexes.first().and_then(|index| generated.get_mut(*index));
        let (old_path, new_path) = (paths(&file).last(), paths(&file).next());
        let name = |path: Option<&Path>| path.map(|path| path.to_string_lossy().into_owned());
        let mut changed = ChangedFile {
            path: name(new_path).unwrap_or_default(),
            status: match (&file.old, &file.new) {
                (None, _) => FileStatus::Added,
                (_, None) => FileStatus::Deleted,
                _ if old_path != new_path => FileStatus::Renamed,
                _ => FileStatus::Modified,
            },
            renamed_from: name(old_path.filter(|_| old_path != new_path)),
            old: file.old.as_ref().map(|(_, entry)| side(objects, *entry)),
            new: file.new.as_ref().map(|(_, entry)| side(objects, *entry)),
            added: file.added,
            removed: file.removed,
            // A file is not hidden by giving it such a name.
            generated: attributes.is_some_and(|it| paths(&file).all(|path| it.has(path))),
            binary: file.is_binary,
            too_large: is_too_large(&file),
            held: Vec::from_iter(holds.map(|(why, _)| why.clone()).collect::<BTreeSet<_>>()),
            conflicted: own()
                .any(|part| paths(&file).any(|at| part.conflicts.iter().any(|it| it == at))),
            tasks: own().map(|part| part.task.id.clone()).collect(),
            header: file.header,
            patch: file.hunks,
            left_out: 0,
        };
        if let Some(bytes) = query.limit.filter(|_| query.path.is_some()) {
            changed.cut(bytes);
        }
        changed
    };
    let files = objects.diff(old, new, |file| is_asked(file) && !is_too_large(file))?;
    Ok(files.into_iter().filter(is_asked).map(describe).collect())
}

fn side(objects: &Objects, entry: Entry) -> FileSide {
    let bytes = objects.blob_size(entry.id).unwrap_or_default();
    let blob =
        (entry.is_file() && bytes <= MOST_BYTES).then(|| objects.blob(entry.id).ok()).flatten();
    let contents = blob.as_ref().map_or(&[][..], |blob| blob.content());
    let mut lines =
        contents.split_inclusive(|byte| *byte == b'\n').filter(|it| it.ends_with(b"\n")).peekable();
    FileSide {
        blob: entry.id.into(),
        kind: match entry.mode {
            Entry::PROGRAM => FileKind::Executable,
            Entry::LINK => FileKind::Link,
            Entry::SUBMODULE => FileKind::Submodule,
            _ => FileKind::File,
        },
        bytes,
        image: image_type(contents).is_some(),
        crlf: lines.peek().is_some() && lines.all(|line| line.ends_with(b"\r\n")),
    }
}

fn image_type(contents: &[u8]) -> Option<&'static str> {
    let start = String::from_utf8_lossy(&contents[..contents.len().min(2048)]);
    let start = start.trim_start_matches('\u{feff}').trim_start();
    let is_svg = ["<svg", "<?xml", "<!--", "<!DOCTYPE svg"].iter().any(|it| start.starts_with(it))
        && start
            .split('<')
            .skip(1)
            .find(|tag| !tag.starts_with(['?', '!']))
            .is_some_and(|tag| tag.starts_with("svg"));
    match imagesize::image_type(contents) {
        Ok(ImageType::Png) => Some("image/png"),
        Ok(ImageType::Jpeg) => Some("image/jpeg"),
        Ok(ImageType::Gif) => Some("image/gif"),
        Ok(ImageType::Webp) => Some("image/webp"),
        _ => is_svg.then_some("image/svg+xml"),
    }
}

/// The blob that a front end names, and its size.
pub(crate) fn find_blob(objects: &Objects, id: &str) -> Result<(Id, usize)> {
    let found = id.parse().ok().and_then(|id| Some((id, objects.blob_size(id)?)));
    found.ok_or_else(|| {
        Error::invalid(format!("there is no file with the id `{id:.64}`"))
            .with_hint("load the diff again")
    })
}

pub(super) fn read_blob(objects: &Objects, id: &str) -> Result<Blob> {
    let (id, size) = find_blob(objects, id)?;
    if size > MOST_BYTES {
        return Err(Error::invalid(format!("the file is over {} MiB", MOST_BYTES >> 20))
            .with_hint(format!("`git show {id:.10}` prints it")));
    }
    let bytes = objects.blob(id)?.content().to_vec();
    Ok(Blob { image_type: image_type(&bytes), bytes })
}
