//! Has an agent read the repository and write a plan.

use serde_json::{Value, json};

use super::transcript::TurnRunner;
use super::{ConversationDir, Job, starting_point};
use crate::base::{Error, Log, Result, files};
use crate::config::{keys, prompts};
use crate::delivery::Context;
use crate::model::{Role, Target, Task};
use crate::sources::Source;
use crate::workspace::confine::{Layout, TaskSandbox};
use crate::workspace::{Purpose, Workspace};

/// Returns what `accept` makes of the planner's JSON. If that fails, the planner is told why, once.
pub(crate) fn plan<T>(
    cx: &Context,
    slug: &str,
    brief: &str,
    accept: impl Fn(Value) -> Result<T>,
) -> Result<T> {
    cx.agents.check_agents()?;
    let preferred = cx.settings.text(&keys::PLANNER).unwrap_or(keys::PLANNER.default);
    let picked =
        cx.agents.pick(&cx.settings, preferred)?.or_reason().map_err(Error::unavailable)?;
    let task = Task::new(&format!("plan-{slug}"), brief)?;
    let source = Source::submitted(task.clone());
    let job = Job::alone(cx, &source, task, &picked);
    let mut prompt = prompt(cx, &picked.name, brief)?;

    let (agent_stack, start) =
        (job.agent_stack(&picked.name)?, starting_point(cx, &Target::Checkout)?);
    let workspace = Workspace::take(cx.project(), Purpose::Check)?;
    let conversation_dir = ConversationDir::in_folder(workspace.fresh_folder("planner")?);
    let tree = cx.repo()?.objects()?.tree_of(start)?;
    let layout = Layout {
        programs: &agent_stack.programs,
        writable: false,
        ..Layout::new(job.branch_name(), start, tree)
    };
    let (site, schema, log) =
        (TaskSandbox::open(cx, &workspace, &layout)?, schema(), Log::discard());
    let turn_runner = TurnRunner {
        model: cx.settings.text(&keys::PLANNER_MODEL).filter(|_| picked.switch.is_none()),
        schema: Some(&schema),
        limit: cx.settings.limit(&keys::PLANNER_TIMEOUT),
        ..TurnRunner::new(&job, &log, &conversation_dir, "planner", Role::Planner, &picked.name)
    };
    let mut ask = |is_last: bool| {
        let answer =
            turn_runner.run(&agent_stack.agent, &site.sandbox, Some(start), prompt.clone())?;
        let answer = answer.map_err(|setback| {
            Error::unavailable(format!("the planner failed: {}", setback.into_reason()))
        })?;
        let faults = match extract(&answer).and_then(&accept) {
            Ok(plan) => return Ok(Some(plan)),
            Err(faults) => faults,
        };
        let faults = faults
            .all()
            .map(|fault| format!("\n- {} ({})", fault.message(), fault.hint().unwrap_or_default()));
        let (faults, folder) =
            (faults.collect::<String>(), cx.project().state("logs/planner-failures"));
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
    cx.wait(site.sandbox.stop())?;
    plan.unwrap_or_else(|| Err(Error::host("the planner gave no plan")))
}

fn prompt(cx: &Context, agent: &str, brief: &str) -> Result<String> {
    let (prompts, context) = (cx.prompts()?, prompts::context(cx.project())?);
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
