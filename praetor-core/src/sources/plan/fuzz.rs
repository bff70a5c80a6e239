//! The rules that hold for any plan.

use std::path::Path;
use std::sync::LazyLock;

use super::{Plan, document};
use crate::base::{Error, Result};
use crate::config::{Environment, Project, Settings};
use crate::fuzz::check_faults;

/// Only its default settings matter, so its folder need not last.
static PROJECT: LazyLock<Result<(Project, Settings)>> = LazyLock::new(|| {
    let folder = tempfile::tempdir()?;
    let project = Project::here(Environment::new(folder.path()).with_var("HOME", folder.path()))?;
    Settings::load(&project).map(|settings| (project, settings))
});

fn require_agent(name: &str) -> Result<()> {
    match name.trim().to_lowercase().as_str() {
        "claude" | "codex" => Ok(()),
        _ => Err(Error::usage("unknown agent")),
    }
}

pub(crate) fn plan(bytes: &[u8]) {
    let Ok((project, settings)) = &*PROJECT else { unreachable!("there is no project") };
    let parse = |text: &str| Plan::parse(&require_agent, "p", Path::new("p.json"), text);
    let text = String::from_utf8_lossy(bytes);
    let plan = match parse(&text) {
        Ok(plan) => plan,
        Err(error) => return check_faults(&error, &text),
    };
    plan.settings(project, settings).effective();
    assert!(parse(&document::write(plan.value())).is_ok_and(|it| it.value() == plan.value()));
    let ids: std::collections::HashSet<_> = plan.labels().map(|(id, _)| id).collect();
    assert_eq!(ids.len(), plan.listed().len());
}
