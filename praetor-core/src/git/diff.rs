//! The differences between two trees, file by file. No attribute in either tree can hide a change.

use std::path::PathBuf;

use super::{Change, Entry, Objects};
use crate::base::{Cannot, Result, path_of};
use crate::model::{ChangeSize, Id};

/// One file's part of a unified diff.
#[derive(Default)]
pub(crate) struct FileDiff {
    pub(crate) old: Option<(PathBuf, Entry)>,
    pub(crate) new: Option<(PathBuf, Entry)>,
    /// From `diff --git` up to the first hunk.
    pub(crate) header: String,
    pub(crate) hunks: String,
    pub(crate) added: usize,
    pub(crate) removed: usize,
    pub(crate) is_binary: bool,
}

impl Objects {
    /// A unified diff.
    pub(crate) fn patch(&self, old: Id, new: Id) -> Result<String> {
        let files = self.diff(old, new, |_| true)?;
        Ok(files.into_iter().flat_map(|file| [file.header, file.hunks]).collect())
    }

    /// A patch from which `git apply` makes exactly the new tree, binary files included.
    pub(crate) fn exact_patch(&self, old: Id, new: Id) -> Result<Vec<u8>> {
        let (old, new, mut bytes) = (self.tree(old)?, self.tree(new)?, Vec::new());
        let diff = self.compare(&old, &new, git2::DiffOptions::new().show_binary(true));
        let printed = diff.and_then(|diff| {
            diff.print(git2::DiffFormat::Patch, |delta, _, line| {
                // libgit2 gives a binary file that only moved or changed mode a hunk, which git refuses.
                if line.origin() != 'B' || delta.old_file().id() != delta.new_file().id() {
                    append(&mut bytes, &line);
                }
                true
            })
        });
        printed.cannot("make a diff")?;
        Ok(bytes)
    }

    fn compare(
        &self,
        old: &git2::Tree<'_>,
        new: &git2::Tree<'_>,
        options: &mut git2::DiffOptions,
    ) -> Result<git2::Diff<'_>, git2::Error> {
        let mut diff = self.0.diff_tree_to_tree(Some(old), Some(new), Some(options))?;
        diff.find_similar(Some(git2::DiffFindOptions::new().renames(true)))?;
        Ok(diff)
    }

    /// How much one tree changes in another. A renamed file counts once, with only its edits.
    pub(crate) fn change_size(&self, old: Id, new: Id) -> Result<ChangeSize> {
        let files = self.diff(old, new, |_| true)?;
        let sum = |part: fn(&FileDiff) -> usize| files.iter().map(part).sum::<usize>() as u64;
        Ok(ChangeSize {
            files: sum(|_| 1),
            added: sum(|it| it.added),
            removed: sum(|it| it.removed),
        })
    }

    /// Every file that differs, with renames found. Only those that `is_compared` accepts get more
    /// than their two sides.
    pub(crate) fn diff(
        &self,
        old: Id,
        new: Id,
        is_compared: impl Fn(&FileDiff) -> bool,
    ) -> Result<Vec<FileDiff>> {
        // `DiffFile::mode` panics on the odd modes that old repositories have.
        let changes = self.changes(old, new)?;
        let side = |file: git2::DiffFile<'_>, entry: fn(&Change) -> Option<Entry>| {
            let path = path_of(file.path_bytes().filter(|_| file.exists())?);
            let at = changes.binary_search_by(|change| change.path.as_path().cmp(path)).ok()?;
            Some((path.to_owned(), entry(&changes[at])?))
        };
        let (old, new) = (self.tree(old)?, self.tree(new)?);
        let list = || {
            let diff = self.compare(&old, &new, &mut git2::DiffOptions::new())?;
            let mut files = Vec::new();
            for (index, delta) in diff.deltas().enumerate() {
                let (old, new) =
                    (side(delta.old_file(), |it| it.old), side(delta.new_file(), |it| it.new));
                let mut file = FileDiff { old, new, ..FileDiff::default() };
                if is_compared(&file)
                    && let Some(patch) = git2::Patch::from_diff(&diff, index)?
                {
                    file.fill(patch)?;
                }
                files.push(file);
            }
            Ok::<_, git2::Error>(files)
        };
        list().cannot("make a diff")
    }

    /// The size of a blob, without reading its contents.
    pub(crate) fn blob_size(&self, id: Id) -> Option<usize> {
        let (size, kind) = self.0.odb().ok()?.read_header(id.0).ok()?;
        (kind == git2::ObjectType::Blob).then_some(size)
    }

    /// Makes the change from `ancestor` to `theirs` in `ours`. `None` if the two conflict.
    pub(crate) fn merge_file(&self, versions: [Entry; 3]) -> Result<Option<Entry>> {
        if !versions.iter().all(|entry| entry.is_file()) {
            return Ok(None);
        }
        let [ancestor, ours, theirs] = versions.map(|entry| entry.indexed_at("file".as_ref()));
        let merged =
            self.0.merge_file_from_index(&ancestor, &ours, &theirs, None).cannot("merge a file")?;
        if !merged.is_automergeable() {
            return Ok(None);
        }
        Ok(Some(Entry { id: self.write_blob(merged.content())?, mode: merged.mode() }))
    }
}

fn append(patch: &mut Vec<u8>, line: &git2::DiffLine<'_>) {
    if let mark @ ('+' | '-' | ' ') = line.origin() {
        patch.push(mark as u8);
    }
    patch.extend(line.content());
}

impl FileDiff {
    fn fill(&mut self, mut patch: git2::Patch<'_>) -> Result<(), git2::Error> {
        let (mut header, mut hunks) = (Vec::new(), Vec::new());
        patch.print(&mut |_, _, line| {
            let is_header = matches!(line.origin(), 'F' | 'B');
            append(if is_header { &mut header } else { &mut hunks }, &line);
            self.is_binary |= line.origin() == 'B';
            true
        })?;
        (_, self.added, self.removed) = patch.line_stats()?;
        self.header = String::from_utf8_lossy(&header).into_owned();
        self.hunks = String::from_utf8_lossy(&hunks).into_owned();
        Ok(())
    }
}
