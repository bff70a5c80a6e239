//! A diff, as front ends get it.

use serde::Serialize;

use crate::model::{LineComment, TaskId};

/// What one or more tasks have changed.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Diff {
    /// The id of the commit that holds it, by which [`Merge::tasks`](crate::Merge::tasks) approves it.
    /// Empty for several tasks.
    pub commit: String,
    /// Its changes, as a unified diff, without any patch that is [left out](ChangedFile::left_out).
    #[serde(skip)]
    pub text: String,
    /// The exact bytes of its changes, binary files included, if [asked for](crate::DiffQuery::raw).
    #[serde(skip)]
    pub raw: Option<Vec<u8>>,
    /// What it shows.
    pub kind: DiffKind,
    /// The tasks that are in it: those that have landed in that order, and then parents first.
    pub tasks: Vec<DiffedTask>,
    /// The last earlier version that a person read or rejected, for one task that is not done.
    pub review: Option<LastReview>,
    /// Sentences that a reader needs first, such as which tasks are not in it.
    pub notes: Vec<String>,
    /// Every changed file, by path.
    pub files: Vec<ChangedFile>,
}

/// What a [`Diff`] shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DiffKind {
    /// A result that waits for a merge, or that is done without one.
    Result,
    /// What the base branch gained by a task.
    Landed,
    /// What an attempt left.
    Attempt,
    /// What a task has changed since an earlier version.
    Since,
    /// Several tasks' changes.
    Combined,
}

/// A task whose changes are in a [`Diff`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DiffedTask {
    /// Its id.
    pub id: TaskId,
    /// The commit that is shown.
    pub commit: String,
    /// The attempt that made it, if that is known.
    pub attempt: Option<u32>,
}

/// A version of a result that a person read or rejected.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LastReview {
    /// The attempt that made it.
    pub attempt: u32,
    /// Its commit.
    pub commit: String,
    /// When that was, in RFC 3339.
    pub time: String,
    /// Whether it was sent back, and not only read.
    pub rejected: bool,
    /// What the rejection said.
    pub text: String,
    /// The rejection's comments on lines.
    pub comments: Vec<LineComment>,
}

/// One file of a [`Diff`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ChangedFile {
    /// Its new path; the old one if it is deleted.
    pub path: String,
    /// What happened to it.
    pub status: FileStatus,
    /// Its old path, if that is another.
    pub renamed_from: Option<String>,
    /// The file before, if it was there.
    pub old: Option<FileSide>,
    /// The file after, if it is there.
    pub new: Option<FileSide>,
    /// How many lines it gains.
    pub added: usize,
    /// How many it loses.
    pub removed: usize,
    /// Whether it is a lock file, minified, or `linguist-generated` in the tree that the task started from.
    pub generated: bool,
    /// Whether it is not text, and so has no patch.
    pub binary: bool,
    /// Whether it was too large to be compared within a [limit](crate::DiffQuery::limit).
    pub too_large: bool,
    /// Why a person must read it, if it is held.
    pub held: Vec<String>,
    /// Whether the earlier version conflicts with the newer base here, so that the old side has markers.
    pub conflicted: bool,
    /// The tasks that changed it.
    pub tasks: Vec<TaskId>,
    /// The lines of a unified diff that come before the first hunk.
    #[serde(skip)]
    pub header: String,
    /// The hunks.
    pub patch: String,
    /// How many bytes of those are not here.
    pub left_out: usize,
}

/// What happened to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FileStatus {
    /// It is new.
    Added,
    /// It is gone.
    Deleted,
    /// Its contents or its mode differ.
    Modified,
    /// It has moved, and may differ too.
    Renamed,
}

/// A file before or after a change.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FileSide {
    /// The id of its contents, for [`Runtime::blob`](crate::Runtime::blob).
    pub blob: String,
    /// What it is.
    pub kind: FileKind,
    /// Its size.
    pub bytes: usize,
    /// Whether it has an [image type](Blob::image_type).
    pub image: bool,
    /// Whether all its lines end in CRLF.
    pub crlf: bool,
}

/// What a path holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FileKind {
    /// An ordinary file.
    File,
    /// A file that can be run.
    Executable,
    /// A symbolic link.
    Link,
    /// Another repository's commit.
    Submodule,
}

/// One version of a file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Blob {
    /// Its contents, which a task may have written.
    pub bytes: Vec<u8>,
    /// Its media type, if the contents are PNG, JPEG, GIF, WebP or SVG. An SVG may hold scripts.
    pub image_type: Option<&'static str>,
}

impl Diff {
    /// Leaves out whole patches until the rest fit in `bytes`: those of generated files always, and
    /// then the longest. Held files go last. Every file stays listed.
    #[must_use]
    pub fn limit(mut self, mut bytes: usize) -> Self {
        let mut files: Vec<_> = self.files.iter_mut().collect();
        files.sort_by_key(|file| (file.held.is_empty(), file.patch.len()));
        for file in files {
            let is_wanted = !file.generated || !file.held.is_empty();
            match bytes.checked_sub(file.patch.len()).filter(|_| is_wanted) {
                Some(left) => bytes = left,
                None => file.cut(0),
            }
        }
        self.with_text()
    }

    pub(super) fn with_text(self) -> Self {
        let text = self.files.iter().flat_map(|file| [&*file.header, &*file.patch]).collect();
        Self { text, ..self }
    }
}

impl ChangedFile {
    /// Keeps those whole lines of the patch that fit in `bytes`.
    pub(super) fn cut(&mut self, bytes: usize) {
        if self.patch.len() > bytes {
            let start = &self.patch[..self.patch.floor_char_boundary(bytes)];
            let kept = start.rfind('\n').map_or(0, |end| end + 1);
            self.left_out += self.patch.len() - kept;
            self.patch = self.patch[..kept].into();
        }
    }
}
