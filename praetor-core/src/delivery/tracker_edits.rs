//! Write-back's own edits of a tracker's file, which must not keep a commit out of the checkout.
//!
//! Each edit is stored with the file's digests before and after. If those lead from the committed file
//! to the present one, nobody else has touched it.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::Context;
use crate::base::{Result, digest, files};
use crate::git::Branch;
use crate::model::Origin;
use crate::store::{Held, LockName};

/// A file of a branch's checkout in which only write-back has changed anything.
struct OwnEdits {
    path: PathBuf,
    committed: Vec<u8>,
    /// The digest of the file as it is.
    present: String,
    items: Vec<Origin>,
}

fn find(cx: &Context, branch: &Branch, file: &Path) -> Result<Option<OwnEdits>> {
    let Some(folder) = &branch.worktree else { return Ok(None) };
    let path = folder.join(file);
    let edits = cx.store().tracker_edits(&path.to_string_lossy())?;
    if edits.is_empty() {
        return Ok(None);
    }
    let mut name = std::ffi::OsString::from(format!("{}:", branch.tip));
    name.push(file);
    let checked_out = cx.repo()?.require_git()?.call(["cat-file", "--filters"]).arg(name);
    let (Ok(committed), Ok(present)) = (checked_out.in_folder(folder).run(), std::fs::read(&path))
    else {
        return Ok(None);
    };
    let mut by_result: HashMap<_, _> =
        edits.into_iter().map(|(item, edit)| (edit.after, (item, edit.before))).collect();
    let (first, present, mut items) = (digest(&committed), digest(&present), Vec::new());
    let mut state = present.clone();
    while state != first {
        let Some((item, before)) = by_result.remove(&state) else { return Ok(None) };
        items.push(item);
        state = before;
    }
    Ok((!items.is_empty()).then_some(OwnEdits { path, committed, present, items }))
}

/// Those of `edited` in which a person has changed something.
pub(super) fn of_people(cx: &Context, branch: &Branch, mut edited: Vec<PathBuf>) -> Vec<PathBuf> {
    edited.retain(|file| !find(cx, branch, file).is_ok_and(|own| own.is_some()));
    edited
}

/// Takes write-back's edits out of these files. It makes them again once the returned locks are
/// dropped. There are none if no file has such edits.
pub(super) fn take_back(cx: &Context, branch: &Branch, edited: &[PathBuf]) -> Result<Vec<Held>> {
    let store = cx.store();
    // An edit that is being made now has yet to be stored, so go by where the items are.
    let is_edited = |location: &str| {
        let place = cx.project().prefix().join(location.split('#').next().unwrap_or_default());
        edited.iter().any(|file| file.starts_with(&place))
    };
    let items = store.imported()?.into_iter().filter(|item| is_edited(&item.origin.location));
    let imports: BTreeSet<_> = items.map(|item| item.import).collect();
    let locks = imports.iter().map(|name| store.lock(LockName::WriteBack(name)));
    let (locks, mut has_changed) = (locks.collect::<Result<Vec<_>>>()?, false);
    for file in edited.iter().filter(|_| !locks.is_empty()) {
        let Some(OwnEdits { path, committed, present, items }) = find(cx, branch, file)? else {
            continue;
        };
        store.forget_shown(&items)?;
        let is_unchanged = || std::fs::read(&path).is_ok_and(|now| digest(&now) == present);
        has_changed |= files::replace_if(&path, &committed, true, is_unchanged)?;
    }
    Ok(if has_changed { locks } else { Vec::new() })
}
