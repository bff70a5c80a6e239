//! Finds the files of a tree that a command runs, as against those that it only reads.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::manifests;
use crate::base::files;
use crate::git::Objects;
use crate::model::Id;
use crate::steps::screen::TestFile;

/// Programs that run the file which they are given.
#[rustfmt::skip]
const INTERPRETERS: &[&str] = &[
    ".", "source", "include", "-include", "sh", "bash", "dash", "zsh", "ksh", "fish", "pwsh", "python",
    "node", "tsx", "ts-node", "deno", "bun", "ruby", "perl", "php", "lua", "Rscript", "tclsh",
];

/// Options that make an interpreter only parse the file.
const PARSE_ONLY: &[&str] = &["-n", "--check", "-l", "-wc", "py_compile", "compileall"];

/// Words that stand before a command.
#[rustfmt::skip]
const COMMAND_PREFIXES: &[&str] = &[
    "!", "if", "then", "else", "elif", "do", "while", "until", "exec", "command", "env", "time", "nice",
    "timeout", "xargs", "npx", "uv", "poetry", "pipenv", "bundle", "run", "go",
];

/// Options whose value is a file of rules for the program.
const RULE_OPTIONS: &[&str] =
    &["--config", "--config-file", "--rcfile", "--makefile", "--justfile"];

/// Runners, and the files in which they look for commands.
const RUNNERS: &[(&[&str], &[&str])] = &[
    (&["make", "gmake"], &["GNUmakefile", "makefile", "Makefile"]),
    (&["just"], &["justfile", "Justfile"]),
    (&["npm", "pnpm", "yarn", "bun"], &["package.json"]),
    (&["composer"], &["composer.json"]),
    (&["pre-commit"], &[".pre-commit-config.yaml"]),
];

/// Parts of a path by which a script is one for checking the project.
#[rustfmt::skip]
const CHECKING_WORDS: &[&str] = &[
    "check", "checks", "test", "tests", "lint", "ci", "gate", "gates", "verify", "validate", "script",
    "scripts", "tools", "hooks", "githooks", "hack", "build", "run",
];

/// Names by which a shell script is the product itself.
const PRODUCT_WORDS: &[&str] = &["app", "main", "cli", "bin", "src", "lib"];

/// How many files are read for further commands.
const MAX_FILES: usize = 200;

/// The files of `tree` that `commands` run in the folder `prefix`, directly or through one another.
pub(super) fn run_by(
    objects: &Objects,
    tree: Id,
    prefix: &Path,
    commands: &[&str],
) -> HashSet<PathBuf> {
    let mut pending: Vec<_> = commands.iter().map(|text| (text.to_string(), None)).collect();
    let mut found = HashSet::new();
    while let Some((text, file)) = pending.pop().filter(|_| found.len() < MAX_FILES) {
        let file: Option<PathBuf> = file;
        let NamedPaths { run, folders } = NamedPaths::in_text(&text);
        let mut places = vec![prefix.to_owned(), PathBuf::new()];
        places.extend(file.as_deref().and_then(Path::parent).map(Path::to_owned));
        let changed_to = places.iter().flat_map(|from| folders.iter().map(|to| from.join(to)));
        places.extend(changed_to.collect::<Vec<_>>());
        // A gate that is one command consists of what that runs.
        let is_whole_gate = file.is_none() && !text.contains(['|', ';', '&', '\n']);
        for name in run.iter().flat_map(|name| [name.clone(), format!("{name}.js")]) {
            for path in places.iter().map(|place| files::normalized(&place.join(&name))) {
                let Some(bytes) = objects.file(tree, &path) else {
                    // A result may add a file that is only read if it is there.
                    found.extend(is_settings(&name).then_some(path));
                    continue;
                };
                let is_shell = is_shell_like(&path, &bytes);
                // Tests change with the code, so they are not restored. The screen checks them.
                let is_test = file.is_some() && !is_shell && TestFile::at(&path).is_some();
                // The product changes too, and putting it back would hide what a result broke.
                let is_tool = is_whole_gate
                    || has_word(&path, CHECKING_WORDS)
                    || RUNNERS
                        .iter()
                        .any(|(_, files)| files.iter().any(|name| path.ends_with(name)))
                    || is_shell && path.extension().is_some() && !has_word(&path, PRODUCT_WORDS)
                    || is_settings(&name);
                if is_test || !is_tool || !found.insert(path.clone()) {
                    continue;
                }
                let text = String::from_utf8_lossy(&bytes);
                let inner =
                    if is_shell { vec![text.into_owned()] } else { manifests::commands(&text) };
                pending.extend(inner.into_iter().map(|text| (text, Some(path.clone()))));
            }
        }
    }
    found
}

