//! *Litter*: what tools leave in a workspace, which is not part of a task's work even if no rule
//! ignores it.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use self::Kind::{File, Folder, FolderBeside, FolderWith};
use crate::config::{Settings, keys};
use crate::git::{Entry, Objects, Repo};
use crate::model::Id;
use crate::workspace::Ignores;

/// A kind of litter, by its name. A name that starts with `*` stands for any with that ending.
#[derive(Clone, Copy)]
enum Kind {
    File(&'static str),
    Folder(&'static str),
    /// A folder with a common name, if it holds the second name.
    FolderWith(&'static str, &'static str),
    /// A folder with a common name, if the second name stands beside it.
    FolderBeside(&'static str, &'static str),
}

/// The kinds of litter: only what nobody writes by hand. `build`, `dist` and `vendor` are often a
/// project's own.
const KINDS: &[Kind] = &[
    File(".DS_Store"),
    File("Thumbs.db"),
    File("nohup.out"),
    File("dump.rdb"),
    File("*.swp"),
    File("*.pyc"),
    File("*.pyo"),
    File(".coverage"),
    File(".eslintcache"),
    File("*.tsbuildinfo"),
    File(".phpunit.result.cache"),
    Folder("__pycache__"),
    Folder(".pytest_cache"),
    Folder(".mypy_cache"),
    Folder(".ruff_cache"),
    Folder(".hypothesis"),
    Folder(".ipynb_checkpoints"),
    Folder(".tox"),
    Folder(".nox"),
    Folder(".venv"),
    FolderWith("venv", "pyvenv.cfg"),
    FolderWith("env", "pyvenv.cfg"),
    FolderWith("*.egg-info", "SOURCES.txt"),
    Folder("node_modules"),
    Folder(".nyc_output"),
    Folder(".parcel-cache"),
    FolderBeside(".next", "package.json"),
    FolderBeside("target", "Cargo.toml"),
    FolderBeside("target", "pom.xml"),
    FolderWith("target", "CACHEDIR.TAG"),
    FolderWith("target", ".rustc_info.json"),
    Folder(".gradle"),
    Folder(".zig-cache"),
    Folder(".dart_tool"),
    Folder(".terraform"),
];

impl Kind {
    fn is_named(self, name: &[u8]) -> bool {
        let (File(own) | Folder(own) | FolderWith(own, _) | FolderBeside(own, _)) = self;
        match own.strip_prefix('*') {
            Some(ending) => name.ends_with(ending.as_bytes()),
            None => name == own.as_bytes(),
        }
    }
}

/// Tells litter from work among the new paths of one workspace.
pub(super) struct Litter<'a> {
    objects: &'a Objects,
    trusted: Id,
    rules: Ignores<'a>,
    workspace: &'a Path,
    /// The paths that the host put there.
    supplied: &'a [PathBuf],
    /// The names of the ignored folders that a workspace keeps from task to task.
    kept: &'a [String],
    /// The paths that were taken for litter by its kind.
    found_litter: Vec<PathBuf>,
    /// What looks like litter, but is tracked files that the task moved.
    moved_files: HashSet<PathBuf>,
}

impl<'a> Litter<'a> {
    pub(super) fn new(
        repo: &Repo,
        objects: &'a Objects,
        trusted: Id,
        workspace: &'a Path,
        supplied: &'a [PathBuf],
        settings: &'a Settings,
    ) -> Self {
        let (rules, kept) =
            (Ignores::of_tree(repo, objects, trusted), settings.list(&keys::BUILD_FOLDERS));

        Self {
            objects,
            trusted,
            rules,
            workspace,
            supplied,
            kept,
            found_litter: Vec::new(),
            moved_files: HashSet::new(),
        }
    }

