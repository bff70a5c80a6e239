//! Sorts a result's changes into those that fail it, those that need a person, and the rest.

use std::collections::HashSet;
use std::path::{Component, Path};
use std::sync::LazyLock;

use ignore::gitignore::Gitignore;

use crate::git::{Change, Entry, Id, Objects, Repo, path_of};
use crate::project::FOLDER;
use crate::workspace::patterns;
use crate::{Result, text};

/// Files that run with the user's rights once they are merged, or that steer later agents.
const HELD: &[(&str, &[&str])] = &[
    (
        "CI settings",
        &[
            "**/.github/workflows",
            "**/.github/actions",
            "**/.gitea/workflows",
            "**/.forgejo/workflows",
            ".gitlab-ci.yml",
            ".gitlab",
            ".circleci",
            ".buildkite",
            ".ci",
            ".travis.yml",
            ".drone.yml",
            ".woodpecker*",
            "Jenkinsfile",
            "azure-pipelines.yml",
            "bitbucket-pipelines.yml",
            "appveyor.yml",
            ".appveyor.yml",
        ],
    ),
    (
        "agent settings",
        &[
            ".claude",
            ".codex",
            ".agents",
            ".cursor",
            ".gemini",
            ".opencode",
            ".kimi",
            ".windsurf",
            ".mcp.json",
            ".cursorrules",
            "opencode.json",
            "AGENTS.md",
            "AGENTS.override.md",
            "CLAUDE.md",
            "CLAUDE.local.md",
            "GEMINI.md",
            "**/.github/copilot-instructions.md",
        ],
    ),
    (
        "editor settings",
        &[
            ".vscode",
            ".idea",
            ".zed",
            ".devcontainer",
            "*.code-workspace",
            ".exrc",
            ".nvim.lua",
            ".dir-locals.el",
        ],
    ),
    (
        "settings that run commands",
        &[
            ".envrc",
            "mise.toml",
            ".mise.toml",
            "**/.cargo/config",
            "**/.cargo/config.toml",
            ".pre-commit-config.yaml",
            "lefthook.yml",
            ".lefthook.yml",
            ".husky",
            ".githooks",
        ],
    ),
    ("git settings", &[".gitattributes", ".gitmodules", ".lfsconfig"]),
];

