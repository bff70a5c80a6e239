//! A scripted model, behind the Messages, Responses, chat completions and Gemini formats.
//!
//! The last [`cue`] in a request names its script. Every reply carries the number of its step, and the next
//! step is chosen from what the request repeats of those. So conversations can run side by side,
//! and a script gets to its later steps only if the program has really kept the conversation.

mod accounts;
mod bedrock;
mod wire;

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use self::accounts::Accounts;
pub(crate) use self::accounts::access_token;
pub(crate) use self::bedrock::exception;
pub(crate) use crate::fixture::http::Request;
use crate::fixture::http::{self, Listener, Response};

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(90);

/// The name of the script that answers praetor's probes of a parked agent.
pub(crate) const PROBE: &str = "probe";

/// One reply of the model.
#[derive(Clone)]
pub(crate) enum Step {
    /// Runs a command, with whichever tool the program offers for that.
    Shell(String),
    /// Creates a file of one line, likewise.
    Write(&'static str, &'static str),
    /// Reads a file with a tool that is built into the program, offered or not.
    ReadInProcess(String),
    /// Calls a tool of the program's or of the turn's, by name.
    Call(&'static str, Value),
    /// Ends the turn with this value, as structured output.
    Answer(Value),
    /// Ends the turn.
    Finish,
    /// Answers with this HTTP status, every time.
    Refuse(u16),
    /// Answers 429 and asks for a pause of so many seconds, every time.
    Limit(u64),
    /// Hangs up in the middle of its answer, every time.
    Cut,
    /// Gives this response, every time.
    Send(Response),
    /// Runs `true`, after which every request gets this response until [`Server::recover`].
    GoDown(Response),
    /// Is held back until this many conversations are waiting at once, then runs `true`.
    Meet(usize),
}

pub(crate) fn shell(command: impl Into<String>) -> Step {
    Step::Shell(command.into())
}

/// The words in a prompt that select a script.
pub(crate) fn cue(script: &str) -> String {
    format!("[script {script}]")
}

pub(crate) struct Server {
    listener: Listener,
    model: Arc<Model>,
}

#[derive(Default)]
struct Model {
    /// Names and steps, by the words that select them.
    scripts: Mutex<HashMap<String, (String, Vec<Step>)>>,
    requests: Mutex<Vec<(String, Request)>>,
    complaints: Mutex<Vec<String>>,
    waiting: (Mutex<usize>, Condvar),
    accounts: Accounts,
    /// Words, and the response to any request that holds them.
    refused: Mutex<Option<(&'static str, Response)>>,
    outage: Mutex<Option<Response>>,
}

impl Server {
    pub(crate) fn start() -> Self {
        let model = Arc::new(Model::default());
        let shared = model.clone();
        let listener = Listener::start(move |request| shared.answer(request));
        let server = Self { listener, model };
        server.script_cued_by("only tests the connection", PROBE, vec![Step::Finish]);
        server
    }

    pub(crate) fn recover(&self) {
        self.model.outage.lock().unwrap().take();
    }

    pub(crate) fn refuse_any_with(&self, words: &'static str, response: Response) {
        *self.model.refused.lock().unwrap() = Some((words, response));
    }

    /// Serves as a base URL, and as an HTTPS proxy that answers for the vendors' own hosts.
    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.listener.address)
    }

    /// What a program must trust to accept those answers, in PEM form.
    pub(crate) fn authority(&self) -> &str {
        &self.listener.authority
    }

    pub(crate) fn script(&self, name: &str, steps: Vec<Step>) {
        self.script_cued_by(&cue(name), name, steps);
    }

    /// For a prompt that the test does not write.
    pub(crate) fn script_cued_by(&self, words: &str, name: &str, steps: Vec<Step>) {
        self.model.scripts.lock().unwrap().insert(words.into(), (name.into(), steps));
    }

    /// The model requests that named this script, oldest first.
    pub(crate) fn requests(&self, script: &str) -> Vec<Request> {
        let all = self.model.requests.lock().unwrap();
        all.iter().filter(|(name, _)| name == script).map(|(_, request)| request.clone()).collect()
    }

    /// The last of them, which holds the whole conversation.
    pub(crate) fn transcript(&self, script: &str) -> String {
        self.requests(script).pop().expect("the model was never asked").body
    }

