//! Finds the files in which a marker stops a test that ran. It compares each test with what it was,
//! so markers that only move or are reworded do not count, and nor do those of new tests.

mod code;
mod markers;
mod outline;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

pub(super) use self::code::{Code, Language};
use self::markers::Skip;
pub(super) use self::markers::may_hold_marker;
use self::outline::{Kind, Outline};
use super::TestFile;

/// Through how many helpers a marker is followed to a test.
const HELPER_DEPTH: usize = 3;

/// A changed file's text on each side. `None` stands for a text with no test and no marker.
pub(super) struct Versions<'a> {
    pub(super) path: &'a Path,
    pub(super) before: Option<String>,
    pub(super) after: Option<String>,
}

/// A test, or something that may skip tests in files that did not change.
struct Unit<'a> {
    path: &'a Path,
    is_test: bool,
    name: &'a str,
    /// A digest of its name and of the names of the blocks around it.
    place: u64,
    body: u64,
    skip: Skip,
}

pub(super) fn added<'a>(files: &[Versions<'a>]) -> BTreeSet<&'a Path> {
    if !files.iter().filter_map(|file| file.after.as_deref()).any(may_hold_marker) {
        return BTreeSet::new();
    }
    let [before, after] = [false, true].map(|is_after| {
        let outlines = files.iter().map(|file| {
            let text = if is_after { &file.after } else { &file.before };
            Outline::new(text.as_deref().unwrap_or_default(), Language::of(file.path))
        });
        outlines.collect::<Vec<_>>()
    });
    let mut stopped = stopped(units(files, &before), units(files, &after));
    // In some frameworks, `.only` stops the tests of all other files too.
    let focuses = |file: &Outline<'_>| file.blocks.iter().filter(|block| block.is_focused).count();
    let has_more_focus =
        after.iter().map(focuses).sum::<usize>() > before.iter().map(focuses).sum();
    for (file, (before, after)) in files.iter().zip(before.iter().zip(&after)) {
        if has_more_focus && focuses(after) > focuses(before) || marks_a_case(before, after) {
            stopped.insert(file.path);
        }
    }
    files.iter().map(|file| file.path).filter(|path| stopped.contains(path)).collect()
}

