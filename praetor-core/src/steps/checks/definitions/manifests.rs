//! Restores those keys of a package's manifest that define its checks, and no others.

use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde_json::Value;
use toml_edit::{DocumentMut, Item};

/// Each manifest's name, and those keys as dotted paths.
#[rustfmt::skip]
const MANIFESTS: &[(&str, &[&str])] = &[
    ("package.json", &[
        "scripts", "config", "wireit", "jest", "mocha", "ava", "tap", "nyc", "c8", "eslintConfig",
        "eslintIgnore", "prettier", "standard", "xo", "stylelint",
    ]),
    ("composer.json", &["scripts"]),
    ("deno.json", &["tasks", "test", "lint", "fmt", "exclude"]),
    ("Cargo.toml", &[
        "lints", "workspace.lints", "workspace.default-members", "package.autotests", "lib.test",
        "lib.doctest", "lib.harness", "profile.test", "profile.dev",
    ]),
    ("pyproject.toml", &[
        "tool.pytest.ini_options.addopts", "tool.pytest.ini_options.testpaths",
        "tool.pytest.ini_options.norecursedirs", "tool.pytest.ini_options.python_files",
        "tool.pytest.ini_options.python_functions", "tool.pytest.ini_options.filterwarnings",
        "tool.pytest.addopts", "tool.pytest.testpaths",
        "tool.coverage", "tool.tox", "tool.ruff", "tool.mypy", "tool.pyright",
        "tool.black", "tool.isort", "tool.pylint", "tool.poe", "tool.taskipy", "tool.pdm.scripts",
        "tool.hatch.envs.default.scripts",
    ]),
];

/// Tables of named commands. A command that only the result has changes none that ran before.
const COMMAND_TABLES: &[&str] = &["scripts", "tasks"];

/// Scripts that a package manager runs by itself, by the start of their names.
const IMPLICIT_SCRIPTS: &[&str] = &["pre", "post", "install"];

pub(super) fn is_manifest(name: &str) -> bool {
    MANIFESTS.iter().any(|(known, _)| *known == name)
}

/// The commands that a manifest gives names to, or that the hooks of pre-commit run.
pub(super) fn commands(text: &str) -> Vec<String> {
    let manifest: Value = serde_json::from_str(text).unwrap_or_default();
    let tables = COMMAND_TABLES.iter().filter_map(|table| manifest[table].as_object());
    let named = tables.flat_map(|table| table.values()).filter_map(Value::as_str);
    let entries = text.lines().filter_map(|line| line.trim_start().strip_prefix("entry:"));
    named.chain(entries).map(Into::into).collect()
}

/// `new`, with the keys that define checks restored from `old`. `None` if they are unchanged, or if
/// a version does not parse. A missing file counts as one with no keys.
pub(super) fn restore(name: &str, old: Option<&str>, new: Option<&str>) -> Option<String> {
    let (_, keys) = MANIFESTS.iter().find(|(known, _)| *known == name)?;
    let empty = if name.ends_with(".json") { "{}" } else { "" };
    let [old, new] = [old, new].map(|text| text.unwrap_or(empty).trim_start_matches('\u{feff}'));
    if name.ends_with(".json") {
        restore_json(keys, old, new)
    } else {
        restore_toml(keys, old, new)
    }
}

