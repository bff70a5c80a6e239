//! Joins what was set aside with what an agent did to the files and to their copies.

use std::path::{Path, PathBuf};

use super::note;
use super::set_aside::{Aside, DELETED, is_unresolved};
use crate::base::Result;
use crate::git::{Change, Entry, Objects, Repo};
use crate::model::Id;

type Version = Option<Entry>;

pub(crate) struct PutBack {
    pub(crate) tree: Id,
    /// The files whose two versions could not be joined. Text has both, between markers.
    pub(crate) conflicts: Vec<PathBuf>,
    /// Whether the agent has yet to be shown those markers, and there is no other conflict.
    pub(crate) can_ask: bool,
    /// The files whose change the agent has undone.
    pub(crate) undone: Vec<PathBuf>,
}

/// What is to become of one file.
enum Fate {
    Settled(Version),
    /// The agent edited the file that it was shown, so the versions are merged.
    Edited {
        file: Version,
        copy: Version,
    },
    /// The agent replaced the file, or may have meant to undo its change. A merge might bring back
    /// what it meant to drop, and the file alone might lack what it never saw.
    InDoubt {
        file: Version,
        copy: Version,
    },
}

/// Brings what `actual` has and `shown` lacked into the tree that an agent `left`. `start` is the
/// tree that its task started from, to which a change is undone.
pub(crate) fn put_back(
    repo: &Repo,
    (shown, actual): (Id, Id),
    start: Id,
    left: Id,
) -> Result<PutBack> {
    let objects = repo.objects()?;
    let asides = Aside::all(&objects, (shown, actual))?;
    if asides.is_empty() {
        return Ok(PutBack {
            tree: left,
            conflicts: Vec::new(),
            can_ask: false,
            undone: Vec::new(),
        });
    }
    let file = |tree, path: &Path| objects.entry(tree, path).filter(|it| it.folder().is_none());
    let mut places: Vec<_> = asides.iter().map(|aside| (aside.path.clone(), aside)).collect();
    let mut cleaned = Vec::new();
    for Change { path, old, new } in objects.changes(shown, left)? {
        let Some(new) = new.filter(|_| asides.iter().all(|it| it.path != path)) else { continue };
        if let Some((origin, bare)) = origin(&objects, &asides, left, &path, (old, new))? {
            let is_same_file = Some(bare) == origin.trusted()
                || path.file_name() == origin.path.file_name()
                || file(left, &path.with_added_extension(origin.ending)).is_some();
            places.extend((old.is_none() && is_same_file).then(|| (path.clone(), origin)));
            cleaned.push((path, Some(bare)));
        }
    }
    let (noted, left) = (left, objects.with_entries(left, &cleaned)?);

    let (mut copies, mut fates, mut undone) = (Vec::new(), Vec::new(), Vec::new());
    for (path, aside) in &places {
        let [here, there] = [path, &aside.path].map(|it| it.with_added_extension(aside.ending));
        let copy = file(left, &here).or(file(left, &there));
        let at_start = file(start, &aside.path);
        let fate = fate(&objects, aside, at_start, file(noted, path), copy)?;
        if matches!(fate, Fate::Settled(it) if it == at_start && it != file(actual, path)) {
            undone.push(path.clone());
        }
        copies.push((here, None));
        fates.push((path, aside.trusted(), fate));
    }
    let left = objects.with_entries(left, &copies)?;
    // With no ancestor, git puts markers around all that differs.
    let merge = |without_ancestor: &[&PathBuf]| {
        let side = |index: usize| {
            let versions = fates.iter().map(|&(path, trusted, ref fate)| {
                let sides = match *fate {
                    Fate::Settled(version) => [version; 3],
                    Fate::Edited { file, copy } | Fate::InDoubt { file, copy } => {
                        [trusted.filter(|_| !without_ancestor.contains(&path)), file, copy]
                    }
                };
                (path.clone(), sides[index])
            });
            objects.with_entries(left, &versions.collect::<Vec<_>>())
        };
        repo.merge(side(0)?, side(1)?, side(2)?)
    };
    let mut merged = merge(&[])?;
    let in_doubt = fates.iter().filter_map(|(path, _, fate)| match fate {
        Fate::InDoubt { file: own, .. } if file(merged.tree, path) != *own => Some(*path),
        _ => None,
    });
    let in_doubt: Vec<_> = in_doubt.collect();
    if !in_doubt.is_empty() {
        merged = merge(&in_doubt)?;
    }

    let marked = fates.iter().filter(|it| is_unresolved(&objects, it.1, file(merged.tree, it.0)));
    let mut conflicts: Vec<_> = marked.map(|(path, ..)| (*path).clone()).collect();
    merged.conflicts.retain(|path| !conflicts.contains(path));
    let was_asked = asides.iter().any(|it| is_unresolved(&objects, it.shown, Some(it.copy)));
    let can_ask = !conflicts.is_empty() && merged.conflicts.is_empty() && !was_asked;
    conflicts.extend(merged.conflicts);
    Ok(PutBack { tree: merged.tree, conflicts, can_ask, undone })
}

