//! Has an agent read the repository and write a plan.

use serde_json::{Value, json};

use super::guidance::{self, TurnGuidance};
use super::turn::{TurnEnd, TurnRunner};
use super::{ConversationDir, StepContext};
use crate::base::{Error, Result, files};
use crate::config::keys;
use crate::model::{AgentSpec, Id, Reason, Role, Setback, Target};
use crate::workspace::confine::Layout;
use crate::workspace::{Machine, Purpose, Workspace, starting_point};

/// Returns what `accept` makes of the planner's JSON. If that fails, the planner is told why, once.
/// `await_answer` returns when an outage of the planner is over, or fails.
pub(crate) fn plan<T>(
    step: &StepContext<'_>,
    planner: &AgentSpec,
    brief: &str,
    accept: impl Fn(Value) -> Result<T>,
    await_answer: impl Fn() -> Result<()>,
) -> Result<T> {
    let machine = step.machine;
    let (agent_stack, start) =
        (step.agent_stack(&planner.name)?, starting_point(machine, &Target::Checkout)?);
    let mut prompt = prompt(machine, start, &planner.name, brief)?;
    let guidance = TurnGuidance::load(machine, start, &agent_stack.conventions)?;
    let workspace = Workspace::take(machine.project(), Purpose::Check)?;
    let conversation_dir = ConversationDir::in_folder(workspace.fresh_folder("planner")?);
    let tree = machine.repo()?.objects()?.tree_of(start)?;
    let layout = Layout {
        programs: &agent_stack.programs,
        writable: false,
        ..Layout::new(&step.spec.base, start, tree)
    };
    let (sandbox, schema) = (step.sandbox(&workspace, &layout)?, schema());
    let turn_runner = || TurnRunner {
        model: planner.model.as_deref(),
        schema: Some(&schema),
        guidance: Some(&guidance),
        limit: machine.settings.limit(&keys::PLANNER_TIMEOUT),
        ..TurnRunner::new(step, &conversation_dir, Role::Planner, &planner.name)
    };
    let mut ask = |is_last: bool| {
        let answer = loop {
            let turn_runner = turn_runner();
            match turn_runner.run(
                &agent_stack.agent,
                &sandbox.confined,
                Some(start),
                prompt.clone(),
            )? {
                TurnEnd::Answered(answer) => break answer,
                TurnEnd::Stopped(Setback::Paused(Reason::ProviderDown { .. })) => await_answer()?,
                TurnEnd::Stopped(setback) => {
                    return Err(Error::unavailable(format!("the planner failed: {setback}")));
                }
            }
        };
        let faults = match extract(&answer).and_then(&accept) {
            Ok(plan) => return Ok(Some(plan)),
            Err(faults) => faults,
        };
        let faults = faults
            .all()
            .map(|fault| format!("\n- {} ({})", fault.message(), fault.hint().unwrap_or_default()));
        let (faults, folder) =
            (faults.collect::<String>(), machine.project().state("logs/planner-failures"));
        let saved =
            folder.join(jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S.%6f.log").to_string());
        files::create_folder(&folder)
            .and_then(|()| files::replace(&saved, answer.as_bytes(), false))?;
        if is_last {
            return Err(Error::invalid(format!("the planner's plan is not valid:{faults}"))
                .with_hint(format!("its answer is in {}", saved.display())));
        }
        prompt = format!(
            "That plan is not valid:{faults}\n\nAnswer with the whole plan again, corrected."
        );
        Ok(None)
    };
    let plan = ask(false).transpose().or_else(|| ask(true).transpose());
    machine.wait(sandbox.confined.stop())?;
    plan.unwrap_or_else(|| Err(Error::host("the planner gave no plan")))
}

fn prompt(machine: &Machine, start: Id, agent: &str, brief: &str) -> Result<String> {
    let (prompts, context) = (machine.prompts()?, guidance::context(machine, start)?);
    let data = json!({"ProjectContext": context, "WorkspaceContext": context, "Objective": brief});
    let mut wrapped = data.clone();
    wrapped["Objective"] = prompts.render("planner.task", &data)?.into();
    let own = format!("adapter.plan.{agent}");
    let adapter =
        prompts.render(if prompts.has(&own) { &own } else { "adapter.plan" }, &wrapped)?;
    Ok(format!("{}\n\n{adapter}", prompts.render("planner.system", &data)?))
}

/// The last JSON object with tasks in it, whatever prose or fences stand around it.
fn extract(answer: &str) -> Result<Value> {
    let starts = answer.match_indices('{').take(1000).map(|(at, _)| &answer[at..]);
    let objects = starts.filter_map(|rest| {
        serde_json::Deserializer::from_str(rest).into_iter::<Value>().next()?.ok()
    });
    objects.filter(|object| object.get("tasks").is_some()).last().ok_or_else(|| {
        Error::invalid("the answer holds no JSON object with `tasks`")
            .with_hint("answer with JSON alone")
    })
}

/// Structured output allows no optional key, so this is the least of a plan.
fn schema() -> Value {
    let object = |properties: Value| {
        let required: Vec<_> =
            properties.as_object().into_iter().flatten().map(|(key, _)| key.clone()).collect();
        json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
    };
    let text = json!({"type": "string"});
    let texts = json!({"type": "array", "items": text});
    let task = object(
        json!({"id": text, "title": text, "description": text, "depends_on": texts, "acceptance": texts}),
    );
    object(json!({"name": text, "summary": text, "tasks": {"type": "array", "items": task}}))
}
