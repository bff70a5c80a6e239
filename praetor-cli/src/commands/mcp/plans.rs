//! The tools for plans.

use praetor_core::{
    DiagnoseQuery, Error, ErrorKind, Plan, PlanDraft, Project, Result, Runtime, Source,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::call::{Call, flags};
use super::runs;
use super::tool::{Answer, NoArguments, Tool, explain};

pub(super) fn tools() -> Vec<Tool> {
    vec![
        Tool::new("plan_list", list, "List the project's plans, each with its status.").read_only(),
        Tool::new("plan_show", show, "Get a plan's JSON.").read_only(),
        Tool::new("plan_status", status, "Say how far a plan and each of its tasks is.")
            .read_only(),
        Tool::new(
            "plan_create",
            create,
            "Write the skeleton of a plan, and return its path. Edit that file to give it real tasks.",
        ),
        Tool::new("plan_reset", reset, "Make every task of a plan pending again, done ones too."),
        Tool::new(
            "plan_run",
            run,
            "Start a plan, which goes on in the background while this server lives; plan_status \
             follows it. This starts agents, costs money, and merges into the current branch.",
        ),
        Tool::new("plan_events", events, "Get the last events of a plan's latest run.").read_only(),
        Tool::new("plan_diagnose", diagnose, "Say what went on in a plan's latest run.")
            .read_only(),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Named {
    /// The plan's slug, or the path of its file
    pub(super) slug: String,
}

fn runtime(call: &Call) -> Result<Runtime> {
    call.runtime(Project::repository(call.environment.clone())?, &[])
}

fn load(call: &Call, slug: &str) -> Result<(Plan, Runtime)> {
    let runtime = runtime(call)?;
    Ok((runtime.plan(slug)?, runtime))
}

pub(super) async fn list(call: Call, _: NoArguments) -> Result<Answer> {
    let runtime = runtime(&call)?;
    let rows = runtime.plans().into_iter().map(|slug| {
        match runtime.plan(&slug).and_then(|plan| runtime.plan_status(&plan)) {
            Ok(status) => json!(status),
            // One broken plan must not hide the others.
            Err(error) => json!({"PlanSlug": slug, "Error": explain(&error)}),
        }
    });
    Answer::json(rows.collect::<Vec<_>>())
}

pub(super) async fn show(call: Call, Named { slug }: Named) -> Result<Answer> {
    runtime(&call)?.plan_text(&slug).map(Answer::text)
}

pub(super) async fn status(call: Call, Named { slug }: Named) -> Result<Answer> {
    let (plan, runtime) = load(&call, &slug)?;
    Answer::json(runtime.plan_status(&plan)?)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewPlan {
    /// The plan's name; the slug is made from it
    name: String,
}

async fn create(call: Call, NewPlan { name }: NewPlan) -> Result<Answer> {
    let created = runtime(&call)?.create_plan(PlanDraft::new(name).one_task()).await?;
    Answer::json(json!({"slug": created.slug, "path": created.path.to_string_lossy()}))
}

async fn reset(call: Call, Named { slug }: Named) -> Result<Answer> {
    let (plan, runtime) = load(&call, &slug)?;
    runtime.reset_plan(&plan).await.map(|()| Answer::text(format!("Reset {}", plan.slug())))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Run {
    /// The plan's slug, or the path of its file
    slug: String,
    /// The agent that does the work, in place of the plan's
    executor: Option<String>,
    /// The agent that reviews, in place of the plan's
    reviewer: Option<String>,
    /// direct, pty or tmux
    runner: Option<String>,
    /// Review no task; the gates still run
    no_review: Option<bool>,
    /// Answer only when the run has ended, as start_drain does, so that it can be cancelled
    #[serde(default)]
    wait: bool,
}

async fn run(call: Call, run: Run) -> Result<Answer> {
    let flags = flags([
        ("agent", run.executor),
        ("reviewer", run.reviewer),
        ("runner", run.runner),
        ("no-review", run.no_review.filter(|on| *on).map(|on| on.to_string())),
    ]);
    let runtime = call.runtime_for_work(Project::repository(call.environment.clone())?, &flags)?;
    let plan = runtime.plan(&run.slug)?;
    // A client is invited to edit a plan's file, and may name any file as a plan.
    if plan.approves_changes() {
        let refusal = "only a person can run a plan that has `may_change`";
        let remedy = format!("take it out, or ask them to type `praetor plan run {}`", run.slug);
        return Err(Error::new(ErrorKind::Usage, refusal).with_hint(remedy));
    }
    let source = plan.source();
    if run.wait {
        return runs::answer(call.drain(&runtime, &source).await);
    }
    let events = runtime.subscribe();
    let work = async move { call.detached().drain(&runtime, &source).await };
    runs::start(events, work, "plan_status", json!({"slug": plan.slug()})).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Recent {
    /// The plan's slug, or the path of its file
    slug: String,
    /// How many; 50 if left out
    last_n: Option<usize>,
}

fn all_events(runtime: &Runtime, source: &Source) -> Result<Vec<Value>> {
    match runtime.diagnose(source, None, &DiagnoseQuery::All)? {
        Value::Array(events) => Ok(events),
        _ => Ok(Vec::new()),
    }
}

async fn events(call: Call, Recent { slug, last_n }: Recent) -> Result<Answer> {
    let (plan, runtime) = load(&call, &slug)?;
    let (events, wanted) = (all_events(&runtime, &plan.source())?, last_n.filter(|n| *n > 0));
    Answer::json(&events[events.len().saturating_sub(wanted.unwrap_or(50))..])
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Question {
    /// The plan's slug, or the path of its file
    slug: String,
    /// Which events to include: all (the default), errors, stalls, fallbacks, costs or summary
    query: Option<String>,
}

async fn diagnose(call: Call, Question { slug, query }: Question) -> Result<Answer> {
    let query = query.unwrap_or_else(|| "all".into());
    let wanted: fn(&Value) -> bool = match query.as_str() {
        "all" => |_| true,
        "errors" => |event| event["type"] == "agent_error" || event["type"] == "task_failed",
        "stalls" => |event| event["type"] == "task_stalled",
        "fallbacks" => |event| event["type"] == "agent_fallback",
        "costs" => |event| {
            event["cost_usd"].is_number()
                || event["type"].as_str().is_some_and(|name| name.starts_with("cost_"))
        },
        "summary" => |_| false,
        _ => {
            return Err(Error::new(ErrorKind::Usage, format!("unknown query `{query}`"))
                .with_hint("use one of: all, errors, stalls, fallbacks, costs, summary"));
        }
    };
    let (plan, runtime) = load(&call, &slug)?;
    let (source, status) = (plan.source(), runtime.plan_status(&plan)?);
    let ask = |query| runtime.diagnose(&source, None, &query);
    let (totals, counts) = (ask(DiagnoseQuery::Totals)?, ask(DiagnoseQuery::Summary)?);
    let actors = counts.as_object().into_iter().flatten().map(|(k, v)| (k.clone(), v.clone()));
    let actors: Map<_, _> =
        actors.filter(|(key, _)| key.starts_with("most_") || key == "cost_by_actor").collect();
    let events: Vec<_> = all_events(&runtime, &source)?.into_iter().filter(wanted).collect();
    let with_prompts = matches!(query.as_str(), "all" | "costs");
    Answer::json(json!({
        "run_id": totals["run_id"],
        "query": query,
        "summary": {
            "plan_slug": status.plan_slug, "outcome": status.outcome, "done": status.done,
            "failed": status.failed, "active": status.active, "total": status.total,
            "running": status.running, "total_cost_usd": status.total_cost_micros as f64 / 1e6,
            "plan_limit_usd": counts["plan_limit_usd"], "task_limit_usd": counts["task_limit_usd"],
            "cost_budget_enforce": counts["cost_budget_enforce"],
        },
        "run_summary": totals,
        "actor_analysis": actors,
        "events": events,
        "performance": if with_prompts { ask(DiagnoseQuery::Prompts)? } else { json!([]) },
    }))
}