/// The file whose note has come to `path` by a move or a copy, and what is there without the note.
fn origin<'a>(
    objects: &Objects,
    asides: &'a [Aside],
    left: Id,
    path: &Path,
    (old, new): (Version, Entry),
) -> Result<Option<(&'a Aside, Entry)>> {
    let mut best: Option<(_, _, _)> = None;
    // One file of each kind tells whether there is such a note at all.
    let mut kinds = Vec::new();
    for aside in asides {
        let kind = aside.path.extension();
        let bare = match kinds.iter().find(|(known, _)| *known == kind) {
            Some((_, bare)) => *bare,
            None => {
                let had = old.map(|old| note::removed(objects, &aside.path, old)).transpose()?;
                let bare = note::removed(objects, &aside.path, new)?;
                let bare = bare.filter(|_| had.flatten().is_none());
                kinds.push((kind, bare));
                bare
            }
        };
        let Some(bare) = bare else { continue };
        let same_end = path.iter().rev().zip(aside.path.iter().rev()).take_while(|(a, b)| a == b);
        let has_same_text = aside.bare == Some(bare);
        let likeness =
            (has_same_text, same_end.count(), objects.entry(left, &aside.path).is_none());
        if best.is_none_or(|(most, ..)| likeness > most) {
            best = Some((likeness, aside, bare));
        }
    }
    Ok(best.map(|(_, aside, bare)| (aside, bare)))
}

/// Decides by what the agent left as the `file` and as its `copy`.
fn fate(
    objects: &Objects,
    aside: &Aside,
    at_start: Version,
    file: Version,
    copy: Version,
) -> Result<Fate> {
    let (is_copy_edited, has_copy) = (copy.is_some_and(|it| it != aside.copy), copy.is_some());
    let unmerged = Some(aside.copy).filter(|_| aside.ending != DELETED);
    let copy = match copy {
        None => at_start,
        Some(_) if !is_copy_edited => unmerged,
        edited => edited,
    };
    // `git clean` can take a copy away, and a formatter a blank note. Neither alone shows that the
    // agent wants a change undone, so it is asked, where markers can do that.
    let text = |file: Version| {
        let blob = objects.blob(file.filter(|it| it.is_file())?.id).ok()?;
        (!blob.content().contains(&0)).then(|| blob.content().trim_ascii_end().to_vec())
    };
    let is_worth_asking = unmerged != at_start
        && text(unmerged).and(text(at_start)).is_some()
        && !is_unresolved(objects, aside.trusted(), unmerged);
    let undone = |is_certain: bool| match is_certain || !is_worth_asking {
        true => Fate::Settled(at_start),
        false => Fate::InDoubt { file: at_start, copy: unmerged },
    };
    let bare = file.map(|it| note::removed(objects, &aside.path, it)).transpose()?.flatten();
    let mode = |file: Version| file.map(|it| it.mode);
    let is_as_shown = file == aside.shown
        || mode(bare) == mode(aside.bare)
            && text(bare).is_some_and(|it| Some(it) == text(aside.bare));
    let is_restored = file == aside.trusted() || file == at_start;
    Ok(match file {
        _ if is_as_shown && has_copy => Fate::Settled(copy),
        _ if is_as_shown => undone(aside.is_placeholder || aside.shown == aside.bare),
        Some(_) if bare.is_some() => Fate::Edited { file: bare, copy },
        None => Fate::Settled(copy.filter(|_| is_copy_edited)),
        Some(_) if is_restored && !is_copy_edited => {
            undone(!has_copy || file != aside.trusted() || !note::is_blank(&aside.path))
        }
        Some(_) if !has_copy || copy.is_none() || file == copy => Fate::Settled(file),
        Some(_) => Fate::InDoubt { file, copy },
    })
}
