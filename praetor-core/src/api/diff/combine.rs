//! Adds several tasks' changes up, whichever commits they started from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::base::Result;
use crate::git::{Change, Entry, Objects};
use crate::model::Id;

/// Changes that add up. Its two trees hold only the files that they touch.
#[derive(Default)]
pub(super) struct Layer(BTreeMap<PathBuf, Sum>);

struct Sum {
    old: Option<Entry>,
    new: Option<Entry>,
    /// The indexes of the changes that are in it.
    of: Vec<usize>,
}

/// Each change is a pair of trees. There is one layer, unless a file's change does not apply to what
/// the earlier ones have made of that file.
pub(super) fn layers(objects: &Objects, changes: &[(Id, Id)]) -> Result<Vec<Layer>> {
    let mut layers = Vec::<Layer>::new();
    for (index, pair @ (old, new)) in changes.iter().enumerate() {
        // Tasks that a person merged together have one landing.
        if changes[..index].contains(pair) {
            continue;
        }
        let mut files = objects.changes(*old, *new)?;
        // A file may take the place of a folder that is removed.
        files.sort_by_key(|change| change.new.is_some());
        for change in files {
            let mut at = layers.iter().rposition(|it| it.0.contains_key(&change.path)).unwrap_or(0);
            loop {
                if at == layers.len() {
                    layers.push(Layer::default());
                }
                if layers[at].add(objects, index, &change)? {
                    break;
                }
                at += 1;
            }
        }
    }
    Ok(layers)
}

impl Layer {
    /// Returns false if the change does not apply here. It always does in an empty layer.
    fn add(&mut self, objects: &Objects, index: usize, change: &Change) -> Result<bool> {
        let Change { path, old, new } = change;
        let is_known = self.0.contains_key(path);
        if old.is_some() && !is_known && self.is_nested(path, |sum| sum.old)
            || new.is_some() && self.is_nested(path, |sum| sum.new)
        {
            return Ok(false);
        }
        let fresh = || Sum { old: *old, new: *old, of: Vec::new() };
        let sum = self.0.entry(path.clone()).or_insert_with(fresh);
        sum.new = match (*old, sum.new, *new) {
            (old, ours, new) if old == ours || new == ours => new,
            (Some(old), Some(ours), Some(new)) => match objects.merge_file([old, ours, new])? {
                None => return Ok(false),
                merged => merged,
            },
            _ => return Ok(false),
        };
        sum.of.push(index);
        Ok(true)
    }

    /// Whether one side has a file above or below this path. No tree could hold both.
    fn is_nested(&self, path: &Path, side: impl Fn(&Sum) -> Option<Entry>) -> bool {
        let above = path.ancestors().skip(1).filter_map(|folder| self.0.get(folder));
        let below = self.0.range(path.to_owned()..).take_while(|(at, _)| at.starts_with(path));
        let below = below.filter(|(at, _)| *at != path).map(|(_, sum)| sum);
        above.chain(below).any(|sum| side(sum).is_some())
    }

    /// The trees before and after.
    pub(super) fn trees(&self, objects: &Objects) -> Result<(Id, Id)> {
        let tree = |side: fn(&Sum) -> Option<Entry>| {
            let files = self.0.iter().map(|(path, sum)| (path.as_path(), side(sum)));
            objects.edit(None, files.filter(|(_, entry)| entry.is_some()))
        };
        Ok((tree(|sum| sum.old)?, tree(|sum| sum.new)?))
    }

    /// The files whose changes add up to none.
    pub(super) fn undone(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().filter(|(_, sum)| sum.old == sum.new).map(|(path, _)| path.as_path())
    }

    /// The indexes of the changes that touch a path.
    pub(super) fn changes_of(&self, path: &Path) -> &[usize] {
        self.0.get(path).map_or(&[], |sum| &sum.of)
    }
}
