//! Sorts a result's changes into those that fail it, those that need a person, and the rest.

mod globs;
mod may_change;
mod own_tests;
mod secrets;
mod skips;
mod test_code;

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use gix_ignore::Search;
use gix_ignore::glob::pattern::Case;

use self::test_code::TestMarkers;
use super::tool_servers::{self, OwnFiles, Watch};
use crate::base::{Result, path_of, text};
use crate::config::FOLDER;
use crate::git::{Change, Entry, Objects, Repo};
use crate::model::Id;
use crate::workspace::{Ignores, Machine, patterns};

pub(crate) use self::globs::{Globs, expand_braces};
pub(super) use self::may_change::MayChange;
pub(crate) use self::own_tests::OwnTests;
pub(super) use self::secrets::has_secret;
pub(super) use self::test_code::TestFile;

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
            ".kimi-code",
            ".windsurf",
            ".mcp.json",
            ".cursorrules",
            "opencode.json",
            "opencode.jsonc",
            "AGENTS.md",
            "AGENTS.override.md",
            "CLAUDE.md",
            "CLAUDE.local.md",
            "GEMINI.md",
            "**/.github/copilot-instructions.md",
            "**/.github/instructions",
            "**/.github/hooks",
            "**/.github/skills",
            "**/.github/agents",
            "/praetor.yaml",
            "/praetor.yml",
            "/praetor.md",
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

/// [`HELD`], to be matched in lower case: many file systems do not tell the cases apart.
static HELD_PATHS: LazyLock<Vec<Search>> = LazyLock::new(|| {
    HELD.iter().map(|(_, lines)| patterns(lines.join("\n").to_lowercase().lines())).collect()
});

#[derive(Debug, Default)]
pub(crate) struct Screened {
    /// Findings that fail the attempt.
    pub(crate) refused: Vec<String>,
    /// Findings that make the result wait for a person.
    pub(crate) held: Vec<String>,
    /// The same, each with all its paths.
    pub(crate) held_paths: Vec<(String, Vec<String>)>,
    /// Findings that are only logged.
    pub(crate) noted: Vec<String>,
}

