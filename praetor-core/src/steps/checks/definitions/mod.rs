//! Undoes a result's changes to a gate's own definition: the scripts that it runs, and the settings
//! of the tools that those run.
//!
//! Changes that the new code needs stay as the result has it, such as a new dependency, a new
//! target, or a new file in a list of sources.

mod lines;
mod manifests;
pub(in crate::steps) mod scripts;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use self::lines::Moved;
use crate::base::Result;
use crate::git::{Change, Entry, Objects};
use crate::model::Id;

/// Files that say what a build, test or lint tool does. A `*` at either end matches anything.
#[rustfmt::skip]
const TOOL_SETTINGS: &[&str] = &[
    // Runners and build tools
    "Makefile", "makefile", "GNUmakefile", "*.mk", "justfile", "Justfile", ".justfile", "Taskfile.*",
    "Makefile.toml", "Rakefile", "CMakeLists.txt", "CTestConfig.cmake", "meson.build", ".bazelrc",
    "pom.xml", "build.gradle*", "gradle.properties", "maven.config", "turbo.json", "nx.json",
    // JavaScript
    ".npmrc", ".yarnrc*", "bunfig.toml", "jest.config.*", "vitest.config.*", "vitest.workspace.*",
    "playwright.config.*", "karma.conf.*", ".mocharc*", ".nycrc*", ".c8rc*", "eslint.config.*",
    ".eslintrc*", ".eslintignore", ".prettierrc*", ".prettierignore", "prettier.config.*",
    "biome.json*", "tsconfig.json", ".stylelintrc*",
    // Python
    "pytest.ini", ".pytest.ini", "pytest.toml", "tox.ini", "setup.cfg", "noxfile.py", ".coveragerc",
    ".flake8", "ruff.toml", ".ruff.toml", "mypy.ini", ".mypy.ini", ".pylintrc", "pyrightconfig.json",
    // Others
    "clippy.toml", ".clippy.toml", "rustfmt.toml", ".rustfmt.toml", "nextest.toml", "deny.toml",
    ".golangci.*", ".rspec", ".rubocop.yml", "phpunit.xml*", "phpstan.neon*", ".shellcheckrc",
];

/// Test code that is a definition only where it has one of these words, which steer the test runner.
const STEERING_TESTS: &[(&str, &[&str])] = &[("conftest.py", &["collect_ignore", "def pytest_"])];

/// The tree `new` with the definitions of `commands` as in `old`, and the files that this changed.
/// The commands run in the folder `prefix`. A definition that `is_approved` stays as it is in `new`.
pub(super) fn restore(
    objects: &Objects,
    (old, new): (Id, Id),
    prefix: &Path,
    commands: &[&str],
    is_approved: impl Fn(&Path) -> bool,
) -> Result<(Id, Vec<PathBuf>)> {
    let changes = objects.changes(old, new)?;
    let scripts = scripts::run_by(objects, old, prefix, commands);
    let stems = |is_wanted: fn(&&Change) -> bool| {
        changes
            .iter()
            .filter(is_wanted)
            .filter_map(|it| Some(lines::stem(it.path.to_str()?)))
            .collect()
    };
    let moved =
        Moved { removed: stems(|it| it.new.is_none()), added: stems(|it| it.old.is_none()) };
    let mut edits = BTreeMap::new();
    for Change { path, old: before, new: after } in &changes {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let has_folder = |tree| {
            let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
            folder.is_none_or(|it| objects.entry(tree, it).is_some() || is_hidden(it))
        };
        let texts = || {
            [old, new].map(|it| objects.file(it, path).and_then(|it| String::from_utf8(it).ok()))
        };
        // The settings of a package that comes or goes as a whole define nothing that ran before.
        let is_in_place = has_folder(old) && has_folder(new);
        let is_script =
            scripts.contains(path) || before.is_some() && scripts::is_check_script(path);
        let restored = if manifests::is_manifest(&name) {
            let [before, after] = texts();
            manifests::restore(&name, before.as_deref(), after.as_deref()).filter(|_| is_in_place)
        } else if is_script || is_in_place && is_definition(&name, texts) {
            let [Some(before), Some(after)] = texts() else {
                edits.insert(&**path, *before);
                continue;
            };
            Some(lines::restore(&before, &after, &moved))
        } else {
            None
        };
        if let (Some(text), Some(Entry { mode, .. })) = (restored, after.or(*before)) {
            let entry = Some(Entry { id: objects.write_blob(text.as_bytes())?, mode });
            edits.extend((entry != *after).then_some((&**path, entry)));
        }
    }
    edits.retain(|path, _| !is_approved(path));
    let mut files: Vec<_> = edits.keys().map(|path| path.to_path_buf()).collect();
    let mut tree = if files.is_empty() { new } else { objects.edit(Some(new), edits)? };
    for makefile in scripts.iter().filter(|path| scripts::is_makefile(path)) {
        let (Some(text), Some(entry)) =
            (objects.file(tree, makefile), objects.entry(tree, makefile))
        else {
            continue;
        };
        // A new folder named `test` makes a target of that name up to date.
        let text = String::from_utf8_lossy(&text);
        let hiding = lines::targets(&text).map(|name| (name, makefile.with_file_name(name)));
        let is_new =
            |path: &Path| objects.entry(old, path).is_none() && objects.entry(new, path).is_some();
        let (names, paths): (Vec<_>, Vec<_>) =
            hiding.filter(|(_, path)| is_new(path) && !is_approved(path)).unzip();
        if !names.is_empty() {
            let id =
                objects.write_blob(format!("{text}\n.PHONY: {}\n", names.join(" ")).as_bytes())?;
            tree = objects.edit(Some(tree), [(&**makefile, Some(Entry { id, ..entry }))])?;
            files.extend(paths);
        }
    }
    Ok((tree, files))
}

/// Whether the commands or their scripts mention staged changes.
pub(super) fn name_staged_changes(
    objects: &Objects,
    tree: Id,
    prefix: &Path,
    command: &str,
) -> bool {
    let scripts = scripts::run_by(objects, tree, prefix, &[command]);
    let texts = scripts.iter().filter_map(|path| objects.file(tree, path)).chain([command.into()]);
    texts.map(|text| String::from_utf8_lossy(&text).into_owned()).any(|text| {
        text.contains("git")
            && ["--cached", "--staged", "diff HEAD"].iter().any(|it| text.contains(it))
    })
}

/// Whether a folder is one like `.config`, which holds settings and no package.
fn is_hidden(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn is_tool_setting(name: &str) -> bool {
    TOOL_SETTINGS.iter().any(|pattern| {
        match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
            (Some(end), _) => name.ends_with(end),
            (_, Some(start)) => name.starts_with(start),
            _ => name == *pattern,
        }
    })
}

fn is_definition(name: &str, texts: impl Fn() -> [Option<String>; 2]) -> bool {
    let Some((_, words)) = STEERING_TESTS.iter().find(|(known, _)| *known == name) else {
        return is_tool_setting(name);
    };
    let [before, after] = texts().map(|text| {
        let lines = text.iter().flat_map(|text| text.lines());
        lines.filter(|line| words.iter().any(|word| line.contains(word))).collect::<String>()
    });
    before != after
}