fn has_word(path: &Path, words: &[&str]) -> bool {
    let path = path.to_string_lossy().to_lowercase();
    path.split(|c: char| !c.is_alphabetic()).any(|word| words.contains(&word))
}

fn is_settings(name: &str) -> bool {
    [".ini", ".cfg", ".conf", ".env", ".toml", ".yml", ".yaml"]
        .iter()
        .any(|end| name.ends_with(end))
}

/// Whether a file is, by its name, a shell script that checks the project. A gate may reach it in a
/// way that no reading of commands shows.
pub(super) fn is_check_script(path: &Path) -> bool {
    let is_shell = path.extension().is_some_and(|end| end == "sh" || end == "bash");
    let name = Path::new(path.file_name().unwrap_or_default());
    let is_one_test = TestFile::at(name).is_some()
        && path.parent().is_some_and(|it| has_word(it, &["test", "tests"]));
    is_shell && has_word(path, CHECKING_WORDS) && !is_one_test
}

pub(super) fn is_makefile(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().to_lowercase().ends_with("makefile"))
}

/// Whether a file consists of shell commands.
pub(in crate::steps) fn is_shell_like(path: &Path, bytes: &[u8]) -> bool {
    let first = bytes.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    match first.starts_with(b"#!") {
        true => first.split(|byte| b" /\r".contains(byte)).any(|word| word.ends_with(b"sh")),
        false => {
            !name.contains('.') || [".sh", ".bash", ".mk"].iter().any(|end| name.ends_with(end))
        }
    }
}

/// The paths that some shell text names.
#[derive(Default)]
pub(in crate::steps) struct NamedPaths {
    pub(in crate::steps) run: Vec<String>,
    /// Folders that it changes to.
    pub(in crate::steps) folders: Vec<String>,
}

impl NamedPaths {
    pub(in crate::steps) fn in_text(text: &str) -> Self {
        let text = text.replace("\\\n", " ").replace("$(MAKE)", "make").replace(['"', '\''], "");
        let mut named = Self::default();
        for command in
            without_substitutions(&text).split(['\n', ';', '&', '|', '(', ')', '{', '}', '`'])
        {
            named.add(
                &command
                    .trim_start_matches(['\t', ' ', '@'])
                    .split_whitespace()
                    .collect::<Vec<_>>(),
                0,
            );
        }
        named
    }

