//! Has an agent judge a result.

use serde_json::json;

use super::guidance::TurnGuidance;
use super::turn::{TurnEnd, TurnRunner};
use super::verdict::Verdict;
use super::{ConversationDir, StepContext};
use crate::base::Result;
use crate::config::keys;
use crate::model::{EventKind, Feedback, ReviewOutcome, ReviewSpec, Role, Setback, Step, Work};
use crate::workspace::confine::Layout;
use crate::workspace::{Purpose, Workspace};

pub(super) fn run(
    step: &StepContext<'_>,
    ReviewSpec { work, trusted, reviewer, mut prompt, .. }: ReviewSpec,
) -> Result<ReviewOutcome> {
    let (machine, agent_stack) = (step.machine, step.agent_stack(&reviewer.name)?);
    let workspace = Workspace::take(machine.project(), Purpose::Check)?;
    let conversation_dir = ConversationDir::in_folder(workspace.fresh_folder("review")?);
    let guidance = TurnGuidance::load(machine, trusted, &agent_stack.conventions)?;
    // The executor has resolved any conflicts.
    let work = Work::new(work.start, work.tree);
    let shown = guidance.shown_tree(machine.repo()?, trusted, &work, &mut prompt)?;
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
    let verdict = match answer {
        TurnEnd::Answered(answer) => Verdict::read(&answer),
        TurnEnd::Stopped(Setback::Rejected(failure)) => {
            Verdict::unclear(&format!("the reviewer failed: {}", failure.reason))
        }
        TurnEnd::Stopped(other) => return Ok(ReviewOutcome { setback: Some(other) }),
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
    Ok(ReviewOutcome { setback: (!verdict.passed).then_some(rejected) })
}