    /// Whether a new path, which the workspace's `own_rules` do not ignore, is to be left out.
    pub(super) fn is_litter(
        &mut self,
        path: &Path,
        is_folder: bool,
        own_rules: &mut Ignores,
    ) -> bool {
        // The word `cargo` is not a folder's name, and Cargo's `target` is in `KINDS`.
        let is_kept = self.kept.iter().any(|name| name != "cargo" && path.ends_with(name));
        let has_supplies = self.supplied.iter().any(|ours| ours.starts_with(path));
        // An ignored folder of the host's making stays out, whatever the task did to the rules.
        if is_folder && (is_kept || has_supplies) && self.rules.covers(path, true) {
            return true;
        }
        let Some(kind) = self.kind_of(path, is_folder) else { return false };
        // The walk enters a folder of such a kind only if the project tracks or wants it.
        let is_wanted = self.moved_files.contains(path)
            || path.ancestors().skip(1).any(|folder| self.kind_of(folder, true).is_some())
            || !is_folder && self.is_tracked_beside(path, kind)
            || self.has_own_rule(path, is_folder, own_rules);
        if !is_wanted {
            self.found_litter.push(path.to_owned());
        }
        !is_wanted
    }

    /// Keeps any litter that contains one of the `missing` tracked files, as when a folder of
    /// fixtures was renamed. Returns whether there was any; the workspace must then be walked
    /// again.
    pub(super) fn keep_moved_files(&mut self, missing: &[(PathBuf, Entry)]) -> bool {
        let (found_litter, before) =
            (std::mem::take(&mut self.found_litter), self.moved_files.len());
        let mut by_name = HashMap::<&OsStr, Vec<&PathBuf>>::new();
        for path in &found_litter {
            by_name.entry(path.file_name().unwrap_or_default()).or_default().push(path);
        }
        for (gone, _) in missing {
            let mut parts = gone.iter();
            while let Some(name) = parts.next() {
                let rest = parts.as_path();
                let has_it =
                    |path: &&&PathBuf| rest.as_os_str().is_empty() || self.exists(&path.join(rest));
                let moved = by_name.get(name).into_iter().flatten().filter(has_it);
                let moved: Vec<_> = moved.map(|&path| path.clone()).collect();
                self.moved_files.extend(moved);
            }
        }
        self.moved_files.len() > before
    }

    fn kind_of(&self, path: &Path, is_folder: bool) -> Option<Kind> {
        let name = path.file_name()?.as_bytes();
        KINDS.iter().copied().filter(|kind| kind.is_named(name)).find(|kind| match kind {
            File(_) => !is_folder,
            Folder(_) => is_folder,
            FolderWith(_, sign) => is_folder && self.exists(&path.join(sign)),
            FolderBeside(_, sign) => is_folder && self.exists(&path.with_file_name(sign)),
        })
    }

    fn exists(&self, path: &Path) -> bool {
        self.workspace.join(path).symlink_metadata().is_ok()
    }

    /// Whether the project tracks a file of this kind in the same folder.
    fn is_tracked_beside(&self, path: &Path, kind: Kind) -> bool {
        let folder = match path.parent().filter(|parent| !parent.as_os_str().is_empty()) {
            Some(parent) => self.objects.entry(self.trusted, parent).and_then(Entry::folder),
            None => Some(self.trusted),
        };
        let folder = folder.and_then(|id| self.objects.tree(id).ok());
        folder.is_some_and(|tree| tree.iter().any(|entry| kind.is_named(entry.name_bytes())))
    }

    /// Whether the project's rules include the path again with `!`, or decide on its contents one
    /// by one.
    fn has_own_rule(&mut self, path: &Path, is_folder: bool, own_rules: &mut Ignores) -> bool {
        if let Some(is_ignored) = self.rules.rule_for(path, is_folder) {
            return !is_ignored;
        }
        let inner = path.join("any");
        let rule = self.rules.rule_for(&inner, false).filter(|_| is_folder);
        rule.is_some() && rule == own_rules.rule_for(&inner, false)
    }
}
