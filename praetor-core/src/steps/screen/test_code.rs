//! Recognises test files and tests by their common names and markers.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::LazyLock;

use gix_ignore::Search;

use super::{covers, skips};
use crate::base::Result;
use crate::git::{Entry, Objects};
use crate::workspace::patterns;

const TEST_FOLDERS: &[&str] = &["test", "tests", "__tests__", "spec"];

const TEST_NAMES: &[&str] = &[
    "test_*",
    "*_test.*",
    "*_tests.*",
    "*.test.*",
    "*.spec.*",
    "*_spec.*",
    "*Test.*",
    "*Tests.*",
    "tests.*",
    "test.*",
];

static TEST_PATHS: LazyLock<[Search; 2]> =
    LazyLock::new(|| [TEST_FOLDERS, TEST_NAMES].map(|lines| patterns(lines.iter().copied())));

/// What begins a test, in the common frameworks.
const TESTS: &[&str] = &[
    "#[test]",
    "#[tokio::test",
    "def test_",
    "async def test_",
    "func Test",
    "@Test",
    "[Fact",
    "[Test]",
    "it(",
    "test(",
    "it '",
    "it \"",
];

/// What begins a test in the frameworks that write a skip into that very word.
const MARKED_TESTS: &[&str] = &[
    "it.skip",
    "test.skip",
    "it.only",
    "test.only",
    "it.todo",
    "test.todo",
    "xit(",
    "xtest(",
    "xit '",
    "xit \"",
];

/// The traits by which a test runner finds a file. A file that moves and keeps them is still run.
#[derive(PartialEq, Eq, Hash)]
pub(in crate::steps) struct TestFile<'a> {
    by_name: bool,
    extension: Option<&'a OsStr>,
}

impl<'a> TestFile<'a> {
    pub(in crate::steps) fn at(path: &'a Path) -> Option<Self> {
        let [by_folder, by_name] = TEST_PATHS.each_ref().map(|paths| covers(paths, path));
        (by_folder || by_name).then(|| Self { by_name, extension: path.extension() })
    }
}

/// The tests of a source file.
#[derive(Default)]
pub(super) struct TestMarkers {
    tests: usize,
    marked_tests: usize,
    /// The file's text, if it may hold a test or a skip.
    pub(super) code: Option<String>,
    /// Whether the file is empty or missing.
    pub(super) is_blank: bool,
}

impl TestMarkers {
    /// A test that only gains a marker is not lost, and nor is one that had a marker.
    pub(super) fn lost_since(&self, before: &Self) -> usize {
        let newly_marked = self.marked_tests.saturating_sub(before.marked_tests);
        before.tests.saturating_sub(self.tests + newly_marked)
    }

    pub(super) fn gained_since(&self, before: &Self) -> usize {
        self.tests.saturating_sub(before.tests)
    }

    pub(super) fn count(objects: &Objects, path: &Path, entry: Option<Entry>) -> Result<Self> {
        let Some(entry) = entry.filter(|entry| entry.is_file()) else {
            return Ok(Self { is_blank: true, ..Self::default() });
        };
        let blob = objects.blob(entry.id)?;
        let mut markers =
            Self { is_blank: blob.content().trim_ascii().is_empty(), ..Self::default() };
        let is_prose =
            path.extension().is_some_and(|end| end == "md" || end == "txt" || end == "rst");
        if is_prose || blob.is_binary() || blob.size() > 4 << 20 {
            return Ok(markers);
        }
        let code = String::from_utf8_lossy(blob.content());
        for line in code.lines().map(str::trim) {
            let begins = |marks: &[&str]| marks.iter().any(|mark| line.starts_with(mark));
            markers.tests += usize::from(begins(TESTS));
            markers.marked_tests += usize::from(begins(MARKED_TESTS));
        }
        if markers.tests > 0 || TestFile::at(path).is_some() || skips::may_hold_marker(&code) {
            markers.code = Some(code.into_owned());
        }
        Ok(markers)
    }
}
