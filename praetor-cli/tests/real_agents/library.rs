//! Single turns in the real sandbox, with none of the runtime's retries around them.

use std::sync::Mutex;

use praetor_agents::{AcpAgent, ClaudeCodeAgent, CodexAgent, prices};
use praetor_core::turn::layers::Layered;
use praetor_core::turn::{
    Agent, AgentError, Conversation, Recorder, TurnBuilder, TurnEvent, Usage,
};
use praetor_core::{Executor, Reviewer};

use crate::rig::Rig;
use crate::server::{Step, cue};

/// A sandbox, and a conversation in it with the rig's program.
pub(crate) struct Bench<'a> {
    rig: &'a Rig,
    pub(crate) agent: Layered,
    pub(crate) conversation: Conversation,
    pub(crate) heard: Heard,
    pub(crate) executor: Executor,
    pub(crate) reviewer: Reviewer,
    pub(crate) tokio: tokio::runtime::Runtime,
}

#[derive(Default)]
pub(crate) struct Heard {
    usage: Mutex<Vec<Usage>>,
    lines: Mutex<Vec<String>>,
}

impl Heard {
    pub(crate) fn usage(&self) -> Usage {
        self.usage.lock().unwrap().iter().copied().sum()
    }

    /// The events of one kind, such as `call`, without that word.
    pub(crate) fn all(&self, kind: &str) -> Vec<String> {
        let lines = self.lines.lock().unwrap();
        lines.iter().filter_map(|it| Some(it.strip_prefix(kind)?.trim_start().into())).collect()
    }
}

impl Recorder for Heard {
    fn event(&self, event: TurnEvent<'_>) {
        let line = match event {
            TurnEvent::Usage(usage) => return self.usage.lock().unwrap().push(usage),
            TurnEvent::Fragment(text) => format!("fragment {text}"),
            TurnEvent::Call(call) => format!("call {}", call.name),
            TurnEvent::Result(result) => format!("result {}", result.output),
            TurnEvent::Note(text) => format!("note {text}"),
            _ => return,
        };
        // Shown if the test fails.
        eprintln!("{line:.300}");
        self.lines.lock().unwrap().push(line);
    }
}

impl<'a> Bench<'a> {
    pub(crate) fn new(rig: &'a Rig) -> Self {
        let program = rig.programs.join(rig.mode.program);
        let agent = match rig.mode.program {
            "claude" => Layered::new(ClaudeCodeAgent::new().program(program)),
            "codex" => Layered::new(CodexAgent::new().program(program)),
            "copilot" => Layered::new(AcpAgent::copilot().program(program)),
            "gemini" => Layered::new(AcpAgent::gemini().program(program)),
            "kimi" => Layered::new(AcpAgent::kimi().program(program)),
            _ => Layered::new(AcpAgent::opencode().program(program)),
        };
        let tokio = tokio::runtime::Runtime::new().unwrap();
        let (executor, reviewer) = tokio.block_on(async {
            let runtime = rig.runtime(&[]);
            (runtime.executor().await.unwrap(), runtime.reviewer().await.unwrap())
        });
        tokio.block_on(agent.probe(reviewer.launcher())).unwrap();
        let (conversation, heard) = Default::default();
        Self { rig, agent, conversation, heard, executor, reviewer, tokio }
    }

    /// Runs a turn in which the model follows the script `name`.
    pub(crate) fn play(&mut self, name: &str, steps: Vec<Step>) -> Result<String, AgentError> {
        self.play_with(name, steps, TurnBuilder::new(cue(name)))
    }

    /// The prompt of `turn` must hold the script's cue.
    pub(crate) fn play_with(
        &mut self,
        name: &str,
        steps: Vec<Step>,
        turn: TurnBuilder<'_>,
    ) -> Result<String, AgentError> {
        self.rig.server.script(name, steps);
        let turn = turn.sandbox(self.executor.launcher()).host(self.reviewer.launcher());
        let turn = turn.recorder(&self.heard).prices(prices());
        let outcome = self.tokio.block_on(turn.run(&self.agent, &mut self.conversation));
        assert_eq!(self.rig.server.complaints(), [""; 0]);
        outcome
    }
}
