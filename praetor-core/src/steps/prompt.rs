//! What an executor is told.

use std::fmt::Write;

use praetor_turn::Image;
use serde_json::{Value, json};

use super::context_files::ContextFile;
use crate::base::{Error, Result, text};
use crate::config::{Settings, keys};
use crate::model::{AttemptId, Check, EventKind, Feedback, Id, Progress, Role, Task};
use crate::sources::Source;
use crate::workspace::Machine;

/// What a stalled task's prompt budget is halved from, if the settings give none, and its floor.
const STALLED_BYTES: u64 = 120_000;
const LEAST_BYTES: u64 = 1000;

const ASK_FOR_RESULT: &str = "End your answer with the line `RESULT: PASS`, or with `RESULT: FAIL` if you could not do the task.";

/// What a prompt is made from.
pub(crate) struct Briefing<'a> {
    pub(crate) machine: &'a Machine,
    pub(crate) source: &'a Source,
    pub(crate) task: &'a Task,
    pub(crate) settings: &'a Settings,
    pub(crate) progress: &'a Progress,
    pub(crate) attempt: AttemptId,
    /// The name of the agent that does the work.
    pub(crate) executor: &'a str,
    /// How many tasks of its plan are done, if it has one.
    pub(crate) done_in_plan: i64,
}

#[derive(Default)]
pub(crate) struct Prompt {
    pub(crate) text: String,
    /// What was cut or left out to fit its budget.
    pub(crate) cut: Vec<String>,
    pub(crate) images: Vec<Image>,
    /// A sentence on each binary file that is only named.
    pub(crate) not_shown: Vec<String>,
}

impl Prompt {
    pub(crate) fn event(&self, role: Role, agent: &str) -> EventKind {
        EventKind::Prompted {
            role,
            agent: agent.into(),
            bytes: self.text.len(),
            cut: self.cut.clone(),
        }
    }
}

/// What can give way when a prompt is over its budget. The task itself always stays.
struct Extras {
    context: String,
    files: Vec<(String, ContextFile)>,
    feedback: Vec<Feedback>,
}

impl Extras {
    /// Gives up what matters least, and returns its name.
    fn shed(&mut self) -> Option<&'static str> {
        if self.feedback.len() > 1 {
            self.feedback.remove(0);
            return Some("previous_feedback");
        }
        if self.files.iter_mut().rev().any(|(_, file)| file.shed()) {
            return Some("context_files");
        }
        if !std::mem::take(&mut self.context).is_empty() {
            return Some("context");
        }
        let output = std::mem::take(&mut self.feedback.last_mut()?.output);
        (!output.is_empty()).then_some("check_output")
    }
}

/// A conversation that goes on has the context and earlier feedback already.
pub(crate) fn for_executor(
    briefing: &Briefing<'_>,
    start: Id,
    gates: &[Check],
    feedback: Option<&[Feedback]>,
    continuing: bool,
) -> Result<Prompt> {
    let (task, all) = (briefing.task, feedback.unwrap_or_default());
    let (budget, mut cut) = (budget(briefing), Vec::new());
    let files = if continuing { Vec::new() } else { context_files(briefing, start, budget)? };
    if files.iter().any(|(_, file)| matches!(file, ContextFile::Unquoted)) {
        cut.push("context_files".to_owned());
    }
    let mut extras = Extras {
        context: if continuing {
            String::new()
        } else {
            super::guidance::context(briefing.machine, start)?
        },
        files,
        feedback: all[if continuing { all.len().saturating_sub(1) } else { 0 }..].to_vec(),
    };
    let gates = gates.iter().filter(|gate| gate.required);
    let proof = match briefing.settings.is_on(&keys::PROVE) {
        true => {
            "\nIt must fail without your change. If it passes already, add a test that it runs."
        }
        false => "",
    };
    let checks = task.verify.iter().map(|verify| format!("Verify command: {verify}{proof}"));
    let checks =
        checks.chain(gates.map(|gate| format!("Required check `{}`: {}", gate.name, gate.command)));
    let mut data = variables(briefing);
    (data["Checks"], data["IsRetry"]) = (checks.collect(), feedback.is_some().into());
    data["AsksForResult"] = (!briefing.settings.is_single_prompt).into();

    let prompt = loop {
        let prompt = render(briefing, &mut data, &extras)?;
        match (prompt.len() > budget).then(|| extras.shed()).flatten() {
            Some(section) => cut.push(section.to_owned()),
            None => break prompt,
        }
    };
    if prompt.len() as u64 > text::TEXT_LIMIT {
        return Err(too_long(task));
    }
    let mut named = std::collections::HashSet::new();
    cut.retain(|section| named.insert(section.clone()));
    let mut prompt = Prompt { text: prompt, cut, ..Prompt::default() };
    for (_, file) in extras.files {
        match file {
            ContextFile::Image(image) => prompt.images.push(image),
            ContextFile::Named(sentence) => prompt.not_shown.push(sentence),
            ContextFile::Text(_) | ContextFile::Unquoted => {}
        }
    }
    Ok(prompt)
}

