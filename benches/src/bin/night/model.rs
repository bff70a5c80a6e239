//! The stand-in agent: a scripted model on loopback, which notes all that it is asked to do.
//!
//! A turn is two requests. The model thinks, has `agent.sh` run, and then says that it is done.

use std::collections::HashMap;
use std::fmt;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router, routing};
use praetor_benches::Result;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

/// What encloses the variables of `agent.sh` in a task's text.
pub(crate) const QUOTE: &str = "@@";
/// The answer that ends a turn.
const DONE: &str = "RESULT: PASS";
/// An answer that came this shortly before a kill may not have been stored yet.
const STORING: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(crate) enum Outage {
    Status(u16),
    NoConnection,
}

pub(crate) struct Model {
    pub(crate) address: SocketAddr,
    runtime: Runtime,
    server: Mutex<Option<JoinHandle<()>>>,
    shared: Arc<Shared>,
}

struct Shared {
    thinking: Duration,
    notes: Mutex<Notes>,
}

#[derive(Default)]
struct Notes {
    /// The status of every response, during an outage.
    refusal: Option<StatusCode>,
    /// For each task, when each of its turns began.
    asked: HashMap<String, Vec<Instant>>,
    /// For each task, when each of its turns was answered, and what `agent.sh` had found.
    answers: HashMap<String, Vec<(Instant, String)>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Model {
    pub(crate) fn start(thinking: Duration) -> Result<Self> {
        let runtime = Runtime::new()?;
        let socket = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
        let shared = Arc::new(Shared { thinking, notes: Mutex::default() });
        let model = Self { address: socket.local_addr()?, runtime, server: None.into(), shared };
        model.serve(socket);
        Ok(model)
    }

    fn serve(&self, socket: TcpListener) {
        let router = Router::new().route("/v1/chat/completions", routing::post(chat));
        let router = router.route("/v1/models", routing::get(models));
        let server = axum::serve(socket, router.with_state(self.shared.clone()));
        *lock(&self.server) = Some(self.runtime.spawn(async { drop(server.await) }));
    }

    pub(crate) fn go_down(&self, outage: Outage) -> Result<()> {
        let status = match outage {
            Outage::Status(status) => StatusCode::from_u16(status)?,
            Outage::NoConnection => {
                if let Some(server) = lock(&self.server).take() {
                    server.abort();
                    let _ = self.runtime.block_on(server);
                }
                // For connections that are already open.
                StatusCode::BAD_GATEWAY
            }
        };
        lock(&self.shared.notes).refusal = Some(status);
        Ok(())
    }

    pub(crate) fn come_back(&self) -> Result<()> {
        lock(&self.shared.notes).refusal = None;
        if lock(&self.server).is_none() {
            self.serve(self.runtime.block_on(TcpListener::bind(self.address))?);
        }
        Ok(())
    }

    /// How many tasks have had an answer.
    pub(crate) fn answered(&self) -> usize {
        lock(&self.shared.notes).answers.len()
    }

    /// Why each turn was needed, given the instants at which praetor was killed.
    pub(crate) fn tally(&self, kills: &[Instant]) -> Turns {
        let notes = lock(&self.shared.notes);
        let answers = notes.answers.values().map(Vec::len).sum();
        let cut_short = notes.asked.values().map(Vec::len).sum::<usize>().saturating_sub(answers);
        let mut turns = Turns { first: notes.answers.len(), cut_short, ..Turns::default() };
        for (task, answers) in &notes.answers {
            let asked = notes.asked.get(task).map_or(&[][..], Vec::as_slice);
            for ((before, _), (after, found)) in answers.iter().zip(&answers[1..]) {
                // An answer can also be sent just after the kill.
                let is_near =
                    |kill: &Instant| *kill < *before + STORING && *before < *kill + STORING;
                // A turn that a kill cut short may have done its work and never told the model.
                let began = asked.iter().find(|at| *at > before).unwrap_or(after);
                let cuts = |kill: &Instant| (began..after).contains(&kill);
                match found.as_str() {
                    _ if kills.iter().any(is_near) && found != "conflict" => turns.cut_short += 1,
                    "conflict" | "broken" => turns.repairs += 1,
                    "fresh" => turns.made_again.push(task.clone()),
                    _ if kills.iter().any(cuts) => turns.cut_short += 1,
                    _ => turns.needless.push(task.clone()),
                }
            }
        }
        turns
    }
}

/// The turns that the stand-in was asked for.
#[derive(Default)]
pub(crate) struct Turns {
    first: usize,
    /// The task's result had conflicted, or had really broken the gate.
    repairs: usize,
    /// An outage or a kill came before the turn's end.
    cut_short: usize,
    /// The task's finished work had been thrown away.
    made_again: Vec<String>,
    /// The task's work was there, with nothing wrong.
    needless: Vec<String>,
}

impl Turns {
    /// The task of each turn that another's fault cost.
    pub(crate) fn on_anothers_fault(&self) -> Vec<String> {
        [&self.made_again[..], &self.needless].concat()
    }
}

impl fmt::Display for Turns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { first, repairs, cut_short, made_again, needless } = self;
        let (made_again, needless) = (made_again.len(), needless.len());
        write!(
            f,
            "turns: {first} first, {repairs} repairs, {cut_short} cut short, {made_again} to make \
             a result again, {needless} with nothing to do"
        )
    }
}

