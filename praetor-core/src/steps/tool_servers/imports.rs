//! The other files that a program's source names. Only the text is read, so of an import that is
//! computed, all that is known is that there is one.

use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// What may follow the name of a module, to make that of its file.
#[rustfmt::skip]
const MODULE_ENDINGS: &[&str] = &[
    "", ".js", ".mjs", ".cjs", ".ts", ".mts", ".tsx", ".json", ".rb", "/index.js", "/index.ts",
    "/__main__.py",
];

type Pattern = LazyLock<Option<Regex>>;

fn matches<'a>(pattern: &'static Pattern, text: &'a str) -> impl Iterator<Item = Captures<'a>> {
    pattern.iter().flat_map(|regex| regex.captures_iter(text))
}

/// The files that a module's name may stand for, with the sources from which they are often built.
pub(super) fn files_of_module(name: &str) -> Vec<String> {
    let stem = [".js", ".mjs", ".cjs"].iter().find_map(|ending| name.strip_suffix(ending));
    let source = stem.map(|stem| {
        let parts =
            stem.split('/').map(|it| if matches!(it, "dist" | "build") { "src" } else { it });
        parts.collect::<Vec<_>>().join("/")
    });
    let names = [name].into_iter().chain(stem).chain(source.as_deref());
    names.flat_map(|name| MODULE_ENDINGS.iter().map(move |end| format!("{name}{end}"))).collect()
}

/// The files that Python loads for a module such as `a.b`, or `..a` beside an outer package.
pub(super) fn files_of_python_module(module: &str) -> Vec<String> {
    let name = module.trim_start_matches('.');
    let mut path = "../".repeat((module.len() - name.len()).saturating_sub(1));
    let mut files = Vec::new();
    for part in name.split('.').filter(|part| !part.is_empty()) {
        files.extend([format!("{path}{part}.py"), format!("{path}{part}/__init__.py")]);
        path += &format!("{part}/");
    }
    files
}

/// The files that a source may import, by their paths from a folder in which modules are sought.
pub(super) fn imported(path: &Path, text: &str) -> Vec<String> {
    static PYTHON: Pattern = LazyLock::new(|| {
        Regex::new(
            r"(?m)(?:^|[;:])[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+(\([^)]*\)|[^\n#;]+)",
        )
        .ok()
    });
    static BY_PATH: Pattern = LazyLock::new(|| {
        Regex::new(r#"\b(?:(?:from|import|require)[\s(]*["'`](\.[^"'`\s]*)|require_relative[\s(]*["']([^"']+))"#).ok()
    });
    let first = text.lines().next().unwrap_or_default();
    let is_python = path.extension().is_some_and(|it| it == "py")
        || first.starts_with("#!") && (first.contains("python") || first.contains("uv run"));
    if !is_python {
        let names = matches(&BY_PATH, text).filter_map(|it| it.get(1).or(it.get(2)));
        return names.flat_map(|name| files_of_module(name.as_str())).collect();
    }
    let mut files = Vec::new();
    for found in matches(&PYTHON, text) {
        let from = found.get(1).map_or("", |it| it.as_str());
        let dot = if from.is_empty() || from.ends_with('.') { "" } else { "." };
        let items = found[2].trim_matches(['(', ')']).split(',');
        for name in items.filter_map(|item| item.split_whitespace().next()) {
            files.extend(files_of_python_module(&format!("{from}{dot}{name}")));
        }
    }
    files
}

/// Whether a source has a computed import inside a block, where it may run only in a call.
pub(super) fn has_late_computed_import(text: &str) -> bool {
    static COMPUTED: Pattern = LazyLock::new(|| {
        let call =
            r"\b(?:import_module|__import__|spec_from_file_location|run_path|import|require)";
        Regex::new(&format!(r#"(?m)^[ \t]+.*?{call}\((?:[^"'\n]|["'][^"']*["']\s*[+%.])"#)).ok()
    });
    matches(&COMPUTED, text).next().is_some()
}

/// The quoted words of a source that look like the names of files.
pub(super) fn quoted_names(text: &str) -> impl Iterator<Item = &str> {
    static NAME: Pattern = LazyLock::new(|| Regex::new(r#"["'`]/?([\w./-]*\w\.\w+)["'`]"#).ok());
    matches(&NAME, text).filter_map(|found| Some(found.get(1)?.as_str()))
}
