//! A session's handle on its own script thread.

use std::sync::{Arc, mpsc};
use std::thread;

use async_trait::async_trait;
use praetor_turn::{AgentError, ErrorKind, HookContext, Hooks, Phase, Subject};
use tokio::sync::oneshot;

use crate::ScriptError;
use crate::engine::{self, Engine};
use crate::script::Source;

/// One session's instance of a [`Script`](crate::Script), with its own globals, memory and thread.
///
/// It may use 64 MiB of memory, and 5 s for each hook. After a hook has passed either limit, the
/// script is loaded afresh for the next one. The thread ends when this is dropped.
#[derive(Debug)]
pub struct Environment {
    source: Arc<Source>,
    /// The phases that have hooks. The others never leave the caller's thread.
    phases: Vec<Phase>,
    calls: mpsc::Sender<Call>,
}

struct Call {
    phase: Phase,
    subject: Subject,
    prompt: String,
    /// Takes the prompt as the hooks left it.
    done: oneshot::Sender<Result<String, ScriptError>>,
}

impl Environment {
    pub(crate) async fn start(source: Arc<Source>) -> Result<Self, ScriptError> {
        let (calls, inbox) = mpsc::channel();
        let (loaded, phases) = oneshot::channel();
        let shared = source.clone();
        // A busy hook blocks its thread, which therefore must not be one of the async runtime's.
        thread::Builder::new()
            .name("praetor-script".into())
            .stack_size(engine::THREAD_STACK)
            .spawn(move || serve(&shared, loaded, &inbox))
            .map_err(|error| ScriptError::new(&source.path, error))?;
        let phases = phases.await.map_err(|_| stopped(&source))??;
        Ok(Self { source, phases, calls })
    }
}

#[async_trait]
impl Hooks for Environment {
    async fn before(&self, context: &mut HookContext<'_>) -> Result<(), AgentError> {
        let phase = context.phase;
        if !self.phases.contains(&phase) {
            return Ok(());
        }
        let (done, outcome) = oneshot::channel();
        let call =
            Call { phase, subject: context.subject.clone(), prompt: context.prompt.clone(), done };
        // If the thread is gone, `done` is dropped with the call.
        let _ = self.calls.send(call);
        let outcome = outcome.await.unwrap_or_else(|_| Err(stopped(&self.source)));
        *context.prompt = outcome.map_err(|error| {
            AgentError::new(ErrorKind::Hook, format!("a `turn.{phase}` hook failed: {error}"))
        })?;
        Ok(())
    }
}

fn serve(
    source: &Source,
    loaded: oneshot::Sender<Result<Vec<Phase>, ScriptError>>,
    inbox: &mpsc::Receiver<Call>,
) {
    let mut engine = Engine::load(source);
    let _ = loaded.send(engine.as_ref().map(Engine::phases).map_err(Clone::clone));
    for Call { phase, subject, prompt, done } in inbox {
        if !engine.as_ref().is_ok_and(Engine::is_sound) {
            engine = Engine::load(source);
        }
        let _ = done.send(match &mut engine {
            Ok(engine) => engine.run(phase, &subject, prompt),
            Err(error) => Err(error.clone()),
        });
    }
}

fn stopped(source: &Source) -> ScriptError {
    ScriptError::new(&source.path, "the script's thread has stopped")
}
