//! The rules that hold for any plan.

use std::path::Path;
use std::sync::LazyLock;

use super::{Plan, document};
use crate::fuzz::check_faults;
use crate::{Agent, AgentError, Environment, Project, Reply, Result, Runtime, Turn, async_trait};

struct Idle;

#[async_trait]
impl Agent for Idle {
    async fn stream(&self, _: &mut Turn<'_>) -> Result<Reply, AgentError> {
        Ok(Reply::default())
    }
}

/// It only names agents, so its folder need not last.
static RUNTIME: LazyLock<Result<Runtime>> = LazyLock::new(|| {
    let folder = tempfile::tempdir()?;
    let environment = Environment::new(folder.path()).with_var("HOME", folder.path());
    let runtime = Runtime::new(Project::here(environment)?)?;
    ["claude", "codex"].iter().try_for_each(|name| runtime.register(name, Idle)).map(|()| runtime)
});

pub(crate) fn plan(bytes: &[u8]) {
    let Ok(runtime) = &*RUNTIME else { unreachable!("there is no runtime") };
    let parse = |text: &str| Plan::parse(&runtime.shared, "p", Path::new("p.json"), text);
    let text = String::from_utf8_lossy(bytes);
    let plan = match parse(&text) {
        Ok(contents) => Plan(contents.into()),
        Err(error) => return check_faults(&error, &text),
    };
    runtime.settings_for(&plan.source()).effective();
    assert!(parse(&document::write(&plan.0.value)).is_ok_and(|it| it.value == plan.0.value));
    let ids: std::collections::HashSet<_> = plan.labels().map(|(id, _)| id).collect();
    assert_eq!(ids.len(), plan.listed().len());
}