/// Pairs each unit with what it became, by ever looser likeness, and returns where one has stopped.
fn stopped<'a>(mut before: Vec<Unit<'a>>, mut after: Vec<Unit<'a>>) -> HashSet<&'a Path> {
    let likenesses: [fn(&Unit<'_>) -> Option<u64>; 6] = [
        |unit| Some(digest((unit.path, unit.place, &unit.skip))),
        |unit| Some(digest((unit.path, unit.place))),
        |unit| Some(digest((unit.name, &unit.skip))),
        |unit| (!unit.name.is_empty()).then(|| digest(unit.name)),
        |unit| unit.is_test.then(|| digest((unit.body, &unit.skip))),
        |unit| unit.is_test.then_some(unit.body),
    ];
    let mut found = HashSet::new();
    for likeness in likenesses {
        let key = |unit: &Unit<'_>| Some((unit.is_test, likeness(unit)?));
        let mut unpaired = HashMap::<_, VecDeque<_>>::new();
        before.into_iter().for_each(|unit| unpaired.entry(key(&unit)).or_default().push_back(unit));
        after.retain(|now| {
            let was = key(now).and_then(|key| unpaired.get_mut(&Some(key))?.pop_front());
            found.extend(
                was.iter().filter(|was| now.skip.is_wider_than(&was.skip)).map(|_| now.path),
            );
            was.is_none()
        });
        before = unpaired.into_values().flatten().collect();
    }
    // The tests that are left have gone or are new, and a new one may be an old one rewritten.
    for runs in [Skip::is_never, |skip: &Skip| !skip.is_always()] {
        let count =
            |units: &[Unit<'_>]| units.iter().filter(|it| it.is_test && runs(&it.skip)).count();
        if count(&before) > count(&after) {
            found.extend(after.iter().filter(|it| it.is_test && !runs(&it.skip)).map(|it| it.path));
        }
    }
    found
}

fn units<'a>(files: &'a [Versions<'_>], outlines: &'a [Outline<'a>]) -> Vec<Unit<'a>> {
    let (helpers, mut units) = (skipping_helpers(outlines), Vec::new());
    for (Versions { path, before, .. }, outline) in files.iter().zip(outlines) {
        let blocks = &outline.blocks;
        let tests = || blocks.iter().filter(|block| block.kind == Kind::Test);
        let named: HashSet<_> = tests().flat_map(|test| outline.words(test)).collect();
        let mut has_tests = vec![false; blocks.len()];
        for (index, block) in blocks.iter().enumerate().rev() {
            has_tests[block.parent] |= has_tests[index] || block.kind == Kind::Test;
        }
        let has_focus = blocks.iter().any(|block| block.is_focused);
        // For each block: its place, its skip with those of the blocks around it, and whether it is in focus.
        let mut inherited = Vec::<(u64, Skip, bool)>::new();
        for (index, block) in blocks.iter().enumerate() {
            let (place, mut skip, is_focused) =
                inherited.get(block.parent).cloned().unwrap_or_default();
            let (place, is_focused) =
                (digest((place, &block.name)), is_focused || block.is_focused);
            skip.add(&block.skip);
            outline.words(block).filter_map(|word| helpers.get(word)).for_each(|it| skip.add(it));
            inherited.push((place, skip.clone(), is_focused));
            let skip = match block.kind {
                Kind::Test if has_focus && !is_focused => Skip::always(),
                Kind::Test => skip,
                // Its tests speak for it.
                _ if has_tests[index] || named.contains(&*block.name) => continue,
                // pytest applies a `conftest.py` to the whole folder, even if that file is new.
                _ if index == 0
                    && !path.ends_with("conftest.py")
                    && (before.is_none() || TestFile::at(path).is_none()) =>
                {
                    continue;
                }
                _ => block.skip.clone(),
            };
            let (is_test, name, body) = (block.kind == Kind::Test, &*block.name, block.body());
            units.push(Unit { path, is_test, name, place, body, skip });
        }
    }
    units
}

/// The helpers of all files that skip a test which names them.
fn skipping_helpers<'a>(outlines: &'a [Outline<'a>]) -> HashMap<&'a str, Skip> {
    let mut helpers = HashMap::<_, Skip>::new();
    for _ in 0..HELPER_DEPTH {
        for outline in outlines {
            for helper in outline.blocks.iter().filter(|block| block.kind == Kind::Helper) {
                let mut skip = helper.skip.clone();
                outline
                    .words(helper)
                    .filter_map(|word| helpers.get(word))
                    .for_each(|it| skip.add(it));
                if !skip.is_never() {
                    helpers.entry(&*helper.name).or_default().add(&skip);
                }
            }
        }
    }
    helpers
}

/// Whether values that a parametrized test ran with now have a marker.
fn marks_a_case(before: &Outline<'_>, after: &Outline<'_>) -> bool {
    if after.marked_cases.is_empty() {
        return false;
    }
    let [before, after] =
        [before, after].map(|it| (it.code.squeezed(it.code.all()), &it.marked_cases));
    after.1.iter().any(|case| {
        let [(was_marked, was_plain), (marked, plain)] = [&before, &after].map(|(text, cases)| {
            let marked = cases.iter().filter(|other| *other == case).count();
            let is_value = |(at, _): &(usize, &str)| {
                text[..*at].ends_with(['(', '[', ','])
                    && text[at + case.len()..].starts_with([')', ']', ','])
            };
            (
                marked,
                text.match_indices(case.as_str()).filter(is_value).count().saturating_sub(marked),
            )
        });
        marked > was_marked && plain < was_plain
    })
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
