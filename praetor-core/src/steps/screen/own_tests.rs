//! Tells a result's tests from the rest of its change.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use gix_ignore::Search;

use super::skips::{Code, Language};
use super::test_code::TestMarkers;
use super::{TestFile, covers};
use crate::base::Result;
use crate::git::{Change, Entry, Objects};
use crate::model::Id;
use crate::workspace::patterns;

/// What tests read or import, under names that no test runner looks for.
const SUPPORT: &[&str] = &[
    "conftest.py",
    "testdata/",
    "test_data/",
    "test-data/",
    "fixtures/",
    "__fixtures__/",
    "__mocks__/",
    "__snapshots__/",
    "*.snap",
    "e2e/",
    "specs/",
    "/t/",
    "Tests/",
    "*.Tests/",
    "*.bats",
    "*.feature",
];

static SUPPORT_PATHS: LazyLock<Search> = LazyLock::new(|| patterns(SUPPORT.iter().copied()));

/// Marks the items of a Rust source file that are compiled only for its tests.
const TEST_ITEM: &str = "#[cfg(test)]";

/// The part of a change that is tests.
#[derive(Default)]
pub(crate) struct OwnTests {
    edits: Vec<(PathBuf, Option<Entry>)>,
    /// The files whose earlier tests it changes or deletes.
    pub(crate) changed: Vec<PathBuf>,
    /// Source files whose new tests cannot be told from the code beside them.
    pub(crate) inseparable: Vec<PathBuf>,
}

impl OwnTests {
    /// `prefix` is the project's folder, whose own name makes no file a test.
    pub(crate) fn of(objects: &Objects, changes: &[Change], prefix: &Path) -> Result<Self> {
        let mut tests = Self::default();
        for Change { path, old, new } in changes {
            let name = path.strip_prefix(prefix).unwrap_or(path);
            if TestFile::at(name).is_some() || covers(&SUPPORT_PATHS, name) {
                tests.edits.push((path.clone(), *new));
                tests.changed.extend(old.map(|_| path.clone()));
            } else if !tests.take_from_rust(objects, path, *old, *new)? {
                let count = |entry| TestMarkers::count(objects, path, entry);
                let has_gained = count(*new)?.gained_since(&count(*old)?) > 0;
                tests.inseparable.extend(has_gained.then(|| path.clone()));
            }
        }
        Ok(tests)
    }

    /// The tree `start` with these tests, and with nothing else of the change.
    pub(crate) fn onto(&self, objects: &Objects, start: Id) -> Result<Id> {
        objects.with_entries(start, &self.edits)
    }

    /// Gives the old code of a Rust file its new test items. Returns whether those differ.
    fn take_from_rust(
        &mut self,
        objects: &Objects,
        path: &Path,
        old: Option<Entry>,
        new: Option<Entry>,
    ) -> Result<bool> {
        let both = old.zip(new).filter(|(old, new)| old.is_file() && new.is_file());
        let Some((old, new)) = both.filter(|_| Language::of(path) == Language::Rust) else {
            return Ok(false);
        };
        let (before, after) = (objects.blob(old.id)?, objects.blob(new.id)?);
        let ((code, old_tests), (_, new_tests)) = (
            split_rust(&String::from_utf8_lossy(before.content())),
            split_rust(&String::from_utf8_lossy(after.content())),
        );
        if old_tests == new_tests {
            return Ok(false);
        }
        self.changed.extend((!old_tests.is_empty()).then(|| path.to_owned()));
        let id = objects.write_blob((code + &new_tests).as_bytes())?;
        self.edits.push((path.to_owned(), Some(Entry { id, ..old })));
        Ok(true)
    }
}

/// A Rust file without its top-level test items, and those items.
fn split_rust(text: &str) -> (String, String) {
    let text = text.trim_start_matches('\u{feff}');
    let (mut code, mut tests, mut at) = (String::new(), String::new(), 0);
    let source = Code::new(text, Language::Rust);
    for item in test_items(source.bare(source.all())) {
        code += text.get(at..item.start).unwrap_or_default();
        at = item.end;
        tests += "\n";
        tests += text.get(item).unwrap_or_default();
    }
    (code + text.get(at..).unwrap_or_default(), tests)
}

/// Where those items are in code without comments and strings. Each has its other attributes and
/// its documentation with it, since it begins where the item before it ends.
fn test_items(bare: &str) -> Vec<Range<usize>> {
    let (mut items, mut start, mut depth, mut is_test) = (Vec::new(), 0, 0_usize, false);
    for (at, byte) in bare.bytes().enumerate() {
        let rest = || bare.get(at..).unwrap_or_default();
        match byte {
            b'#' if depth == 0 => is_test |= rest().starts_with(TEST_ITEM),
            b'{' | b'(' | b'[' => depth += 1,
            b'}' | b')' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        let ends = match byte {
            _ if depth > 0 => false,
            b';' => true,
            b'}' => !rest()[1..].trim_start().starts_with(';'),
            b']' => bare.get(start..at).is_some_and(|it| it.trim_start().starts_with("#!")),
            _ => false,
        };
        if ends {
            items.extend(std::mem::take(&mut is_test).then_some(start..at + 1));
            start = at + 1;
        }
    }
    items
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_test_items_leave_a_rust_file() {
        let (head, tail) =
            ("#![allow(unused)]", "\nfn f() { \"#[cfg(test)] }\"; } // #[cfg(test)]\n");
        let items = [
            "\n#[cfg(test)]\nuse a::{b, c};",
            "\n/// Why.\n#[allow(x)]\n#[cfg(test)]\nmod tests { fn g() -> [u8; 1] { '}' } }",
            "\n#[cfg(test)]\nmod more;",
        ];
        let (code, tests) = split_rust(&format!("{head}{}{tail}", items.concat()));
        assert_eq!(code, format!("{head}{tail}"));
        assert_eq!(tests, format!("\n{}", items.join("\n")));
        assert_eq!(split_rust("} é #[cfg(test)] mod {").1, "");
    }
}
