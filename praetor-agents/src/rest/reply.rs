//! Putting a streamed reply together.

use std::collections::HashSet;

use praetor_turn::{AgentError, ErrorKind, Message, Reasoning, Reply, ToolCall, Turn, Usage};
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::client::Event;
use super::reasoning::{EXTRA, Thoughts};
use super::request::{ANSWER_TOOL, Request};
use super::service::{Model, Service};
use crate::Wire;
use crate::guard::ResponseSummary;
use crate::json::{items, text};

/// The most calls that one reply may make.
const CALL_LIMIT: usize = 256;

/// A reply, as far as it has come, from chat completions or from Ollama's chat.
#[derive(Default)]
pub(super) struct PartialReply {
    text: String,
    calls: Vec<Call>,
    thoughts: Thoughts,
    summary: ResponseSummary,
    usage: Option<Usage>,
    /// Why the model stopped, once it has.
    finish: Option<String>,
    began: bool,
    closed: bool,
}

#[derive(Default)]
struct Call {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
    /// Its signature, from Gemini.
    extra: Option<Value>,
}

impl PartialReply {
    /// Whether to stop reading. A finish reason is not the end, since the usage follows it.
    pub(super) fn is_closed(&self) -> bool {
        self.closed || self.calls.len() > CALL_LIMIT
    }

