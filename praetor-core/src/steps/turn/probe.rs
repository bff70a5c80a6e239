//! Asks an agent for one word, to learn whether its provider answers.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use praetor_turn::{
    AgentError, Cancel, Conversation, ErrorKind, Phase, Recorder, TurnBuilder, TurnEvent, Urgency,
};

use crate::agents::Probed;
use crate::base::Result;
use crate::model::{AgentSpec, EventKind, Id, Role};
use crate::steps::{ConversationDir, StepContext};
use crate::workspace::confine::Layout;
use crate::workspace::{Purpose, Workspace};

const PROMPT: &str = "This only tests the connection. Use no tool, and answer with the word OK.";
/// Long enough for a local server to load its model.
const IDLE_LIMIT: Duration = Duration::from_secs(120);

/// Ends the turn with the model's first whole reply, so that no tool runs and no request follows.
struct FirstReply<'a> {
    step: &'a StepContext<'a>,
    agent: &'a str,
    role: Role,
    cancel: Cancel,
    has_come: AtomicBool,
}

impl Recorder for FirstReply<'_> {
    fn event(&self, event: TurnEvent<'_>) {
        match event {
            TurnEvent::Phase(Phase::Handle) => {
                self.has_come.store(true, Ordering::Relaxed);
                self.cancel.request(Urgency::NextPhase);
            }
            TurnEvent::Usage(usage) => {
                let (agent, role) = (self.agent.into(), self.role);
                self.step.emit(EventKind::Spent { agent, role, usage });
            }
            _ => {}
        }
    }
}

impl StepContext<'_> {
    /// Makes one request that holds nothing of the task. The agent's sandbox shows `start`, and
    /// cannot write to it.
    pub(crate) fn probe(&self, agent: &AgentSpec, role: Role, start: Id) -> Probed {
        self.ask_for_a_word(agent, role, start).unwrap_or_else(|error| {
            Err(AgentError::new(ErrorKind::Failed, format!("no probe: {}", error.brief())))
        })
    }

    fn ask_for_a_word(&self, agent: &AgentSpec, role: Role, start: Id) -> Result<Probed> {
        let (machine, alone) = (self.machine, self.agents.agent_alone(&agent.name)?);
        let tree = machine.repo()?.objects()?.tree_of(start)?;
        let workspace = Workspace::take(machine.project(), Purpose::Check)?;
        let layout = Layout {
            programs: &alone.programs,
            writable: false,
            ..Layout::new(&self.spec.base, start, tree)
        };
        let sandbox = self.sandbox(&workspace, &layout)?;
        let folder = ConversationDir::in_folder(workspace.fresh_folder("probe")?);
        let host = machine.host(folder.outside()?);
        let (cancel, has_come) = (self.port.cancel().child(), AtomicBool::new(false));
        let reply = FirstReply { step: self, agent: &agent.name, role, cancel, has_come };
        let mut conversation = Conversation::new();
        let turn = TurnBuilder::new(PROMPT)
            .subject(self.subject())
            .model(agent.model.as_deref())
            .sandbox(&sandbox.confined)
            .host(&host)
            .recorder(&reply)
            .prices(self.agents.prices()?)
            .idle_limit(Some(IDLE_LIMIT))
            .cancel(reply.cancel.clone(), Duration::ZERO);
        let answer = machine.wait(turn.run(&alone.agent, &mut conversation));
        machine.wait(host.stop())?;
        machine.wait(sandbox.confined.stop())?;
        Ok(match answer {
            _ if reply.has_come.load(Ordering::Relaxed) => Ok(()),
            // A provider that objects to the request itself is up, and takes the key.
            Err(error) if !matches!(error.kind, ErrorKind::Failed | ErrorKind::Overflow) => {
                Err(error)
            }
            _ => Ok(()),
        })
    }
}
