//! Turns a folder into a tree. The folder is untrusted: git never looks at it.

mod litter;

use std::io::Read;
use std::path::{Path, PathBuf};

use self::litter::Litter;
use super::ignores::Ignores;
use super::inventory::{Inventory, Stamp};
use super::mirror::Mirror;
use super::root::{Owner, Root, UNFINISHED};
use super::survey::{Found, survey};
use crate::base::{Cannot, Result};
use crate::config::{FOLDER, Settings, keys};
use crate::git::{Entry, Filters, Objects, Repo};
use crate::model::Id;

/// These limits keep every path usable below a checkout, and the walk's depth small.
const MAX_PATH_BYTES: usize = 2048;
const MAX_DEPTH: usize = 100;

pub(crate) struct Imported {
    pub(crate) tree: Id,
    /// Changes that can never be part of a result, each with the reason. `tree` lacks them.
    pub(crate) refused: Vec<String>,
    /// Whether so many files were written that none was stored.
    pub(crate) too_many: bool,
    /// New paths that were left out, in order: ignored ones, tools' litter, and special files such as
    /// sockets. A folder stands for all that it holds.
    pub(crate) ignored: Vec<PathBuf>,
}

impl Mirror {
    /// Stores what the folder holds, apart from the paths in `supplied`, which the host put there.
    ///
    /// New files are those that `git add --all` would take, by the folder's own ignore rules, less a
    /// workspace's litter. The screen holds any that the `trusted` tree's rules ignore.
    pub(crate) fn import(
        &self,
        repo: &Repo,
        trusted: Id,
        supplied: &[PathBuf],
        settings: &Settings,
    ) -> Result<Imported> {
        let objects = repo.objects()?;
        let mut root = Root::open(&self.folder, self.owner)?;
        let (mut inventory, began) = (self.inventory(), jiff::Timestamp::now());
        if inventory.tree.is_none_or(|tree| objects.tree(tree).is_err()) {
            inventory.move_to(&objects, trusted)?;
        }
        let mut ignores = Ignores::in_folder(repo, Root::open(&self.folder, self.owner)?);
        // In the user's own folder, nothing counts as litter.
        let mut litter = (self.owner == Owner::Praetor)
            .then(|| Litter::new(repo, &objects, trusted, &self.folder, supplied, settings));
        let most = settings.count(&keys::MAX_CHANGED_FILES) as usize;

        let (mut found, mut refused, mut ignored) = loop {
            let (mut refused, mut ignored, mut taken) = (Vec::new(), Vec::new(), 0);
            let found = survey(&root, &inventory, &mut |path, kind| {
                let is_unfinished = self.owner == Owner::User && path.ends_with(UNFINISHED);
                if supplied.iter().any(|ours| ours == path) || is_unfinished || taken > most {
                    return false;
                }
                if let Some(why) = forbidden(path) {
                    refused.push(format!("{:.300} {why}", path.to_string_lossy()));
                    return false;
                }
                if !(kind.is_dir() || kind.is_file() || kind.is_symlink())
                    || ignores.covers(path, kind.is_dir())
                    || litter
                        .as_mut()
                        .is_some_and(|it| it.is_litter(path, kind.is_dir(), &mut ignores))
                {
                    ignored.push(path.to_owned());
                    return false;
                }
                taken += usize::from(!kind.is_dir());
                true
            })?;
            if !litter.as_mut().is_some_and(|litter| litter.keep_moved_files(&found.missing)) {
                break (found, refused, ignored);
            }
        };
        ignored.sort();
        let too_many = keep_within_limits(&mut found.differing, settings, &mut refused, |it| {
            (&it.path, it.stat.st_size as u64)
        });

        let mut filters = Filters::new(repo, &objects, trusted);
        let mut stored = store(&mut root, &objects, &mut filters, &found.differing)?;
        keep_allowed_names(&mut stored, &mut refused, |(found, entry)| (&found.path, *entry))?;
        let removed = found.missing.iter().map(|(path, _)| (&**path, None));
        let written = stored.iter().map(|(found, entry)| (&*found.path, Some(*entry)));
        let tree = objects.edit(inventory.tree, removed.chain(written))?;
        inventory.move_to(&objects, tree)?;
        for (Found { path, stat, .. }, _) in stored {
            let is_shared = self.owner == Owner::User;
            inventory.stamp(
                path,
                if is_shared { Stamp::if_settled(stat, began) } else { Stamp::of(stat) },
            );
        }
        refused.extend(self.edited_submodules(repo, &inventory, settings)?);
        self.record(&inventory)?;
        Ok(Imported { tree, refused, too_many, ignored })
    }

    fn edited_submodules(
        &self,
        repo: &Repo,
        inventory: &Inventory,
        settings: &Settings,
    ) -> Result<Vec<String>> {
        let mut refused = Vec::new();
        for (path, commit) in inventory.submodules() {
            let edited = match repo.submodule(path)? {
                Some(module) => {
                    let tree = module.objects()?.tree_of(commit)?;
                    let imported = self.of_submodule(path).import(&module, tree, &[], settings)?;
                    imported.tree != tree || !imported.refused.is_empty()
                }
                None => !crate::base::files::list(&self.folder.join(path)).is_empty(),
            };
            if edited {
                refused
                    .push(format!("{} is a submodule, which a task cannot change", path.display()));
            }
        }
        Ok(refused)
    }
}

