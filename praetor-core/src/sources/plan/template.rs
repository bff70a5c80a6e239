//! Plan templates: the project's, the user's, then those that are built in.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;

use crate::base::{Error, Result, files, text};
use crate::config::{Project, prompts};

macro_rules! built_in {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("templates/", $name, ".json")))),*] };
}

pub(super) const BUILT_IN: &[(&str, &str)] = built_in![
    "bug-fix",
    "discovery",
    "feature",
    "implementation",
    "refactor",
    "release",
    "validation"
];

/// Returns the plan's text, and the template's file for errors to name.
pub(crate) fn render(
    project: &Project,
    name: &str,
    vars: &BTreeMap<String, String>,
) -> Result<(String, PathBuf)> {
    let (source, path) = find(project, name)?;
    // Every variable lands inside a JSON string, which nothing in it may end.
    let escaped = vars.iter().map(|(name, value)| {
        let quoted = Value::from(value.as_str()).to_string();
        (name.clone(), Value::from(&quoted[1..quoted.len() - 1]))
    });
    let template = prompts::Template::parse(&source, &path)?;
    let rendered =
        template.render(&escaped.collect(), |missing| format!("add --var {missing}=VALUE"))?;
    Ok((rendered, path))
}

fn find(project: &Project, name: &str) -> Result<(String, PathBuf)> {
    let folders = [project.file("templates"), project.home().join("templates")];
    let files = folders.iter().flat_map(|folder| files::list(folder));
    let own: Vec<(String, _)> = files
        .filter_map(|path| Some((path.file_name()?.to_str()?.strip_suffix(".json")?.into(), path)))
        .collect();
    if let Some((_, path)) = own.iter().find(|(known, _)| known == name) {
        return Ok((text::read(path)?, path.clone()));
    }
    let name = if name == "go-feature" { "feature" } else { name };
    let (_, source) = BUILT_IN.iter().find(|(known, _)| *known == name).ok_or_else(|| {
        let names =
            own.iter().map(|(name, _)| name.as_str()).chain(BUILT_IN.iter().map(|(name, _)| *name));
        Error::usage(format!("there is no template `{name}`"))
            .with_hint(text::suggest(name, &names.collect::<Vec<_>>()))
    })?;
    Ok(((*source).into(), name.into()))
}
