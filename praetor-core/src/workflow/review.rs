//! Has an agent judge a result.

use praetor_turn::Message;
use serde_json::{Value, json};

use super::prompt::variables;
use super::transcript::{Setback, TurnRunner};
use super::{ConversationDir, Job};
use crate::agents::Picked;
use crate::base::{Log, Result};
use crate::config::prompts::{self, fenced};
use crate::config::{Settings, keys};
use crate::git::Change;
use crate::model::{CheckResult, EventKind, Feedback, Review, Role, Step, Work};
use crate::workflow::verdict::Verdict;
use crate::workspace::confine::{Layout, TaskSandbox};
use crate::workspace::{Purpose, Workspace};

/// Room for the notice of a cut.
const NOTICE_BYTES: usize = 120;
/// How much of the executor's answer a template can show.
const ANSWER_BYTES: usize = 16 << 10;
const LISTED_FILES: usize = 2000;

/// The agent that reviews, if the settings ask for a review.
pub(super) fn reviewer(settings: &Settings) -> Option<&str> {
    let name = settings.text(&keys::REVIEWER).unwrap_or(settings.agent());
    Some(name).filter(|name| settings.review() != Review::Off && !name.eq_ignore_ascii_case("none"))
}

/// Returns the objection, if there is one.
pub(super) fn run(
    job: &Job<'_>,
    session: &str,
    work: &Work,
    checks: &[CheckResult],
    log: &Log,
) -> Result<Option<Setback>> {
    let (cx, Some(preferred)) = (job.cx, reviewer(&job.settings)) else { return Ok(None) };
    let Picked { name, switch } = match cx.agents.pick(&job.settings, preferred)?.or_reason() {
        Ok(picked) => picked,
        Err(reason) => return Ok(Some(Setback::Paused(reason))),
    };
    let model = job.settings.text(&keys::REVIEWER_MODEL).filter(|_| switch.is_none());
    switch.into_iter().for_each(|switch| job.emit(switch));
    let agent_stack = job.agent_stack(&name)?;
    let workspace = Workspace::take(cx.project(), Purpose::Check)?;
    let conversation_dir = ConversationDir::in_folder(workspace.fresh_folder("review")?);
    // It reads what the executor wrote, so it gets no more rights than that, and none of its HOME.
    let layout = Layout {
        programs: &agent_stack.programs,
        writable: false,
        ..Layout::new(job.branch_name(), work.start, work.tree)
    };
    let site = TaskSandbox::open(cx, &workspace, &layout)?.stopped_by(&job.handle.cancel);
    let schema = json!({
        "type": "object",
        "properties": {
            "decision": {"type": "string", "enum": ["PASS", "FAIL"]},
            "reason": {"type": "string"},
            "hints": {"type": "array", "items": {"type": "string"}},
        },
        "required": ["decision", "reason", "hints"],
        "additionalProperties": false,
    });
    let turn_runner = TurnRunner {
        model,
        schema: Some(&schema),
        limit: job.settings.limit(&keys::CHECK_TIMEOUT),
        ..TurnRunner::new(job, log, &conversation_dir, session, Role::Reviewer, &name)
    };
    log.line(&format!("praetor: review by {name}"));
    let prompt = prompt(job, &name, work, checks)?;
    let answer = turn_runner.run(&agent_stack.agent, &site.sandbox, Some(work.start), prompt)?;
    cx.wait(site.sandbox.stop())?;
    let verdict = match answer {
        Ok(answer) => Verdict::read(&answer),
        Err(Setback::Rejected(failure)) => {
            Verdict::unclear(&format!("the reviewer failed: {}", failure.reason))
        }
        Err(other) => return Ok(Some(other)),
    };
    job.emit(EventKind::Reviewed {
        reviewer: turn_runner.speaker(),
        passed: verdict.passed,
        unreadable: verdict.unreadable,
        reason: verdict.reason.clone(),
    });
    let objection =
        Feedback::new(Step::Review, format!("the review did not pass: {}", verdict.reason));
    Ok((!verdict.passed)
        .then_some(Setback::Rejected(Feedback { hints: verdict.hints, ..objection })))
}

fn prompt(job: &Job<'_>, agent: &str, work: &Work, checks: &[CheckResult]) -> Result<String> {
    let (objects, prompts) = (job.cx.repo()?.objects()?, job.cx.prompts()?);
    let before = objects.tree_of(work.start)?;
    let checks = checks.iter().map(|check| match check.passed() {
        true => format!("{} (`{}`): passed", check.name, check.command),
        false => format!(
            "{} (`{}`): failed, but is optional\n{}",
            check.name,
            check.command,
            fenced(&check.output)
        ),
    });
    let changes = objects.changes(before, work.tree)?;
    let listed = changes.iter().take(LISTED_FILES).map(|Change { path, old, new }| {
        let how = match (old, new) {
            (None, _) => "added",
            (_, None) => "deleted",
            _ => "edited",
        };
        format!("{how} {}", path.display().to_string().escape_debug())
    });
    let more =
        changes.len().checked_sub(LISTED_FILES + 1).map(|more| format!("and {} more", more + 1));
    let conversation =
        ConversationDir::of_task(job.cx.project(), job.source, &job.task.id).load(job.agent_name());
    let answer = conversation.messages().iter().rev().find_map(|message| match message {
        Message::Assistant(text) => {
            Some(&text[text.ceil_char_boundary(text.len().saturating_sub(ANSWER_BYTES))..])
        }
        _ => None,
    });
    let mut data = variables(job)?;
    (data["Checks"], data["ChangedFiles"]) = (checks.collect(), listed.chain(more).collect());
    data["ProjectContext"] = prompts::context(job.cx.project())?.into();
    data["Strict"] = (job.settings.review() == Review::Strict).into();
    data["ExecutorOutput"] = answer.unwrap_or_default().into();
    let render = |data: &Value| -> Result<String> {
        Ok(format!(
            "{}\n\n{}",
            prompts.render("reviewer.system", data)?,
            prompts.render("reviewer.task", data)?
        ))
    };

    let budget = match job.settings.count(&keys::REVIEWER_PROMPT) {
        0 => crate::base::text::TEXT_LIMIT,
        set => set.min(crate::base::text::TEXT_LIMIT),
    };
    let (diff, rest) = (objects.patch(before, work.tree)?, render(&data)?.len() + NOTICE_BYTES);
    let shown = &diff[..diff.floor_char_boundary((budget as usize).saturating_sub(rest))];
    data["GitDiff"] = shown.into();
    let (mut text, mut cut) = (render(&data)?, Vec::new());
    // Outside the templates, so that no overlay can hide it.
    if shown.len() < diff.len() {
        let (shown, all) = (shown.len(), diff.len());
        text += &format!(
            "\n\nThis was cut: the diff shows {shown} of {all} bytes. Read the changed files for the rest."
        );
        cut.push("git_diff".into());
    }
    job.emit(EventKind::Prompted {
        role: Role::Reviewer,
        agent: agent.into(),
        bytes: text.len(),
        cut,
    });
    Ok(text)
}
