//! Which folder in the praetor home holds a project's state.
//!
//! A path does not identify a project, and neither does a file in it, which a copy would have too.
//! So the state folder keeps its name, and a [`Claim`] in it records the inode of the project's
//! folder. A move to another file system makes a new inode. The project is then recognised by its
//! *mark*, an empty file in the repository, provided that the original is gone.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::{FOLDER, Project, key, layout, legacy, links};
use crate::base::{Cannot, Lock, Result, files};

const CLAIM: &str = "project.json";
/// A hard link to the mark, where one can be made. Its count of links says whether the original
/// still exists, wherever it has gone.
const MARK_LINK: &str = "project.mark";

/// A folder's identity in the file system. A rename keeps it, and a copy does not.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Inode {
    number: u64,
    /// The creation time, which tells the folder from a later one with the same inode number. Some
    /// file systems do not record it.
    born: Option<SystemTime>,
}

impl Inode {
    fn of(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().map(|it| Self { number: it.ino(), born: it.created().ok() })
    }
}

/// The project that a state folder belongs to, as it was last seen. This is a stored format.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Claim {
    root: OsString,
    /// The root, relative to the checkout.
    prefix: OsString,
    folder: Option<Inode>,
    /// The checkout's git folder.
    repository: Option<Inode>,
    /// The name of an empty file in one of the project's [`mark_folders`].
    mark: Option<String>,
}

/// How well a project matches a claim, worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Match {
    /// The project has the mark of a folder that is gone.
    Replacement,
    SameFolder,
}

impl Claim {
    fn of(project: &Project, mark: Option<String>) -> Self {
        Self {
            root: project.root().into(),
            prefix: project.prefix().into(),
            folder: Inode::of(project.root()),
            repository: project.git_folder().and_then(|folder| Inode::of(&folder)),
            mark,
        }
    }

    fn read(state: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(state.join(CLAIM)).ok()?).ok()
    }

    /// The mark's file, in the project at `root`.
    fn mark_in(&self, project: &Project, root: &Path) -> Option<PathBuf> {
        let name = self.mark.as_ref()?;
        mark_folders(project, root).map(|folder| folder.join(name)).find(|path| path.is_file())
    }

    fn match_with(&self, state: &Path, project: &Project, now: &Self) -> Option<Match> {
        let (old_root, has_moved) = (Path::new(&self.root), self.root != now.root);
        let is_claimed_folder =
            |path: &Path| self.folder.is_some() && Inode::of(path) == self.folder;
        let mark = self.mark_in(project, project.root());
        if self.folder == now.folder {
            let is_unique = self.folder.is_some_and(|folder| folder.born.is_some());
            let has_same_repository = self.repository.is_none_or(|old| Some(old) == now.repository);
            // A snapshot of a file system has the inode numbers of the original, which is still in
            // place.
            let is_snapshot = has_moved && is_claimed_folder(old_root) && is_real_path(old_root);
            if !is_snapshot && (mark.is_some() || is_unique && has_same_repository) {
                return Some(Match::SameFolder);
            }
        }
        let is_renamed = || {
            let siblings = old_root.parent().map(files::list).unwrap_or_default();
            siblings.iter().any(|path| path != project.root() && is_claimed_folder(path))
        };
        let Some(mark) = mark else {
            // Where no mark could be written, the path is the only evidence.
            return (self.mark.is_none() && !has_moved && !is_renamed())
                .then_some(Match::Replacement);
        };
        let is_marked_elsewhere = fs::metadata(state.join(MARK_LINK)).is_ok_and(|link| {
            let is_ours = |ours: fs::Metadata| (ours.dev(), ours.ino()) == (link.dev(), link.ino());
            link.nlink() > 1 && !fs::metadata(&mark).is_ok_and(is_ours)
        });
        let is_copy = self.prefix != now.prefix
            || is_marked_elsewhere
            || has_moved && is_real_path(old_root) && self.mark_in(project, old_root).is_some()
            || is_renamed();
        (!is_copy).then_some(Match::Replacement)
    }
}

/// Whether a folder is at this path, and not just a link that leads to it.
pub(super) fn is_real_path(path: &Path) -> bool {
    fs::canonicalize(path).is_ok_and(|real| real == path)
}

