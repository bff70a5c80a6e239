//! What an executor is told.

use std::fmt::Write;
use std::path::{Component, Path};

use serde_json::{Value, json};

use crate::base::{Cannot, Error, Result, files, text};
use crate::config::prompts::{self, fenced};
use crate::config::{FOLDER, Settings, keys};
use crate::model::{Check, EventKind, Feedback, Id, Progress, Role, Task};
use crate::sources::Source;
use crate::workspace::{Ignores, Machine};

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
    /// The name of the agent that does the work.
    pub(crate) executor: &'a str,
    /// How many tasks of its plan are done, if it has one.
    pub(crate) done_in_plan: i64,
}

pub(crate) struct Prompt {
    pub(crate) text: String,
    /// What was cut or left out to fit its budget.
    pub(crate) cut: Vec<String>,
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
    /// Each file's name, and its text while there is room for that.
    files: Vec<(String, Option<String>)>,
    feedback: Vec<Feedback>,
}

impl Extras {
    /// Gives up what matters least, and returns its name.
    fn shed(&mut self) -> Option<&'static str> {
        if self.feedback.len() > 1 {
            self.feedback.remove(0);
            return Some("previous_feedback");
        }
        if self.files.iter_mut().rev().any(|(_, text)| text.take().is_some()) {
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
    if files.iter().any(|(_, text)| text.is_none()) {
        cut.push("context_files".to_owned());
    }
    let mut extras = Extras {
        context: if continuing {
            String::new()
        } else {
            prompts::context(briefing.machine.project())?
        },
        files,
        feedback: all[if continuing { all.len().saturating_sub(1) } else { 0 }..].to_vec(),
    };
    let gates = gates.iter().filter(|gate| gate.required);
    let checks = task.verify.iter().map(|verify| format!("Verify command: {verify}"));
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
    Ok(Prompt { text: prompt, cut })
}

fn render(briefing: &Briefing<'_>, data: &mut Value, extras: &Extras) -> Result<String> {
    let files = extras.files.iter().map(|(path, text)| match text {
        Some(text) => format!("\n\nThe file {path}:\n{}", fenced(text)),
        None => format!("\n\nRead the file {path}."),
    });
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

/// Each file's name, and its text for as long as the texts alone are within the budget.
fn context_files(
    briefing: &Briefing<'_>,
    start: Id,
    budget: usize,
) -> Result<Vec<(String, Option<String>)>> {
    let mut room = Some(budget.min(text::TEXT_LIMIT as usize));
    let read = briefing.task.context_files.iter().map(|path| {
        let text = room.map(|_| context_file(briefing, start, path)).transpose()?.flatten();
        room = room.zip(text.as_ref()).and_then(|(room, text)| room.checked_sub(text.len()));
        if room.is_none() && budget as u64 > text::TEXT_LIMIT {
            return Err(too_long(briefing.task));
        }
        Ok((path.clone(), text.filter(|_| room.is_some())))
    });
    read.collect()
}

/// From the tree that the work starts from, or else from the checkout. `None` if the tree has it
/// and no prompt could.
///
/// A task file can come with a repository, so it may name only what a task could read anyway, or
/// notes that are not yet committed: nothing ignored, and nothing outside the project.
fn context_file(briefing: &Briefing<'_>, start: Id, listed: &str) -> Result<Option<String>> {
    let (project, repo) = (briefing.machine.project(), briefing.machine.repo()?);
    let objects = repo.objects()?;
    let tree = objects.tree_of(start)?;
    let relative: std::path::PathBuf = project
        .prefix()
        .join(listed)
        .components()
        .filter(|part| *part != Component::CurDir)
        .collect();
    if objects.file_size(tree, &relative) > Some(text::TEXT_LIMIT) {
        return Ok(None);
    }
    let bytes = objects.file(tree, &relative).map(Ok).unwrap_or_else(|| {
        let real = project
            .root()
            .join(listed)
            .canonicalize()
            .cannot_at("read the context file", Path::new(listed))?;
        let mut ignores = Ignores::of_tree(repo, &objects, tree);
        let allowed = real.strip_prefix(project.checkout()).is_ok_and(|inside| {
            let has = |name: &str| inside.iter().any(|part| part == name);
            !has(".git") && (has(FOLDER) || !ignores.covers(inside, false))
        });
        if !allowed {
            return Err(Error::invalid(format!(
                "the context file {listed} is ignored or outside the project"
            ))
            .with_hint("keep such notes in .praetor/"));
        }
        files::read_limited(&real, text::TEXT_LIMIT)
            .cannot_at("read the context file", Path::new(listed))
    })?;
    let decoded = text::decode(&bytes, Path::new(listed)).map(|(text, _)| text);
    let text = decoded.unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into_owned());
    Ok(Some(text::plain(&text).into_owned()))
}
