//! Walks a turn through its phases.

use super::{Turn, cancelled};
use crate::phase::PhaseEnd;
use crate::{
    Agent, AgentError, ErrorKind, Message, Phase, Point, Reply, Stage, ToolResult, TurnEvent,
    Urgency,
};

/// After this many rounds in a row with the same calls and results, the model is taken to be stuck.
const MAX_IDENTICAL_ROUNDS: usize = 12;

impl Turn<'_> {
    /// Runs the phases from `accept` up to, but not including, `persist`.
    pub(super) async fn run_phases(&mut self, agent: &dyn Agent) -> Result<String, AgentError> {
        self.enter(Phase::Accept).await?;
        self.advance_to(Phase::Prepare, PhaseEnd::Normally).await?;
        self.attach_images();
        self.prompt_at = Some(self.conversation.messages.len());
        self.conversation.messages.push(Message::User(self.setup.prompt.clone()));
        let (mut phase_end, mut compacted) = (PhaseEnd::Normally, false);
        let (mut last_round, mut repeats) = (Vec::new(), 0);
        loop {
            self.advance_to(Phase::Preflight, phase_end).await?;
            let reply = match self.request(agent).await {
                Err(overflow) if overflow.kind == ErrorKind::Overflow => {
                    self.recover(overflow, compacted).await?;
                    phase_end = PhaseEnd::Normally;
                    compacted = true;
                    continue;
                }
                reply => reply?,
            };
            if reply.calls.is_empty() {
                return self.conclude(reply).await;
            }
            let round = self.run_calls(reply).await?;
            repeats = if round == last_round { repeats + 1 } else { 1 };
            if repeats == MAX_IDENTICAL_ROUNDS {
                let message =
                    format!("the model made the same calls {MAX_IDENTICAL_ROUNDS} times in a row");
                return Err(AgentError::new(ErrorKind::Stalled, message));
            }
            let interjection = self.setup.recorder.and_then(|recorder| recorder.interject());
            self.conversation.messages.extend(interjection.map(Message::User));
            last_round = round;
            phase_end = PhaseEnd::RanCalls;
            compacted = false;
        }
    }

    /// Runs the agent's `preflight`, and then the `stream` phase.
    async fn request(&mut self, agent: &dyn Agent) -> Result<Reply, AgentError> {
        agent.preflight(self).await?;
        self.advance_to(Phase::Stream, PhaseEnd::Normally).await?;
        self.streamed = true;
        let mut reply = agent.stream(self).await?;
        self.answer_open_calls().await?;
        if self.partial.is_empty() && !reply.text.is_empty() {
            self.text(&reply.text);
        }
        if let Some(reasoning) = reply.reasoning.take() {
            self.partial.insert(0, Message::Reasoning(reasoning));
        }
        Ok(reply)
    }

    async fn conclude(&mut self, reply: Reply) -> Result<String, AgentError> {
        self.advance_to(Phase::Execute, PhaseEnd::Normally).await?;
        self.conversation.messages.append(&mut self.partial);
        self.run_hooks(Point::After(Stage::Turn(Phase::Execute))).await?;
        Ok(reply.text)
    }

    async fn answer_open_calls(&mut self) -> Result<(), AgentError> {
        for id in self.open_calls.clone() {
            let unanswered = Err("the agent ended without a result for this call".into());
            self.call_finished(ToolResult::new(id, unanswered)).await?;
        }
        Ok(())
    }

    /// Drops what a failed request left, so that the next can start from a whole conversation.
    pub(super) async fn abandon_round(&mut self) -> Result<(), AgentError> {
        self.answer_open_calls().await?;
        self.partial.clear();
        Ok(())
    }

    /// Compacts the conversation, or gives up if that was just done or frees nothing.
    async fn recover(
        &mut self,
        overflow: AgentError,
        just_compacted: bool,
    ) -> Result<(), AgentError> {
        self.partial.clear();
        self.open_calls.clear();
        self.advance_to(Phase::Recover, PhaseEnd::Overflowed).await?;
        let before = self.conversation.size();
        if just_compacted || !self.conversation.compact(overflow.room) {
            let message = format!("the conversation does not fit, even when compacted: {overflow}");
            let remedy = "split the task, shorten its prompt, or choose a model with more context";
            let hint = overflow.hint.clone().or(Some(remedy.into()));
            return Err(AgentError { message, hint, ..overflow });
        }
        self.prompt_at = self.conversation.last_prompt();
        self.emit(TurnEvent::Compacted { before, after: self.conversation.size() });
        Ok(())
    }

    /// Runs `persist` and `finalize`, which no failure or cancellation skips.
    pub(super) async fn close(&mut self) -> Result<(), AgentError> {
        self.meter.settle();
        let mut outcome = Ok(());
        while let Some(phase) = self.phase.next(PhaseEnd::Stopped) {
            outcome = outcome.and(self.run_hooks(Point::Before(Stage::Turn(phase))).await);
            self.announce(phase);
            if let (Phase::Persist, Some(recorder)) = (phase, self.setup.recorder) {
                outcome = outcome.and(recorder.persist(self.conversation).map_err(Into::into));
            }
            outcome = outcome.and(self.run_hooks(Point::After(Stage::Turn(phase))).await);
        }
        outcome
    }

    /// Ends the current phase as `phase_end` says, then walks on until `goal` is entered.
    pub(super) async fn advance_to(
        &mut self,
        goal: Phase,
        mut phase_end: PhaseEnd,
    ) -> Result<(), AgentError> {
        while let Some(phase) = self.phase.next(phase_end).filter(|next| *next != Phase::Persist) {
            if phase_end != PhaseEnd::Overflowed && !self.setup.cancel.is(Urgency::NextPhase) {
                self.run_hooks(Point::After(Stage::Turn(self.phase))).await?;
            }
            self.position.round += u32::from(phase_end == PhaseEnd::RanCalls);
            self.enter(phase).await?;
            if phase == goal {
                return Ok(());
            }
            phase_end = PhaseEnd::Normally;
        }
        let message = format!("the turn cannot go from `{}` to `{goal}`", self.phase);
        Err(AgentError::new(ErrorKind::Failed, message))
    }

    async fn enter(&mut self, phase: Phase) -> Result<(), AgentError> {
        if self.setup.cancel.is(Urgency::NextPhase) {
            return Err(cancelled());
        }
        self.run_hooks(Point::Before(Stage::Turn(phase))).await?;
        self.announce(phase);
        if phase == Phase::Preflight { self.meter.permit() } else { Ok(()) }
    }

    fn announce(&mut self, phase: Phase) {
        self.phase = phase;
        self.emit(TurnEvent::Phase(phase));
    }
}
