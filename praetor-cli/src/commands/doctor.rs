//! `praetor doctor`: what works on this machine, and what to do about the rest.

use anstyle::Style;
use praetor_core::sandbox::{self, Level};
use praetor_core::turn::{Description, ErrorKind};
use praetor_core::workers::WorkerStatus;
use praetor_core::{AgentProbe, Error, Result, Runtime};
use serde::Serialize;

use crate::table::{self, Row, cell};
use crate::terminal::{self, BAD, GOOD, WARNING};

/// One element of `doctor --json`, in the Go plan runner's format.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Report {
    #[serde(rename = "ID")]
    id: String,
    display_name: String,
    transport: &'static str,
    status: &'static str,
    version: String,
    path: String,
    auth: String,
    detail: String,
    checks: Vec<Check>,
}

#[derive(Serialize)]
struct Check {
    code: &'static str,
    level: &'static str,
    message: String,
    detail: String,
    hint: String,
}

impl Report {
    fn new(id: &str, title: &str, transport: &'static str) -> Self {
        let (version, path, auth, detail, checks) = Default::default();
        let display_name = if title.is_empty() { id } else { title }.into();
        Self {
            id: id.into(),
            display_name,
            transport,
            status: "pass",
            version,
            path,
            auth,
            detail,
            checks,
        }
    }

    fn note(&mut self, code: &'static str, message: impl Into<String>) {
        let (message, detail, hint) = (message.into(), String::new(), String::new());
        self.checks.push(Check { code, level: "info", message, detail, hint });
    }

    fn fault(&mut self, code: &'static str, fatal: bool, error: &Error) {
        let (level, status) = if fatal { ("error", "fail") } else { ("warn", "warn") };
        let (message, hint) = (error.message().into(), error.hint().unwrap_or_default().into());
        (self.status, self.detail) = (status, error.message().into());
        self.checks.push(Check { code, level, message, detail: String::new(), hint });
    }
}

pub(super) async fn reports(runtime: &Runtime) -> Result<Vec<Report>> {
    runtime.settings().warnings().iter().for_each(terminal::warn);
    let agents = runtime.check_agents().await?.into_iter().filter(|agent| agent.name != "mock");
    let mut reports: Vec<_> = agents.map(of_agent).collect();
    reports.extend([of_git(runtime).await, of_sandbox(runtime.settings().sandbox()?).await]);
    reports.extend(runtime.probe_forge().await.map(of_forge));
    reports.extend(runtime.workers().await.transpose().into_iter().flat_map(of_workers));
    Ok(reports)
}

pub(crate) async fn doctor(runtime: &Runtime, json: bool) -> Result<()> {
    let reports = reports(runtime).await?;
    if json {
        return terminal::print_serialized(&reports);
    }
    let rows = reports.into_iter().map(|report| {
        let colour = match report.status {
            "pass" => GOOD,
            "warn" => WARNING,
            _ => BAD,
        };
        let shown =
            report.checks.iter().filter(|it| it.level != "info" || it.code == "key_accepted");
        let remarks = shown.flat_map(|check| [check.message.as_str(), check.hint.trim_end()]);
        let remarks = remarks.filter(|text| !text.is_empty());
        let plain = |text: &str| (cell(text, 200), Style::new());
        let status = (report.status.into(), colour);
        let cells = [
            plain(&report.id),
            status,
            plain(&report.version),
            plain(&report.auth),
            plain(&report.path),
        ];
        Row { cells, detail: Some(remarks.collect::<Vec<_>>().join("\n")) }
    });
    table::render(["Name", "Status", "Version", "Sign-in", "Where"], rows.collect()).print()
}