/// Screens the changes from `old` to `new`. The patterns count from the project's folder. Without
/// `watch`, no MCP server is started to see what it loads.
pub(crate) fn screen(
    machine: &Machine,
    old: Id,
    new: Id,
    protect: &[String],
    may_change: &[String],
    watch: Option<&Watch<'_>>,
) -> Result<Screened> {
    let (repo, prefix) = (machine.repo()?, machine.project().prefix());
    let objects = repo.objects()?;
    let changes = objects.changes(old, new)?;
    let (protected, hooks) = (Globs::new(protect)?, repo.hook_paths());
    let mut ignores = Ignores::of_tree(repo, &objects, old);
    let obeyed = repo.git().map_or(&[][..], |git| &git.obeyed);
    let (mut refused, mut held, mut screened) =
        (Findings::default(), Findings::default(), Screened::default());
    // The holds that `may_change` can lift. It approves a path, not a secret or a conflict in it.
    let mut sensitive = Vec::<(String, &Path)>::new();
    let (mut tests_lost, mut tests_gained, mut test_files) = (Vec::new(), 0, Vec::new());
    // A file that only moves loses no test.
    let added = changes.iter().filter(|change| change.old.is_none());
    let arrived: HashSet<_> =
        added.filter_map(|change| Some((change.new?.id, TestFile::at(&change.path)?))).collect();
    let mut guidance = HashSet::new();
    let may_steer = |path: &Path| {
        let mut folders = path.ancestors().skip(1).filter(|folder| !prefix.starts_with(folder));
        is_prose(path) || folders.any(|it| objects.entry(new, &it.join("SKILL.md")).is_some())
    };
    if changes.iter().any(|change| may_steer(&change.path)) {
        for tree in [old, new] {
            guidance.extend(super::guidance::sources(repo, tree, prefix)?);
        }
    }
    let (may_change, mut approved) = (MayChange::new(may_change, prefix)?, Findings::default());
    for server in tool_servers::enabled_in(machine, old)? {
        let (own, name) = (OwnFiles::of(machine, old, &server)?, &server.name);
        if let Some(watch) = watch {
            let matters = |path: &Path| !may_change.covers(path);
            for (what, path) in watch.holds((&server, &own), (old, new), &changes, matters)? {
                held.add(&what, &path);
            }
        }
        let changed = changes.iter().filter(|change| own.is_changed_by(&objects, change));
        sensitive.extend(changed.map(|it| (format!("changes the MCP server {name}"), &*it.path)));
    }
    for Change { path, old, new: now } in &changes {
        let named = |name: &str| path.iter().any(|part| part.eq_ignore_ascii_case(name));
        let inside = path.strip_prefix(prefix).ok();
        let touches = |other: &PathBuf| path.starts_with(other) || other.starts_with(path);
        if named(FOLDER) || named(".git") {
            refused.add("changes praetor's or git's own files", path);
        } else if hooks.iter().any(touches) {
            refused.add("changes the repository's hooks", path);
        } else if obeyed.iter().any(touches) {
            refused.add("changes a file that your git configuration runs or includes", path);
        } else if inside.is_some_and(|path| protected.covers(path)) {
            refused.add("changes a protected path", path);
        } else if [old, now]
            .iter()
            .any(|entry| entry.is_some_and(|entry| entry.mode == Entry::SUBMODULE))
        {
            refused.add("changes a submodule", path);
        }
        let is_guidance = guidance.contains(path) && may_steer(path);
        if let Some(what) = held_as(path).or(is_guidance.then_some("agent settings")) {
            sensitive.push((format!("changes {what}"), path));
        }
        if old.is_none() && ignores.covers(path, false) {
            sensitive.push(("adds a file that the project ignored until now".into(), path));
        }
        if old.is_none()
            && Repo::moved_aside_from(path).is_some_and(|at| objects.entry(new, at).is_some())
        {
            held.add("keeps a file that a conflict moved aside", path);
        }
        // Git treats such a folder as a repository, and obeys its configuration.
        if now.is_some()
            && path.ends_with("HEAD")
            && objects.entry(new, &path.with_file_name("objects")).is_some()
        {
            let folder = path.parent().unwrap_or(path);
            sensitive.push(("adds what looks like a git repository".into(), folder));
        }
        let (before, after) =
            (TestMarkers::count(&objects, path, *old)?, TestMarkers::count(&objects, path, *now)?);
        let is_gone = |kind| match (old, now) {
            (Some(old), None) => !arrived.contains(&(old.id, kind)),
            (Some(old), Some(now)) => old.is_file() && old.id != now.id && after.is_blank,
            (None, _) => false,
        };
        if TestFile::at(path).is_some_and(is_gone) {
            sensitive.push(("deletes a test file".into(), path));
        } else if let lost @ 1.. = after.lost_since(&before) {
            tests_lost.push((path, lost));
        }
        tests_gained += after.gained_since(&before);
        if before.code.is_some() || after.code.is_some() {
            test_files.push(skips::Versions { path, before: before.code, after: after.code });
        }
        if let Some(link) = now.filter(|entry| entry.mode == Entry::LINK)
            && escapes(path, path_of(objects.blob(link.id)?.content()))
        {
            screened
                .noted
                .push(format!("{} is a link that leads out of the repository", path.display()));
        }
    }
    sensitive.extend(skips::added(&test_files).into_iter().map(|at| ("skips a test".into(), at)));
    if tests_lost.iter().map(|(_, count)| count).sum::<usize>() > tests_gained {
        sensitive
            .extend(tests_lost.iter().map(|(path, _)| ("deletes a test".into(), path.as_path())));
    }
    for (what, path) in sensitive {
        if may_change.covers(path) { &mut approved } else { &mut held }.add(&what, path);
    }
    screened.noted.extend(approved.lines().iter().map(|finding| MayChange::note(finding)));
    for (what, path) in secrets::added(&objects, &changes)? {
        held.add(&format!("adds a likely secret ({what})"), path);
    }
    screened.held_paths = held.0.clone();
    Ok(Screened { refused: refused.lines(), held: held.lines(), ..screened })
}

/// Whether these changes add what looks like a key or a token.
pub(crate) fn adds_secret(objects: &Objects, changes: &[Change]) -> Result<bool> {
    Ok(!secrets::added(objects, changes)?.is_empty())
}

/// Whether a file that instructions link to or import steers agents. A README or a manifest is
/// imported for its facts, and ordinary work changes it.
fn is_prose(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let ends = [".adoc", ".markdown", ".md", ".mdc", ".mdx", ".rst", ".txt"];
    ends.iter().any(|end| name.ends_with(end))
        && !["readme.", "requirements", "cmakelists."].iter().any(|start| name.starts_with(start))
}

/// What kind of settings a path holds, if any.
fn held_as(path: &Path) -> Option<&'static str> {
    let folded = PathBuf::from(path.to_string_lossy().to_lowercase());
    // A link in place of `.cargo` decides what `.cargo/config` is.
    let leads_there = |line: &&str| {
        let folder = line.strip_prefix("**/").and_then(|rest| rest.split_once('/'));
        folder.is_some_and(|(folder, _)| folded.ends_with(folder))
    };
    let mut kinds = HELD.iter().zip(HELD_PATHS.iter());
    let found =
        kinds.find(|((_, lines), paths)| covers(paths, &folded) || lines.iter().any(leads_there));
    found.map(|((what, _), _)| *what)
}

/// Whether patterns name a file or a folder above it. The match nearest to the file decides, so `!`
/// can take one file out of a folder.
pub(super) fn covers(patterns: &Search, path: &Path) -> bool {
    let names = path.ancestors().filter(|name| !name.as_os_str().is_empty());
    let found = names.enumerate().find_map(|(height, name)| {
        let name = name.strip_prefix("/").unwrap_or(name).as_os_str().as_bytes();
        patterns.pattern_matching_relative_path(name.into(), Some(height > 0), Case::Sensitive)
    });
    found.is_some_and(|found| !found.pattern.is_negative())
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
