//! A program's settings files, in JSON, TOML or as `NAME=VALUE` lines.

use std::path::{Path, PathBuf};
use std::{fs, io};

use praetor_turn::AgentError;
use serde_json::Value;

use super::refusal;

const MAX_BYTES: u64 = 64 << 20;

/// Files of which each overrides those before it.
#[derive(Clone, Default)]
pub(crate) struct Files(Vec<(PathBuf, Value)>);

impl Files {
    pub(crate) fn read(paths: impl IntoIterator<Item = PathBuf>) -> Result<Self, AgentError> {
        let mut files = Self::default();
        paths.into_iter().try_for_each(|path| files.add(path))?;
        Ok(files)
    }

    /// Adds a file, if it exists. One that cannot be read is an error, since it may name a provider.
    pub(crate) fn add(&mut self, path: PathBuf) -> Result<(), AgentError> {
        let text = match path.metadata() {
            Ok(file) if file.len() > MAX_BYTES => Err(io::ErrorKind::FileTooLarge.into()),
            Ok(file) if file.is_file() => fs::read(&path),
            Err(error) if path.is_symlink() => Err(error),
            _ => return Ok(()),
        };
        let text = text.map_err(|error| unreadable(&path, &error.to_string()))?;
        self.add_text(path, &String::from_utf8_lossy(&text))
    }

    pub(crate) fn add_text(&mut self, path: PathBuf, text: &str) -> Result<(), AgentError> {
        let text = text.trim_start_matches('\u{feff}');
        // Errors name the line and do not quote it, as it may hold a key.
        let at_line = |offset: usize| {
            let line = 1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
            unreadable(&path, &format!("line {line} is not valid"))
        };
        let value = if path.ends_with(".env") {
            text.lines().filter_map(assignment).collect()
        } else if path.extension().is_some_and(|it| it == "toml") {
            toml_edit::de::from_str(text)
                .map_err(|it| at_line(it.span().map_or(0, |at| at.start)))?
        } else {
            jsonc_parser::parse_to_serde_value::<Option<Value>>(text, &Default::default())
                .map_err(|error| at_line(error.range().start))?
                .unwrap_or_default()
        };
        self.push(path, value);
        Ok(())
    }

    pub(crate) fn push(&mut self, path: PathBuf, value: Value) {
        if value.is_object() {
            self.0.push((path, value));
        }
    }

    /// These files, overridden by `stronger`.
    pub(crate) fn then(&self, stronger: &Self) -> Self {
        Self(self.0.iter().chain(&stronger.0).cloned().collect())
    }

    /// The value that counts at this path of keys, and its file.
    pub(crate) fn find(&self, keys: &[&str]) -> Option<(&Path, &Value)> {
        self.values(keys).next_back()
    }

    /// The same for a string that is not blank.
    pub(crate) fn text(&self, keys: &[&str]) -> Option<(&Path, &str)> {
        let (file, value) = self.find(keys)?;
        Some((file, value.as_str()?.trim())).filter(|(_, text)| !text.is_empty())
    }

    /// What all files say at this path of keys, with tables merged.
    pub(crate) fn merged(&self, keys: &[&str]) -> Value {
        let mut merged = Value::Null;
        self.values(keys).for_each(|(_, value)| merge(&mut merged, value));
        merged
    }

    /// Each file's value at this path of keys, the weakest first.
    pub(super) fn values(&self, keys: &[&str]) -> impl DoubleEndedIterator<Item = (&Path, &Value)> {
        let all = self.0.iter().map(move |(file, top)| {
            (file.as_path(), keys.iter().fold(top, |value, key| &value[*key]))
        });
        all.filter(|(_, value)| !value.is_null())
    }
}

fn merge(base: &mut Value, stronger: &Value) {
    match (base.as_object_mut(), stronger.as_object()) {
        (Some(base), Some(stronger)) => {
            for (key, value) in stronger {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        _ => *base = stronger.clone(),
    }
}

fn assignment(line: &str) -> Option<(&str, &str)> {
    let line = line.trim();
    let (name, value) = line.strip_prefix("export ").unwrap_or(line).split_once('=')?;
    let value = value.trim();
    let quoted = ['"', '\''].into_iter().find_map(|it| value.strip_prefix(it)?.split_once(it));
    let value = quoted.or(value.split_once(" #")).map_or(value, |(value, _)| value);
    Some((name.trim(), value)).filter(|_| !line.starts_with('#'))
}

fn unreadable(path: &Path, why: &str) -> AgentError {
    let message = format!("cannot tell whether {} chooses a provider: {why}", path.display());
    refusal(message, "correct the file")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_format_is_read_and_later_files_win() {
        let mut files = Files::default();
        for (name, text) in [
            ("empty.json", "\n"),
            ("a.json", "\u{feff}{ // mine\r\n \"t\": {\"a\": 1, \"b\": 1,}, \"Q\": 1 }"),
            ("b.toml", "[t]\r\nb = 2\r\n"),
            (".env", "# N=1\nexport Q=\"a #b\" # c\r\nP = x=y # z\nnothing\n"),
        ] {
            files.add_text(name.into(), text).unwrap();
        }
        assert_eq!(files.merged(&[]), json!({ "t": { "a": 1, "b": 2 }, "Q": "a #b", "P": "x=y" }));
        assert_eq!(files.find(&["t", "a"]).unwrap().0, Path::new("a.json"));
    }

    #[test]
    fn an_error_names_its_line_and_does_not_quote_it() {
        for (name, text) in [("a.json", "{\n\"key\": \"canary"), ("a.toml", "\nkey = \"canary")] {
            let message = Files::default().add_text(name.into(), text).unwrap_err().message;
            assert!(message.contains(name) && message.contains("line 2"), "{message}");
            assert!(!message.contains("canary"));
        }
    }
}
