//! A scripted model, behind each provider's API.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use praetor_turn::conformance::{Act, Model};
use serde_json::{Value, json};

use crate::fixture::http::{Listener, Request, Response};

/// One reply of the model.
#[derive(Clone)]
pub(crate) enum Step {
    Say(String),
    Call(Vec<(&'static str, Value)>),
    Send(Response),
}

pub(crate) fn say(text: &str) -> Step {
    Step::Say(text.into())
}

pub(crate) fn call(tool: &'static str, input: Value) -> Step {
    Step::Call(vec![(tool, input)])
}

pub(crate) fn shell(command: &str) -> Step {
    call("shell", json!({ "command": command }))
}

/// Server-sent events, with a keep-alive and no end marker.
pub(crate) fn events(chunks: &[Value]) -> String {
    chunks.iter().map(|chunk| format!(": busy\r\n\r\ndata: {chunk}\r\n\r\n")).collect()
}

pub(crate) fn stream(body: impl Into<String>) -> Response {
    Response::new(200, "text/event-stream", body)
}

pub(crate) fn delta(delta: Value) -> Value {
    json!({ "choices": [{ "delta": delta, "finish_reason": null }] })
}

pub(crate) fn finish(reason: &str) -> Value {
    json!({ "choices": [{ "delta": {}, "finish_reason": reason }] })
}

pub(crate) struct Server {
    pub(crate) listener: Listener,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// The last is repeated.
    steps: VecDeque<Step>,
    chats: Vec<Request>,
    /// More fields of the model's entry in each listing.
    description: Value,
    refusal: Option<Box<Refusal>>,
}

type Refusal = dyn Fn(&Value) -> Option<Response> + Send;

impl Server {
    /// Its one model is named `scripted`, and has a context of so many tokens.
    pub(crate) fn start(context: u64) -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        let answer = move |request: Request| {
            let loaded = json!([{ "id": "scripted", "config": { "context_length": context } }]);
            let info = json!({ "general.architecture": "toy", "toy.context_length": context });
            let described = |mut entry: Value| {
                let more = shared.lock().unwrap().description.as_object().cloned();
                entry.as_object_mut().unwrap().extend(more.unwrap_or_default());
                entry
            };
            let body = match &*request.path {
                "/v1/chat/completions" | "/api/chat" => {
                    return shared.lock().unwrap().chat(request);
                }
                "/v1/models" => {
                    json!({ "data": [described(json!({ "id": "scripted", "context_length": context }))] })
                }
                "/api/v1/models" => {
                    json!({ "models": [described(json!({ "key": "k", "loaded_instances": loaded }))] })
                }
                "/v1/key" if request.credential() != super::KEY => {
                    return Response::json(401, json!({ "error": "no such key" }));
                }
                "/api/tags" => json!({ "models": [{ "name": "scripted" }] }),
                "/api/show" => described(json!({ "model_info": info })),
                "/api/version" => json!({ "version": "1.2.3" }),
                _ => return Response::json(404, json!({ "error": "no such path" })),
            };
            Response::json(200, body)
        };
        Self { listener: Listener::start(answer), state }
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.listener.address)
    }

    /// Starts over, with these replies.
    pub(crate) fn script(&self, steps: impl IntoIterator<Item = Step>) {
        let mut state = self.state.lock().unwrap();
        (state.steps, state.chats) = (steps.into_iter().collect(), Vec::new());
    }

    pub(crate) fn describe_model(&self, fields: Value) {
        self.state.lock().unwrap().description = fields;
    }

    /// A request for which `refusal` gives a response gets that, and takes no step.
    pub(crate) fn refuse_if(&self, refusal: impl Fn(&Value) -> Option<Response> + Send + 'static) {
        self.state.lock().unwrap().refusal = Some(Box::new(refusal));
    }

    /// The requests for a reply since then.
    pub(crate) fn chats(&self) -> Vec<Request> {
        self.state.lock().unwrap().chats.clone()
    }

    pub(crate) fn last(&self) -> Value {
        serde_json::from_str(&self.chats().pop().expect("the model was never asked").body).unwrap()
    }
}

