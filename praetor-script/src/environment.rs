//! One session's instance of a script, as the hooks of its turns and steps.

use std::sync::Arc;

use async_trait::async_trait;
use praetor_turn::{
    AgentError, ErrorKind, HookContext, Hooks, Journal, Point, Stage, Subject, Tool,
};
use serde_json::{Value, json};

use crate::Script;
use crate::bridge::{self, Bridge};
use crate::tool::ScriptTool;
use crate::worker::{Outcome, Worker};

/// One session's instance of a [`Script`], with its own globals, memory and thread.
///
/// After a call has passed one of the [`Limits`](crate::Limits), the script is loaded afresh for
/// the next. The thread ends when this and its tools are dropped.
#[derive(Debug)]
pub struct Environment(Arc<Worker>);

impl Environment {
    pub(crate) fn new(script: Script) -> Self {
        Self(Arc::new(Worker::new(script)))
    }

    /// The indices of the functions that are registered at `point`.
    fn indices_at(&self, point: &Point) -> impl Iterator<Item = usize> {
        let (name, all) = (point.to_string(), self.0.script.registrations.iter().enumerate());
        all.filter(move |(_, known)| known.name() == name).map(|(index, _)| index)
    }

    fn context_json(&self, context: &HookContext<'_>) -> Value {
        let call = context.call.as_ref().map(|call| {
            let mut tools = self.0.script.registrations.iter().flat_map(|known| &known.tool);
            let own = tools.find(|tool| tool.wire_name() == call.name).map(|tool| &*tool.name);
            let name = own.or(call.kind()).unwrap_or(&call.name);
            json!({ "name": name, "nativeName": call.name, "input": call.input })
        });
        let context_json = [
            ("prompt", json!(context.prompt)),
            ("answer", json!(context.answer)),
            ("call", json!(call)),
            ("result", json!(context.result)),
            ("changed", json!(context.changed)),
            ("proposals", json!(context.proposals)),
            ("failure", json!(context.failure)),
        ];
        context_json.into_iter().filter(|(_, fact)| !fact.is_null()).collect()
    }
}

#[async_trait]
impl Hooks for Environment {
    fn watches(&self, point: &Point) -> bool {
        self.indices_at(point).next().is_some()
    }

    async fn run(&self, context: &mut HookContext<'_>) -> Result<(), AgentError> {
        let point = context.point.clone();
        let failed = |message| AgentError::new(ErrorKind::Hook, message);
        // The call is part of the journal key: after a crash the model may make a different call,
        // which must not replay this one's effects.
        let call =
            context.call.as_ref().map(|call| bridge::fingerprint(&json!([call.name, call.input])));
        for (index, number) in self.indices_at(&point).zip(1..) {
            let place =
                format!("{}{}, hook {number}", context.place, call.as_deref().unwrap_or(""));
            let bridge = Bridge::new(&self.0.script, place, context.subject, context.journal)
                .with_launchers(context.sandbox, context.host);
            let outcome = self.0.call(index, self.context_json(context), bridge).await;
            let outcome = outcome.map_err(|error| failed(format!("`{point}` failed: {error}")))?;
            let Outcome { prompt, input, output, objection, refusal, agent, model, tasks, .. } =
                outcome;
            if let Some(reason) = refusal {
                return Err(failed(reason));
            }
            context.prompt = prompt.or(context.prompt.take());
            context.objection = context.objection.take().or(objection);
            context.tasks.extend(tasks);
            if agent.is_some() || model.is_some() {
                context.agent = agent;
                context.model = model;
            }
            if let (Some(call), Some(input)) = (&mut context.call, input) {
                call.input = input;
            }
            if let (Some(result), Some(output)) = (&mut context.result, output) {
                result.output = output;
            }
            if context.objection.is_some() && point == Point::Before(Stage::Call) {
                break;
            }
        }
        Ok(())
    }

    fn tools(&self, subject: &Subject, journal: &Arc<dyn Journal>) -> Vec<Arc<dyn Tool>> {
        let all = self.0.script.registrations.iter().enumerate();
        let tools = all.filter_map(|(index, known)| {
            let spec = known.tool.as_ref()?.spec();
            Some(ScriptTool::new(self.0.clone(), index, spec, subject.clone(), journal.clone()))
        });
        tools.map(|tool| Arc::new(tool) as _).collect()
    }
}
