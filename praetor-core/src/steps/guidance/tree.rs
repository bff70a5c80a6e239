//! A stored tree, read as a file system would read it: through links and into submodules.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::base::{path_of, text};
use crate::git::{Entry, Objects, Repo};
use crate::model::Id;

/// How many links one path may go through, as on Linux.
const MAX_LINKS: usize = 40;

pub(in crate::steps) struct Tree<'a> {
    pub(in crate::steps) repo: &'a Repo,
    pub(in crate::steps) id: Id,
    /// An absolute path below this folder means the tree's file.
    pub(in crate::steps) checkout: &'a Path,
}

/// A file or a folder.
#[derive(Clone)]
pub(in crate::steps) struct Found {
    /// From the top of the tree, with no link in it.
    pub(in crate::steps) path: PathBuf,
    pub(in crate::steps) entry: Entry,
    /// The submodule that stores it.
    module: Option<Arc<Repo>>,
}

/// Why a path leads to nothing.
pub(in crate::steps) enum Missing {
    /// The tree lacks this path, to which any links have led.
    Absent(PathBuf),
    Outside,
    Loop,
}

impl Tree<'_> {
    pub(in crate::steps) fn find(&self, path: &Path) -> Result<Found, Missing> {
        let entry = Entry { id: self.id, mode: Entry::FOLDER };
        let mut trail = vec![Found { path: PathBuf::new(), entry, module: None }];
        let (mut ahead, mut links) = (Vec::new(), 0);
        self.head_for(path, &mut trail, &mut ahead)?;
        while let Some(name) = ahead.pop() {
            if name == ".." {
                trail.pop();
            }
            let folder = trail.last().ok_or(Missing::Outside)?;
            if name == ".." || name == "." {
                continue;
            }
            let Some(found) = self.child(folder, Path::new(&name)) else {
                let mut path = folder.path.join(name);
                path.extend(ahead.iter().rev());
                return Err(Missing::Absent(path));
            };
            if found.entry.mode != Entry::LINK {
                trail.push(found);
                continue;
            }
            links += 1;
            let target = self.bytes(&found, 4096).filter(|_| links <= MAX_LINKS);
            self.head_for(path_of(&target.ok_or(Missing::Loop)?), &mut trail, &mut ahead)?;
        }
        trail.pop().ok_or(Missing::Outside)
    }

    /// Makes the parts of `path` the next ones to be looked up.
    fn head_for(
        &self,
        mut path: &Path,
        trail: &mut Vec<Found>,
        ahead: &mut Vec<OsString>,
    ) -> Result<(), Missing> {
        if path.is_absolute() {
            path = path.strip_prefix(self.checkout).map_err(|_| Missing::Outside)?;
            trail.truncate(1);
        }
        ahead.extend(path.iter().rev().map(OsString::from));
        Ok(())
    }

    fn child(&self, folder: &Found, name: &Path) -> Option<Found> {
        let entry = self.read(folder, |objects| objects.entry(folder.entry.folder()?, name))?;
        let path = folder.path.join(name);
        if entry.mode != Entry::SUBMODULE {
            return Some(Found { path, entry, module: folder.module.clone() });
        }
        let module = self.repo.submodule(&path).ok()??;
        let id = module.objects().ok()?.tree_of(entry.id).ok()?;
        Some(Found { path, entry: Entry { id, mode: Entry::FOLDER }, module: Some(module) })
    }

    fn read<T>(&self, found: &Found, read: impl FnOnce(&Objects) -> Option<T>) -> Option<T> {
        read(&*found.module.as_deref().unwrap_or(self.repo).objects().ok()?)
    }

    /// The contents of a file, unless it has more than `limit` bytes.
    pub(in crate::steps) fn bytes(&self, file: &Found, limit: usize) -> Option<Vec<u8>> {
        self.read(file, |objects| {
            let (size, _) = objects.0.odb().ok()?.read_header(file.entry.id.0).ok()?;
            (size <= limit).then(|| Some(objects.blob(file.entry.id).ok()?.content().to_vec()))?
        })
    }

    /// The text of a file, or why there is none.
    pub(super) fn text(&self, file: &Found, limit: usize) -> Result<String, &'static str> {
        let bytes = self.bytes(file, limit).ok_or("too large")?;
        let decoded = match text::decode(&bytes, &file.path) {
            Ok((decoded, _)) => decoded,
            Err(_) if bytes.contains(&0) => return Err("not text"),
            Err(_) => String::from_utf8_lossy(&bytes).into_owned(),
        };
        Ok(text::plain(&decoded).into_owned())
    }

    /// The names in a folder, in order.
    pub(in crate::steps) fn names(&self, folder: &Found) -> Vec<PathBuf> {
        let names = self.read(folder, |objects| {
            let tree = objects.tree(folder.entry.folder()?).ok()?;
            Some(tree.iter().map(|entry| path_of(entry.name_bytes()).to_owned()).collect())
        });
        names.unwrap_or_default()
    }

    /// The files at any depth of a folder, by their paths from it, and the links that lead nowhere.
    pub(super) fn files(&self, folder: &Found) -> Vec<(PathBuf, Result<Found, Missing>)> {
        let (mut pending, mut files) = (vec![(PathBuf::new(), folder.clone())], Vec::new());
        let mut visited = HashSet::from([folder.path.clone()]);
        while let Some((within, folder)) = pending.pop() {
            for name in self.names(&folder) {
                match self.find(&folder.path.join(&name)) {
                    // A link to a folder further up would bring in the whole repository.
                    Ok(inner) if inner.entry.folder().is_some() => {
                        if !folder.path.starts_with(&inner.path)
                            && visited.insert(inner.path.clone())
                        {
                            pending.push((within.join(name), inner));
                        }
                    }
                    file => files.push((within.join(name), file)),
                }
            }
        }
        files.sort_by(|a, b| a.0.cmp(&b.0));
        files
    }
}
