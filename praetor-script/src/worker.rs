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
use crate::engine::{self, Answer, Called, Engine};
use crate::{Script, ScriptError};

#[derive(Debug)]
pub(crate) struct Worker {
    pub(crate) script: Script,
    /// Locked for a whole call, so that each starts from the `scratch` that the last one left.
    thread: Mutex<Option<mpsc::Sender<Call>>>,
}

struct Call {
    index: usize,
    facts: String,
    caller: UnboundedSender<Word>,
}

/// What the thread tells a caller.
enum Word {
    Request(String, mpsc::Sender<Answer>),
    Done(Called),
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
        mut facts: Value,
        mut bridge: Bridge<'_>,
    ) -> Result<Outcome, ScriptError> {
        let fault = |message: String| ScriptError::new(self.script.path(), message);
        let blame = |error| self.script.registrations[index].blame(error);
        let mut thread = self.thread.lock().await;
        let Subject { task, title, session, retries, .. } = bridge.subject;
        facts["task"] =
            json!({ "id": task, "title": title, "path": bridge.own_file.to_string_lossy() });
        facts["session"] = json!(session);
        facts["attempt"] = json!(retries.saturating_add(1));
        facts["scratch"] = bridge.journal.scratch();
        let calls = thread.take().map_or_else(|| self.start(), Ok)?;
        let (caller, mut words) = unbounded_channel();
        // If the thread is gone, `caller` is dropped with the call.
        let _ = thread.insert(calls).send(Call { index, facts: facts.to_string(), caller });
        let (left, ended) = loop {
            match words.recv().await {
                Some(Word::Request(request, reply)) => {
                    let answer = bridge.serve(&request).await.map_err(|why| blame(fault(why)))?;
                    let _ = reply.send(answer);
                }
                Some(Word::Done(called)) => break called,
                None => {
                    *thread = None;
                    return Err(fault("the script's thread has stopped".into()));
                }
            }
        };
        let left = left.as_deref().map(serde_json::from_str::<Outcome>).transpose();
        let left = left.map_err(|error| blame(fault(format!("it left unusable data: {error}"))));
        let mut outcome = left?.unwrap_or_default();
        outcome.scratch.take().into_iter().for_each(|scratch| bridge.journal.set_scratch(scratch));
        if outcome.refusal.is_none() {
            ended.map_err(blame)?;
        }
        Ok(outcome)
    }

    /// A busy hook blocks its thread, which therefore must not be one of the async runtime's.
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
    let current: Rc<RefCell<Option<UnboundedSender<Word>>>> = Rc::default();
    let mut engine = None;
    for Call { index, facts, caller } in inbox {
        let asking = current.clone();
        let host = move |request: String| {
            let Some(caller) = &*asking.borrow() else {
                return Some(bridge::at_load(&request, &mut Vec::new()));
            };
            let (reply, answer) = mpsc::channel();
            caller.send(Word::Request(request, reply)).ok()?;
            answer.recv().ok()
        };
        let sound = engine.take().filter(Engine::is_sound);
        let called = match sound.map_or_else(|| Engine::load(&script.source, host), Ok) {
            Ok(loaded) => {
                current.replace(Some(caller.clone()));
                engine.insert(loaded).call(index, &facts)
            }
            Err(error) => (None, Err(error)),
        };
        current.take();
        let _ = caller.send(Word::Done(called));
    }
}
