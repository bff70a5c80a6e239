//! What in a manifest or a lock file decides an install. The package's own version never does.

use serde_json::{Map, Value};
use toml_edit::{DocumentMut, Item, TableLike};

/// The keys of `package.json` that a package manager acts on, besides those about dependencies.
const PACKAGE_KEYS: &[&str] = &[
    "allowScripts",
    "bin",
    "catalog",
    "catalogs",
    "devEngines",
    "installConfig",
    "name",
    "overrides",
    "packageManager",
    "pnpm",
    "resolutions",
    "workspaces",
];
const INSTALL_SCRIPTS: &[&str] = &["preinstall", "install", "postinstall", "prepare"];

const PYPROJECT_TABLES: &[&str] = &["build-system", "dependency-groups", "project", "tool"];
const PROJECT_KEYS: &[&str] = &[
    "dependencies",
    "dynamic",
    "entry-points",
    "gui-scripts",
    "name",
    "optional-dependencies",
    "requires-python",
    "scripts",
];
const PYTHON_TOOLS: &[&str] = &["flit", "hatch", "maturin", "pdm", "poetry", "setuptools", "uv"];

#[derive(Default)]
pub(super) struct Essence {
    /// Equal for two versions of a file that install the same.
    pub(super) text: String,
    /// Words that may name a further file that the install reads.
    pub(super) named: Vec<String>,
    /// The paths of local packages, which most package managers copy.
    pub(super) local: Vec<String>,
    pub(super) has_scripts: bool,
}

impl Essence {
    /// A file that cannot be parsed counts whole.
    pub(super) fn of(name: &str, contents: &[u8]) -> Self {
        let text = String::from_utf8_lossy(contents).replace('\r', "");
        let plain = |text| Self { text, ..Self::default() };
        let toml = |reduce: fn(&mut DocumentMut)| {
            let mut document = text.parse().ok()?;
            reduce(&mut document);
            Some(plain(document.to_string()))
        };
        let reduced = match name {
            "package.json" => serde_json::from_str(&text).ok().and_then(package),
            "package-lock.json" | "npm-shrinkwrap.json" => {
                serde_json::from_str(&text).ok().and_then(package_lock).map(plain)
            }
            "pyproject.toml" => toml(pyproject),
            "Cargo.toml" => toml(cargo_manifest),
            "Cargo.lock" | "uv.lock" => toml(lock_of_packages),
            "setup.cfg" => Some(plain(setup_options(&text))),
            "setup.py" | "bun.lock" | "composer.json" => {
                Some(plain(text.split_inclusive('\n').filter(|it| !is_version(it)).collect()))
            }
            ".yarnrc.yml" | "pnpm-workspace.yaml" => Some(Self::with_words(&text)),
            _ if name.ends_with(".txt") => Some(Self::with_words(&text)),
            _ => None,
        };
        reduced.unwrap_or_else(|| plain(text))
    }

    fn with_words(text: &str) -> Self {
        Self { text: text.into(), named: words(text).collect(), ..Self::default() }
    }
}

pub(super) fn words(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| c.is_whitespace() || "\"'`=:;,&|()<>".contains(c));
    words.filter(|word| !word.is_empty()).map(str::to_owned)
}

/// Whether a line sets `version`, and nothing else.
fn is_version(line: &str) -> bool {
    let rest = line.trim().trim_start_matches('"').strip_prefix("version").unwrap_or_default();
    let rest = rest.trim_start_matches(['"', ' ']).trim_end_matches(',');
    rest.starts_with(['=', ':']) && !rest.contains(',')
}

/// The `[options]` sections. The others hold metadata, and the settings of linters and the like.
fn setup_options(text: &str) -> String {
    let sections = text.split("\n[").map(|section| section.trim_start_matches('['));
    sections.filter(|section| section.starts_with("options")).map(str::trim_end).collect()
}

fn package(mut manifest: Value) -> Option<Essence> {
    let keys = manifest.as_object_mut()?;
    let mut all = keys.remove("scripts").unwrap_or_default();
    let (mut pending, mut scripts) =
        (Vec::from_iter(INSTALL_SCRIPTS.iter().map(|it| it.to_string())), Map::new());
    // A script may run others by their names.
    while let Some(name) = pending.pop() {
        let Some(script) = all.as_object_mut().and_then(|all| all.remove(&name)) else { continue };
        pending.extend(
            script.as_str().into_iter().flat_map(|it| it.split_whitespace()).map(Into::into),
        );
        scripts.insert(name, script);
    }
    keys.retain(|key, _| key.contains("ependencies") || PACKAGE_KEYS.contains(&key.as_str()));
    let specs = keys.values().filter_map(Value::as_object).flat_map(|table| table.values());
    let local = specs.filter_map(|spec| Some(spec.as_str()?.strip_prefix("file:")?.to_owned()));
    let local: Vec<_> = local.collect();
    let patches = [&manifest["patchedDependencies"], &manifest["pnpm"]["patchedDependencies"]];
    let patches = patches.into_iter().filter_map(Value::as_object).flat_map(|it| it.values());
    let named = scripts.values().chain(patches).filter_map(Value::as_str).flat_map(words);
    let named = named.chain(local.iter().cloned()).collect();
    let has_scripts = !scripts.is_empty();
    Some(Essence {
        text: format!("{manifest} {}", Value::Object(scripts)),
        named,
        local,
        has_scripts,
    })
}

