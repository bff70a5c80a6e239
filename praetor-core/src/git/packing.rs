//! Moves the objects that praetor wrote into packs.
//!
//! No object is ever dropped: a file goes only once a synced pack has what it held, and both git and
//! git2 look for new packs when they miss an object. Git's own `repack` will not do, since it takes
//! the user's objects too.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{CHECKS_TRAILER, Entry, Git, Objects, Repo};
use crate::base::{Cannot, Result, files};
use crate::config::switch;
use crate::model::Id;

/// A commit that praetor makes in the user's name has a message that begins so, or else trailers.
const OWN_MESSAGE: &str = "praetor: ";
/// After so long, git itself takes the lock of a `gc` for abandoned.
const GC_LIMIT: Duration = Duration::from_secs(12 * 3600);

/// An object, and its name in a tree. Git looks for deltas among objects of like names.
type Named = (Id, String);

/// A pack that has been written, and the files that it makes needless.
pub(crate) struct Packed {
    /// More than one only if the user limits the size of packs.
    pub(crate) names: Vec<String>,
    loose: Vec<Id>,
    absorbed: Vec<String>,
}

impl Git {
    /// Whether the user lets programs tidy the repository unasked, and their git is not doing so now.
    fn may_pack(&self) -> bool {
        let is_off = |key| self.config(key).and_then(switch) == Some(false);
        let is_fresh = |name: &str| {
            let written = fs::metadata(self.common_folder.join(name)).and_then(|it| it.modified());
            written.is_ok_and(|at| !at.elapsed().is_ok_and(|age| age > GC_LIMIT))
        };
        !(is_off("maintenance.auto")
            || is_off("gc.auto")
            || self.config("gc.auto").is_some_and(|limit| limit.starts_with('-'))
            || self.config_is_on("extensions.preciousobjects")
            || is_fresh("gc.pid")
            || is_fresh("objects/maintenance.lock"))
    }

    fn pack_file(&self, name: &str, extension: &str) -> PathBuf {
        self.common_folder.join(format!("objects/pack/pack-{name}.{extension}"))
    }

    pub(crate) fn has_pack(&self, name: &str) -> bool {
        self.pack_file(name, "pack").exists()
    }

    /// Whether nothing but the pack's own index refers to it.
    fn is_plain_pack(&self, name: &str) -> bool {
        let folder = self.common_folder.join("objects/pack");
        let indexes = ["multi-pack-index", "multi-pack-index.d"].map(|name| folder.join(name));
        let marks = ["keep", "promisor", "bitmap", "mtimes"].map(|it| self.pack_file(name, it));
        !indexes.iter().chain(&marks).any(|path| path.exists())
    }

    /// Those of `packs` that are not much larger than what they would join, with their objects. So
    /// the packs stay few, and each object is rewritten only a few times.
    fn small_packs(&self, packs: &[String], mut joined: u64) -> Result<(Vec<String>, Vec<Named>)> {
        // An index has a table of fixed size, and then so many bytes for each object.
        let count = |name: &String| {
            let bytes = fs::metadata(self.pack_file(name, "idx")).ok()?.len();
            self.is_plain_pack(name).then(|| (bytes.saturating_sub(1072) / 28, name.clone()))
        };
        let (mut packs, mut names, mut objects) =
            (Vec::from_iter(packs.iter().filter_map(count)), Vec::new(), Vec::new());
        packs.sort();
        for (count, name) in packs {
            if count > 2 * joined {
                break;
            }
            let path = self.pack_file(&name, "idx");
            let index = fs::read(&path).cannot_at("read", &path)?;
            for line in self.call(["show-index"]).input(index).text()?.lines() {
                objects.push((line.split(' ').nth(1).unwrap_or_default().parse()?, String::new()));
            }
            joined += count;
            names.push(name);
        }
        Ok((names, objects))
    }

    fn loose_objects(&self) -> HashSet<Id> {
        let in_folder = |byte: u8| {
            let paths = files::list(&self.common_folder.join(format!("objects/{byte:02x}")));
            paths.into_iter().filter_map(move |path| {
                let rest = path.file_name()?.to_str().filter(|rest| rest.len() == 38)?;
                format!("{byte:02x}{rest}").parse().ok()
            })
        };
        (0..=u8::MAX).flat_map(in_folder).collect()
    }