/// Makes anew, on top of `from`, the changes of a tree that another machine has made of it. So the
/// result is well formed, and within the limits that hold for a folder.
pub(crate) fn import_tree(
    objects: &Objects,
    (from, tree): (Id, Id),
    settings: &Settings,
) -> Result<Imported> {
    let (changes, mut refused, mut written) =
        (objects.changes(from, tree)?, Vec::new(), Vec::new());
    for change in &changes {
        let (path, Some(entry)) = (&*change.path, change.new) else { continue };
        let is_new = |path: &&Path| change.old.is_none() && objects.entry(from, path).is_none();
        match path.ancestors().take_while(is_new).find_map(|it| Some((it, forbidden(it)?))) {
            Some((path, why)) => refused.push(format!("{:.300} {why}", path.to_string_lossy())),
            // The screen refuses a changed submodule.
            None if entry.mode == Entry::SUBMODULE => written.push((path, entry, 0)),
            None => written.push((path, entry, objects.blob(entry.id)?.size() as u64)),
        }
    }
    let too_many = keep_within_limits(&mut written, settings, &mut refused, |it| (it.0, it.2));
    keep_allowed_names(&mut written, &mut refused, |it| (it.0, it.1))?;
    let removed = changes.iter().filter(|it| it.new.is_none()).map(|it| (&*it.path, None));
    let written = written.into_iter().map(|(path, entry, _)| (path, Some(entry)));
    let tree = objects.edit(Some(from), removed.chain(written))?;
    Ok(Imported { tree, refused, too_many, ignored: Vec::new() })
}

/// Takes out the files that are too large, or all if they are too many. Returns whether they were.
fn keep_within_limits<T>(
    files: &mut Vec<T>,
    settings: &Settings,
    refused: &mut Vec<String>,
    path_and_size: impl Fn(&T) -> (&Path, u64),
) -> bool {
    let most = settings.count(&keys::MAX_CHANGED_FILES) as usize;
    let too_many = files.len() > most;
    if too_many {
        refused.push(format!("more than {most} files were written (max-changed-files)"));
        files.clear();
    }
    let largest = settings.count(&keys::MAX_FILE_MIB);
    files.retain(|file| {
        let (path, size) = path_and_size(file);
        let fits = size <= largest.saturating_mul(1 << 20);
        if !fits {
            refused.push(format!("{} is over {largest} MiB (max-file-mib)", path.display()));
        }
        fits
    });
    too_many
}

/// Takes out the files that git would not check out. An index takes only the others.
fn keep_allowed_names<T>(
    files: &mut Vec<T>,
    refused: &mut Vec<String>,
    path_and_entry: impl Fn(&T) -> (&Path, Entry),
) -> Result<()> {
    let mut names = git2::Index::new().cannot("make an index")?;
    files.retain(|file| {
        let (path, entry) = path_and_entry(file);
        let is_allowed = names.add(&entry.indexed_at(path)).and_then(|()| names.clear()).is_ok();
        if !is_allowed {
            refused.push(format!("{} is a name that git does not allow", path.display()));
        }
        is_allowed
    });
    Ok(())
}

/// Why a new path is never imported, ignored or not.
fn forbidden(path: &Path) -> Option<&'static str> {
    let name = path.file_name()?;
    if name.eq_ignore_ascii_case(".git") {
        Some("is named .git")
    } else if name.eq_ignore_ascii_case(FOLDER) {
        Some("is praetor's own folder")
    } else if path.as_os_str().len() > MAX_PATH_BYTES || path.iter().count() > MAX_DEPTH {
        Some("is too long a path")
    } else {
        None
    }
}

/// Writes each file to the object store, through git's filters where they may apply.
fn store<'f>(
    root: &mut Root,
    objects: &Objects,
    filters: &mut Filters<'_>,
    files: &'f [Found],
) -> Result<Vec<(&'f Found, Entry)>> {
    let (mut stored, mut staged, mut staging) = (Vec::new(), Vec::new(), None);
    for found @ Found { path, stat, .. } in files {
        let mode = Entry::mode_of(stat);
        if mode == Entry::LINK {
            let id = objects.write_blob(&root.read_link(path).cannot_at("read", path)?)?;
            stored.push((found, Entry { id, mode }));
            continue;
        }
        let mut file = root.read(path).cannot_at("read", path)?.take(stat.st_size as u64);
        if filters.may_convert(path) {
            let ready = staging.take().map_or_else(|| filters.staging(), Ok)?;
            staging.insert(ready).add(path, &mut file)?;
            staged.push((found, mode));
        } else {
            let mut contents = Vec::with_capacity(stat.st_size as usize);
            file.read_to_end(&mut contents).cannot_at("read", path)?;
            stored.push((found, Entry { id: objects.write_blob(&contents)?, mode }));
        }
    }
    if let Some(staging) = staging {
        let ids = staging.check_in().cannot("run the repository's filters")?;
        stored.extend(
            staged.into_iter().zip(ids).map(|((found, mode), id)| (found, Entry { id, mode })),
        );
    }
    Ok(stored)
}
