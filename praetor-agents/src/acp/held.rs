//! Vets calls of the turn's own tools when they reach the tool server.
//!
//! A request for permission is no basis for that: OpenCode's lacks the arguments, and a program
//! need not ask at all.

use praetor_turn::{AgentError, Turn};
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::mcp::HeldCall;

/// The `method` of the event that praetor makes for a call that waits to be vetted.
pub(super) const HELD_EVENT: &str = "praetor/held";

#[derive(Default)]
pub(super) struct HeldCalls {
    arriving: Option<UnboundedReceiver<HeldCall>>,
    next: Option<HeldCall>,
}

impl HeldCalls {
    pub(super) fn new(arriving: Option<UnboundedReceiver<HeldCall>>) -> Self {
        Self { arriving, next: None }
    }

    /// Waits for the next call, and returns an event that stands for it. Safe to cancel.
    pub(super) async fn next(&mut self) -> Value {
        if let Some(arriving) = &mut self.arriving
            && let Some(call) = arriving.recv().await
        {
            self.next = Some(call);
            return json!({ "jsonrpc": "2.0", "method": HELD_EVENT });
        }
        std::future::pending().await
    }

    pub(super) async fn vet(&mut self, turn: &mut Turn<'_>) -> Result<(), AgentError> {
        if let Some(HeldCall { mut call, verdict }) = self.next.take() {
            let refusal = turn.vet(&mut call).await?;
            // The program may have hung up.
            let _ = verdict.send(refusal.map_or(Ok(call.input), Err));
        }
        Ok(())
    }
}