/// No connection is kept, so that an outage can refuse them all.
fn respond(status: StatusCode, kind: &'static str, body: String) -> Response {
    (status, [("content-type", kind), ("connection", "close")], body).into_response()
}

fn refusal(shared: &Shared) -> Option<Response> {
    let body = json!({ "error": { "message": "overloaded" } });
    Some(respond(lock(&shared.notes).refusal?, "application/json", body.to_string()))
}

async fn models(State(shared): State<Arc<Shared>>) -> Response {
    let body = json!({ "data": [{ "id": "scripted", "context_length": 1_000_000 }] });
    refusal(&shared).unwrap_or(respond(StatusCode::OK, "application/json", body.to_string()))
}

async fn chat(State(shared): State<Arc<Shared>>, Json(request): Json<Value>) -> Response {
    if let Some(refusal) = refusal(&shared) {
        return refusal;
    }
    let messages = request["messages"].as_array().map_or(&[][..], Vec::as_slice);
    let text = |message: &Value| message["content"].to_string();
    let variables = messages.iter().find_map(|it| Some(text(it).split(QUOTE).nth(1)?.to_owned()));
    let delta = match (variables, messages.last()) {
        (Some(variables), Some(last)) if last["role"] == "tool" => {
            // A turn that an outage cut short runs the script again, which then finds nothing.
            let turn = messages.iter().rev().take_while(|it| it["content"] != DONE);
            let outputs = turn.filter(|it| it["role"] == "tool").map(text);
            let found = outputs.filter_map(|output| {
                let rest = output.split_once("found=")?.1;
                Some(rest.chars().take_while(char::is_ascii_lowercase).collect::<String>())
            });
            let found = found.into_iter().find(|it| it != "nothing").unwrap_or_default();
            lock(&shared.notes).answers.entry(variables).or_default().push((Instant::now(), found));
            json!({ "content": DONE })
        }
        (Some(variables), _) => {
            lock(&shared.notes).asked.entry(variables.clone()).or_default().push(Instant::now());
            tokio::time::sleep(shared.thinking).await;
            let input = json!({ "command": format!("{variables}\n{}", include_str!("agent.sh")) });
            let function = json!({ "name": "shell", "arguments": input.to_string() });
            let id = format!("call{}", messages.len());
            json!({ "tool_calls": [{ "index": 0, "id": id, "function": function }] })
        }
        // A probe names no task.
        (None, _) => json!({ "content": "up" }),
    };
    let usage = json!({ "prompt_tokens": 50, "completion_tokens": 5 });
    let chunk = json!({ "choices": [{ "delta": delta, "finish_reason": "stop" }], "usage": usage });
    respond(StatusCode::OK, "text/event-stream", format!("data: {chunk}\n\ndata: [DONE]\n\n"))
}
