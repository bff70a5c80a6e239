//! The settings under which a plan runs: other defaults, and the plan's own policy on top.

use serde_json::Value;

use super::{Plan, text, texts};
use crate::base::{Error, Result};
use crate::config::{Key, Project, Settings, keys};
use crate::model::{Gate, Layer, Review};

const DEFAULTS: [(Key, &str); 6] = [
    (keys::MAX_PARALLEL, "5"),
    (keys::ISOLATION, "worktree"),
    (keys::MERGE_STRATEGY, "auto"),
    (keys::BASE_BRANCH, "HEAD"),
    (keys::EXECUTOR_PROMPT, "120000"),
    (keys::REVIEWER_PROMPT, "80000"),
];

const POLICY: [(&str, Key); 13] = [
    ("/max_total_iterations", keys::MAX_ITERATIONS),
    ("/max_retries_per_task", keys::MAX_RETRIES),
    ("/max_parallel_tasks", keys::MAX_PARALLEL),
    ("/timeout", keys::TIMEOUT),
    ("/prompt_budget/executor_chars", keys::EXECUTOR_PROMPT),
    ("/prompt_budget/reviewer_chars", keys::REVIEWER_PROMPT),
    ("/cost/plan_limit_cents", keys::PLAN_DOLLARS),
    ("/cost/task_limit_cents", keys::TASK_DOLLARS),
    ("/cost/warn_threshold", keys::BUDGET_WARNING),
    ("/cost/enforce", keys::BUDGET_ENFORCE),
    ("/stall_detection/enabled", keys::STALL),
    ("/stall_detection/window", keys::STALL_WINDOW),
    ("/stall_detection/threshold", keys::STALL_THRESHOLD),
];

const GATE_COMMANDS: [(&str, Key); 3] =
    [("tests", keys::GATE_TESTS), ("lint", keys::GATE_LINT), ("standards", keys::GATE_STANDARDS)];

impl Plan {
    pub(crate) fn settings(&self, project: &Project, base: &Settings) -> Settings {
        let mut settings = base.clone();
        for (key, value) in DEFAULTS {
            settings.offer(key, value, Layer::Default);
        }
        for (pointer, key) in POLICY {
            let typed = match self.policy().pointer(pointer) {
                Some(Value::Number(number)) => {
                    number.as_f64().filter(|number| *number > 0.0).map(|number| {
                        if pointer.ends_with("_cents") { number / 100.0 } else { number }
                            .to_string()
                    })
                }
                Some(Value::Bool(switch)) => Some(switch.to_string()),
                other => other.and_then(text).map(Into::into),
            };
            if let Some(typed) = &typed {
                settings.offer(key, typed, Layer::Task);
            }
        }
        // `max-retries` counts the first attempt too.
        let retries = settings.count(&keys::MAX_RETRIES).saturating_sub(1).to_string();
        settings.offer(keys::RETRY, &retries, settings.layer(&keys::MAX_RETRIES));
        match (settings.is_on(&keys::NO_REVIEW), settings.review()) {
            (true, _) => settings.offer(keys::REVIEW, "off", Layer::Flag),
            (false, Review::Off) => settings.offer(keys::REVIEW, "strict", Layer::Task),
            (false, _) => {}
        }
        // No task may rewrite the checks of those after it.
        if let Ok(inside) = self.path().strip_prefix(project.root()) {
            settings.offer(keys::PROTECT, &format!("/{}", inside.display()), Layer::Task);
        }
        let gates = self.gates(base).filter_map(Result::ok).collect();
        settings.add_gates(gates);
        settings
    }

    pub(crate) fn policy(&self) -> &Value {
        &self.0.value["settings"]["execution_policy"]
    }

    /// The plan's gates, each with the plan's own command, else that of the settings.
    pub(crate) fn gates<'a>(
        &'a self,
        settings: &'a Settings,
    ) -> impl Iterator<Item = Result<Gate>> {
        let quality = &self.0.value["quality"];
        let required = |name: &&str| texts(&quality["required"]).any(|listed| listed == *name);
        let names = texts(&quality["required"])
            .chain(texts(&quality["optional"]).filter(move |name| !required(name)));
        names.map(move |name| {
            let configured = settings.gates().iter().find(|gate| gate.name == name);
            let key = GATE_COMMANDS.iter().find(|(known, _)| *known == name).map(|(_, key)| key);
            let set =
                key.filter(|key| settings.layer(key) != Layer::Default || configured.is_none());
            let command =
                text(&quality["commands"][name]).or(set.and_then(|key| settings.text(key)));
            let gate = match (command, configured) {
                (Some(command), _) => Gate { bash: true, ..Gate::new(name, command)? },
                (None, Some(gate)) => gate.clone(),
                (None, None) => {
                    return Err(Error::invalid(format!("the plan's gate `{name}` has no command"))
                        .with_hint(format!(
                            "give it one under `quality.commands` in {}",
                            self.path().display()
                        )));
                }
            };
            // A plan cannot relax what the project requires.
            Ok(Gate {
                required: required(&name) || configured.is_some_and(|gate| gate.required),
                ..gate
            })
        })
    }
}
