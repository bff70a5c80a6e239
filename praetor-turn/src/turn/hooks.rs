//! Runs a turn's hooks, each at its own place in the journal.

use super::Turn;
use crate::{AgentError, HookContext, Message, Point, Stage, ToolCall, ToolResult};

/// How far a turn has come. Journal keys are made from this.
#[derive(Default)]
pub(super) struct Position {
    /// The rounds of tool calls that are over. A request that overflowed is made again in its round.
    pub(super) round: u32,
    /// How often a hook has run for a call.
    calls: u32,
    /// The points whose hooks have already been allowed to change the prompt.
    amended: Vec<Point>,
}

impl Turn<'_> {
    pub(super) fn watches(&self, point: &Point) -> bool {
        self.setup.hooks.is_some_and(|hooks| hooks.watches(point))
    }

    /// Runs the hooks of a phase.
    pub(super) async fn run_hooks(&mut self, point: Point) -> Result<(), AgentError> {
        let Some(hooks) = self.setup.hooks.filter(|hooks| hooks.watches(&point)) else {
            return Ok(());
        };
        let mut context = self.context(point.clone());
        context.place = format!("{point}, round {}", self.position.round + 1);
        context.prompt = Some(self.setup.prompt.clone());
        let this_turn = self.prompt_at.and_then(|at| self.messages().get(at..)).unwrap_or_default();
        context.answer =
            this_turn.iter().chain(&self.partial).rev().find_map(|message| match message {
                Message::Assistant(text) => Some(text.clone()),
                _ => None,
            });
        hooks.run(&mut context).await?;
        let prompt = context.prompt;
        if self.streamed || self.position.amended.contains(&point) {
            return Ok(());
        }
        self.position.amended.push(point);
        if let Some(prompt) = prompt.filter(|prompt| *prompt != self.setup.prompt) {
            if let Some(message) =
                self.prompt_at.and_then(|at| self.conversation.messages.get_mut(at))
            {
                *message = Message::User(prompt.clone());
            }
            self.setup.prompt = prompt;
        }
        Ok(())
    }

    /// Lets the hooks rewrite a call's input. Returns their reason if they deny it.
    pub(super) async fn before_call(
        &mut self,
        call: &mut ToolCall,
    ) -> Result<Option<String>, AgentError> {
        let Some(context) = self.call_hooks(Point::Before(Stage::Call), call, None).await? else {
            return Ok(None);
        };
        if let Some(rewritten) = context.call {
            call.input = rewritten.input;
        }
        Ok(context.objection)
    }

    /// Lets the hooks see, and rewrite, the output of an open call.
    pub(super) async fn after_call(&mut self, result: &mut ToolResult) -> Result<(), AgentError> {
        let point = Point::After(Stage::Call);
        let is_wanted = self.watches(&point) && self.open_calls.contains(&result.id);
        let call = self.partial.iter().find_map(|message| match message {
            Message::Call(call) if is_wanted && call.id == result.id => Some(call.clone()),
            _ => None,
        });
        let Some(call) = call else { return Ok(()) };
        let context = self.call_hooks(point, &call, Some(result)).await?;
        if let Some(rewritten) = context.and_then(|context| context.result) {
            // A hook that replaces the output, and does not just add to it, withholds its images too.
            if !rewritten.output.contains(&result.output) {
                result.images.clear();
            }
            result.output = rewritten.output;
        }
        Ok(())
    }

    async fn call_hooks(
        &mut self,
        point: Point,
        call: &ToolCall,
        result: Option<&ToolResult>,
    ) -> Result<Option<HookContext<'_>>, AgentError> {
        let Some(hooks) = self.setup.hooks.filter(|hooks| hooks.watches(&point)) else {
            return Ok(None);
        };
        self.position.calls += 1;
        let mut context = self.context(point);
        context.place = format!("{}, number {}", context.point, self.position.calls);
        context.call = Some(call.clone());
        context.result = result.map(|result| ToolResult { images: Vec::new(), ..result.clone() });
        hooks.run(&mut context).await.map(|()| Some(context))
    }

    fn context(&self, point: Point) -> HookContext<'_> {
        let context = HookContext::new(point, &self.setup.subject, &*self.setup.journal);
        HookContext { sandbox: Some(self.setup.sandbox), ..context }
    }
}
