//! The effective value of each setting, for people to read.

use super::key::Value;
use super::{Key, Settings};
use crate::model::Layer;

/// A setting's value once every layer is applied.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Effective {
    /// The setting's declaration.
    pub key: Key,
    /// The value as it would be typed in a flag. Commas join the items of a list or a table.
    pub value: String,
    /// The strongest layer that sets it: `default`, `config` for the user's file, `repository`,
    /// `project` for the project's section in the user's file, `task` or `flag`.
    pub source: &'static str,
}

impl Settings {
    /// Every setting, in the order of their names.
    #[doc(hidden)]
    pub fn effective(&self) -> Vec<Effective> {
        let settings = self.defaults.keys().filter_map(|name| self.setting(name));
        let effective = settings.map(|setting| Effective {
            key: setting.key,
            value: typed(&setting.value),
            source: match setting.layer {
                Layer::Default => "default",
                Layer::User => "config",
                Layer::Repository => "repository",
                Layer::UserProject => "project",
                Layer::Task => "task",
                Layer::Flag => "flag",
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
