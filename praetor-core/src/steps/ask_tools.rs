//! The tools with which an agent turns to a person: a question, and a proposal.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use praetor_turn::{Launcher, Tool, ToolSpec, async_trait};
use serde_json::{Value, json};

use super::{Port, StepContext};
use crate::base::locked;
use crate::config::keys;
use crate::model::{AttemptSpec, Performer, Proposal, Talk, Task, TaskId};

/// A person has to read these.
const TITLE_BYTES: usize = 200;
const TEXT_BYTES: usize = 16 << 10;
const PROPOSALS_PER_ATTEMPT: usize = 10;

pub(super) fn of(
    step: &StepContext<'_>,
    spec: &AttemptSpec,
    talk: &Arc<Mutex<Talk>>,
) -> Vec<Arc<dyn Tool>> {
    let mut tools = Vec::<Arc<dyn Tool>>::new();
    if step.settings.is_on(&keys::ASK_TOOLS) && matches!(spec.performer, Performer::Agent(_)) {
        tools.push(Arc::new(Ask(Arc::clone(talk))));
        if spec.may_propose {
            let (port, after) = (Arc::clone(&step.port), step.task().clone());
            tools.push(Arc::new(Propose { port, after, made: AtomicUsize::new(0) }));
        }
    }
    tools
}

fn schema(names: &[&str]) -> Value {
    let properties: serde_json::Map<_, _> =
        names.iter().map(|name| (name.to_string(), json!({"type": "string"}))).collect();
    json!({"type": "object", "properties": properties, "required": names})
}

fn text<'v>(input: &'v Value, name: &str, most: usize) -> Result<&'v str, String> {
    let text = input[name].as_str().map(str::trim);
    text.filter(|text| (1..=most).contains(&text.len()))
        .ok_or_else(|| format!("`{name}` must be text of 1 to {most} bytes"))
}

struct Ask(Arc<Mutex<Talk>>);

#[async_trait]
impl Tool for Ask {
    fn spec(&self) -> ToolSpec {
        let description = "Ask the person who gave you the task something that you cannot find out \
            or sensibly decide yourself. The answer may take hours. End your turn after this call; \
            your files are kept, and you go on once there is an answer.";
        ToolSpec::new("ask_person", description, schema(&["question"]))
    }

    async fn call(&self, input: &Value, _: &dyn Launcher) -> Result<String, String> {
        let (question, mut talk) = (text(input, "question", TEXT_BYTES)?, locked(&self.0));
        if talk.question.is_some() {
            return Err("you have asked a question already; end your turn now".into());
        }
        talk.question = Some(question.into());
        Ok("The question is noted. End your turn now; the next message has the answer.".into())
    }
}

struct Propose {
    port: Arc<dyn Port>,
    after: TaskId,
    made: AtomicUsize,
}

#[async_trait]
impl Tool for Propose {
    fn spec(&self) -> ToolSpec {
        let description = "Suggest a follow-up task for work that you noticed and that is not part \
            of this one. A person decides whether it runs. Write `body` for someone who has not \
            seen this conversation.";
        ToolSpec::new("propose_task", description, schema(&["title", "body"]))
    }

    async fn call(&self, input: &Value, _: &dyn Launcher) -> Result<String, String> {
        if !input["may_change"].is_null() {
            return Err(Task::may_change_refusal().brief());
        }
        let task =
            Task::titled(text(input, "title", TITLE_BYTES)?, text(input, "body", TEXT_BYTES)?);
        if self.made.fetch_add(1, Ordering::Relaxed) >= PROPOSALS_PER_ATTEMPT {
            return Err(format!("you may propose at most {PROPOSALS_PER_ATTEMPT} tasks"));
        }
        let (id, after) = (task.id.to_string(), self.after.to_string());
        let stored = self.port.propose(Proposal { id, after, body: task.body });
        stored.map_err(|_| "the proposal could not be stored")?;
        Ok("It is proposed. Go on with your own task.".into())
    }
}
