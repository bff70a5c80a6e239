//! The agent programs' settings files, as far as they add instructions.

use std::path::Path;

use gix_ignore::glob::wildmatch;
use praetor_turn::guidance::{Adds, Instruction};
use serde_json::{Map, Value};

use super::loader::Loader;

const MAX_SETTINGS_BYTES: usize = 1 << 20;

impl<'a> Loader<'a> {
    /// The contents of a settings file in JSON or TOML.
    pub(super) fn settings(&self, path: &Path) -> Option<Value> {
        let file = self.tree.find(path).ok()?;
        parse(&self.tree.text(&file, MAX_SETTINGS_BYTES).ok()?, path)
    }

    /// Each text in the keys that add one kind of thing, with the folder and the name of its file.
    fn listed(&self, kind: Adds) -> Vec<(&'a Path, &'static str, String)> {
        let mut listed = Vec::new();
        for folder in self.outer_folders() {
            for (file, key, _) in self.conventions.keys.iter().filter(|it| it.2 == kind) {
                let settings = self.settings(&folder.join(file)).unwrap_or_default();
                let value = settings.pointer(key).unwrap_or(&Value::Null);
                let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                let texts = items.iter().filter_map(Value::as_str).filter(|it| !it.is_empty());
                listed.extend(texts.map(|text| (folder, *file, text.to_owned())));
            }
        }
        listed
    }

    pub(super) fn add_names_from_settings(&mut self) {
        for kind in [Adds::Names, Adds::SpareNames] {
            for (.., name) in self.listed(kind) {
                match self.groups.first_mut() {
                    Some(first) if kind == Adds::SpareNames => first.push(name),
                    _ => {
                        self.added_names.push(name.clone());
                        self.groups.insert(self.groups.len().min(1), vec![name]);
                    }
                }
            }
        }
    }

    pub(super) fn add_instructions_from_settings(&mut self) {
        for (folder, file, text) in self.listed(Adds::Text) {
            let path = folder.join(file);
            self.add(&path, Instruction { path: self.shown(&path), text, ..Default::default() });
        }
        for (folder, file, pattern) in self.listed(Adds::Paths) {
            if pattern.contains("://") || pattern.starts_with(['~', '/']) {
                let file = self.shown(&folder.join(file));
                self.left_out.insert(format!("{pattern} in {file} (outside the repository)"));
                continue;
            }
            let wild = pattern.find(['*', '?', '[']).unwrap_or(pattern.len());
            let (fixed, glob) = pattern.split_at(pattern[..wild].rfind('/').map_or(0, |at| at + 1));
            let fixed = folder.join(fixed);
            let Some(found) = self.find(&fixed) else { continue };
            let is_deep = glob.contains('/') || glob.contains("**");
            let names = match is_deep {
                true => self.tree.files(&found).into_iter().map(|(name, _)| name).collect(),
                false => self.tree.names(&found),
            };
            for name in names {
                let bytes = name.as_os_str().as_encoded_bytes();
                if wildmatch(glob.into(), bytes.into(), wildmatch::Mode::NO_MATCH_SLASH_LITERAL)
                    && let Some(file) =
                        self.find(&fixed.join(&name)).filter(|it| it.entry.is_file())
                {
                    self.add_file(&file.path.clone(), file, None);
                }
            }
        }
    }
}

/// Reads JSON with comments, or TOML if the file's name says so.
pub(super) fn parse(text: &str, path: &Path) -> Option<Value> {
    if path.extension().is_some_and(|end| end == "toml") {
        return Some(from_toml(text.parse::<toml_edit::DocumentMut>().ok()?.as_item()));
    }
    jsonc_parser::parse_to_serde_value(text, &Default::default()).ok()
}

/// Keeps tables, texts and lists of texts. Any other value only shows that its key is set.
fn from_toml(item: &toml_edit::Item) -> Value {
    if let Some(table) = item.as_table_like() {
        let pairs = table.iter().map(|(key, item)| (key.to_owned(), from_toml(item)));
        return pairs.collect::<Map<_, _>>().into();
    }
    match item.as_array() {
        Some(items) => items.iter().filter_map(|item| item.as_str()).collect(),
        None => item.as_str().map_or(Value::Bool(true), Into::into),
    }
}
