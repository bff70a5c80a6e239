//! The variables that a program would have on its own: the host's, and those from its settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use praetor_turn::{AgentError, Launcher};
use serde_json::Value;

use super::{Files, Key, Launch, plain_name};
use crate::program::var;

pub(crate) struct Variables<'a> {
    host: Option<&'a dyn Launcher>,
    from_files: BTreeMap<String, (PathBuf, String)>,
}

impl<'a> Variables<'a> {
    /// The table at this path of keys in `files`, which overrides the host's variables.
    pub(crate) fn new(host: Option<&'a dyn Launcher>, files: &Files, keys: &[&str]) -> Self {
        let mut from_files = BTreeMap::new();
        for (file, table) in files.values(keys) {
            for (name, value) in table.as_object().into_iter().flatten() {
                let text = match value {
                    Value::String(text) => text.trim().to_owned(),
                    Value::Number(_) | Value::Bool(_) => value.to_string(),
                    _ => continue,
                };
                from_files.insert(name.clone(), (file.to_owned(), text));
            }
        }
        Self { host, from_files }
    }

    pub(crate) fn of_host(host: &'a dyn Launcher) -> Self {
        Self { host: Some(host), from_files: BTreeMap::new() }
    }

    /// Lets the host's variables override those from files.
    pub(crate) fn host_first(mut self) -> Self {
        let host = self.host;
        self.from_files.retain(|name, _| host.is_none_or(|host| host.var(name).is_none()));
        self
    }

    /// A variable that is set and not blank.
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        match self.from_files.get(name) {
            Some((_, value)) => Some(value.as_str()).filter(|value| !value.is_empty()),
            None => var(self.host?, name),
        }
    }

    /// The first of these that is set, which must be fit to be part of a URL.
    pub(crate) fn plain(&self, names: &[&str]) -> Result<Option<&str>, AgentError> {
        let found = names.iter().find_map(|name| Some((self.source(name), self.get(name)?)));
        found.map(|(source, value)| plain_name(source, value)).transpose()
    }

    pub(crate) fn is_on(&self, name: &str) -> bool {
        let is_yes = |it: &str| matches!(&*it.to_lowercase(), "1" | "true" | "yes" | "on");
        self.get(name).is_some_and(is_yes)
    }

    /// The file that gives a variable its value, if one does.
    pub(crate) fn file(&self, name: &str) -> Option<&Path> {
        self.get(name).and(self.from_files.get(name)).map(|(file, _)| file.as_path())
    }

    /// A variable's name, and its file if it has one, for messages.
    pub(crate) fn source(&self, name: &str) -> String {
        self.file(name).map_or_else(|| name.into(), |file| format!("{name} of {}", file.display()))
    }

    pub(crate) fn key(&self, name: &str) -> Option<Key> {
        Some(Key::Given { source: self.source(name), value: self.get(name)?.into() })
    }

    /// Those of `names` that are set.
    pub(crate) fn select(&self, names: &[&str]) -> Launch {
        let set = names.iter().filter_map(|it| Some((it.to_string(), self.get(it)?.to_owned())));
        Launch { env: set.collect(), ..Launch::default() }
    }

    /// All that the files set. They may be secrets, so this is only for a process on the host.
    pub(crate) fn all_from_files(&self) -> Launch {
        let all = self.from_files.iter().map(|(name, (_, value))| (name.clone(), value.clone()));
        Launch { env: all.collect(), ..Launch::default() }
    }
}
