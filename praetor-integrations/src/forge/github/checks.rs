//! GitHub's two kinds of result for a commit: statuses and check runs.

use std::sync::Once;

use serde::Deserialize;

use crate::forge::http::{Http, if_visible, with_query};
use crate::forge::model::Origin;
use crate::forge::{Check, CheckState, Result};

#[derive(Deserialize)]
struct CommitStatus {
    id: u64,
    context: String,
    state: String,
    description: Option<String>,
    target_url: Option<String>,
}

#[derive(Clone, Deserialize)]
struct CheckRun {
    id: u64,
    name: String,
    conclusion: Option<String>,
    html_url: Option<String>,
    output: Output,
    app: Option<App>,
    check_suite: Option<Suite>,
    #[serde(skip)]
    workflow: Option<WorkflowRun>,
}

#[derive(Clone, Deserialize)]
struct Suite {
    id: u64,
}

#[derive(Clone, Deserialize)]
struct WorkflowRun {
    check_suite_id: Option<u64>,
    path: String,
    event: String,
}

#[derive(Clone, Deserialize)]
struct Output {
    title: Option<String>,
    summary: Option<String>,
    annotations_count: u64,
}

#[derive(Clone, Deserialize, PartialEq)]
struct App {
    slug: Option<String>,
}

#[derive(Deserialize)]
struct Annotation {
    path: String,
    start_line: u64,
    annotation_level: Option<String>,
    message: Option<String>,
}

pub(super) fn of_commit(http: &Http, commit: &str) -> Result<Vec<Check>> {
    let url = http.repo(&["commits", commit, "status"]);
    let statuses =
        http.list::<CommitStatus>(url, Some("statuses"))?.into_iter().map(|status| Check {
            id: format!("status-{}", status.id),
            name: status.context,
            state: match status.state.as_str() {
                "success" => CheckState::Passed,
                "failure" | "error" => CheckState::Failed,
                _ => CheckState::Pending,
            },
            description: status.description.unwrap_or_default(),
            url: status.target_url,
            origin: Origin::Status { commit: commit.to_owned() },
        });
    let url = with_query(http.repo(&["commits", commit, "check-runs"]), &[("filter", "latest")]);
    let mut runs =
        if_visible(http.list::<CheckRun>(url, Some("check_runs")))?.unwrap_or_else(|| {
            static WARNED: Once = Once::new();
            WARNED.call_once(|| {
                tracing::warn!(
                    "the token may not read check runs, so their failures reach no agent; use one \
                 that may read checks"
                );
            });
            Vec::new()
        });
    name_workflows(http, commit, &mut runs)?;
    // `latest` is of each suite, so the runs of earlier suites are still listed.
    let current = runs.iter().filter(|run| !runs.iter().any(|other| other.replaces(run)));
    Ok(statuses.chain(current.cloned().map(Check::from)).collect())
}

/// Jobs of two workflows may have one name. That matters only while some job has not passed.
fn name_workflows(http: &Http, commit: &str, runs: &mut [CheckRun]) -> Result<()> {
    let is_open = |run: &CheckRun| run.conclusion.as_deref() != Some("success");
    if !runs.iter().any(|run| run.is_actions_job() && run.check_suite.is_some() && is_open(run)) {
        return Ok(());
    }
    let url = with_query(http.repo(&["actions", "runs"]), &[("head_sha", commit)]);
    let all: Vec<WorkflowRun> =
        if_visible(http.list(url, Some("workflow_runs")))?.unwrap_or_default();
    for run in runs {
        let Some(suite) = &run.check_suite else { continue };
        run.workflow = all.iter().find(|it| it.check_suite_id == Some(suite.id)).cloned();
    }
    Ok(())
}

impl WorkflowRun {
    /// The name of the workflow's file. Its path may end in `@` and a ref.
    fn file(&self) -> &str {
        let path = self.path.split('@').next().unwrap_or_default();
        path.rsplit('/').next().unwrap_or(path)
    }
}

impl CheckRun {
    fn is_actions_job(&self) -> bool {
        self.app.as_ref().and_then(|app| app.slug.as_deref()) == Some("github-actions")
    }

    /// One workflow may run for a push and for a pull request, on different trees.
    fn cause(&self) -> Option<(&str, &str)> {
        self.workflow.as_ref().map(|it| (it.file(), it.event.as_str()))
    }

    /// Whether this is a later run of the same job. One that was skipped or cancelled undoes no verdict.
    fn replaces(&self, other: &Self) -> bool {
        let is_void =
            |run: &Self| matches!(run.conclusion.as_deref(), Some("cancelled" | "skipped"));
        self.id > other.id
            && self.name == other.name
            && self.app == other.app
            && self.cause() == other.cause()
            && (is_void(other) || !is_void(self))
    }
}

impl From<CheckRun> for Check {
    fn from(run: CheckRun) -> Self {
        let (is_actions_job, has_ended) = (run.is_actions_job(), run.conclusion.is_some());
        let Output { title, summary, annotations_count } = run.output;
        let said: Vec<_> =
            [title, summary].into_iter().flatten().filter(|part| !part.is_empty()).collect();
        Self {
            id: format!("run-{}", run.id),
            name: run.name,
            state: match run.conclusion.as_deref() {
                Some("success" | "neutral" | "skipped") => CheckState::Passed,
                Some("failure" | "timed_out" | "startup_failure") => CheckState::Failed,
                _ => CheckState::Pending,
            },
            description: if said.is_empty() {
                run.conclusion.unwrap_or_default()
            } else {
                said.join("\n")
            },
            url: run.html_url,
            origin: Origin::CheckRun {
                id: run.id,
                is_actions_job,
                has_ended,
                workflow: run.workflow.map(|it| it.file().into()),
                has_annotations: annotations_count > 0,
            },
        }
    }
}

/// The first hundred annotations, failures first.
pub(super) fn annotations(http: &Http, run: u64) -> Result<Vec<String>> {
    let url = http.repo(&["check-runs", &run.to_string(), "annotations"]);
    let mut all: Vec<Annotation> = http.list_until(url, None, |_| true)?;
    all.sort_by_key(|annotation| annotation.annotation_level.as_deref() != Some("failure"));
    let line = |it: Annotation| {
        format!("{}:{}: {}", it.path, it.start_line, it.message.unwrap_or_default())
    };
    Ok(all.into_iter().map(line).collect())
}