impl Model for Server {
    fn script(&self, _: &str, acts: &[Act]) {
        self.script(acts.iter().map(|act| match act {
            Act::Say(word) => say(word),
            Act::Run(command) => shell(command),
            Act::Refuse(status) => Step::Send(Response::json(*status, json!({"error": "no"}))),
            _ => panic!("cannot play {act:?}"),
        }));
    }

    fn heard(&self, _: &str) -> Vec<String> {
        self.chats().into_iter().map(|chat| chat.body).collect()
    }
}

impl State {
    fn chat(&mut self, request: Request) -> Response {
        let is_ollama = request.path == "/api/chat";
        let body: Value = serde_json::from_str(&request.body).unwrap();
        self.chats.push(request);
        if let Some(fault) = fault(&body, is_ollama) {
            return Response::json(400, json!({ "error": fault }));
        }
        if let Some(response) = self.refusal.as_ref().and_then(|refusal| refusal(&body)) {
            return response;
        }
        let step =
            if self.steps.len() > 1 { self.steps.pop_front() } else { self.steps.front().cloned() };
        let (text, calls) = match step.expect("nothing is scripted") {
            Step::Send(response) => return response,
            Step::Say(text) => (text, Vec::new()),
            Step::Call(calls) => (String::new(), calls),
        };
        if is_ollama { ollama(&text, &calls) } else { completion(&text, &calls, &body) }
    }
}

/// Why a strict server would refuse this history.
fn fault(body: &Value, is_ollama: bool) -> Option<&'static str> {
    let (mut open, mut last_role) = (VecDeque::new(), &Value::Null);
    for message in body["messages"].as_array().unwrap() {
        if message["role"] == "tool" {
            if open.pop_front() != Some(&message["tool_call_id"]) {
                return Some("a result has no call");
            }
        } else if !open.is_empty() || message["role"] == *last_role {
            return Some("a message is out of turn");
        }
        last_role = &message["role"];
        for call in message["tool_calls"].as_array().into_iter().flatten() {
            let given = &call["function"]["arguments"];
            let parsed = given.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
            if !if is_ollama { given.is_object() } else { parsed.is_some_and(|it| it.is_object()) }
            {
                return Some("arguments are malformed");
            }
            open.push_back(&call["id"]);
        }
    }
    (!open.is_empty()).then_some("a call has no result")
}

/// The fragments of all calls are interleaved, and every reply uses the same ids.
fn completion(text: &str, calls: &[(&str, Value)], request: &Value) -> Response {
    let words = text.split_inclusive(' ');
    let mut chunks: Vec<_> = words.map(|word| delta(json!({ "content": word }))).collect();
    for half in [0, 1] {
        for (index, (name, input)) in calls.iter().enumerate() {
            let input = input.to_string();
            let (start, end) = input.split_at(input.floor_char_boundary(input.len() / 2));
            let function = json!({ "name": name, "arguments": start });
            let first = json!({ "index": index, "id": format!("c{index}"), "function": function });
            let second = json!({ "index": index, "function": { "arguments": end } });
            let fragment = if half == 0 { first } else { second };
            chunks.push(delta(json!({ "tool_calls": [fragment] })));
        }
    }
    chunks.push(finish("stop"));
    let cached = json!({ "cached_tokens": 20 });
    let mut usage =
        json!({ "prompt_tokens": 50, "completion_tokens": 5, "prompt_tokens_details": cached });
    // Only OpenRouter is sent `provider`, and it reports usage unasked.
    if request["provider"].is_object() {
        usage["cost"] = json!(0.25);
    }
    if request["provider"].is_object() || request["stream_options"]["include_usage"] == true {
        chunks.push(json!({ "choices": [], "usage": usage }));
    }
    stream(events(&chunks) + "data: [DONE]\n\n")
}

fn ollama(text: &str, calls: &[(&str, Value)]) -> Response {
    let words = text.split_inclusive(' ').map(|word| json!({ "content": word }));
    let calls = calls.iter().map(|(name, input)| {
        json!({ "content": "", "tool_calls": [{ "function": { "name": name, "arguments": input } }] })
    });
    let end =
        json!({ "done": true, "done_reason": "stop", "prompt_eval_count": 50, "eval_count": 5 });
    let lines = words.chain(calls).map(|message| json!({ "message": message, "done": false }));
    let lines: String = lines.chain([end]).map(|line| format!("{line}\n")).collect();
    Response::new(200, "application/x-ndjson", lines)
}
