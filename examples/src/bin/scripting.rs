//! Embeds `praetor-script` alone: a script amends a prompt and lends a tool to an agent, with no
//! runtime, git or sandbox. Given no launcher, the script can start nothing.
//!
//! Run it with the path of a script, such as `examples/src/bin/scripting.ts`.
#![allow(clippy::print_stdout)]

use std::sync::Arc;

use praetor_script::{Limits, Script};
use praetor_turn::{
    Agent, AgentError, Conversation, MemoryJournal, Message, Reply, ToolCall, Turn, TurnBuilder,
    async_trait,
};

/// Stands in for a model: it gives the prompt to the first tool, and repeats the answer.
struct Caller;

#[async_trait]
impl Agent for Caller {
    async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
        Ok(match (turn.messages().last(), turn.tools().first()) {
            (Some(Message::Result(result)), _) => Reply::text(&result.output),
            (_, Some(tool)) => {
                let input = [("text", turn.prompt())].into_iter().collect();
                Reply::default().call(ToolCall::new("1", tool.spec().name, input))
            }
            (_, None) => Reply::text(turn.prompt()),
        })
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os().nth(1).ok_or("name a script")?;
    let script = Script::load(path.as_ref(), Limits::default())?;
    let journal = Arc::new(MemoryJournal::default());
    // The second turn has the journal of the first, as after a crash, and so gives the same answer.
    for _ in 0..2 {
        let (hooks, mut conversation) = (script.instantiate(), Conversation::new());
        let turn = TurnBuilder::new("Hello").hooks(Some(&hooks)).journal(journal.clone());
        println!("{}", turn.run(&Caller, &mut conversation).await?);
    }
    Ok(())
}