fn package_lock(mut lock: Value) -> Option<String> {
    lock.as_object_mut()?.remove("version");
    for (path, package) in lock.get_mut("packages").and_then(Value::as_object_mut)? {
        if !path.contains("node_modules/") {
            package.as_object_mut()?.remove("version");
        }
    }
    Some(lock.to_string())
}

fn table<'a>(outer: &'a mut dyn TableLike, path: &[&str]) -> Option<&'a mut dyn TableLike> {
    // `get_mut` alone would add a missing key.
    path.iter().try_fold(outer, |table, key| {
        table.contains_key(key).then(|| table.get_mut(key)?.as_table_like_mut())?
    })
}

fn retain(table: Option<&mut dyn TableLike>, is_wanted: impl Fn(&str) -> bool) {
    let Some(table) = table else { return };
    let keys: Vec<_> = table.iter().map(|(key, _)| key.to_owned()).collect();
    for key in keys.iter().filter(|key| !is_wanted(key)) {
        table.remove(key);
    }
}

fn pyproject(document: &mut DocumentMut) {
    let top = document.as_table_mut();
    retain(Some(top), |key| PYPROJECT_TABLES.contains(&key));
    retain(table(top, &["project"]), |key| PROJECT_KEYS.contains(&key));
    retain(table(top, &["tool"]), |key| PYTHON_TOOLS.contains(&key));
    retain(table(top, &["tool", "poetry"]), |key| !matches!(key, "version" | "description"));
}

fn cargo_manifest(document: &mut DocumentMut) {
    let top = document.as_table_mut();
    retain(table(top, &["workspace"]), |key| !matches!(key, "package" | "lints" | "metadata"));
    retain(Some(top), |key| {
        key.ends_with("dependencies") || matches!(key, "target" | "patch" | "workspace")
    });
    let mut pending: Vec<&mut dyn TableLike> = vec![top];
    while let Some(table) = pending.pop() {
        if table.contains_key("path") {
            table.remove("version");
        }
        pending.extend(table.iter_mut().filter_map(|(_, item)| item.as_table_like_mut()));
    }
}

/// Cargo gives the tree's own packages no source, and uv an editable or a virtual one.
fn lock_of_packages(document: &mut DocumentMut) {
    let packages = document.get_mut("package").and_then(Item::as_array_of_tables_mut);
    for package in packages.into_iter().flat_map(|all| all.iter_mut()) {
        let is_own = |source: &Item| source.get("editable").or(source.get("virtual")).is_some();
        if package.get("source").is_none_or(is_own) {
            package.remove("version");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In each file, `OWN` is the package's own version and `DEP` that of a dependency.
    const FILES: &[(&str, &str)] = &[
        (
            "package.json",
            r#"{"version":"OWN","scripts":{"test":"OWN"},"dependencies":{"a":"DEP"}}"#,
        ),
        ("package.json", r#"{"description":"OWN","scripts":{"postinstall":"DEP"}}"#),
        ("package.json", r#"{"scripts":{"prepare":"npm run a","a":"DEP","b":"OWN"}}"#),
        (
            "package-lock.json",
            r#"{"version":"OWN","packages":{"":{"version":"OWN"},"lib":{"version":"OWN"},
                "lib/node_modules/a":{"version":"DEP"}}}"#,
        ),
        ("bun.lock", "{\n  \"version\": \"OWN\",\n  \"a\": [\"a@DEP\"],\n}"),
        (
            "pyproject.toml",
            "[project]\nversion = 'OWN'\ndependencies = ['a==DEP']\n[tool.ruff]\nx = 'OWN'",
        ),
        ("pyproject.toml", "[tool.poetry]\nversion = 'OWN'\ndependencies.a.version = 'DEP'"),
        (
            "uv.lock",
            "[[package]]\nversion = 'OWN'\nsource = { editable = '.' }
            [[package]]\nversion = 'DEP'\nsource = { registry = 'r' }",
        ),
        ("setup.py", "setup(\n    version='OWN',\n    install_requires=['a==DEP'])"),
        ("setup.py", "setup(\n    version='1', install_requires=['a==DEP'])"),
        (
            "setup.cfg",
            "[metadata]\nversion = OWN\n[options]\ninstall_requires = a==DEP\n[flake8]\nx = OWN",
        ),
        (
            "Cargo.toml",
            "[package]\nversion = 'OWN'\n[dependencies]\na = 'DEP'\nb = { path = 'b', version = 'OWN' }",
        ),
        ("Cargo.lock", "[[package]]\nversion = 'OWN'\n[[package]]\nversion = 'DEP'\nsource = 'r'"),
        ("package.json", "{ not JSON DEP"),
    ];

    #[test]
    fn a_dependencys_version_counts_and_the_packages_own_does_not() {
        for (name, text) in FILES {
            let with = |own, dep| {
                Essence::of(name, text.replace("OWN", own).replace("DEP", dep).as_bytes()).text
            };
            assert_eq!(with("1.0", "1.0"), with("2.0", "1.0"), "{text}");
            assert_ne!(with("1.0", "1.0"), with("1.0", "2.0"), "{text}");
        }
    }
}
