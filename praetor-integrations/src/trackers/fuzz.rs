//! The rules that hold for any tracker's file.
#![allow(clippy::unwrap_used)]

use std::collections::{HashMap, HashSet};
use std::path::Path;

use praetor_core::task_sources::{Listing, TextFile};
use praetor_core::{Error, Status};

use super::document::Document;
use super::item::Item;
use super::task_master::Tag;
use super::{Format, find, identity};

pub(crate) fn beads(bytes: &[u8]) {
    check(&Format::Beads, bytes);
}

pub(crate) fn task_master(bytes: &[u8]) {
    check(&Format::TaskMaster(Tag { name: "master".into(), is_named: false }), bytes);
}

pub(crate) fn spec_kit(bytes: &[u8]) {
    check(&Format::SpecKit, bytes);
}

pub(crate) fn backlog(bytes: &[u8]) {
    check(&Format::Backlog, bytes);
}

pub(crate) fn checklist(bytes: &[u8]) {
    check(&Format::Checklist, bytes);
}

fn text_file(bytes: &[u8]) -> Option<TextFile> {
    TextFile::from_bytes(Path::new("/nowhere/list"), bytes).ok()
}

fn document(file: &TextFile) -> Document {
    Document::new(file.clone(), "list".into())
}

fn check(format: &Format, bytes: &[u8]) {
    let Some(file) = text_file(bytes) else { return };
    if let Err(error) = find::of_file(&document(&file), None) {
        check_place(&error, &file);
    }
    let reading = match format.read(document(&file)) {
        Ok(reading) => reading,
        Err(error) => return check_place(&error, &file),
    };
    let unfinished: Vec<_> =
        (0..reading.items.len()).filter(|it| !reading.items[*it].is_finished()).collect();
    if let Some(chosen) = bytes.len().checked_rem(unfinished.len()) {
        check_write_back(format, &file, &reading.items, unfinished[chosen]);
    }
    let listing = reading.into_listing(format).unwrap();
    check_listing(&listing);
    if matches!(format, Format::Checklist) {
        assert!(!has_cycle(&listing));
    }
}

/// An error has a place that an editor can go to, and a remedy.
fn check_place(error: &Error, file: &TextFile) {
    let lines = 1..=document(file).lines().count();
    assert!(error.place().is_some_and(|at| lines.contains(&at.line)), "{error:?}");
    assert!(error.hint().is_some(), "{error:?}");
}

/// Marking an item done finishes it, and changes nothing about any other.
fn check_write_back(format: &Format, file: &TextFile, items: &[Item], chosen: usize) {
    let Some(edit) = &items[chosen].finish else { return };
    let mut text = file.text().to_owned();
    text.replace_range(items[chosen].file.in_file(edit.range.clone()), &edit.text);
    let Some(changed) = text_file(text.as_bytes()) else { return };
    let after = format.read(document(&changed)).unwrap().items;
    assert_eq!(items.len(), after.len());
    let fingerprints = identity::fingerprints(items, format).swap_remove(chosen);
    let found = identity::find(&after, format, &items[chosen].location, &fingerprints);
    assert!(found.is_some_and(|found| std::ptr::eq(found, &after[chosen])));
    for (index, (old, new)) in items.iter().zip(&after).enumerate() {
        assert_eq!(
            (&old.key, &old.title, &old.text, &old.labels),
            (&new.key, &new.title, &new.text, &new.labels)
        );
        assert_eq!(new.is_finished(), old.is_finished() || index == chosen);
    }
}

/// Ids and origins are unique, each dependency is listed, and text is only ever a prompt.
fn check_listing(listing: &Listing) {
    let tasks = || listing.tasks.iter().map(|listed| &listed.task);
    let ids: HashSet<_> = tasks().map(|task| task.id().as_str()).collect();
    let folded: HashSet<_> = ids.iter().map(|id| id.to_lowercase()).collect();
    let origins: HashSet<_> = tasks().filter_map(|task| task.get_origin()).collect();
    assert_eq!([folded.len(), origins.len()], [listing.tasks.len(); 2]);
    for task in tasks() {
        assert!(task.get_depends_on().iter().all(|id| ids.contains(id.as_str())));
        assert_eq!([task.get_run(), task.get_verify(), task.get_agent()], [None; 3]);
        assert!(task.get_env().is_empty() && task.get_may_change().is_empty());
        assert!(!task.body().contains(['\0', '\r']));
    }
}

fn has_cycle(listing: &Listing) -> bool {
    let unfinished = listing.tasks.iter().filter(|listed| listed.status != Status::Done);
    let mut left: HashMap<_, _> =
        unfinished.map(|it| (it.task.id().as_str(), it.task.get_depends_on())).collect();
    loop {
        let before = left.clone();
        left.retain(|_, after| after.iter().any(|id| before.contains_key(id.as_str())));
        if left.len() == before.len() {
            return !left.is_empty();
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        /// A task depends only on tasks of a lower rank, so the stated edges have no cycle.
        #[test]
        fn spec_kit_keeps_stated_edges_and_adds_no_cycle(
            tasks in prop::collection::vec(
                (any::<u8>(), any::<Index>(), "[ x]", r"(\[P\] )?(a\.rs|b\.rs|c)", "(## (Setup|US1|US2)\n)?"),
                1..12,
            ),
        ) {
            let (mut text, mut stated) = (String::new(), Vec::new());
            for (this, (rank, other, mark, words, heading)) in tasks.iter().enumerate() {
                text += &format!("{heading}- [{mark}] T{this} {words}");
                let other = other.index(tasks.len());
                if tasks[other].0 < *rank {
                    text += &format!(" (depends on T{other})");
                    stated.push((this, format!("list-t{other}")));
                }
                text += "\n";
            }
            let reading = Format::SpecKit.read(document(&text_file(text.as_bytes()).unwrap())).unwrap();
            let listing = reading.into_listing(&Format::SpecKit).unwrap();
            prop_assert!(!has_cycle(&listing), "{text}");
            for (this, other) in stated {
                prop_assert!(listing.tasks[this].task.get_depends_on().contains(&other), "{text}");
            }
        }
    }
}