fn render(briefing: &Briefing<'_>, data: &mut Value, extras: &Extras) -> Result<String> {
    let files = extras.files.iter().map(|(path, file)| format!("\n\n{}", file.paragraph(path)));
    let files: String = files.collect();
    let feedback = extras.feedback.iter().map(|feedback| {
        json!({
            "TaskID": briefing.task.id, "Attempt": feedback.attempt, "Phase": feedback.step, "Verdict": "FAIL",
            "Actor": {"Role": "executor", "Agent": briefing.executor, "Model": ""}, "Timestamp": "",
            "Reason": feedback.reason_for_agent(), "Hints": feedback.hints, "GateOutput": feedback.output,
        })
    });
    data["PreviousFeedback"] = feedback.collect();
    data["ProjectContext"] = extras.context.as_str().into();
    data["Statement"] = (statement(briefing.task) + &files).into();
    data["TaskDescription"] = (briefing.task.body.clone() + &files).into();
    let prompts = briefing.machine.prompts()?;
    let prompt = format!(
        "{}\n\n{}",
        prompts.render("executor.system", data)?,
        prompts.render("executor.task", data)?
    );
    // Outside the templates too, since without that line a result with no changes fails.
    Ok(match data["AsksForResult"] == true && !prompt.contains("RESULT: PASS") {
        true => format!("{prompt}\n\n{ASK_FOR_RESULT}"),
        false => prompt,
    })
}

/// What the templates of both the executor and the reviewer are told of a task.
pub(super) fn variables(briefing: &Briefing<'_>) -> Value {
    let (task, plan, gates) = (briefing.task, briefing.source.plan(), briefing.settings.gates());
    let criteria: Vec<_> =
        task.acceptance.iter().map(|criterion| format!("- {criterion}")).collect();
    let mut data = json!({
        "TaskID": task.id, "TaskTitle": task.title(), "TaskDescription": task.body,
        "TaskDependsOn": task.depends_on.join(", "), "TaskAcceptance": criteria.join("\n"),
        "Statement": statement(task), "RetryAttempt": briefing.progress.retries_used,
        "AllowedTools": task.allowed_tools, "DeniedTools": task.denied_tools,
        "Protected": briefing.settings.list(&keys::PROTECT), "Workdir": ".",
        "GatesRequired": gates.iter().filter(|gate| gate.required).map(|gate| &gate.name).collect::<Vec<_>>(),
        "StandardsGateEnabled": gates.iter().any(|gate| gate.name == "standards"),
    });
    if let Some(plan) = plan {
        let place = plan.labels().enumerate().find(|(_, (id, _))| **id == task.id);
        let (index, (_, label)) = place.unwrap_or((0, (&task.id, task.id.as_str())));
        let done = briefing.done_in_plan;
        (data["TaskID"], data["TaskIndex"]) = (label.into(), index.into());
        (data["PlanFile"], data["PlanName"]) = (plan.slug().into(), plan.name().into());
        data["PlanProgress"] = format!("{done}/{}", plan.listed().len()).into();
        data["EvidenceFormat"] = plan.evidence_format().into();
    }
    data
}

fn budget(briefing: &Briefing<'_>) -> usize {
    let halvings = briefing.progress.stall.halvings;
    let bytes = match (briefing.settings.count(&keys::EXECUTOR_PROMPT), halvings) {
        (0, 0) => u64::MAX,
        (set, 0) => set,
        (0, _) => STALLED_BYTES >> halvings,
        (set, _) => (set >> halvings).max(LEAST_BYTES.min(set)),
    };
    bytes.try_into().unwrap_or(usize::MAX)
}

/// The task's text and its acceptance criteria.
fn statement(task: &Task) -> String {
    let mut statement = match &task.title {
        Some(title) => format!("# {title}\n\n{}", task.body).trim_end().into(),
        None if task.body.is_empty() => task.title().into(),
        None => task.body.clone(),
    };
    if !task.acceptance.is_empty() {
        statement += "\n\nAcceptance criteria:";
        for criterion in &task.acceptance {
            let _ = write!(statement, "\n- {criterion}");
        }
    }
    statement
}

fn too_long(task: &Task) -> Error {
    Error::invalid("the prompt is over the limit of 8 MiB").with_hint(
        match task.context_files.is_empty() {
            true => "put long material in a file of the project, and name that",
            false => "list fewer or smaller `context_files`",
        },
    )
}

/// The task's files by name, with their text for as long as the texts alone are within the budget.
fn context_files(
    briefing: &Briefing<'_>,
    start: Id,
    budget: usize,
) -> Result<Vec<(String, ContextFile)>> {
    let (mut room, mut files) = (Some(budget.min(text::TEXT_LIMIT as usize)), Vec::new());
    for path in &briefing.task.context_files {
        let mut file = match room {
            Some(_) => ContextFile::read(briefing.machine, start, path)?,
            None => ContextFile::Unquoted,
        };
        let images = files.iter().filter_map(|(_, earlier)| ContextFile::image(earlier));
        match &file {
            ContextFile::Text(text) => room = room.and_then(|room| room.checked_sub(text.len())),
            ContextFile::Unquoted => room = None,
            ContextFile::Image(image) if !Image::fit_together(images.chain([image])) => {
                let why = "and is not shown, since the prompt has no room for more images";
                file = ContextFile::Named(format!("{image}, {why}"));
            }
            ContextFile::Image(_) | ContextFile::Named(_) => {}
        }
        if room.is_none() {
            if budget as u64 > text::TEXT_LIMIT {
                return Err(too_long(briefing.task));
            }
            file.shed();
        }
        files.push((path.clone(), file));
    }
    Ok(files)
}
