//! The tools for settings, health and single prompts.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use praetor_core::turn::{Recorder, TurnEvent};
use praetor_core::{Error, ErrorKind, Event, EventKind, Result, Spending};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::call::{Call, flags};
use super::tool::{Answer, NoArguments, Tool};
use crate::commands::{config, doctor, exec};
use crate::locate::project_in;
use crate::wiring;

pub(super) fn tools() -> Vec<Tool> {
    vec![
        Tool::new("config_show", config_show, "List every setting with its value and source.")
            .read_only(),
        Tool::new(
            "config_set",
            config_set,
            "Store a setting in the user's file. Settings that widen the sandbox or name a program \
             or URL are refused.",
        ),
        Tool::new(
            "doctor",
            doctor,
            "Say which agents can run, and whether git and the sandbox work.",
        )
        .read_only(),
        Tool::new(
            "exec",
            exec,
            "Give one prompt to an agent in the sandbox, for up to five minutes, and return its \
             answer. Files that it edits are left in the checkout, unchecked.",
        ),
    ]
}

pub(super) async fn config_show(call: Call, _: NoArguments) -> Result<Answer> {
    Answer::json(config::as_json(&project_in(&call.environment, None)?)?)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Change {
    /// The setting, as config_show names it
    key: String,
    /// Its value, as it would be typed in a flag; a list gains it as an item
    #[schemars(with = "String")]
    value: Value,
    /// Store it only for the project in this folder
    project: Option<String>,
}

async fn config_set(call: Call, Change { key, value, project }: Change) -> Result<Answer> {
    let folder = project.filter(|folder| !folder.is_empty());
    let project = project_in(&call.environment, folder.as_deref())?;
    let declared = wiring::user_file(&project).key(&key)?;
    // A repository may set `hook` to a file of its own, but the user's file may name any program.
    if declared.user_only || declared.name == "hook" {
        let refusal = format!("only the user can set `{}`", declared.name);
        return Err(Error::new(ErrorKind::Usage, refusal)
            .with_hint("they can do that with `praetor config set` in a terminal"));
    }
    let value = match value {
        Value::String(text) => text,
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        _ => return Err(Error::new(ErrorKind::Usage, "wrong arguments: `value` must be text")),
    };
    // The user's word for one project must not become their word for all.
    if declared.name == "merge-strategy" && super::queue::is_pull_request(Some(&value)) {
        return Err(super::queue::push_refusal());
    }
    config::set(&project, folder.is_some(), &key, &value).map(Answer::text)
}

pub(super) async fn doctor(call: Call, _: NoArguments) -> Result<Answer> {
    let project = project_in(&call.environment, None)?;
    let runtime = call.runtime(project, &[("check-timeout", "10s".into())])?;
    Answer::json(doctor::reports(&runtime).await?)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Prompt {
    /// What to ask
    prompt: String,
    /// The agent; else the one in the settings, else codex
    provider: Option<String>,
    /// Its model
    model: Option<String>,
}

#[derive(Default)]
struct AnswerText(Mutex<Vec<String>>);

impl Recorder for AnswerText {
    fn event(&self, event: TurnEvent<'_>) {
        if let TurnEvent::Text(text) = event {
            self.0.lock().unwrap_or_else(PoisonError::into_inner).push(text.trim_end().into());
        }
    }
}

async fn exec(call: Call, Prompt { prompt, provider, model }: Prompt) -> Result<Answer> {
    let limit = Some("5m".into());
    let mut flags = flags([("agent", provider), ("model", model), ("attempt-timeout", limit)]);
    let (project, _scratch) = exec::prepare(call.environment.clone(), false, &mut flags)?;
    let (runtime, began) = (call.runtime_for_work(project, &flags)?, Instant::now());
    let (settings, answer_text) = (runtime.settings(), Arc::new(AnswerText::default()));
    let mut agent = settings.agent().to_owned();
    let on_event = |event: &Event| {
        if let EventKind::Switched { to, .. } = &event.kind {
            agent.clone_from(to);
        }
    };
    let work = runtime.exec_in_sandbox(&prompt, answer_text.clone());
    let charges = call.follow(runtime.subscribe(), on_event, work).await?;
    let spent: Spending = charges.iter().map(|charge| charge.spent).sum();
    Answer::json(json!({
        "output": answer_text.0.lock().unwrap_or_else(PoisonError::into_inner).join("\n"),
        "provider": agent,
        "model": settings.model().filter(|_| agent == settings.agent()).unwrap_or_default(),
        "cost_usd": spent.cost.map(|cost| cost.micros() as f64 / 1e6),
        "duration_s": began.elapsed().as_secs_f64(),
    }))
}
