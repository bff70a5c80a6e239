//! Has an agent judge a result, or choose among several.

use serde_json::json;

use super::guidance::TurnGuidance;
use super::turn::{TurnEnd, TurnRunner};
use super::verdict::Verdict;
use super::{ConversationDir, StepContext, preference};
use crate::base::Result;
use crate::config::keys;
use crate::model::{EventKind, Feedback, ReviewOutcome, ReviewSpec, Role, Setback, Step, Work};
use crate::workspace::confine::Layout;
use crate::workspace::{Purpose, Workspace};

pub(super) fn run(
    step: &StepContext<'_>,
    ReviewSpec { work, trusted, reviewer, mut prompt, choices, .. }: ReviewSpec,
) -> Result<ReviewOutcome> {
    let (machine, agent_stack) = (step.machine, step.agent_stack(&reviewer.name)?);
    let workspace = Workspace::take(machine.project(), Purpose::Check)?;
    let conversation_dir = ConversationDir::in_folder(workspace.fresh_folder("review")?);
    let guidance = TurnGuidance::load(machine, trusted, &agent_stack.conventions)?;
    // The executor has resolved any conflicts.
    let work = Work::new(work.start, work.tree);
    let shown =
        guidance.shown_tree(machine.repo()?, trusted, &work, Role::Reviewer, &mut prompt)?;
    // The reviewer reads what the executor wrote, so it gets no more rights, and not the same HOME.
    let layout = Layout {
        programs: &agent_stack.programs,
        writable: false,
        ..Layout::new(&step.spec.base, work.start, shown)
    };
    let sandbox = step.sandbox(&workspace, &layout)?;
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
    let schema = if choices.is_empty() { schema } else { preference::schema(&choices) };
    let turn_runner = TurnRunner {
        model: reviewer.model.as_deref(),
        schema: Some(&schema),
        guidance: Some(&guidance),
        limit: step.settings.limit(&keys::CHECK_TIMEOUT),
        ..TurnRunner::new(step, &conversation_dir, Role::Reviewer, &reviewer.name)
    };
    let answer =
        turn_runner.run(&agent_stack.agent, &sandbox.confined, Some(work.start), prompt)?;
    machine.wait(sandbox.confined.stop())?;
    if !choices.is_empty() {
        return Ok(outcome_of_choice(answer, &choices));
    }
    let verdict = match answer {
        TurnEnd::Answered(answer) => Verdict::read(&answer),
        TurnEnd::Stopped(Setback::Rejected(failure)) => {
            Verdict::unclear(&format!("the reviewer failed: {}", failure.reason))
        }
        TurnEnd::Stopped(other) => {
            return Ok(ReviewOutcome { setback: Some(other), preference: None });
        }
    };
    step.emit(EventKind::Reviewed {
        reviewer: turn_runner.speaker(),
        passed: verdict.passed,
        unreadable: verdict.unreadable,
        reason: verdict.reason.clone(),
    });
    let objection =
        Feedback::new(Step::Review, format!("the review did not pass: {}", verdict.reason));
    let rejected = Setback::Rejected(Feedback { hints: verdict.hints, ..objection });
    Ok(ReviewOutcome { setback: (!verdict.passed).then_some(rejected), preference: None })
}

fn outcome_of_choice(end: TurnEnd, choices: &[String]) -> ReviewOutcome {
    let unclear = |why: String| Setback::Rejected(Feedback::new(Step::Review, why));
    let read = match end {
        TurnEnd::Answered(answer) => {
            preference::read(&answer, choices).map_err(|why| unclear(why.into()))
        }
        TurnEnd::Stopped(Setback::Rejected(failure) | Setback::Fatal(failure)) => {
            Err(unclear(format!("the reviewer failed: {}", failure.reason)))
        }
        TurnEnd::Stopped(other) => Err(other),
    };
    ReviewOutcome { preference: read.clone().ok(), setback: read.err() }
}