/// Where a mark can be, best first. Neither place is cloned, and `git clean` spares the first.
fn mark_folders(project: &Project, root: &Path) -> impl Iterator<Item = PathBuf> {
    let top = layout::git_top(project.environment(), root);
    top.and_then(|top| layout::git_folder(&top)).into_iter().chain([root.join(FOLDER).join("logs")])
}

/// A project's folder in the praetor home, which may not exist yet.
pub(super) struct State {
    pub(super) folder: PathBuf,
    needs_claim: AtomicBool,
}

impl State {
    pub(super) fn find(project: &Project) -> Self {
        let (all, now) = (project.home().join("projects"), Claim::of(project, None));
        let usual = all.join(key(project.root()));
        let match_folder = |folder: PathBuf| {
            let claim = Claim::read(&folder)?;
            Some((claim.match_with(&folder, project, &now)?, folder, PathBuf::from(claim.root)))
        };
        let is_unclaimed = |folder: &Path| Claim::read(folder).is_none();
        let claimed = match_folder(usual.clone())
            .filter(|(match_with, ..)| *match_with == Match::SameFolder)
            .or_else(|| {
                files::list(&all)
                    .into_iter()
                    .filter_map(match_folder)
                    .max_by_key(|(match_with, ..)| *match_with)
            });
        let found = claimed.map(|(_, folder, root)| (folder, root)).or_else(|| {
            if usual.exists() && is_unclaimed(&usual) && !legacy::is_foreign(&usual, project) {
                return Some((usual.clone(), project.root().to_owned()));
            }
            let mut unclaimed = files::list(&all).into_iter().filter(|folder| is_unclaimed(folder));
            unclaimed
                .find_map(|folder| legacy::former_root(&folder, project).map(|root| (folder, root)))
        });
        if let Some((folder, root)) = found {
            let has_moved = root != project.root();
            if has_moved {
                // Repair plans now rather than in `claim`, because a command finds its plan before
                // it claims anything.
                links::repair_plans(&folder.join("plans"), &root, project.root());
            }
            return Self { folder, needs_claim: has_moved.into() };
        }
        // Another process may be making this project's state at this moment.
        let is_free = |folder: &Path| match Claim::read(folder) {
            Some(claim) => claim.match_with(folder, project, &now).is_some(),
            None => !legacy::is_foreign(folder, project),
        };
        let (mut folder, mut number) = (usual, 1);
        while !is_free(&folder) {
            number += 1;
            folder = all.join(format!("{}-{number}", key(project.root())));
        }
        Self { folder, needs_claim: true.into() }
    }

    /// Whether the folder is new, or the project has moved, and no claim says so yet.
    pub(super) fn needs_claim(&self) -> bool {
        self.needs_claim.load(Ordering::Relaxed)
    }

    /// Notes that the folder is this project's, and repairs what a move or a copy has broken.
    pub(super) fn claim(&self, project: &Project) -> Result<()> {
        let path = self.folder.join(CLAIM);
        let _lock = Lock::take(&path.with_extension("lock"))?;
        let old = Claim::read(&self.folder);
        let mut claim = Claim::of(project, old.as_ref().and_then(|old| old.mark.clone()));
        let best = mark_folders(project, project.root()).next().unwrap_or_default();
        if claim.mark.as_ref().is_none_or(|name| !best.join(name).is_file()) {
            let name = format!(".praetor-{}", uuid::Uuid::new_v4().simple());
            claim.mark = File::create_new(best.join(&name)).ok().map(|_| name);
        }
        if old.as_ref() != Some(&claim) {
            links::repair_worktrees(project)?;
            let link = self.folder.join(MARK_LINK);
            files::remove(&link)?;
            if let Some(name) = &claim.mark {
                // Linking fails across file systems, and `match_with` works without the link.
                let _ = fs::hard_link(best.join(name), link);
            }
            files::replace(&path, &serde_json::to_vec(&claim).cannot_at("write", &path)?, true)?;
        }
        self.needs_claim.store(false, Ordering::Relaxed);
        Ok(())
    }
}