    /// Removes what a new pack has made needless. Returns the names of the packs among that.
    pub(crate) fn prune(&self, packed: Packed) -> Result<Vec<String>> {
        let Packed { names, loose, mut absorbed } = packed;
        // A `gc` that has begun meanwhile may be reading these files.
        if !self.may_pack() || !names.iter().all(|name| self.has_pack(name)) {
            return Ok(Vec::new());
        }
        // Commits go last, so that after a crash the rest is found again.
        for hex in loose.into_iter().rev().map(String::from) {
            remove(&self.common_folder.join("objects").join(&hex[..2]).join(&hex[2..]))?;
        }
        absorbed.retain(|name| !names.contains(name) && self.is_plain_pack(name));
        for name in &absorbed {
            // After a crash, git ignores an index without its pack, and its `gc` removes that.
            for extension in ["pack", "rev", "idx"] {
                remove(&self.pack_file(name, extension))?;
            }
        }
        Ok(absorbed)
    }
}

fn remove(path: &Path) -> Result<()> {
    files::if_present(fs::remove_file(path)).map(drop).cannot_at("remove", path)
}

impl Repo {
    /// Writes a pack of praetor's loose objects, and of the smaller of its `earlier` packs. `None` if
    /// there is nothing to pack, or the user does not want that.
    pub(crate) fn pack(&self, earlier: &[String]) -> Result<Option<Packed>> {
        let Some(git) = self.git().filter(|git| git.may_pack()) else { return Ok(None) };
        let handle = self.objects()?;
        let own = handle.own_among(git.loose_objects());
        // Its cache is now full of what nobody will ask for.
        handle.discard();
        let own = own?;
        if own.is_empty() {
            return Ok(None);
        }
        let (absorbed, packed) = git.small_packs(earlier, own.len() as u64)?;
        let lines = own.iter().chain(&packed).map(|(id, name)| format!("{id} {name}\n"));
        let folder = git.common_folder.join("objects/pack");
        let names = git
            .call(["-c", "core.fsync=pack,pack-metadata", "-c", "core.fsyncMethod=fsync"])
            .args(["pack-objects", "--quiet", "--delta-base-offset", "--threads=1"])
            .arg(folder.join("pack"))
            .input(lines.collect::<String>())
            .text()?;
        File::open(&folder).and_then(|it| it.sync_all()).cannot_at("write in", &folder)?;
        let (names, loose) = (names.lines().map(Into::into), own.into_iter().map(|(id, _)| id));
        let packed = Packed { names: names.collect(), loose: loose.collect(), absorbed };
        Ok(Some(packed).filter(|packed| !packed.names.is_empty()))
    }
}

impl Objects {
    /// Of the `loose` objects, praetor's commits and what each adds to its first parent. An object
    /// comes after one that refers to it.
    fn own_among(&self, mut loose: HashSet<Id>) -> Result<Vec<Named>> {
        let store = self.0.odb().cannot("open the object store")?;
        let is_own = |id: &Id| {
            store.read_header(id.0).is_ok_and(|(_, kind)| kind == git2::ObjectType::Commit)
                && self.0.find_commit(id.0).is_ok_and(|commit| {
                    commit.message_bytes().starts_with(OWN_MESSAGE.as_bytes())
                        || self.trailer(*id, CHECKS_TRAILER).is_some()
                        || commit.committer().email_bytes() == super::EMAIL.as_bytes()
                })
        };
        let (commits, mut own) = (Vec::from_iter(loose.iter().copied().filter(is_own)), Vec::new());
        for commit in commits {
            own.push((commit, String::new()));
            let before = self.parent_of(commit).and_then(|parent| self.tree_of(parent).ok());
            // The user's git may be pruning a commit that nothing keeps.
            let top = self.tree_of(commit).ok().map(|id| Entry { id, mode: Entry::FOLDER });
            let mut open = Vec::from_iter(top.map(|top| (top, before, String::new())));
            while let Some((new, old, name)) = open.pop() {
                if Some(new.id) == old || new.mode == Entry::SUBMODULE || !loose.remove(&new.id) {
                    continue;
                }
                own.push((new.id, name));
                let Some(tree) = new.folder().and_then(|id| self.tree(id).ok()) else { continue };
                let old = old.and_then(|id| self.tree(id).ok());
                for entry in tree.iter().filter(|entry| loose.contains(&Id(entry.id()))) {
                    let name = entry.name_bytes();
                    let old = old.as_ref().and_then(|old| Some(Id(old.get_name_bytes(name)?.id())));
                    // Git reads names as lines, and weighs only their ends.
                    let end = name[name.len().saturating_sub(32)..].escape_ascii().to_string();
                    open.push((Entry::of(&entry), old, end));
                }
            }
        }
        Ok(own)
    }
}
