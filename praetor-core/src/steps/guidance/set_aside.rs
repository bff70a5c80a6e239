//! Keeps what tasks wrote from a program that loads files of its working folder by itself.
//!
//! Its workspace has those files as they are in the trusted commit. The tasks' changes to them are
//! set aside under other names, where the agent can work on them, and are put back when the workspace
//! is imported.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::loader::Loader;
use super::{TurnGuidance, note};
use crate::base::{Result, text};
use crate::git::{Change, Entry, Objects, Repo, has_markers};
use crate::model::{Id, Role, Work};
use crate::steps::screen::covers;
use crate::workspace::patterns;

/// The ending of the copy that holds a file's unmerged version.
const UNMERGED: &str = "praetor-unmerged";
/// The ending of the copy that stands for a file's unmerged deletion.
pub(super) const DELETED: &str = "praetor-deleted";

#[derive(Default)]
pub(super) struct SelfLoaded {
    patterns: Vec<String>,
    /// What links and imports lead to.
    paths: HashSet<PathBuf>,
}

impl SelfLoaded {
    pub(super) fn add(&mut self, loader: &Loader<'_>) {
        let own = loader.conventions.self_loaded;
        if !own.is_empty() {
            self.patterns.extend(own.iter().map(|pattern| (*pattern).to_owned()));
            self.patterns.extend(loader.added_names.iter().cloned());
            let absent =
                loader.absent.iter().filter(|_| !loader.conventions.loads_imports.is_empty());
            self.paths.extend(loader.self_loaded.iter().chain(absent).cloned());
        }
    }
}

impl TurnGuidance {
    /// The tree to show in place of the work's. If the two differ, `prompt` is made to say so.
    pub(crate) fn shown_tree(
        &self,
        repo: &Repo,
        trusted: Id,
        work: &Work,
        role: Role,
        prompt: &mut String,
    ) -> Result<Id> {
        if self.self_loaded.patterns.is_empty() {
            return Ok(work.tree);
        }
        let objects = repo.objects()?;
        let own = patterns(self.self_loaded.patterns.iter().map(String::as_str));
        // The agent has to see a conflict to resolve it.
        let is_hidden = |path: &Path| {
            (covers(&own, path) || self.self_loaded.paths.contains(path))
                && !work.conflicts.iter().any(|conflict| conflict == path)
        };
        let trusted = objects.tree_of(trusted)?;
        let changes = objects.changes(trusted, work.tree)?.into_iter();
        let hidden: Vec<_> = changes.filter(|it| is_hidden(&it.path)).collect();
        if !hidden.is_empty() {
            *prompt += &format!(
                "\n\nThe changes so far to these files for agents count only once they are merged: \
                 {}. Until then each has its new version in a copy beside it, whose name ends in \
                 `.{UNMERGED}` (or in `.{DELETED}`, if it is to be deleted). To change such a file \
                 further, edit that copy and not the file. To undo your change, delete the copy \
                 and give the file the text that it has in HEAD.",
                text::enumerate(hidden.iter().map(|change| change.path.display()))
            );
        }
        let mut entries = Vec::new();
        for Change { path, old, new } in hidden {
            let copy = path.with_added_extension(if new.is_some() { UNMERGED } else { DELETED });
            if is_unresolved(&objects, old, new) {
                *prompt += &format!(
                    "\nSince it is not clear what {} is to hold, {} now has both versions between \
                     conflict markers. Keep there what is right, and remove the markers.",
                    path.display(),
                    copy.display()
                );
            }
            let file = match objects.entry(trusted, &path) {
                None => Some(note::placeholder(&objects, &path)?),
                Some(_) if role != Role::Executor => old,
                Some(_) => old.map(|old| note::added(repo, &path, old)).transpose()?,
            };
            entries.extend([(copy, new.or(old)), (path, file)]);
        }
        objects.with_entries(work.tree, &entries)
    }
}

/// A file whose changes are set aside.
pub(super) struct Aside {
    pub(super) path: PathBuf,
    /// The ending of its copy.
    pub(super) ending: &'static str,
    /// What the copy began with.
    pub(super) copy: Entry,
    /// The file as it is shown, which may be a placeholder, and that without its note.
    pub(super) shown: Option<Entry>,
    pub(super) bare: Option<Entry>,
    pub(super) is_placeholder: bool,
}

impl Aside {
    /// The files that are set aside in `shown`, which is shown in place of `actual`.
    pub(super) fn all(objects: &Objects, (shown, actual): (Id, Id)) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for Change { path: copy_path, old, new } in objects.changes(actual, shown)? {
            let is_its = |it: &&str| copy_path.extension().is_some_and(|ending| ending == *it);
            let (None, Some(copy), Some(ending)) =
                (old, new, [UNMERGED, DELETED].into_iter().find(is_its))
            else {
                continue;
            };
            let path = copy_path.with_extension("");
            let shown = objects.entry(shown, &path).filter(|it| it.folder().is_none());
            let is_placeholder = shown == Some(note::placeholder(objects, &path)?);
            let bare = shown.map(|it| note::removed(objects, &path, it)).transpose()?;
            let bare = bare.flatten().or(shown);
            all.push(Self { path, ending, copy, shown, bare, is_placeholder });
        }
        Ok(all)
    }

    /// The file as the trusted commit has it.
    pub(super) fn trusted(&self) -> Option<Entry> {
        self.bare.filter(|_| !self.is_placeholder)
    }
}

/// Whether a file has conflict markers that the trusted one lacks.
pub(super) fn is_unresolved(
    objects: &Objects,
    trusted: Option<Entry>,
    file: Option<Entry>,
) -> bool {
    let has_them = |file: Option<Entry>| {
        file.and_then(|it| objects.blob(it.id).ok()).is_some_and(|it| has_markers(it.content()))
    };
    has_them(file) && !has_them(trusted)
}
