//! Git's ignore rules, read from wherever the caller trusts.

use std::collections::HashMap;
use std::io::Read as _;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::root::Root;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Compiles lines in `.gitignore` syntax. Git too passes over a line that it cannot read.
pub(crate) fn patterns<'a>(lines: impl IntoIterator<Item = &'a str>) -> Gitignore {
    let mut builder = GitignoreBuilder::new(".");
    for line in lines {
        let _ = builder.add_line(None, line);
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

/// Gives the contents of a file, by its path in the tree.
type Read<'a> = Box<dyn FnMut(&Path) -> Option<Vec<u8>> + 'a>;

pub(crate) struct Ignores<'a> {
    read: Read<'a>,
    /// The rules from outside the tree, which every `.gitignore` overrides.
    outer: Gitignore,
    rules: HashMap<PathBuf, Option<Gitignore>>,
    folders: HashMap<PathBuf, bool>,
}

impl<'a> Ignores<'a> {
    pub(crate) fn new(outer: &[u8], read: impl FnMut(&Path) -> Option<Vec<u8>> + 'a) -> Self {
        Self {
            read: Box::new(read),
            outer: compile(outer),
            rules: HashMap::new(),
            folders: HashMap::new(),
        }
    }

    /// With the rules that a folder holds just now.
    pub(super) fn in_folder(outer: &[u8], mut root: Root) -> Self {
        Self::new(outer, move |path| {
            let mut text = Vec::new();
            root.read(path).ok()?.take(MAX_FILE_BYTES).read_to_end(&mut text).ok().map(|_| text)
        })
    }

    pub(crate) fn covers(&mut self, path: &Path, is_folder: bool) -> bool {
        let Some(parent) = path.parent() else { return false };
        if let Some(&known) = self.folders.get(path).filter(|_| is_folder) {
            return known;
        }
        let covered = self.covers(parent, true) || self.matches(path, is_folder);
        if is_folder {
            self.folders.insert(path.to_owned(), covered);
        }
        covered
    }

    /// The nearest file with a rule for the path decides.
    fn matches(&mut self, path: &Path, is_folder: bool) -> bool {
        for folder in path.ancestors().skip(1) {
            let rules = self.rules.entry(folder.to_owned());
            let rules = rules.or_insert_with(|| {
                (self.read)(&folder.join(".gitignore")).map(|text| compile(&text))
            });
            let relative = path.strip_prefix(folder).unwrap_or(path);
            let found = rules.as_ref().map(|rules| rules.matched(relative, is_folder));
            if let Some(found) = found.filter(|found| !found.is_none()) {
                return found.is_ignore();
            }
        }
        self.outer.matched(path, is_folder).is_ignore()
    }
}

fn compile(text: &[u8]) -> Gitignore {
    patterns(String::from_utf8_lossy(text).trim_start_matches('\u{feff}').lines())
}
