//! One entry of a setting that is a table.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::base::{Error, Place, Result, text};

/// One entry of a [`Kind::Table`](super::Kind::Table). Inner tables give it a dotted name, so
/// `url` under `[providers.mine]` is `mine.url`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    name: String,
    values: Vec<String>,
    #[serde(skip)]
    place: Option<Place>,
}

impl Field {
    pub(super) fn new(name: &str, values: Vec<String>, place: Option<Place>) -> Self {
        Self { name: name.trim().into(), values, place }
    }

    /// The entry's full dotted name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The entry's value, or each item if the value is a list.
    pub fn values(&self) -> &[String] {
        &self.values
    }

    /// Parses the entry's single value. `expected` says what that should be, as in "a number".
    pub fn parse<T: FromStr>(&self, expected: &str) -> Result<T> {
        let parsed = if let [value] = &self.values[..] { value.trim().parse().ok() } else { None };
        parsed.ok_or_else(|| self.fault(format!("`{}` must be {expected}", self.name)))
    }

    /// For a name such as `mine.url`: what precedes the last dot, and which of `keys` follows it.
    pub fn split<'k>(&self, keys: &[&'k str]) -> Result<(&str, &'k str)> {
        let (owner, key) = self.name.rsplit_once('.').unwrap_or_default();
        let known = keys.iter().find(|known| **known == key.replace('_', "-"));
        known.map(|known| (owner, *known)).ok_or_else(|| {
            self.fault(format!("unknown key `{}`", self.name)).with_hint(text::suggest(key, keys))
        })
    }

    /// An error that points at the entry's place in its file.
    pub fn fault(&self, message: impl Into<String>) -> Error {
        match &self.place {
            Some(place) => Error::invalid(message).at(&place.path, (place.line, place.column)),
            None => Error::usage(message),
        }
    }
}
