//! Turns a conversation into a request body.

use praetor_turn::{Image, Message, Reasoning, ToolCall, ToolResult, ToolSpec, Turn};
use serde_json::{Value, json};

use super::RestAgent;
use super::adjustments::Adjustments;
use super::reasoning::{self, DETAILS};
use super::service::{Model, Service};
use crate::guidance::{Briefing, conventions};

/// The tool that takes an answer which follows a schema. The servers' own means of asking for one
/// would keep most models from calling any tool.
pub(super) const ANSWER_TOOL: &str = "final_answer";

const FROM_TOOLS: &str = "Your calls returned images.";

/// How the model gets the project's guidance. A small context has little room for what may not apply.
pub(super) fn briefing(model: &Model) -> Briefing {
    let briefing = Briefing::new(&conventions::ANY);
    model.context_window.map_or(briefing, |tokens| briefing.within_context(tokens))
}

pub(super) struct Request<'a> {
    service: Service,
    model: &'a Model,
    /// Names the server and the model, since no other may be sent their reasoning.
    pub(super) author: String,
    system_prompt: String,
    tools: Vec<ToolSpec>,
}

impl<'a> Request<'a> {
    pub(super) fn new(agent: &RestAgent, model: &'a Model, turn: &Turn<'_>) -> Self {
        let mut system_prompt = vec![format!(
            "You are a coding agent, and nobody is there to answer questions. Do the work by \
             calling tools. They run in {}, which holds the project, and relative paths start \
             there. A reply without a tool call ends your turn.",
            turn.sandbox().workdir().display()
        )];
        let mut tools: Vec<_> = turn.tools().iter().map(|tool| tool.spec()).collect();
        if let Some(schema) = turn.schema() {
            system_prompt.push(format!("Give your answer by calling `{ANSWER_TOOL}`, on its own."));
            tools.push(ToolSpec::new(ANSWER_TOOL, "Ends your turn.", schema.clone()));
        }
        system_prompt.extend(briefing(model).text(turn));
        let author = format!("{} {}", agent.shown_url(), model.name.as_deref().unwrap_or_default());
        Self {
            service: agent.service,
            model,
            author,
            system_prompt: system_prompt.join("\n\n"),
            tools,
        }
    }

    /// The size of the system prompt and the tool declarations, which compaction cannot shorten.
    pub(super) fn fixed_bytes(&self) -> usize {
        self.system_prompt.len() + self.declarations().to_string().len()
    }

    /// About how many bytes of text would take as many tokens as the whole request.
    pub(super) fn size(&self, turn: &Turn<'_>) -> usize {
        self.fixed_bytes() + turn.messages().iter().map(Message::size).sum::<usize>()
    }

    /// The tool that a model means by this name.
    pub(super) fn tool_named<'n>(&'n self, name: &'n str) -> &'n str {
        let mut known = self.tools.iter().map(|tool| tool.name.as_str());
        known.find(|known| wire_name(known) == name).unwrap_or(name)
    }

    pub(super) fn body(&self, turn: &Turn<'_>, adjustments: &Adjustments) -> Value {
        let Model { name, context_window, max_output, .. } = self.model;
        let mut body = json!({ "messages": self.messages(turn, adjustments), "stream": true });
        let mut set = |key: &str, value: Value| {
            if !value.is_null() && value != json!([]) {
                body[key] = value;
            }
        };
        set("model", json!(name));
        set("tools", self.declarations());
        if self.service == Service::Ollama {
            let mut options = json!({ "num_ctx": context_window });
            if let Some(tokens) = max_output {
                options["num_predict"] = json!(tokens);
            }
            set("options", options);
            // By default Ollama drops messages and tokens that do not fit, and reports success.
            set("truncate", json!(false));
            set("shift", json!(false));
            return body;
        }
        let is_renamed = self.service == Service::Compatible
            && self.model.wants_max_completion_tokens() != adjustments.renames_limit;
        let limit = if is_renamed { "max_completion_tokens" } else { "max_tokens" };
        set(limit, json!(self.raised_limit(turn, adjustments).max(*max_output)));
        if self.model.caches_on_request() && !self.service.is_local() && !adjustments.omits_caching
        {
            set("cache_control", json!({ "type": "ephemeral" }));
        }
        if self.service == Service::OpenRouter {
            // By default OpenRouter may drop the middle of a prompt, or choose a backend that
            // ignores tools.
            set("plugins", json!([{ "id": "context-compression", "enabled": false }]));
            set("provider", json!({ "require_parameters": true }));
        } else {
            set("stream_options", json!({ "include_usage": true }));
        }
        body
    }

    /// OpenRouter refuses a limit that the context could not hold beside the request.
    fn raised_limit(&self, turn: &Turn<'_>, adjustments: &Adjustments) -> Option<u64> {
        let (raised, context) = (adjustments.max_output?, self.model.context_window);
        Some(raised.min(context.unwrap_or(u64::MAX).saturating_sub(self.size(turn) as u64 / 3)))
    }

    /// The stored reasoning of one reply. `Null` if another model wrote it.
    fn reasoning(&self, part: &Part<'_>, turn: &Turn<'_>) -> Value {
        if let Some(reasoning) = part.reasoning.filter(|it| it.author == self.author) {
            return reasoning.fields.clone();
        }
        // Version 0.1.0 kept OpenRouter's in the state, under the id of the reply's first call.
        let is_ours = turn.state()["model"].as_str() == self.model.name.as_deref();
        let first = part.calls.first().filter(|_| is_ours);
        let details = first.and_then(|call| turn.state()["reasoning"].get(&call.id));
        details.map_or(Value::Null, |details| json!({ "message": { DETAILS: details } }))
    }

