//! Turns a folder into a tree. The folder is untrusted: git never looks at it.

use std::io::Read;
use std::path::{Path, PathBuf};

use git2::Index;
use rustix::fs::FileType;

use super::ignores::Ignores;
use super::mirror::{Mirror, submodules};
use super::root::{Owner, Root};
use super::survey::{Found, index_entry, survey};
use crate::Result;
use crate::error::Context;
use crate::git::{Entry, Filters, Id, Objects, Repo};
use crate::project::FOLDER;
use crate::settings::{Settings, keys};

/// Keeps every path usable below a checkout, and the walk's depth small.
const MAX_PATH_BYTES: usize = 2048;
const MAX_DEPTH: usize = 100;
const MAX_IGNORE_BYTES: u64 = 1 << 20;

pub(crate) struct Imported {
    pub(crate) tree: Id,
    /// Changes that can never be part of a result, each with the reason. `tree` lacks them.
    pub(crate) refused: Vec<String>,
    /// Whether so many files were written that none was stored.
    pub(crate) too_many: bool,
    /// New paths that ignore rules left out.
    pub(crate) ignored: Vec<PathBuf>,
}

impl Mirror {
    /// Stores what the folder holds, apart from the paths in `supplied`, which the host put there.
    ///
    /// A new file is left out if the `trusted` tree's rules ignore it, or the folder's own do: a
    /// task can ignore its own build output, but cannot bring in what the project ignores.
    pub(crate) fn import(
        &self,
        repo: &Repo,
        trusted: Id,
        supplied: &[PathBuf],
        settings: &Settings,
    ) -> Result<Imported> {
        let objects = repo.objects()?;
        let mut root = Root::open(&self.folder, self.owner)?;
        let mut index = self.open_index()?;
        let mut rule_reader = Root::open(&self.folder, self.owner)?;
        let mut before = Ignores::new(&repo.excludes(), |path| objects.file(trusted, path));
        let mut now = Ignores::new(b"", |path| {
            let mut text = Vec::new();
            rule_reader
                .read(path)
                .ok()?
                .take(MAX_IGNORE_BYTES)
                .read_to_end(&mut text)
                .ok()
                .map(|_| text)
        });
        let most = settings.count(&keys::MAX_CHANGED_FILES) as usize;
        let (mut refused, mut ignored, mut taken) = (Vec::new(), Vec::new(), 0);

        let mut found = survey(&root, &index, &mut |path, kind| {
            if supplied.iter().any(|ours| ours == path) || taken > most {
                return false;
            }
            if let Some(why) = forbidden(path) {
                refused.push(format!("{:.300} {why}", path.to_string_lossy()));
                return false;
            }
            if before.covers(path, kind.is_dir()) || now.covers(path, kind.is_dir()) {
                ignored.push(path.to_owned());
                return false;
            }
            taken += usize::from(!kind.is_dir());
            kind.is_dir() || kind.is_file() || kind.is_symlink()
        })?;
        let too_many = found.differing.len() > most;
        if too_many {
            refused.push(format!("more than {most} files were written (max-changed-files)"));
            found.differing.clear();
        }
        let largest = settings.count(&keys::MAX_FILE_MIB);
        found.differing.retain(|Found { path, stat, .. }| {
            let fits = stat.st_size as u64 <= largest.saturating_mul(1 << 20);
            if !fits {
                refused.push(format!("{} is over {largest} MiB (max-file-mib)", path.display()));
            }
            fits
        });

        for (path, _) in &found.missing {
            index.remove(path, 0).cannot_at("record", path)?;
        }
        let mut filters = Filters::new(repo, &objects, trusted);
        for (found, entry) in store(&mut root, &objects, &mut filters, &found.differing)? {
            // The user may be writing to their own folder within this very tick of the file clock.
            let recent = jiff::Timestamp::now().as_second() - found.stat.st_ctime < 3;
            let stat = Some(&found.stat).filter(|_| !(recent && self.owner == Owner::User));
            if index.add(&index_entry(&found.path, entry, stat)).is_err() {
                refused.push(format!("{} is a name that git does not allow", found.path.display()));
            }
        }
        refused.extend(self.edited_submodules(repo, &index, settings)?);
        let tree = Id(index.write_tree_to(&objects.0).cannot("write a tree")?);
        index.write().cannot_at("write", &self.index)?;
        Ok(Imported { tree, refused, too_many, ignored })
    }

    fn edited_submodules(
        &self,
        repo: &Repo,
        index: &Index,
        settings: &Settings,
    ) -> Result<Vec<String>> {
        let mut refused = Vec::new();
        for (path, commit) in submodules(index) {
            let edited = match repo.submodule(&path)? {
                Some(module) => {
                    let tree = module.objects()?.tree_of(commit)?;
                    let imported = self.of_submodule(&path).import(&module, tree, &[], settings)?;
                    imported.tree != tree || !imported.refused.is_empty()
                }
                None => !crate::files::list(&self.folder.join(&path)).is_empty(),
            };
            if edited {
                refused
                    .push(format!("{} is a submodule, which a task cannot change", path.display()));
            }
        }
        Ok(refused)
    }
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
        if FileType::from_raw_mode(stat.st_mode).is_symlink() {
            let id = objects.write_blob(&root.read_link(path).cannot_at("read", path)?)?;
            stored.push((found, Entry { id, mode: Entry::LINK }));
            continue;
        }
        let mode = if stat.st_mode & 0o100 == 0 { Entry::FILE } else { Entry::PROGRAM };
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
