//! The thread on which one session's script runs, and calls into it.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::mpsc;
use std::thread;

use praetor_turn::Subject;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::bridge::{self, Bridge};
use crate::engine::{self, Answer, CallResult, Engine};
use crate::{Script, ScriptError};

#[derive(Debug)]
pub(crate) struct Worker {
    pub(crate) script: Script,
    /// The channel to the thread. It is locked for a whole call, so that each call sees the
    /// `scratch` that the last one left.
    thread: Mutex<Option<mpsc::Sender<Call>>>,
}

struct Call {
    index: usize,
    context_json: String,
    caller: UnboundedSender<ThreadMessage>,
}

/// What the thread tells a caller.
enum ThreadMessage {
    Request(String, mpsc::Sender<Answer>),
    Done(CallResult),
}

/// What a function did to its context, or returned.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Outcome {
    scratch: Option<Value>,
    pub(crate) prompt: Option<String>,
    pub(crate) input: Option<Value>,
    pub(crate) output: Option<String>,
    pub(crate) objection: Option<String>,
    /// The reason given to `ctx.fail`.
    pub(crate) refusal: Option<String>,
    pub(crate) agent: Option<String>,
    pub(crate) model: Option<String>,
    pub(crate) tasks: Vec<Value>,
}

impl Worker {
    pub(crate) fn new(script: Script) -> Self {
        Self { script, thread: Mutex::new(None) }
    }

    /// Calls a registered function, and serves its effects until it ends.
    pub(crate) async fn call(
        &self,
        index: usize,
        mut context_json: Value,
        mut bridge: Bridge<'_>,
    ) -> Result<Outcome, ScriptError> {
        let script_error = |message: String| ScriptError::new(self.script.path(), message);
        let locate_error = |error| self.script.registrations[index].locate_error(error);
        let mut thread = self.thread.lock().await;
        let Subject { task, title, session, retries, .. } = bridge.subject;
        context_json["task"] =
            json!({ "id": task, "title": title, "path": bridge.task_file.path.to_string_lossy() });
        context_json["session"] = json!(session);
        context_json["attempt"] = json!(retries.saturating_add(1));
        context_json["scratch"] = bridge.journal.scratch();
        let calls = thread.take().map_or_else(|| self.start(), Ok)?;
        let (caller, mut messages) = unbounded_channel();
        // If the thread is gone, `caller` is dropped with the call.
        let _ = thread.insert(calls).send(Call {
            index,
            context_json: context_json.to_string(),
            caller,
        });
        let (changes, ended) = loop {
            match messages.recv().await {
                Some(ThreadMessage::Request(request, reply)) => {
                    let answer = bridge
                        .serve(&request)
                        .await
                        .map_err(|why| locate_error(script_error(why)))?;
                    let _ = reply.send(answer);
                }
                Some(ThreadMessage::Done(result)) => break result,
                None => {
                    *thread = None;
                    return Err(script_error("the script's thread has stopped".into()));
                }
            }
        };
        let changes = changes.as_deref().map(serde_json::from_str::<Outcome>).transpose();
        let changes = changes
            .map_err(|error| locate_error(script_error(format!("it left unusable data: {error}"))));
        let mut outcome = changes?.unwrap_or_default();
        if let Some(scratch) = outcome.scratch.take() {
            bridge.journal.set_scratch(scratch);
        }
        if outcome.refusal.is_none() {
            ended.map_err(locate_error)?;
        }
        Ok(outcome)
    }

    /// Starts the script's thread. A busy hook blocks its thread, which therefore must not be one
    /// of the async runtime's.
    fn start(&self) -> Result<mpsc::Sender<Call>, ScriptError> {
        let ((calls, inbox), script) = (mpsc::channel(), self.script.clone());
        thread::Builder::new()
            .name("praetor-script".into())
            .stack_size(engine::THREAD_STACK)
            .spawn(move || serve(&script, &inbox))
            .map_err(|error| ScriptError::new(self.script.path(), error))?;
        Ok(calls)
    }
}

fn serve(script: &Script, inbox: &mpsc::Receiver<Call>) {
    let current: Rc<RefCell<Option<UnboundedSender<ThreadMessage>>>> = Rc::default();
    let mut engine = None;
    for Call { index, context_json, caller } in inbox {
        let current_caller = current.clone();
        let host = move |request: String| {
            let Some(caller) = &*current_caller.borrow() else {
                return Some(bridge::answer_at_load(&request, &mut Vec::new()));
            };
            let (reply, answer) = mpsc::channel();
            caller.send(ThreadMessage::Request(request, reply)).ok()?;
            answer.recv().ok()
        };
        let reusable = engine.take().filter(Engine::is_reusable);
        let result = match reusable.map_or_else(|| Engine::load(&script.source, host), Ok) {
            Ok(loaded) => {
                current.replace(Some(caller.clone()));
                engine.insert(loaded).call(index, &context_json)
            }
            Err(error) => (None, Err(error)),
        };
        current.take();
        let _ = caller.send(ThreadMessage::Done(result));
    }
}
