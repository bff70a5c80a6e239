//! Tells the files that a server may run or be built from, from those that can only be its data.

use std::path::Path;

use crate::config::FOLDER;
use crate::git::{Change, Entry, Objects};
use crate::steps::checks::scripts::is_script_name;

/// The endings of code, besides those of scripts.
#[rustfmt::skip]
const ENDINGS: &[&str] = &[
    "cjs", "ts", "mts", "cts", "tsx", "jsx", "go", "rs", "java", "kt", "kts", "scala", "groovy",
    "gradle", "sbt", "clj", "cs", "csproj", "fs", "fsproj", "swift", "dart", "ex", "exs", "erl", "hs",
    "cabal", "ml", "zig", "c", "h", "cc", "cpp", "hpp", "lua", "php", "pm", "jl", "r", "ps1", "bash",
    "zsh", "mk", "pyc", "pyx", "pth", "so", "dylib", "node", "wasm", "jar", "class",
];
/// Files that decide what is compiled, or what an import stands for.
#[rustfmt::skip]
const BUILD_FILES: &[&str] = &[
    "Cargo.toml", "Cargo.lock", "go.mod", "go.sum", "go.work", "pom.xml", "deno.json", "deno.jsonc",
    "import_map.json", "bunfig.toml",
];
/// The keys of a `package.json` that do the same.
const PACKAGE_KEYS: &[&str] = &["main", "exports", "imports"];

pub(super) fn is_code_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let ending = path.extension().unwrap_or_default();
    is_script_name(&name)
        || ENDINGS.iter().any(|it| ending.eq_ignore_ascii_case(it))
        || BUILD_FILES.contains(&&*name)
        || ending == "json" && ["tsconfig", "jsconfig"].iter().any(|it| name.starts_with(it))
}

/// Whether a change is to code of any program. A link may lead to some.
pub(super) fn is_to_code(objects: &Objects, Change { path, old, new }: &Change) -> bool {
    let has_mode = |mode| [old, new].iter().any(|it| it.is_some_and(|it| it.mode == mode));
    let routes = |file: &Option<Entry>| {
        let blob = file.and_then(|it| objects.blob(it.id).ok());
        let all = blob.and_then(|it| serde_json::from_slice(it.content()).ok());
        let all: serde_json::Value = all.unwrap_or_default();
        PACKAGE_KEYS.iter().map(|key| all[key].clone()).collect::<Vec<_>>()
    };
    let is_code = is_code_name(path)
        || has_mode(Entry::PROGRAM)
        || has_mode(Entry::LINK)
        || path.ends_with("package.json") && routes(old) != routes(new);
    // A sandbox cannot write to praetor's folder, and the screen refuses any change there.
    is_code && !path.iter().any(|part| part == FOLDER)
}
