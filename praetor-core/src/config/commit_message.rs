//! The `commit-message` template.

use std::path::Path;

use serde::Serialize;

use super::keys;
use super::prompts::Template;
use crate::base::{Error, Result, text};

const USUAL: &str = "{{.Title}}\n\n{{.Summary}}";

const NAMES: &[&str] = &["Title", "Summary", "TaskID", "TaskDescription", "Agent"];

/// What the template can use.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Variables<'a> {
    pub(crate) title: &'a str,
    pub(crate) summary: &'a str,
    #[serde(rename = "TaskID")]
    pub(crate) task_id: &'a str,
    pub(crate) task_description: &'a str,
    pub(crate) agent: &'a str,
}

/// Renders `template`, or else the usual one. An error says where in the template the fault is.
pub(crate) fn render(template: Option<&str>, variables: &Variables<'_>) -> Result<String> {
    let data = serde_json::json!(variables);
    let rendered = Template::parse(template.unwrap_or(USUAL), Path::new(""))
        .and_then(|template| template.render(&data, |missing| text::suggest(missing, NAMES)));
    rendered.map_err(|error| {
        let (line, column) = error.place().map_or((1, 1), |at| (at.line, at.column));
        let (name, fault) = (keys::COMMIT_MESSAGE.name, error.message());
        Error::invalid(format!("at line {line}, column {column} of `{name}`, {fault}"))
            .with_hint(error.hint().unwrap_or("the syntax is that of Go's text/template"))
    })
}

/// Tries a template on a task that has a summary and a description, and on one that has neither.
pub(super) fn check(template: &str) -> Result<()> {
    for text in ["", "text"].into_iter().filter(|_| !template.is_empty()) {
        let (title, task_id, agent) = ("title", "id", "agent");
        let variables = Variables { title, summary: text, task_id, task_description: text, agent };
        if render(Some(template), &variables)?.trim().is_empty() {
            let name = keys::COMMIT_MESSAGE.name;
            return Err(Error::invalid(format!("`{name}` can leave a commit without a subject"))
                .with_hint(
                    "start it with {{.Title}}; a task may have no summary and no description",
                ));
        }
    }
    Ok(())
}