    fn declarations(&self) -> Value {
        let declare = |ToolSpec { name, description, schema, .. }: &ToolSpec| {
            let name = wire_name(name);
            let function =
                json!({ "name": name, "description": description, "parameters": schema });
            json!({ "type": "function", "function": function })
        };
        self.tools.iter().map(declare).collect()
    }

    fn messages(&self, turn: &Turn<'_>, adjustments: &Adjustments) -> Vec<Value> {
        let is_shown = |image: &&Image| {
            !self.model.is_text_only && !adjustments.refused_images.contains(image)
        };
        let with_absences = |text: String, images: &[&Image]| {
            let absent = images.iter().filter(|image| !is_shown(image));
            absent.fold(text, |text, image| format!("{text}\n{}", image.absence()))
        };
        let mut messages = vec![json!({ "role": "system", "content": self.system_prompt })];
        // A result can hold only text, so its images wait for the next message of the user's.
        let mut waiting = Vec::new();
        for part in parts(turn.messages()) {
            let text = with_absences(part.texts.join("\n\n"), &part.images);
            waiting.extend(part.images.iter().copied().filter(is_shown));
            if part.role == "user" {
                messages.push(self.prompt(text, std::mem::take(&mut waiting)));
                continue;
            }
            if !waiting.is_empty() {
                messages.push(self.prompt(FROM_TOOLS.into(), std::mem::take(&mut waiting)));
            }
            let mut message = json!({ "role": part.role, "content": text });
            if !part.calls.is_empty() {
                message["tool_calls"] = part.calls.iter().map(|call| self.call(call)).collect();
            }
            reasoning::restore(&mut message, &self.reasoning(&part, turn), adjustments);
            messages.push(message);
            for call in &part.calls {
                let Some(result) = part.results.iter().find(|it| it.id == call.id) else {
                    continue;
                };
                let images: Vec<_> = result.images.iter().collect();
                let text =
                    format!("{}{}", if result.failed { "Error: " } else { "" }, result.output);
                messages.push(self.result(call, with_absences(text, &images)));
                waiting.extend(images.into_iter().filter(is_shown));
            }
        }
        if !waiting.is_empty() {
            messages.push(self.prompt(FROM_TOOLS.into(), waiting));
        }
        messages
    }

    /// A message of the user's. Without images its content is a string, which every server takes.
    fn prompt(&self, text: String, images: Vec<&Image>) -> Value {
        if images.is_empty() {
            return json!({ "role": "user", "content": text });
        }
        let names: Vec<_> = images.iter().map(|image| image.name()).collect();
        let text = format!("{text}\n\nThe attached images, in order: {}", names.join(", "));
        if self.service == Service::Ollama {
            let images: Vec<_> = images.into_iter().map(Image::base64).collect();
            return json!({ "role": "user", "content": text, "images": images });
        }
        let mut content = vec![json!({ "type": "text", "text": text })];
        content.extend(images.into_iter().map(|image| {
            let url = format!("data:{};base64,{}", image.media_type(), image.base64());
            json!({ "type": "image_url", "image_url": { "url": url } })
        }));
        json!({ "role": "user", "content": content })
    }

    fn call(&self, call: &ToolCall) -> Value {
        // Servers refuse a history with arguments that are no object. The result says what they were.
        let input = if call.input.is_object() { call.input.clone() } else { json!({}) };
        let input = if self.service == Service::Ollama { input } else { input.to_string().into() };
        let function = json!({ "name": wire_name(&call.name), "arguments": input });
        json!({ "id": call.id, "type": "function", "function": function })
    }

    fn result(&self, call: &ToolCall, content: String) -> Value {
        let mut message = json!({ "role": "tool", "tool_call_id": call.id, "content": content });
        if self.service == Service::Ollama {
            message["tool_name"] = wire_name(&call.name).into();
        }
        message
    }
}

/// What one side says before the other speaks.
#[derive(Default)]
struct Part<'a> {
    role: &'static str,
    texts: Vec<&'a str>,
    images: Vec<&'a Image>,
    reasoning: Option<&'a Reasoning>,
    calls: Vec<&'a ToolCall>,
    results: Vec<&'a ToolResult>,
}

/// Groups messages into parts. Servers want roles to alternate, and results right after their
/// calls. An agent program that held the conversation before may have spoken, or made more calls,
/// while one was running.
fn parts(messages: &[Message]) -> Vec<Part<'_>> {
    let mut parts = Vec::<Part<'_>>::new();
    for message in messages {
        let role = if matches!(message, Message::User(_) | Message::Image(_)) {
            "user"
        } else {
            "assistant"
        };
        let is_over = |part: &Part<'_>| {
            part.role != role || (!part.calls.is_empty() && part.results.len() >= part.calls.len())
        };
        if parts.last().is_none_or(is_over) {
            parts.push(Part { role, ..Part::default() });
        }
        match (message, parts.last_mut()) {
            (Message::User(text) | Message::Assistant(text), Some(part)) => part.texts.push(text),
            (Message::Image(image), Some(part)) => part.images.push(image),
            (Message::Reasoning(reasoning), Some(part)) => part.reasoning = Some(reasoning),
            (Message::Call(call), Some(part)) => part.calls.push(call),
            (Message::Result(result), Some(part)) => part.results.push(result),
            _ => {}
        }
    }
    parts
}

/// A name with only the characters that every server takes.
fn wire_name(name: &str) -> String {
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if name.is_empty() { "_".into() } else { name }
}
