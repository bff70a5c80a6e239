//! Remembers the tree of the user's checkout, so that git need not be run while the checkout is
//! unchanged.
//!
//! The cache never builds a tree itself. If it cannot confirm the remembered tree file by file, git
//! reads the checkout.

use std::io::Read;
use std::path::Path;
use std::sync::Mutex;

use rustix::fs::FileType;

use super::ignores::Ignores;
use super::inventory::{Inventory, Stamp};
use super::root::{Owner, Root, UNFINISHED};
use super::survey::{Found, survey};
use crate::base::{Result, locked};
use crate::config::FOLDER;
use crate::git::{Entry, Filters, Git, Repo};
use crate::model::Id;

/// The largest changed file that is hashed here. For a larger one, git reads the checkout.
const MAX_HASHED_BYTES: u64 = 4 << 20;

#[derive(Default)]
pub(crate) struct CheckoutCache(Mutex<Option<(Inventory, Rules)>>);

/// What decides, from outside the checkout, which of its files count: the index and the excludes.
type Rules = (Option<Stamp>, Vec<u8>);

impl CheckoutCache {
    /// The checkout as `git add --all` would see it.
    pub(crate) fn tree(&self, repo: &Repo, git: &Git) -> Result<Id> {
        let (mut known, began) = (locked(&self.0), jiff::Timestamp::now());
        let index = rustix::fs::stat(git.own_folder.join("index")).ok();
        let rules = (index.as_ref().map(Stamp::of), repo.excludes());
        if let Some((inventory, _)) = known.as_mut().filter(|(_, earlier)| *earlier == rules)
            && let Some(tree) = inventory.tree
            && confirm(repo, git, inventory, began, false).is_some()
        {
            return Ok(tree);
        }
        *known = None;
        let (tree, mut inventory) = (repo.snapshot(git)?, Inventory::default());
        let objects = repo.objects()?;
        // A partial clone may lack some trees.
        if inventory.move_to(&objects, tree).is_err() {
            return Ok(tree);
        }
        // A merge would take what a crash left half written for a file that the user has renamed.
        let unfinished = || inventory.paths().filter(|path| path.ends_with(UNFINISHED));
        if unfinished().next().is_some() {
            return objects.edit(Some(tree), unfinished().map(|path| (path, None)));
        }
        drop(objects);
        if inventory.submodules().next().is_none()
            && confirm(repo, git, &mut inventory, began, true).is_some()
        {
            *known = Some((inventory, rules));
        }
        Ok(tree)
    }

    /// Takes note that praetor has just made the checkout hold `tree`.
    pub(crate) fn expect(&self, repo: &Repo, tree: Id) {
        let mut known = locked(&self.0);
        let affects_other_files =
            |path: &Path| path.ends_with(".gitignore") || path.ends_with(".gitattributes");
        known.take_if(|(inventory, _)| {
            let changed = repo.objects().and_then(|objects| inventory.move_to(&objects, tree));
            changed.map_or(true, |changed| changed.iter().any(|path| affects_other_files(path)))
        });
    }
}

/// Confirms that the checkout holds the inventory's files, and otherwise only ignored ones, and
/// records their stamps. If git has `just_read` the tree, files older than `began` are trusted
/// without hashing.
fn confirm(
    repo: &Repo,
    git: &Git,
    inventory: &mut Inventory,
    began: jiff::Timestamp,
    just_read: bool,
) -> Option<()> {
    let open = || Root::open(&git.checkout, Owner::User).ok();
    let (mut root, mut ignores) = (open()?, Ignores::in_folder(repo, open()?));
    let mut has_new_files = false;
    let found = survey(&root, inventory, &mut |path, kind| {
        let is_own = path == Path::new(".git") || path.ends_with(FOLDER);
        let counts = !has_new_files && !is_own && !ignores.covers(path, kind.is_dir());
        has_new_files |= counts && (kind.is_file() || kind.is_symlink());
        counts && kind.is_dir()
    });
    let found = found.ok().filter(|found| !has_new_files && found.missing.is_empty())?;
    let objects = repo.objects().ok()?;
    let mut filters = Filters::new(repo, &objects, inventory.tree?);
    for Found { path, stat, known } in found.differing {
        let (stamp, known) = (Stamp::if_settled(&stat, began), known?);
        // Git never reads praetor's own files, which change all the time.
        let is_vouched_for =
            just_read && stamp != Stamp::default() || path.iter().any(|part| part == FOLDER);
        if !is_vouched_for {
            let mut contents = Vec::new();
            if FileType::from_raw_mode(stat.st_mode).is_symlink() {
                contents = root.read_link(&path).ok()?;
            } else if filters.may_convert(&path) || stat.st_size as u64 > MAX_HASHED_BYTES {
                return None;
            } else {
                root.read(&path)
                    .ok()?
                    .take(MAX_HASHED_BYTES + 1)
                    .read_to_end(&mut contents)
                    .ok()?;
            }
            let id = Id(git2::Oid::hash_object(git2::ObjectType::Blob, &contents).ok()?);
            if known != (Entry { id, mode: Entry::mode_of(&stat) }) {
                return None;
            }
        }
        inventory.stamp(&path, stamp);
    }
    Some(())
}
