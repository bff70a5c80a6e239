//! The effective value of each setting, for people to read.

use super::key::Value;
use super::{Key, Settings, keys};
use crate::model::Layer;

/// A setting's value once every layer is applied.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Effective {
    /// The setting's declaration.
    pub key: Key,
    /// The value as it would be typed in a flag. Commas join the items of a list or a table.
    /// A secret is [hidden](Key::shown).
    pub value: String,
    /// The strongest place that sets it.
    pub origin: Origin,
}

/// Where a setting's value comes from, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// Nothing sets it.
    Default,
    /// The user's own file.
    User,
    /// The repository's `.praetor/config.toml`.
    Repository,
    /// The section for this project in the user's file.
    UserProject,
    /// A task or a plan.
    Task,
    /// A flag, or [`Settings::set`].
    Flag,
}

impl Origin {
    /// Its name in `praetor config show`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Default => "default",
            Self::User => "config",
            Self::Repository => "repository",
            Self::UserProject => "project",
            Self::Task => "task",
            Self::Flag => "flag",
        }
    }
}

impl Key {
    /// A value of this setting as it may be printed, which for a secret is `(hidden)`.
    pub fn shown<'a>(&self, value: &'a str) -> &'a str {
        // Whoever knows a webhook's address can post to it, and in ntfy can read it too.
        // An MCP server's address, headers and variables may hold a token.
        let is_secret = [keys::NOTIFY_URL.name, keys::MCP_SERVERS.name].contains(&self.name);
        if is_secret && !value.is_empty() { "(hidden)" } else { value }
    }
}

impl Settings {
    /// Every setting, in the order of their names.
    pub fn effective(&self) -> Vec<Effective> {
        let settings = self.defaults.keys().filter_map(|name| self.setting(name));
        let effective = settings.map(|setting| Effective {
            key: setting.key,
            value: setting.key.shown(&typed(&setting.value)).into(),
            origin: match setting.layer {
                Layer::Default => Origin::Default,
                Layer::User => Origin::User,
                Layer::Repository => Origin::Repository,
                Layer::UserProject => Origin::UserProject,
                Layer::Task => Origin::Task,
                Layer::Flag => Origin::Flag,
            },
        });
        effective.collect()
    }
}

pub(super) fn typed(value: &Value) -> String {
    match value {
        Value::Text(text) => text.clone(),
        Value::Switch(on) => on.to_string(),
        Value::Count(count) => count.to_string(),
        Value::Number(number) => number.to_string(),
        Value::Duration(length) => {
            let length = jiff::SignedDuration::try_from(*length).unwrap_or_default();
            format!("{length:#}").replace(' ', "")
        }
        Value::List(items) => items.join(", "),
        Value::Gates(gates) => {
            let gates = gates.iter().map(|gate| format!("{}={}", gate.name, gate.command));
            gates.collect::<Vec<_>>().join(", ")
        }
        Value::Table(fields) => {
            let fields =
                fields.iter().map(|field| format!("{}={}", field.name(), field.values().join(" ")));
            fields.collect::<Vec<_>>().join(", ")
        }
    }
}