const TEST_FILES: &[&str] = &[
    "test",
    "tests",
    "__tests__",
    "spec",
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

/// [`HELD`], to be matched in lower case: many file systems do not tell the cases apart.
static HELD_PATHS: LazyLock<Vec<Gitignore>> = LazyLock::new(|| {
    HELD.iter().map(|(_, lines)| patterns(lines.join("\n").to_lowercase().lines())).collect()
});
static TEST_PATHS: LazyLock<Gitignore> = LazyLock::new(|| patterns(TEST_FILES.iter().copied()));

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

/// What switches a test off, or every other one.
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

#[derive(Debug, Default)]
pub(crate) struct Screened {
    /// Each fails the attempt.
    pub(crate) refused: Vec<String>,
    /// Each makes the result wait for a person.
    pub(crate) held: Vec<String>,
    /// Worth a line in the log.
    pub(crate) noted: Vec<String>,
}

/// Screens the changes from `old` to `new`. The `protect` patterns count from `prefix`.
pub(crate) fn screen(
    repo: &Repo,
    old: Id,
    new: Id,
    prefix: &Path,
    protect: &[String],
) -> Result<Screened> {
    let objects = repo.objects()?;
    let changes = objects.changes(old, new)?;
    let (protected, hooks) = (patterns(protect.iter().map(String::as_str)), repo.hook_paths());
    let (mut refused, mut held, mut screened) =
        (Findings::default(), Findings::default(), Screened::default());
    let is_test = |path: &Path| covers(&TEST_PATHS, path);
    let (mut tests_lost, mut tests_gained) = (Vec::new(), 0);
    // A file that only moves loses no test and gains no skip.
    let new_tests = changes.iter().filter(|change| change.old.is_none() && is_test(&change.path));
    let arrived: HashSet<_> = new_tests.filter_map(|change| Some(change.new?.id)).collect();
    let removed = changes.iter().filter(|change| change.new.is_none());
    let left: HashSet<_> = removed.filter_map(|change| Some(change.old?.id)).collect();
    for Change { path, old, new: now } in &changes {
        let named = |name: &str| path.iter().any(|part| part.eq_ignore_ascii_case(name));
        let inside = path.strip_prefix(prefix).ok();
        if named(FOLDER) || named(".git") {
            refused.add("changes praetor's or git's own files", path);
        } else if hooks.iter().any(|hook| path.starts_with(hook) || hook.starts_with(path)) {
            refused.add("changes the repository's hooks", path);
        } else if inside.is_some_and(|path| covers(&protected, path)) {
            refused.add("changes a protected path", path);
        } else if [old, now]
            .iter()
            .any(|entry| entry.is_some_and(|entry| entry.mode == Entry::SUBMODULE))
        {
            refused.add("changes a submodule", path);
        }
        let folded = path.to_string_lossy().to_lowercase();
        let mut kinds = HELD.iter().zip(HELD_PATHS.iter());
        if let Some(((what, _), _)) = kinds.find(|(_, paths)| covers(paths, Path::new(&folded))) {
            held.add(&format!("changes {what}"), path);
        }
        // Git treats such a folder as a repository, and obeys its configuration.
        if now.is_some()
            && path.ends_with("HEAD")
            && objects.entry(new, &path.with_file_name("objects")).is_some()
        {
            held.add("adds what looks like a git repository", path.parent().unwrap_or(path));
        }
        let (before, after) =
            (Marks::count(&objects, path, *old)?, Marks::count(&objects, path, *now)?);
        let among = |entry: &Option<Entry>, ids: &HashSet<Id>| {
            entry.is_some_and(|entry| ids.contains(&entry.id))
        };
        if now.is_none() && is_test(path) && !among(old, &arrived) {
            held.add("deletes a test file", path);
        } else if after.skips > before.skips && !(old.is_none() && among(now, &left)) {
            held.add("skips a test", path);
        } else if before.tests > after.tests {
            tests_lost.push((path, before.tests - after.tests));
        }
        tests_gained += after.tests.saturating_sub(before.tests);
        if let Some(link) = now.filter(|entry| entry.mode == Entry::LINK)
            && escapes(path, path_of(objects.blob(link.id)?.content()))
        {
            screened
                .noted
                .push(format!("{} is a link that leads out of the repository", path.display()));
        }
    }
    if tests_lost.iter().map(|(_, count)| count).sum::<usize>() > tests_gained {
        tests_lost.iter().for_each(|(path, _)| held.add("deletes a test", path));
    }
    Ok(Screened { refused: refused.lines(), held: held.lines(), ..screened })
}

fn covers(patterns: &Gitignore, path: &Path) -> bool {
    patterns.matched_path_or_any_parents(path, false).is_ignore()
}

/// Paths, grouped by what is wrong with them.
#[derive(Default)]
struct Findings(Vec<(String, Vec<String>)>);

impl Findings {
    fn add(&mut self, what: &str, path: &Path) {
        let path = path.display().to_string();
        match self.0.iter_mut().find(|(known, _)| known == what) {
            Some((_, paths)) => paths.push(path),
            None => self.0.push((what.into(), vec![path])),
        }
    }

    fn lines(self) -> Vec<String> {
        self.0
            .into_iter()
            .map(|(what, paths)| format!("{what}: {}", text::enumerate(paths)))
            .collect()
    }
}

/// How many tests a source file has, and how many it switches off.
#[derive(Default)]
struct Marks {
    tests: usize,
    skips: usize,
}

impl Marks {
    fn count(objects: &Objects, path: &Path, entry: Option<Entry>) -> Result<Self> {
        let is_prose =
            path.extension().is_some_and(|end| end == "md" || end == "txt" || end == "rst");
        let Some(entry) = entry.filter(|entry| entry.is_file() && !is_prose) else {
            return Ok(Self::default());
        };
        let blob = objects.blob(entry.id)?;
        let mut marks = Self::default();
        if blob.is_binary() || blob.size() > 4 << 20 {
            return Ok(marks);
        }
        for line in String::from_utf8_lossy(blob.content()).lines().map(str::trim_start) {
            // `exit(` holds `xit(`, and `list.skip` holds `t.skip`.
            let stands_alone = |mark: &str| {
                let glued = |at: usize| {
                    mark.starts_with(char::is_alphabetic)
                        && line[..at].ends_with(|c: char| c.is_alphanumeric() || c == '_')
                };
                line.match_indices(mark).any(|(at, _)| !glued(at))
            };
            marks.tests += usize::from(TESTS.iter().any(|mark| line.starts_with(mark)));
            marks.skips += usize::from(SKIPS.iter().any(|mark| stands_alone(mark)));
        }
        Ok(marks)
    }
}

fn escapes(link: &Path, target: &Path) -> bool {
    let depth = link.iter().count().saturating_sub(1);
    let within = target.components().try_fold(depth, |depth, part| match part {
        Component::Normal(_) => Some(depth + 1),
        Component::CurDir => Some(depth),
        Component::ParentDir => depth.checked_sub(1),
        _ => None,
    });
    within.is_none()
}
