//! State folders of version 0.1, which are named for a path and say no more about their project.
//!
//! To match one to a project, this uses the refs that its store recorded, whose names hold a
//! commit's id, and the creation time of the project's folder, which a rename keeps and a copy does
//! not.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::identity::is_real_path;
use super::{Project, key};
use crate::base::sqlite;

const STORE: &str = "store.sqlite";

/// Whether the state that is named for this project's path was made by an earlier project there.
pub(super) fn is_foreign(state: &Path, project: &Project) -> bool {
    let written = fs::metadata(state.join(STORE)).and_then(|store| store.modified()).ok();
    let is_newer = created_at(project.root())
        .zip(written)
        .is_some_and(|(created_at, written)| created_at > written);
    is_newer
        && refs_made_in(&state.join(STORE)).is_some_and(|refs| {
            !refs.is_empty() && has_any(project.common_git_folder(), &refs) == Some(false)
        })
}

/// The project's path at the time when it made this state; `None` if another project made it.
pub(super) fn former_root(state: &Path, project: &Project) -> Option<PathBuf> {
    // The view of the repository links to `<checkout>/.git/objects`.
    let objects = fs::read_link(state.join("git/view/objects")).ok()?;
    let repository = objects.parent()?;
    let root: PathBuf = repository.parent()?.join(project.prefix()).components().collect();
    if state.file_name()? != key(&root).as_str() || created_at(project.root())? > created_at(state)?
    {
        return None;
    }
    let refs = refs_made_in(&state.join(STORE))?;
    let is_left_behind = is_real_path(repository) && has_any(Some(repository.into()), &refs)?;
    (has_any(project.common_git_folder(), &refs)? && !is_left_behind).then_some(root)
}

fn created_at(folder: &Path) -> Option<SystemTime> {
    fs::metadata(folder).and_then(|folder| folder.created()).ok()
}

/// Whether a repository has any of these refs. `None` if only git could tell.
fn has_any(repository: Option<PathBuf>, refs: &[String]) -> Option<bool> {
    let repository = repository.filter(|folder| !folder.join("reftable").exists())?;
    let packed = fs::read(repository.join("packed-refs")).unwrap_or_default();
    let packed: HashSet<_> = packed.split(u8::is_ascii_whitespace).collect();
    Some(
        refs.iter().any(|name| packed.contains(name.as_bytes()) || repository.join(name).is_file()),
    )
}

/// The refs under `refs/praetor/` that the store at `path` has a record of making, if it can be read.
fn refs_made_in(path: &Path) -> Option<Vec<String>> {
    let connection = sqlite::open_read_only(path).ok()?;
    let mut query = connection.prepare("SELECT name FROM made WHERE kind = 'ref'").ok()?;
    let names = query.query_map([], |row| row.get(0)).ok()?;
    names.collect::<rusqlite::Result<_>>().ok()
}
