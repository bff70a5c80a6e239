//! Uses `praetor-turn` alone: two turns of one conversation, with each phase as it is entered.
//!
//! `cargo run -p praetor-examples --bin conversing`
#![allow(clippy::print_stdout)]

use praetor_turn::{
    Agent, AgentError, Conversation, Message, Recorder, Reply, Turn, TurnBuilder, TurnEvent,
    async_trait,
};

/// Stands in for a model. It keeps nothing itself: all that it knows is in the conversation.
struct Adder;

#[async_trait]
impl Agent for Adder {
    async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
        let numbers = turn.messages().iter().filter_map(|message| match message {
            Message::User(text) => text.parse::<i64>().ok(),
            _ => None,
        });
        Ok(Reply::text(format!("the sum is {}", numbers.sum::<i64>())))
    }
}

struct Phases;

impl Recorder for Phases {
    fn event(&self, event: TurnEvent<'_>) {
        if let TurnEvent::Phase(phase) = event {
            print!("{phase:?} > ");
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), AgentError> {
    let mut conversation = Conversation::new();
    for prompt in ["40", "2"] {
        let turn = TurnBuilder::new(prompt).recorder(&Phases);
        println!("{}", turn.run(&Adder, &mut conversation).await?);
    }
    Ok(())
}