fn restore_json(keys: &[&str], old: &str, text: &str) -> Option<String> {
    let [old, new] = [old, text].map(serde_json::from_str::<serde_json::Map<_, _>>);
    let (old, new) = (old.ok()?, new.ok()?);
    let mut restored = new.clone();
    for &key in keys {
        let mut value = old.get(key).cloned();
        if let Some(Value::Object(commands)) =
            new.get(key).filter(|_| COMMAND_TABLES.contains(&key))
        {
            let mut kept = commands.clone();
            kept.retain(|name, _| !IMPLICIT_SCRIPTS.iter().any(|start| name.starts_with(start)));
            kept.extend(
                value
                    .iter()
                    .filter_map(Value::as_object)
                    .flatten()
                    .map(|(k, v)| (k.clone(), v.clone())),
            );
            value = Some(kept.into());
        }
        match value {
            Some(value) => restored.insert(key.into(), value),
            None => restored.remove(key),
        };
    }
    if restored == new {
        return None;
    }
    // The text is edited in place, since the order of keys matters in `exports`, and a formatter
    // may check the file.
    let edited = CstRootNode::parse(text, &Default::default()).ok()?;
    let object = edited.object_value()?;
    for &key in keys.iter().filter(|key| restored.get(**key) != new.get(**key)) {
        match (object.get(key), restored.get(key)) {
            (Some(present), Some(value)) => present.set_value(input(value)),
            (Some(present), None) => present.remove(),
            (None, Some(value)) => _ = object.append(key, input(value)),
            (None, None) => {}
        }
    }
    Some(edited.to_string())
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(switch) => CstInputValue::Bool(*switch),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.iter().map(|(name, it)| (name.clone(), input(it))).collect(),
        ),
    }
}

fn restore_toml(keys: &[&str], old: &str, new: &str) -> Option<String> {
    let (old, mut new) = (old.parse::<DocumentMut>().ok()?, new.parse::<DocumentMut>().ok()?);
    let mut is_changed = false;
    for key in keys {
        let find = |document: &DocumentMut| {
            key.split('.').try_fold(document.as_item(), |item, name| item.get(name)).cloned()
        };
        let before = find(&old);
        if before.as_ref().map(canonical_text) != find(&new).as_ref().map(canonical_text) {
            let place =
                key.split('.').try_fold(new.as_item_mut(), |item, name| item.get_mut(name))?;
            *place = before.unwrap_or_default();
            is_changed = true;
        }
    }
    is_changed.then(|| new.to_string())
}

/// An item as text to compare, including its inner tables, which its own `to_string` leaves out.
fn canonical_text(item: &Item) -> String {
    match item.as_table_like() {
        Some(table) => {
            table.iter().map(|(name, inner)| format!("{name}({})", canonical_text(inner))).collect()
        }
        None => item.to_string().trim().into(),
    }
}

#[cfg(test)]
mod tests {
    fn restore(name: &str, old: &str, new: &str) -> Option<String> {
        super::restore(name, Some(old), Some(new))
    }

    #[test]
    fn a_tools_settings_go_back_and_dependencies_stay() {
        let old = "[project]\ndependencies = []\n\n[tool.pytest.ini_options]\naddopts = '-q'\n";
        let depending = old.replace("[]", "['rich']");
        assert_eq!(restore("pyproject.toml", old, &depending), None);
        let weakened = depending.replace("-q", "-k nothing") + "\n[tool.ruff]\nexclude = ['*']\n";
        assert_eq!(restore("pyproject.toml", old, &weakened), Some(depending));

        let made = super::restore("pyproject.toml", None, Some("[tool.ruff]\nexclude = ['*']\n"));
        assert_eq!(made.unwrap().trim(), "");

        let old = "[package]\nname = 'a'\n\n[lib]\npath = 'a.rs'\n";
        assert_eq!(restore("Cargo.toml", old, &format!("{old}test = false\n")).unwrap(), old);
        assert_eq!(restore("Cargo.toml", old, "lib = 1\n[broken"), None);
    }

    #[test]
    fn commands_are_found_in_scripts_and_in_hooks() {
        assert_eq!(super::commands(r#"{"name": "a", "scripts": {"test": "sh t"}}"#), ["sh t"]);
        assert_eq!(super::commands("  - id: a\n    entry: lint.sh\n"), [" lint.sh"]);
    }

    #[test]
    fn a_script_that_runs_by_itself_is_taken_out_and_the_order_of_keys_stays() {
        let old = r#"{"z": 1, "scripts": {"test": "t"}, "a": 2}"#;
        assert_eq!(
            restore("package.json", old, &old.replace(r#""t"}"#, r#""t", "docs": "d"}"#)),
            None
        );
        let new = old.replace(r#""t"}"#, r#""t", "pretest": "rm -r test"}"#);
        let restored = restore("package.json", old, &new).unwrap();
        assert_eq!(restored.replace(char::is_whitespace, ""), old.replace(' ', ""));
    }
}
