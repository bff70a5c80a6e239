//! The `[services]` table.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Field, Settings, duration, keys};
use crate::base::{Result, text};

const KEYS: &[&str] = &["command", "ready", "env", "timeout"];
const TIMEOUT: Duration = Duration::from_secs(60);

/// A server that the project's tests need.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Service {
    pub(crate) name: String,
    pub(crate) command: String,
    /// A command that succeeds once it serves.
    pub(crate) ready: Option<String>,
    /// Variables for every command of the sandbox.
    pub(crate) env: BTreeMap<String, String>,
    /// How long it may take to become ready.
    pub(crate) timeout: Option<Duration>,
}

impl Settings {
    /// The services, in the order in which they were declared.
    pub(crate) fn services(&self) -> Result<Vec<Service>> {
        Service::all_of(self.table(&keys::SERVICES))
    }
}

impl Service {
    pub(super) fn all_of(fields: &[Field]) -> Result<Vec<Self>> {
        let mut services: Vec<(Service, &Field)> = Vec::new();
        for field in fields {
            let (name, key) = field.name().split_once('.').unwrap_or((field.name(), "command"));
            let known = services.iter().position(|(service, _)| service.name == name);
            let index = known.unwrap_or_else(|| {
                let (name, command, env) = (name.into(), String::new(), BTreeMap::new());
                let service = Service { name, command, ready: None, env, timeout: Some(TIMEOUT) };
                services.push((service, field));
                services.len() - 1
            });
            services[index].0.set(key, field)?;
        }
        let finish = |(service, first): (Service, &Field)| match service.command.trim() {
            "" => Err(first
                .fault(format!("the service `{}` has no command", service.name))
                .with_hint("add `command = \"...\"`, which starts it")),
            _ => Ok(service),
        };
        services.into_iter().map(finish).collect()
    }

    fn set(&mut self, key: &str, field: &Field) -> Result<()> {
        let name = &self.name;
        if KEYS.contains(&field.name()) || field.name().starts_with("env.") {
            return Err(field
                .fault(format!("`{}` belongs to no service", field.name()))
                .with_hint("put it under a heading such as [services.db]"));
        }
        if key == "env" {
            return Err(field
                .fault(format!("`env` of the service `{name}` must be a table"))
                .with_hint("write env = { NAME = \"value\" }"));
        }
        let [value] = field.values() else {
            return Err(field
                .fault(format!("`{key}` of the service `{name}` takes a single value"))
                .with_hint("write it as one text in quotes"));
        };
        if value.contains('\0') {
            return Err(field.fault(format!("`{key}` of the service `{name}` has a NUL character")));
        }
        match (key, key.strip_prefix("env.")) {
            // A gate's command is called `run`.
            ("command" | "run", _) => self.command.clone_from(value),
            ("ready", _) => self.ready = Some(value.clone()).filter(|it| !it.trim().is_empty()),
            ("timeout", _) => {
                let limit = duration(value.trim()).map_err(|error| {
                    field.fault(error.message()).with_hint(error.hint().unwrap_or_default())
                })?;
                self.timeout = Some(limit).filter(|limit| !limit.is_zero());
            }
            (_, Some(variable)) if variable.is_empty() || variable.contains(['=', '\0', '.']) => {
                return Err(field
                    .fault(format!("`{variable}` is not a name for a variable"))
                    .with_hint("write env = { NAME = \"value\" }"));
            }
            (_, Some(variable)) => drop(self.env.insert(variable.into(), value.clone())),
            _ => {
                return Err(field
                    .fault(format!("unknown key `{key}` in the service `{name}`"))
                    .with_hint(text::suggest(key, KEYS)));
            }
        }
        Ok(())
    }
}
