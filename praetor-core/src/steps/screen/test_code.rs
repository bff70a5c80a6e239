//! Recognises test files, tests and skips by their common names and markers.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::LazyLock;

use gix_ignore::Search;

use super::covers;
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

/// Markers that switch a test off, or switch all the others off.
const SKIPS: &[&str] = &[
    "#[ignore",
    ", ignore)]",
    "@pytest.mark.skip",
    "@pytest.mark.xfail",
    "pytest.mark.skip",
    "pytest.skip(",
    "@unittest.skip",
    "@skip",
    ".skipTest(",
    "@unittest.expectedFailure",
    "it.skip",
    "test.skip",
    "describe.skip",
    "it.only",
    "test.only",
    "describe.only",
    "test.todo",
    "it.todo",
    "xit(",
    "xtest(",
    "xdescribe(",
    "xit '",
    "xit \"",
    "{ skip: true",
    "t.Skip",
    "t.skip(",
    "@Disabled",
    "@Ignore",
    "(Skip =",
    "markTestSkipped",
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
    pub(super) tests: usize,
    /// How often each line that a skip applies to occurs.
    skips: HashMap<String, usize>,
    /// Whether the file is empty or missing.
    pub(super) is_blank: bool,
}

impl TestMarkers {
    pub(super) fn skips_more_than(&self, other: &Self) -> bool {
        self.skips.iter().any(|(line, count)| other.skips.get(line).is_none_or(|was| was < count))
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
        let mut skipping = false;
        for line in String::from_utf8_lossy(blob.content()).lines().map(str::trim) {
            // `exit(` holds `xit(`, and `list.skip` holds `t.skip`.
            let stands_alone = |mark: &str| {
                let glued = |at: usize| {
                    mark.starts_with(char::is_alphabetic)
                        && line[..at].ends_with(|c: char| c.is_alphanumeric() || c == '_')
                };
                line.match_indices(mark).any(|(at, _)| !glued(at))
            };
            markers.tests += usize::from(TESTS.iter().any(|mark| line.starts_with(mark)));
            skipping |= SKIPS.iter().any(|mark| stands_alone(mark));
            // An attribute or decorator applies to the first line below it that is not an
            // attribute.
            let is_attribute = line.starts_with(['#', '@']) && !line.ends_with('}');
            if skipping && !is_attribute && !line.is_empty() {
                *markers.skips.entry(line.into()).or_default() += 1;
                skipping = false;
            }
        }
        markers.skips.extend(skipping.then(|| (String::new(), 1)));
        Ok(markers)
    }
}
