//! Git's ignore rules, read from wherever the caller trusts.

use std::collections::HashMap;
use std::io::Read as _;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix_ignore::Search;
use gix_ignore::glob::pattern::Case;
use gix_ignore::search::Ignore;

use super::root::Root;
use crate::git::{Git, Objects, Repo};
use crate::model::Id;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Compiles lines in `.gitignore` syntax. Like git, this skips a line that it cannot read.
pub(crate) fn patterns<'a>(lines: impl IntoIterator<Item = &'a str>) -> Search {
    Search::from_overrides(lines, Ignore::default())
}

/// Gives the contents of a file, by its path in the tree.
type Read<'a> = Box<dyn FnMut(&Path) -> Option<Vec<u8>> + 'a>;

pub(crate) struct Ignores<'a> {
    read: Read<'a>,
    /// The rules from outside the tree, which every `.gitignore` overrides.
    outer: Search,
    case: Case,
    rules: HashMap<PathBuf, Option<Search>>,
    folders: HashMap<PathBuf, bool>,
}

impl<'a> Ignores<'a> {
    pub(crate) fn new(outer: &[u8], read: impl FnMut(&Path) -> Option<Vec<u8>> + 'a) -> Self {
        Self {
            read: Box::new(read),
            outer: compile(outer),
            case: Case::Sensitive,
            rules: HashMap::new(),
            folders: HashMap::new(),
        }
    }

    /// Uses the rules that a tree holds, and the user's own.
    pub(crate) fn of_tree(repo: &Repo, objects: &'a Objects, tree: Id) -> Self {
        Self::of_repo(repo, move |path| objects.file(tree, path))
    }

    /// Uses the rules that a folder holds just now, and the user's own.
    pub(super) fn in_folder(repo: &Repo, mut root: Root) -> Self {
        Self::of_repo(repo, move |path| {
            let mut text = Vec::new();
            root.read(path).ok()?.take(MAX_FILE_BYTES).read_to_end(&mut text).ok().map(|_| text)
        })
    }

    fn of_repo(repo: &Repo, read: impl FnMut(&Path) -> Option<Vec<u8>> + 'a) -> Self {
        let folds = repo.git().is_some_and(Git::ignores_case);
        let case = if folds { Case::Fold } else { Case::Sensitive };
        Self { case, ..Self::new(&repo.excludes(), read) }
    }

    pub(crate) fn covers(&mut self, path: &Path, is_folder: bool) -> bool {
        let Some(parent) = path.parent() else { return false };
        if let Some(&known) = self.folders.get(path).filter(|_| is_folder) {
            return known;
        }
        let covered = self.covers(parent, true) || self.rule_for(path, is_folder) == Some(true);
        if is_folder {
            self.folders.insert(path.to_owned(), covered);
        }
        covered
    }

    /// Whether the rule for the path itself ignores it or, with `!`, includes it again. The nearest
    /// file with a rule decides.
    pub(super) fn rule_for(&mut self, path: &Path, is_folder: bool) -> Option<bool> {
        let case = self.case;
        let decide = |rules: &Search, path: &Path| {
            let path = path.strip_prefix("/").unwrap_or(path).as_os_str().as_bytes();
            let found = rules.pattern_matching_relative_path(path.into(), Some(is_folder), case);
            found.map(|found| !found.pattern.is_negative())
        };
        let nearest = path.ancestors().skip(1).find_map(|folder| {
            let rules = self.rules.entry(folder.to_owned()).or_insert_with(|| {
                (self.read)(&folder.join(".gitignore")).map(|text| compile(&text))
            });
            decide(rules.as_ref()?, path.strip_prefix(folder).ok()?)
        });
        nearest.or_else(|| decide(&self.outer, path))
    }
}

fn compile(text: &[u8]) -> Search {
    let mut rules = Search::default();
    // Only a list with a root can fail.
    let _ = rules.add_patterns_buffer(text, "", None, Ignore::default());
    rules
}