    /// Adds an event to the reply, and returns the new text in it.
    pub(super) fn add(&mut self, event: Event) -> &str {
        let Event::Chunk(chunk) = event else {
            self.closed = true;
            return "";
        };
        let choice = &chunk["choices"][0];
        let before = self.text.len();
        // A server that does not stream gives the whole as a `message`.
        let delta = choice.get("delta").or(choice.get("message")).unwrap_or(&chunk["message"]);
        self.began = true;
        self.closed = chunk["done"] == true;
        self.text.extend(items(&delta["content"]).map(|part| text(&part["text"])));
        self.text += text(&delta["content"]);
        for fragment in items(&delta["tool_calls"]).take(CALL_LIMIT + 1) {
            self.add_to_call(fragment, choice.get("delta").is_some());
        }
        self.thoughts.add(delta);
        let finish = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty());
        if let Some(reason) = finish.or(self.closed.then(|| text(&chunk["done_reason"]))) {
            self.finish = Some(reason.into());
        }
        self.summary.add(Wire::Chat, &chunk);
        self.usage = ollama_usage(&chunk).or(self.summary.usage(Wire::Chat)).or(self.usage);
        &self.text[before..]
    }

    fn add_to_call(&mut self, fragment: &Value, may_continue: bool) {
        let (index, id) = (fragment["index"].as_u64(), text(&fragment["id"]));
        // Some servers give every call the index 0, or none, and only the ids tell them apart.
        let open = self.calls.iter().rposition(|call| call.index == index);
        let is_same = |call: &Call| id.is_empty() || call.id.is_empty() || call.id == id;
        let at = open.filter(|at| may_continue && is_same(&self.calls[*at])).unwrap_or_else(|| {
            self.calls.push(Call { index, ..Call::default() });
            self.calls.len() - 1
        });
        let (call, function) = (&mut self.calls[at], &fragment["function"]);
        if call.id.is_empty() {
            call.id = id.into();
        }
        if call.name != text(&function["name"]) {
            call.name += text(&function["name"]);
        }
        if fragment[EXTRA].is_object() {
            call.extra = Some(fragment[EXTRA].clone());
        }
        match &function["arguments"] {
            Value::Null => {}
            Value::String(part) => call.arguments += part,
            whole => call.arguments = whole.to_string(),
        }
    }

    /// Whether the model was stopped by a limit on the reply's length.
    pub(super) fn is_cut(&self) -> bool {
        self.finish.as_deref() == Some("length")
    }

    /// The server's count, or else an estimate from the sizes, so that budgets still hold.
    pub(super) fn usage(&self, request_bytes: usize) -> Option<Usage> {
        let output_bytes = self.text.len()
            + self.thoughts.bytes()
            + self.calls.iter().map(|it| it.arguments.len()).sum::<usize>();
        let guess =
            Usage::tokens(request_bytes.div_ceil(4) as u64, output_bytes.div_ceil(4) as u64);
        self.usage.or((output_bytes > 0).then_some(guess))
    }

    /// Fails unless the reply is whole, and says something.
    pub(super) fn check(&self, service: Service, model: &Model) -> Result<(), AgentError> {
        let fail = |kind, message: &str| Err(AgentError::new(kind, message));
        let usage = self.usage.unwrap_or_default();
        let fills =
            |tokens| model.context_window.is_some_and(|context_window| tokens >= context_window);
        match self.finish.as_deref() {
            None if !self.began && service == Service::LmStudio => Err(service.overflow(
                "LM Studio sent an empty stream, as it does when a request is too long".into(),
            )),
            _ if self.calls.len() > CALL_LIMIT => {
                fail(ErrorKind::Failed, &format!("the model made over {CALL_LIMIT} calls at once"))
            }
            None => fail(ErrorKind::Transient, "the reply broke off before its end"),
            Some("error") => fail(ErrorKind::Transient, "the reply ended with an error"),
            Some("content_filter") => fail(ErrorKind::Failed, "a content filter ended the reply"),
            // A server that has not understood `truncate` cuts the request down to the context.
            _ if service == Service::Ollama && fills(usage.input_tokens) => {
                Err(service.overflow("the request fills the model's context".into()))
            }
            Some("length")
                if fills(usage.total_tokens())
                    || service.is_local() && model.max_output.is_none() =>
            {
                Err(service.overflow("the reply ran into the end of the model's context".into()))
            }
            Some("length") => {
                let error =
                    AgentError::new(ErrorKind::Failed, "the reply was cut at its length limit");
                Err(error.with_hint("raise the provider's `max-output`, or split the task"))
            }
            _ if self.calls.is_empty() && self.text.trim().is_empty() => fail(
                ErrorKind::Transient,
                "the reply is empty; the server may have dropped a malformed tool call",
            ),
            _ => Ok(()),
        }
    }

    pub(super) fn into_reply(self, request: &Request<'_>, turn: &mut Turn<'_>) -> Reply {
        let is_answer = |call: &Call| call.name == ANSWER_TOOL && turn.schema().is_some();
        let (answers, calls): (Vec<_>, Vec<_>) = self.calls.into_iter().partition(is_answer);
        // An answer that comes with other calls was given without their results, and is dropped.
        if calls.is_empty() && !answers.is_empty() {
            // The JSON is passed on as text, since parsing it would hide a repeated key from the
            // caller.
            let lines = answers.iter().map(|answer| answer.arguments.replace(['\r', '\n'], ""));
            let answer = lines.collect::<Vec<_>>().join("\n");
            if !self.text.is_empty() {
                turn.text(&self.text);
                turn.text(&answer);
            }
            return Reply::text(answer);
        }
        let earlier = turn.messages().iter().filter_map(|message| match message {
            Message::Call(call) => Some(call.id.clone()),
            _ => None,
        });
        let (mut taken, mut reply) = (earlier.collect::<HashSet<_>>(), Reply::text(self.text));
        let mut extras = Map::new();
        for Call { mut id, name, arguments, extra, .. } in calls {
            if id.is_empty() || !taken.insert(id.clone()) {
                // The strictest servers take nine letters and digits.
                id = Uuid::new_v4().simple().to_string().chars().take(9).collect();
            }
            // The tool refuses what is not JSON, and the model can try again.
            let input = match arguments.trim() {
                "" => json!({}),
                given => serde_json::from_str(given).unwrap_or_else(|_| given.into()),
            };
            extras.extend(extra.map(|extra| (id.clone(), extra)));
            reply = reply.call(ToolCall::new(id, request.tool_named(&name), input));
        }
        reply.reasoning =
            self.thoughts.finish(extras).map(|it| Reasoning::new(&request.author, it));
        reply
    }
}

fn ollama_usage(chunk: &Value) -> Option<Usage> {
    let input = chunk["prompt_eval_count"].as_u64().unwrap_or_default();
    Some(Usage::tokens(input, chunk["eval_count"].as_u64()?))
}