fn of_agent(AgentProbe { name, description, health, key, .. }: AgentProbe) -> Report {
    let Description { title, program, url, version, .. } = description;
    let mut report = Report::new(&name, &title, if url.is_some() { "rest" } else { "cli" });
    let is_found = program.as_ref().is_some_and(|path| path.is_absolute() && path.is_file());
    report.path =
        url.clone().or(program.map(|path| path.display().to_string())).unwrap_or_default();
    match (&url, is_found) {
        (Some(url), _) => report.note("endpoint_configured", url),
        (None, true) => report.note("binary_found", report.path.clone()),
        (None, false) => {}
    }
    if let Some(version) = version {
        report.note("version_parsed", &version);
        report.version = version;
    }
    match health {
        Ok(needs) => {
            report.auth = needs.auth.unwrap_or_default();
            url.inspect(|url| report.note("endpoint_reachable", url));
            for notice in &needs.notices {
                report.fault(
                    "setting_unused",
                    false,
                    &Error::new(praetor_core::ErrorKind::Usage, notice),
                );
            }
            match key {
                Ok(None) => {}
                Ok(Some(address)) => {
                    report.note("key_accepted", format!("{address} takes the key"))
                }
                Err(it) if it.kind == ErrorKind::Auth => {
                    report.fault("key_refused", true, &it.into())
                }
                Err(error) => report.fault("key_unchecked", false, &error.into()),
            }
        }
        Err(error) => {
            let code = match (error.kind, url.is_some(), is_found) {
                (ErrorKind::Auth, ..) => "auth_missing",
                (ErrorKind::Transient | ErrorKind::TimeLimit, true, _) => "endpoint_unreachable",
                (_, true, _) => "endpoint_error",
                (ErrorKind::Unavailable, _, false) => "binary_missing",
                _ => "version_probe_failed",
            };
            report.fault(code, true, &error.into());
        }
    }
    report
}

async fn of_git(runtime: &Runtime) -> Report {
    let mut report = Report::new("git", "Git", "host");
    match runtime.git_version().await {
        Ok(version) => {
            report.version = version.trim_start_matches("git version ").trim().into();
            report.note("version_parsed", report.version.clone());
            let warnings = runtime.repository_warnings().await.unwrap_or_else(|error| vec![error]);
            warnings.iter().for_each(|warning| report.fault("git_layout", false, warning));
        }
        // One session works without a repository.
        Err(error) => report.fault("git_unusable", runtime.project().has_git(), &error),
    }
    report
}

fn of_forge(checked: Result<Vec<String>>) -> Report {
    let mut report = Report::new("forge", "Forge", "rest");
    match checked {
        Err(error) => report.fault("forge_unusable", true, &error),
        Ok(warnings) => {
            report.note("forge_reachable", "pull requests can be opened");
            for warning in warnings {
                report.fault(
                    "forge_rules",
                    false,
                    &Error::new(praetor_core::ErrorKind::Usage, warning),
                );
            }
        }
    }
    report
}

/// One report on the server and the store, and one for each worker.
fn of_workers(found: Result<Vec<WorkerStatus>>) -> Vec<Report> {
    let fault = |message: &str| Error::new(praetor_core::ErrorKind::Unavailable, message);
    let mut all = Report::new("workers", "Workers", "rest");
    let workers = found.inspect_err(|error| all.fault("workers_unreachable", true, error));
    if let Ok(workers) = &workers {
        all.note("workers_reachable", "the server and the store answer");
        if workers.iter().all(|worker| worker.misfit.is_some()) {
            let hint = "start one with `praetor worker`, for the same server and store";
            all.fault("workers_missing", true, &fault("no worker takes jobs").with_hint(hint));
        }
    }
    let each = workers.into_iter().flatten().map(|worker| {
        let WorkerStatus { name, pool, slots, version, platform, sandbox, misfit, .. } = worker;
        let mut report = Report::new(&format!("worker {name}"), &name, "rest");
        report.version = version;
        if !pool.is_empty() {
            report.path = format!("pool {pool}, slots {slots}, {platform}, sandbox {sandbox}");
        }
        if let Some(why) = misfit {
            report.fault("worker_misfit", false, &fault(&format!("it gets no jobs: {why}")));
        }
        report
    });
    [all].into_iter().chain(each).collect()
}

async fn of_sandbox(level: Level) -> Report {
    let mut report = Report::new("sandbox", "Sandbox", "host");
    report.version = level.to_string();
    match sandbox::probe(level).await {
        Err(error) => report.fault("sandbox_unavailable", true, &error.into()),
        Ok(()) if level == Level::Full => report.note("sandbox_available", report.version.clone()),
        Ok(()) => {
            let weak = Error::new(praetor_core::ErrorKind::Unavailable, level.gaps().join("\n"));
            let hint = match Level::default() {
                best if best == level => {
                    "this level is untested; see `praetor sandbox check`".into()
                }
                best => format!("`--sandbox {best}` closes these gaps"),
            };
            report.fault("sandbox_weak", false, &weak.with_hint(hint));
        }
    }
    report
}
