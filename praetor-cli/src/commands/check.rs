//! `praetor check`: the checks on the base, or on a task's kept work.

use praetor_core::{Cancel, Project, Rechecked, Result, Urgency, Verdicts};

use super::show::check_line;
use super::summary::summarize;
use crate::exit::Exit;
use crate::locate::SourceName;
use crate::progress;
use crate::terminal::{self, Text};
use crate::wiring::Wiring;

pub(crate) async fn check(
    wiring: &Wiring,
    project: Project,
    source_name: &SourceName,
    flags: &[(&str, String)],
    id: Option<String>,
) -> Result<Exit> {
    let cancel = Cancel::new();
    let runtime = wiring.runtime_for_work(project, flags, cancel.clone())?;
    let source = source_name.source(&runtime)?;
    runtime.outside_warnings().await?.iter().for_each(terminal::warn);
    let work = async {
        match &id {
            Some(id) => runtime.check_task(&source, id).await,
            None => runtime.check_base().await.map(Rechecked::Waits),
        }
    };
    let checked = progress::follow(
        runtime.subscribe(),
        &cancel,
        Urgency::NextPhase,
        progress::print_event,
        work,
    )
    .await;
    if checked.is_err() && cancel.is(Urgency::NextPhase) {
        return Ok(Exit::INTERRUPTED);
    }
    match checked? {
        Rechecked::WentOn(summary) => {
            summarize(&summary, &source).print().map(|()| summary.outcome().into())
        }
        Rechecked::Waits(verdicts) => list(&verdicts),
    }
}

fn list(Verdicts { subject, checks }: &Verdicts) -> Result<Exit> {
    let mut text = Text::new();
    for (check, objection) in checks {
        text = check_line(text, check);
        if !check.passed() {
            let excuse =
                if check.required { "it judges a change, and the base has none" } else { "" };
            text = text.detail(&check.output).detail(objection.as_deref().unwrap_or(excuse));
        }
    }
    let (verdict, exit) = match checks.iter().any(|(_, objection)| objection.is_some()) {
        true => ("is red", Exit::TASKS_FAILED),
        false if checks.is_empty() => {
            ("has nothing to pass: no gate applies, and there is no `setup`", Exit::SUCCESS)
        }
        false => ("is green", Exit::SUCCESS),
    };
    text.line(format!("{subject} {verdict}")).print().map(|()| exit)
}
