//! Goes through a tree's folders, and collects what one set of conventions describes.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use praetor_turn::guidance::{Conventions, Guidance};

use super::tree::{Found, Missing, Tree};
use crate::base::Result;
use crate::git::Repo;
use crate::model::Id;

/// How many bytes of skills, and of instructions that apply to some files only, one turn holds.
const MAX_OPTIONAL_BYTES: usize = 32 << 20;

pub(super) struct Loader<'a> {
    pub(super) tree: Tree<'a>,
    /// The project's folder in the tree.
    pub(super) prefix: &'a Path,
    pub(super) conventions: &'static Conventions,
    /// The groups of instruction files that count, with the names that settings add.
    pub(super) groups: Vec<Vec<String>>,
    /// The names of files that settings add.
    pub(super) added_names: Vec<String>,
    /// Whether the fallback is among `groups`.
    pub(super) uses_fallback: bool,
    /// How many more bytes the instructions that always apply may have, and all else.
    pub(super) room: usize,
    pub(super) optional_room: usize,
    pub(super) guidance: Guidance,
    /// The files whose text is in `guidance`, and those of them that the program loads itself.
    pub(super) sources: HashSet<PathBuf>,
    pub(super) self_loaded: HashSet<PathBuf>,
    /// What is not loaded, each with the reason.
    pub(super) left_out: BTreeSet<String>,
    /// Paths that links and imports lead to, and that the tree lacks.
    pub(super) absent: BTreeSet<PathBuf>,
}

impl<'a> Loader<'a> {
    pub(super) fn new(
        repo: &'a Repo,
        id: Id,
        checkout: &'a Path,
        prefix: &'a Path,
        conventions: &'static Conventions,
    ) -> Self {
        Self {
            tree: Tree { repo, id, checkout },
            prefix,
            conventions,
            groups: owned(conventions.files),
            added_names: Vec::new(),
            uses_fallback: false,
            room: conventions.max_bytes,
            optional_room: MAX_OPTIONAL_BYTES,
            guidance: Guidance { conventions: conventions.name, ..Guidance::default() },
            sources: HashSet::new(),
            self_loaded: HashSet::new(),
            left_out: BTreeSet::new(),
            absent: BTreeSet::new(),
        }
    }

    pub(super) fn load(mut self) -> Result<Self> {
        self.add_names_from_settings();
        self.outer_instructions();
        self.add_instructions_from_settings();
        // Of two skills with one name, the one nearer to the project's folder keeps it.
        for folder in self.prefix.ancestors() {
            self.skills_and_subagents(folder);
        }
        for folder in self.inner_folders()? {
            self.instructions_in(&folder);
            self.skills_and_subagents(&folder);
        }
        Ok(self)
    }

    /// The project's folder and those above it, outermost first.
    pub(super) fn outer_folders(&self) -> Vec<&'a Path> {
        let mut folders: Vec<_> = self.prefix.ancestors().collect();
        folders.reverse();
        folders
    }

    /// Every path at which a folder may have guidance.
    pub(super) fn places(&self) -> impl Iterator<Item = &str> {
        let Conventions { skills, commands, subagents, .. } = self.conventions;
        let folders = skills.iter().chain(*commands).chain(*subagents).copied();
        self.groups.iter().flatten().map(String::as_str).chain(folders)
    }

    /// The folders below the project's that may have guidance of their own, shallowest first.
    fn inner_folders(&self) -> Result<Vec<PathBuf>> {
        let names: Vec<_> = self.places().filter_map(|path| path.split('/').next()).collect();
        let objects = self.tree.repo.objects()?;
        let Ok(project) = self.tree.find(self.prefix) else { return Ok(Vec::new()) };
        let mut folders = objects.folders_with(project.entry.id, &names)?;
        folders.retain(|it| {
            it.iter().next().is_some() && !it.iter().any(|part| names.iter().any(|it| part == *it))
        });
        folders.sort_by_cached_key(|folder| (folder.iter().count(), folder.clone()));
        Ok(folders.into_iter().map(|folder| self.prefix.join(folder)).collect())
    }

    /// What is at `path`. If a link there leads nowhere, that is noted.
    pub(super) fn find(&mut self, path: &Path) -> Option<Found> {
        let found = self.tree.find(path);
        self.note_missing(path, found)
    }

    pub(super) fn note_missing(
        &mut self,
        path: &Path,
        found: Result<Found, Missing>,
    ) -> Option<Found> {
        match found {
            Ok(found) => return Some(found),
            Err(Missing::Absent(target)) if target == path => {}
            Err(Missing::Absent(target)) => drop(self.absent.insert(target)),
            Err(Missing::Outside) => self.leave_out(path, "a link out of the repository"),
            Err(Missing::Loop) => self.leave_out(path, "a loop of links"),
        }
        None
    }

    /// The files with one of these extensions at any depth of a folder, by their paths from it.
    pub(super) fn files_in(&mut self, folder: &Path, ends: &[&str]) -> Vec<(PathBuf, Found)> {
        let Some(found) = self.find(folder) else { return Vec::new() };
        let files = self.tree.files(&found).into_iter().filter_map(|(name, file)| {
            let file = self.note_missing(&folder.join(&name), file)?;
            name.extension()
                .is_some_and(|end| ends.iter().any(|it| end == *it))
                .then_some((name, file))
        });
        files.collect()
    }

    /// The text of a file. If it has none, or only its start fits, that is noted.
    pub(super) fn text(&mut self, file: &Found) -> Option<String> {
        self.sources.insert(file.path.clone());
        let text = self.tree.text(file, MAX_OPTIONAL_BYTES);
        let mut text = text.map_err(|why| self.leave_out(&file.path, why)).ok()?;
        if text.len() > self.conventions.max_bytes {
            text.truncate(text.floor_char_boundary(self.conventions.max_bytes / 4));
            text += "\n[The rest of this file is left out.]";
            self.left_out.insert(format!("most of {} (too large)", self.shown(&file.path)));
        }
        Some(text)
    }

    /// Counts `bytes` against the limit. If they do not fit, that is noted.
    pub(super) fn take_room(&mut self, path: &Path, bytes: usize, is_optional: bool) -> bool {
        let room = if is_optional { &mut self.optional_room } else { &mut self.room };
        let fits = room.checked_sub(bytes).map(|left| *room = left).is_some();
        if !fits {
            self.leave_out(path, "too large");
        }
        fits
    }

    pub(super) fn leave_out(&mut self, path: &Path, why: &str) {
        self.left_out.insert(format!("{} ({why})", self.shown(path)));
    }

    /// A path of the tree, from the project's folder.
    pub(super) fn shown(&self, path: &Path) -> String {
        let shared = self.prefix.iter().zip(path).take_while(|(a, b)| a == b).count();
        let up = self.prefix.iter().skip(shared).map(|_| "..".as_ref());
        up.chain(path.iter().skip(shared)).collect::<PathBuf>().display().to_string()
    }
}

pub(super) fn owned(groups: &[&[&str]]) -> Vec<Vec<String>> {
    groups.iter().map(|group| group.iter().map(|name| (*name).to_owned()).collect()).collect()
}