    /// The refresh tokens that were presented, in order.
    pub(crate) fn refreshes(&self) -> Vec<String> {
        self.model.accounts.presented()
    }

    /// Everything that did not go as scripted.
    pub(crate) fn complaints(&self) -> Vec<String> {
        self.model.complaints.lock().unwrap().clone()
    }
}

impl Model {
    fn answer(&self, request: Request) -> Response {
        if request.headers.contains_key("upgrade") {
            // Codex then falls back from WebSockets to plain requests.
            return Response::json(426, json!({}));
        }
        let format = match request.path.rsplit('/').next() {
            // At a cloud Claude Code tries which models it may use.
            _ if request.body.contains(r#""max_tokens":1,"#) => return refusal(403, "no access"),
            Some("invoke" | "invoke-with-response-stream") => wire::anthropic,
            Some(last) if last.to_lowercase().ends_with("rawpredict") => wire::anthropic,
            Some("messages") => wire::anthropic,
            Some("responses") => wire::openai,
            Some("completions") => wire::chat,
            Some(last) if last.ends_with(":streamGenerateContent") => wire::gemini,
            Some(last) if last.ends_with(":generateContent") => {
                self.requests.lock().unwrap().push(("routing".into(), request));
                return Response::json(200, wire::gemini_routing());
            }
            _ => return self.accounts.answer(&request),
        };
        let Some((name, steps)) = self.script_of(&request) else {
            return self.complain(format!("no script for a request to {}", request.path));
        };
        self.requests.lock().unwrap().push((name.clone(), request.clone()));
        if let Some(response) = self.outage.lock().unwrap().clone() {
            return response;
        }
        if let Some((words, response)) = &*self.refused.lock().unwrap()
            && request.body.contains(words)
        {
            return response.clone();
        }
        let tag = |number: usize| format!("step_{name}_{number}_");
        let done = (0..steps.len()).rev().find(|number| request.body.contains(&tag(*number)));
        let number = done.map_or(0, |number| number + 1);
        let step = match steps.get(number) {
            None => return self.complain(format!("script {name} has no step {number}")),
            Some(Step::Refuse(status)) => return refusal(*status, "the scripted server says no"),
            Some(Step::Limit(seconds)) => {
                return refusal(429, "slow down").header("retry-after", &seconds.to_string());
            }
            Some(Step::Send(response)) => return response.clone(),
            Some(Step::GoDown(response)) => {
                *self.outage.lock().unwrap() = Some(response.clone());
                shell("true")
            }
            Some(Step::Meet(count)) if !self.meet(*count) => {
                return self.complain(format!("{name} waited alone"));
            }
            Some(Step::Meet(_)) => shell("true"),
            Some(step) => step.clone(),
        };
        let mut body: Value = serde_json::from_str(&request.body).unwrap();
        if body["anthropic_version"].is_string() {
            // A cloud is told the model in the path.
            body["model"] = "claude-haiku-4-5".into();
        }
        let is_framed = request.path.ends_with("/invoke-with-response-stream");
        let stream = if is_framed { bedrock::stream } else { Response::events };
        match step {
            Step::Cut => stream(format(&body, &step, "half an answer")[..1].into()).cut(),
            _ => stream(format(&body, &step, &tag(number))),
        }
    }

    fn script_of(&self, request: &Request) -> Option<(String, Vec<Step>)> {
        let scripts = self.scripts.lock().unwrap();
        let cued = scripts.iter().filter_map(|(cue, it)| Some((request.body.rfind(cue)?, it)));
        cued.max_by_key(|(at, _)| *at).map(|(_, script)| script.clone())
    }

    fn meet(&self, count: usize) -> bool {
        let (waiting, arrived) = &self.waiting;
        let mut waiting = waiting.lock().unwrap();
        *waiting += 1;
        arrived.notify_all();
        !arrived.wait_timeout_while(waiting, PATIENCE, |now| *now < count).unwrap().1.timed_out()
    }

    fn complain(&self, complaint: String) -> Response {
        let response = refusal(400, &complaint);
        self.complaints.lock().unwrap().push(complaint);
        response
    }
}

fn refusal(status: u16, message: &str) -> Response {
    Response::json(status, json!({ "type": "error", "error": { "message": message } }))
}