    /// Adds the paths that one command names. `depth` counts the `sh -c` that the command stands
    /// in.
    fn add(&mut self, words: &[&str], depth: usize) {
        let is_prefix = |word: &str| {
            COMMAND_PREFIXES.contains(&word)
                || word.contains('=')
                || word.starts_with(|c: char| c.is_ascii_digit() || c == '-') && word != "-include"
        };
        let Some((&program, rest)) =
            words.iter().position(|it| !is_prefix(it)).and_then(|at| words[at..].split_first())
        else {
            return;
        };
        let name = program.rsplit('/').next().unwrap_or(program);
        let name = if name == "." {
            name
        } else {
            name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
        };
        let value = |options: &[&str]| {
            let joined = rest
                .iter()
                .find_map(|it| it.split_once('=').filter(|(it, _)| options.contains(it)));
            let apart = rest.windows(2).find(|pair| options.contains(&pair[0])).map(|pair| pair[1]);
            apart.or(joined.map(|(_, value)| value))
        };
        let operand = rest
            .iter()
            .position(|word| !word.starts_with('-') && !["run", "pipefail"].contains(word));
        if program.contains('/') || program.ends_with(".go") || is_script_name(program) {
            self.run.push(path(program));
        }
        self.run
            .extend(value(RULE_OPTIONS).or(value(&["-c"]).filter(|it| is_settings(it))).map(path));
        if let Some((_, files)) = RUNNERS.iter().find(|(names, _)| names.contains(&name)) {
            self.run
                .extend(files.iter().map(|file| file.to_string()).chain(value(&["-f"]).map(path)));
            self.folders.extend(value(&["-C", "--prefix", "--cwd", "--directory"]).map(path));
        }
        match operand {
            Some(at) if name == "cd" => self.folders.push(path(rest[at])),
            Some(at) if depth < 8 && (INTERPRETERS.contains(&name) || name == "$") => {
                if rest[..=at].iter().any(|word| PARSE_ONLY.contains(word)) {
                    return;
                }
                if let Some(module) = value(&["-m"]).map(|module| module.replace('.', "/")) {
                    self.run.extend([format!("{module}.py"), format!("{module}/__main__.py")]);
                } else if rest[..at]
                    .iter()
                    .any(|option| option.ends_with('c') && name.ends_with("sh"))
                {
                    self.add(&rest[at..], depth + 1);
                } else if name != "$" || is_script_name(rest[at]) {
                    self.run.push(path(rest[at]));
                }
            }
            _ => {}
        }
    }
}

/// Whether a name is that of a script, and not of what a compiler is given.
pub(in crate::steps) fn is_script_name(name: &str) -> bool {
    [".sh", ".py", ".js", ".mjs", ".rb", ".pl"].iter().any(|end| name.ends_with(end))
}

/// The text with `$` for each variable, and for each substitution that begins a path. The commands
/// in other substitutions stay.
fn without_substitutions(text: &str) -> String {
    let (mut plain, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('$') {
        plain += before;
        let is_name = |c: char| c.is_alphanumeric() || c == '_';
        let end = match after.chars().next() {
            Some('(') => after.find(')').map(|end| end + 1).filter(|&end| {
                after[end..].starts_with('/') || after[1..end - 1].chars().all(is_name)
            }),
            Some('{') => after.find('}').map(|end| end + 1),
            _ => after.find(|c| !is_name(c)),
        };
        plain.push('$');
        rest = &after[end.unwrap_or(0)..];
    }
    plain + rest
}

/// A path without the variable that it may begin with, which most often names a folder of the project.
fn path(word: &str) -> String {
    word.strip_prefix("$/").unwrap_or(word).into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_what_a_command_runs_is_named() {
        for (command, expected) in [
            ("python3.12 -u tools/lint.py src/app.py", "tools/lint.py"),
            ("uv run python -m tools.check", "tools/check.py tools/check/__main__.py"),
            ("\t@$(PYTHON) gen.py && $(CC) main.c", "gen.py"),
            ("bash -ec './one; \"$ROOT\"/two'", "./one two"),
            ("eslint --config=rules.js src", "rules.js"),
            ("sh -n app.sh | grep x data; python -m py_compile a.py", ""),
        ] {
            assert_eq!(NamedPaths::in_text(command).run.join(" "), expected, "{command}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_text_can_be_read(text in "(sh|cd|-c|-m|make|[$(){}/ =é\n.]){0,12}") {
            let named = NamedPaths::in_text(&text);
            prop_assert!(named.run.iter().all(|name| !name.contains(char::is_whitespace)));
        }
    }
}
