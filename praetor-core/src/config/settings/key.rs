//! How a setting is declared, and the values that it can take.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Field;
use crate::base::{Error, Result, text};
use crate::config::{commit_message, keys};
use crate::model::Gate;

/// The type of a setting's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// Any text. Empty means unset.
    Text,
    /// True or false.
    Switch,
    /// A whole number, no less than this.
    Count(u64),
    /// A number from 0 up, which may have a fraction.
    Number,
    /// One of these words.
    Choice(&'static [&'static str]),
    /// A length of time, such as `90s` or `1h30m`. Zero means no limit.
    Duration,
    /// A list of texts. Each layer of settings adds to the list.
    List,
    /// Named checks, as `NAME=COMMAND` in a flag and as a table in a file.
    Gates,
    /// Values by name, as `NAME=VALUE` in a flag and as a table in a file. See [`Field`].
    Table,
}

/// A setting, declared once. Its flag, its key in files, its default and its help all come from here.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Key {
    /// The key in files, and the flag after `--`.
    pub name: &'static str,
    /// The type of its value.
    pub kind: Kind,
    /// The default as it would be typed; for a list, its items separated by spaces.
    pub default: &'static str,
    /// One line of help.
    pub help: &'static str,
    /// The heading that it is listed under.
    pub group: &'static str,
    /// Other spellings of the flag.
    pub aliases: &'static [&'static str],
    /// Whether a file in the repository is barred from setting it.
    pub user_only: bool,
}

impl Key {
    /// Declares a setting that any layer may set.
    pub const fn new(
        group: &'static str,
        name: &'static str,
        kind: Kind,
        default: &'static str,
        help: &'static str,
    ) -> Self {
        Self { name, kind, default, help, group, aliases: &[], user_only: false }
    }

    /// Accepts other spellings of the flag.
    pub const fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    /// For a setting that widens the sandbox, or names a program or a URL: it counts only from the
    /// user's own file or a flag.
    pub const fn user_only(self) -> Self {
        Self { user_only: true, ..self }
    }

    pub(super) fn is_spelt(&self, name: &str) -> bool {
        let name = name.replace('_', "-");
        self.name == name || self.aliases.contains(&name.as_str())
    }

    pub(super) fn default_value(&self) -> Result<Value> {
        match self.kind {
            Kind::List => {
                Ok(Value::List(self.default.split_whitespace().map(Into::into).collect()))
            }
            Kind::Gates => Ok(Value::Gates(Vec::new())),
            Kind::Table => Ok(Value::Table(Vec::new())),
            _ => self.parse(self.default),
        }
    }

    /// Reads a value from a command line, where a bad one is a usage error.
    pub(super) fn parse_argument(&self, typed: &str) -> Result<Value> {
        self.parse(typed).map_err(|error| {
            Error::usage(error.message()).with_hint(error.hint().unwrap_or_default())
        })
    }

    /// Reads one value as it is typed.
    pub(super) fn parse(&self, typed: &str) -> Result<Value> {
        let wrong = |hint: String| {
            Error::invalid(format!("`{typed}` is not a value for `{}`", self.name)).with_hint(hint)
        };
        let word = typed.trim().to_lowercase();
        match self.kind {
            Kind::Text if self.name == keys::COMMIT_MESSAGE.name => {
                commit_message::check(typed).map(|()| Value::Text(typed.into()))
            }
            Kind::Text if self.name == keys::POOL.name => {
                crate::model::pool_name(typed).map(Value::Text)
            }
            Kind::Text => Ok(Value::Text(typed.into())),
            Kind::List => Ok(Value::List(vec![typed.into()])),
            Kind::Switch => {
                switch(&word).map(Value::Switch).ok_or_else(|| wrong("use true or false".into()))
            }
            Kind::Count(least) => (word.parse().ok().filter(|count| *count >= least))
                .map(Value::Count)
                .ok_or_else(|| wrong(format!("use a whole number, {least} or more"))),
            Kind::Number => (word.parse().ok().filter(|n: &f64| n.is_finite() && *n >= 0.0))
                .map(Value::Number)
                .ok_or_else(|| wrong("use a number, 0 or more, such as 2.5".into())),
            Kind::Table => (typed.split_once('='))
                .map(|(name, value)| Value::Table(vec![Field::new(name, vec![value.into()], None)]))
                .ok_or_else(|| wrong("write NAME=VALUE".into())),
            Kind::Choice(words) if words.contains(&word.as_str()) => Ok(Value::Text(word)),
            Kind::Choice(words) => Err(wrong(text::suggest(typed, words))),
            Kind::Duration => duration(&word).map(Value::Duration),
            Kind::Gates => {
                let (name, command) = typed.split_once('=').unwrap_or((typed, ""));
                Ok(Value::Gates(vec![Gate::new(name, command)?]))
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Value {
    Text(String),
    Switch(bool),
    Count(u64),
    Number(f64),
    Duration(Duration),
    List(Vec<String>),
    Gates(Vec<Gate>),
    Table(Vec<Field>),
}

/// The spellings of true and false in settings and in YAML 1.1.
pub(crate) fn switch(word: &str) -> Option<bool> {
    match word.to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

pub(crate) fn duration(typed: &str) -> Result<Duration> {
    let parsed = typed.parse::<jiff::SignedDuration>().ok().and_then(|span| span.try_into().ok());
    parsed.or((typed == "0").then_some(Duration::ZERO)).ok_or_else(|| {
        Error::invalid(format!("`{typed}` is not a length of time"))
            .with_hint("give a unit, as in 90s, 10m or 1h30m; 0 means no limit")
    })
}
